"""Our text format for machines. docs/machines.md describes it."""

import re
from collections.abc import Iterator, Mapping

from cgc_envs.errors import InputError, unknown
from cgc_envs.files import check_version
from cgc_envs.machines import formulas
from cgc_envs.machines.definition import Definition, Edge, RewardFunction
from cgc_envs.machines.propositions import NAME

VERSION = 1
NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LISTS = ("propositions", "states", "accepting", "failing")
_KEYWORDS = ("reward-machine", *_LISTS, "initial", "counters", "default", "feature")
_EDGE = re.compile(rf"({NAME})\s*->\s*({NAME})\s*:(.*)")
_TEST = re.compile(rf"({NAME})\s*([=!])=\s*0")
_CHANGE = re.compile(rf"({NAME})\s*([-+])=\s*([0-9]{{1,10}})")
_COUNTER = re.compile(rf"({NAME})(?:=(-?[0-9]{{1,10}}))?")


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without comments, blank lines and stray spaces."""
    for number, line in enumerate(text.split("\n"), 1):
        if content := line.partition("#")[0].strip():
            yield number, content


def read(text: str, source: str, rewards: Mapping[str, RewardFunction]) -> Definition:
    definition = Definition(source=source)
    for number, line in content_lines(text):
        try:
            if "->" in line:
                definition.edges.append(_read_edge(line, number, rewards))
            else:
                _read_declaration(line, number, definition)
        except InputError as error:
            raise definition.error(number, str(error).removeprefix(f"{source}: ")) from None
    return definition


def _read_declaration(line: str, number: int, definition: Definition) -> None:
    keyword, *words = re.sub(r" ?= ?", "=", " ".join(re.split(r"[\s,:]+", line))).split() or [line]
    keyword = keyword.lower()
    if keyword not in _KEYWORDS:
        raise InputError(unknown("keyword", keyword, _KEYWORDS))
    if keyword in ("initial", "default", "reward-machine"):
        if len(words) != 1:
            raise InputError(f"`{keyword}` takes exactly one value")
        if keyword in definition.lines:
            raise InputError(f"`{keyword}` was already given on line {definition.lines[keyword]}")
    definition.lines[keyword] = number
    if keyword in _LISTS:
        getattr(definition, keyword).extend(words)
    elif keyword == "initial":
        definition.initial = words[0]
    elif keyword == "default":
        definition.default_reward = read_number(words[0])
    elif keyword == "reward-machine":
        version = int(words[0]) if re.fullmatch("[0-9]{1,9}", words[0]) else None
        check_version(definition.source, "machine", version, VERSION)
    elif keyword == "feature":
        if len(words) < 2:
            raise InputError("write a feature as `feature NAME: STATE ...`")
        definition.features.setdefault(words[0], []).extend(words[1:])
    else:
        for word in words:
            if not (match := _COUNTER.fullmatch(word)):
                raise InputError(f"write a counter as NAME or NAME=START, not {word[:80]!r}")
            definition.counters[match[1]] = int(match[2] or 0)


def _read_edge(line: str, number: int, rewards: Mapping[str, RewardFunction]) -> Edge:
    if not (match := _EDGE.fullmatch(line)):
        raise InputError(f"write an edge as `FROM -> TO : FORMULA`, not {line[:80]!r}")
    formula, *clauses = (part.strip() for part in match[3].split(";"))
    edge = Edge(match[1], match[2], formulas.parse(formula), line=number)
    given: set[tuple[str, str]] = set()
    for clause in filter(None, clauses):
        if test := _TEST.fullmatch(clause):
            subject = ("test of", test[1])
            edge.is_zero[test[1]] = test[2] == "="
        elif change := _CHANGE.fullmatch(clause):
            subject = ("change of", change[1])
            edge.changes[change[1]] = int(change[2] + change[3])
        elif clause.lower().split()[0] == "reward":
            subject = ("reward on", "this edge")
            edge.reward = read_reward(clause[len("reward") :].strip(), rewards)
        else:
            raise InputError(f"expected `reward 1`, `n == 0`, `n != 0`, `n += 1` or `n -= 1`, not {clause[:80]!r}")
        if subject in given:
            raise InputError(f"more than one {' '.join(subject)}")
        given.add(subject)
    return edge


def read_number(text: str) -> float:
    if not re.fullmatch(NUMBER, text) or abs(float(text)) == float("inf"):
        raise InputError(f"a reward must be a plain number, not {text[:80]!r}; code is never run")
    return float(text)


def read_reward(text: str, rewards: Mapping[str, RewardFunction]) -> float | RewardFunction:
    """A number, or `Name()` for a function that the caller supplies."""
    if not (call := re.fullmatch(r"(\w+)\s*\(\s*\)", text)):
        return read_number(text)
    if call[1] not in rewards:
        raise InputError(
            f"the reward {call[1]}() needs a function from you, as code in a file is never run: "
            f"pass rewards={{{call[1]!r}: function}} to RewardMachine.load"
        )
    return rewards[call[1]]


def write(definition: Definition) -> str:
    counters = [f"{name}={start}" if start else name for name, start in definition.counters.items()]
    declarations = [
        ("reward-machine", [str(VERSION)]),
        ("propositions", definition.propositions),
        ("counters", counters),
        ("states", definition.states),
        ("initial", [definition.initial]),
        ("accepting", definition.accepting),
        ("failing", definition.failing),
        ("default", [_number_text(definition.default_reward)] if definition.default_reward else []),
        *((f"feature {name}:", states) for name, states in definition.features.items()),
    ]
    lines = [" ".join([keyword, *words]) for keyword, words in declarations if words]
    for edge in definition.edges:
        if callable(edge.reward) and not getattr(edge.reward, "__name__", "").isidentifier():
            raise InputError(f"the edge {edge.source} -> {edge.target} pays by a function that has no name")
    edges = [f"{edge.source} -> {edge.target} : {'; '.join(edge_clauses(edge))}" for edge in definition.edges]
    return "\n".join([*lines, "", *edges, ""])


def edge_clauses(edge: Edge) -> list[str]:
    clauses = [formulas.to_text(edge.formula)]
    clauses += [f"{name} {'==' if zero else '!='} 0" for name, zero in edge.is_zero.items()]
    clauses += [f"{name} {'-=' if by < 0 else '+='} {abs(by)}" for name, by in edge.changes.items()]
    if callable(edge.reward):
        clauses.append(f"reward {getattr(edge.reward, '__name__', 'function')}()")
    elif edge.reward:
        clauses.append(f"reward {_number_text(edge.reward)}")
    return clauses


def _number_text(number: float) -> str:
    return repr(number).removesuffix(".0")
