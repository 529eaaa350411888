"""Readers for other projects' machine files: `icarte`, `qrm` and `neary`."""

import re
from collections.abc import Mapping

from cgc_envs.errors import InputError, unknown
from cgc_envs.machines import formulas
from cgc_envs.machines.definition import Definition, Edge, RewardFunction
from cgc_envs.machines.text_format import NUMBER, content_lines, read_number, read_reward

NO_MATCH = "no_match"
_STATE = "-?[0-9]{1,9}"
_EDGE = re.compile(rf"""\(\s*({_STATE})\s*,\s*({_STATE})\s*,\s*(['"])([^'"]*)\3\s*,(.*)\),?""")
_CONSTANT = re.compile(r"ConstantRewardFunction\s*\((.*)\)")


def detect(text: str) -> str:
    """Tell the dialects apart by shape: a terminal line, or a bare number as the reward."""
    lines = (line for _, line in content_lines(text))
    first, second = next(lines, ""), next(lines, "")
    if not re.fullmatch(_STATE, first) and not first.startswith(("(", "[")):
        return "cgc"
    if second.startswith("["):
        return "icarte"
    edge = _EDGE.fullmatch(second)
    return "neary" if edge and re.fullmatch(NUMBER, edge[5].strip()) else "qrm"


def read(text: str, source: str, dialect: str, rewards: Mapping[str, RewardFunction]) -> Definition:
    definition = Definition(source=source)
    listed: list[str] = []
    for position, (number, line) in enumerate(content_lines(text)):
        try:
            if position == 0:
                definition.initial, definition.lines["initial"] = _read_state(line, "initial"), number
            elif position == 1 and dialect == "icarte":
                if not (line.startswith("[") and line.endswith("]")):
                    raise InputError(f"expected the list of terminal states, such as [2, 3], not {line[:80]!r}")
                listed = [_read_state(word, "terminal") for word in line[1:-1].split(",") if word.strip()]
            else:
                definition.edges.append(_read_edge(line, number, dialect, rewards))
        except InputError as error:
            raise definition.error(number, str(error)) from None
    if not definition.edges:
        raise definition.error(0, "the file has no edges")
    ends = (state for edge in definition.edges for state in (edge.source, edge.target))
    definition.states = sorted({definition.initial, *listed, *ends}, key=_in_order)
    _end_at(definition, set(listed) if dialect == "icarte" else _implied_terminals(definition, dialect))
    if dialect == "icarte":
        _fail_on_no_match(definition)
    return definition


def _read_state(text: str, role: str) -> str:
    if not re.fullmatch(_STATE, text.strip()):
        raise InputError(f"expected the number of the {role} state, not {text[:80]!r}")
    return str(int(text)).replace("-", "minus")


def _in_order(state: str) -> int:
    return int(state.replace("minus", "-"))


def _read_edge(line: str, number: int, dialect: str, rewards: Mapping[str, RewardFunction]) -> Edge:
    if not (match := _EDGE.fullmatch(line)):
        raise InputError(f"expected an edge, (FROM, TO, 'FORMULA', REWARD), not {line[:80]!r}")
    formula, paid = formulas.parse(match[4]), match[5].strip()
    if dialect == "neary" and isinstance(formula, tuple):
        raise InputError(f"an event must be a single name, not {match[4][:80]!r}")
    constant = _CONSTANT.fullmatch(paid)
    if not constant and (call := re.fullmatch(rf"(\w+)\s*\(\s*{NUMBER}\s*\)", paid)):
        raise InputError(f"{unknown('reward', call[1], ['ConstantRewardFunction'])} (code is never run)")
    reward = read_number(constant[1].strip()) if constant else read_reward(paid, rewards)
    return Edge(_read_state(match[1], "first"), _read_state(match[2], "second"), formula, reward, line=number)


def _implied_terminals(definition: Definition, dialect: str) -> set[str]:
    if dialect == "neary":
        return {edge.target for edge in definition.edges if edge.reward == 1}
    busy = {edge.source for edge in definition.edges if edge.target != edge.source or edge.formula is not True}
    return set(definition.states) - busy


def _end_at(definition: Definition, terminal: set[str]) -> None:
    """Accepting means entered with a positive reward, so a state entered both ways is split in two."""
    definition.edges = [edge for edge in definition.edges if edge.source not in terminal]
    endings = [edge for edge in definition.edges if edge.target in terminal]
    accepting = {edge.target for edge in endings if _is_success(edge)}
    definition.accepting = sorted(accepting, key=_in_order)
    definition.failing = sorted(terminal - accepting, key=_in_order)
    twins: dict[str, None] = {}
    for edge in endings:
        if edge.target in accepting and not _is_success(edge):
            edge.target += "_failed"
            twins[edge.target] = None
    definition.states += twins
    definition.failing += twins


def _is_success(edge: Edge) -> bool:
    return not callable(edge.reward) and edge.reward > 0


def _fail_on_no_match(definition: Definition) -> None:
    terminal = {*definition.accepting, *definition.failing}
    open_states = [state for state in definition.states if state not in terminal]
    definition.edges += [Edge(state, NO_MATCH, True) for state in open_states]
    definition.states.append(NO_MATCH)
    definition.failing.append(NO_MATCH)
