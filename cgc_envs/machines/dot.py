"""Export to Graphviz DOT."""

from cgc_envs.machines.definition import Definition
from cgc_envs.machines.text_format import edge_clauses


def write(definition: Definition) -> str:
    shapes = dict.fromkeys(definition.accepting, "doublecircle") | dict.fromkeys(definition.failing, "octagon")
    lines = ["digraph machine {", "  rankdir=LR;", '  "" [shape=point];']
    lines += [f"  {_quote(state)} [shape={shapes.get(state, 'circle')}];" for state in definition.states]
    lines.append(f'  "" -> {_quote(definition.initial)};')
    for edge in definition.edges:
        label = _quote("; ".join(edge_clauses(edge)))
        lines.append(f"  {_quote(edge.source)} -> {_quote(edge.target)} [label={label}];")
    return "\n".join([*lines, "}", ""])


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
