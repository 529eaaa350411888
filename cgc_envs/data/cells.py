"""Reading one cell of a log, as people, spreadsheets, pandas and `json` write it."""

import json
import re
from datetime import UTC, datetime
from typing import NamedTuple

from cgc_envs.errors import InputError

TRUE = frozenset(["true", "1", "1.0", "1,0", "1.00", "1,00", "yes"])
FALSE = frozenset(["false", "0", "0.0", "0,0", "0.00", "0,00", "no", "", "nan", "na", "<na>", "none", "null"])
_LABEL = re.compile(r"[^\s|,;]+")
_QUOTED = "'[^']*'|\"[^\"]*\""
# A type's name and its opening bracket, as in `np.str_(` and `OrderedDict([`. But `at(home)` is a label.
_TYPE = r"(?:set|frozenset|array|tensor|np\.\w+)\(|[\w.]+\((?=[\[{(<)]|\w+=|None,)"
_COLLECTION = re.compile(rf"[\[({{]|{_TYPE}")
_TRUTH_VALUE = re.compile(r"(?:^|[\s,;|:=])(?:np\.)?(?:true|false)_?(?:$|[\s,;|])", re.IGNORECASE)
# Commas match nothing, because NumPy prints arrays without them.
_TOKEN = re.compile(
    rf"""
    (?P<skipped> dtype=(?:{_QUOTED}|[\w.]+) | device=(?:{_QUOTED}) | shape=\([^()]*\) )
    | (?P<factory> (?<=defaultdict\() (?:None|<.*?>(?=,)) )
    | (?P<type> {_TYPE} )
    | (?P<open> [\[({{] )
    | (?P<close> [\])}}] )
    | (?P<colon> [:=] )
    | (?:<[\w.]+:\ |b)? (?P<quoted> {_QUOTED} ) >?  # also as an enum's value, or as bytes
    | (?P<bare> [^\s,;|:=()\[\]{{}}]+ (?:\([^()]*\))? )
    """,
    re.VERBOSE,
)
_MISSING = frozenset(["nan", "<na>", "none", "null"])
_STEP = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_AROUND_NUMBERS = re.compile(r"np\.\w+|array|dtype=\w+|[\[\](),;|']")


class _Item(NamedTuple):
    """A name or a value in a printed collection."""

    text: str
    is_quoted: bool


def read_labels(text: str) -> frozenset[str]:
    """Names separated by spaces or `|`, a printed list or set of names, or a printed dict or list of pairs of flags."""
    if "\n" in text and re.search(r"\n[^\n]*[,;\t][^\n]*\n", text):
        raise InputError("a quotation mark on this line is never closed")
    text = text.strip()
    has_flags = _TRUTH_VALUE.search(text) and not text.isalpha()
    if has_flags or _COLLECTION.match(text):
        text = " ".join(_names_that_hold(text))
    return frozenset(_LABEL.findall(text))


def _names_that_hold(text: str) -> list[str]:
    items, shape = _split_collection(text)
    is_dict = re.fullmatch(r"(i:i)+", shape.replace("(", "").replace(")", ""))
    is_pairs = re.fullmatch(r"\(+(\(ii\))+\)+", shape) and any(map(_is_flag, items[1::2]))
    if is_dict or is_pairs:
        return [name.text for name, value in zip(items[::2], items[1::2]) if read_flag(_plain(value))]
    if any(item.is_quoted for item in items):
        items = [item for item in items if item.is_quoted or _plain(item) not in _MISSING]
    # Taking whatever is left for names would make a label true although its flag is false.
    has_values = len({item.is_quoted for item in items}) > 1 or any(_plain(item) in ("true", "false") for item in items)
    if has_values or ":" in shape:
        raise InputError(f"expected the names of labels, or a true or false for each name, not {text[:80]!r}")
    return [item.text for item in items]


def _split_collection(text: str) -> tuple[list[_Item], str]:
    """The items, and the shape that they stand in, with an i for each. `[{'a': np.True_}]` has the shape `((i:i))`."""
    items = []
    shape = []
    closers = []  # for each open bracket, what closes it in the shape
    for token in _TOKEN.finditer(text):
        match token.lastgroup:
            case "type":
                closers.append("")
            case "open":
                shape.append("(")
                closers.append(")")
            case "close":
                if not closers:
                    raise InputError(f"a bracket is never opened in {text[:80]!r}")
                shape.append(closers.pop())
            case "colon":
                shape.append(":")
            case "quoted":
                shape.append("i")
                items.append(_Item(_unquoted(token["quoted"]), is_quoted=True))
            case "bare":
                shape.append("i")
                items.append(_Item(token["bare"], is_quoted=False))
    if closers:
        raise InputError(f"a bracket is never closed in {text[:80]!r}")
    return items, "".join(shape).replace("(i)", "i")  # a flag may be an array of one


def _plain(item: _Item) -> str:
    """A value without NumPy's spelling, as in `np.True_` and `1.`."""
    return item.text.lower().removeprefix("np.").rstrip("._")


def _is_flag(item: _Item) -> bool:
    return _plain(item) in TRUE or _plain(item) in FALSE


def _unquoted(name: str) -> str:
    return re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda escapes: json.loads(f'"{escapes[0]}"'), name[1:-1])


def read_flag(text: str) -> bool:
    """True or false, 1 or 0, yes or no. An empty cell is false."""
    word = text.strip().lower()
    if word not in TRUE and word not in FALSE:
        raise InputError(f"expected true or false, not {text[:80]!r}")
    return word in TRUE


def read_step(text: str) -> float:
    """A number, or the seconds of an ISO date and time."""
    text = text.strip()
    if _STEP.fullmatch(number := re.sub(r",(?=0{1,2}$)", ".", text)):
        return float(number)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"a step must be a plain number or an ISO date and time, not {text[:80]!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_numbers(text: str) -> list[float]:
    """One number or several, perhaps as a printed tuple, list or array. Whole numbers stay integers."""
    words = _AROUND_NUMBERS.sub(" ", text).replace("−", "-").split()
    try:
        numbers = [int(word) if re.fullmatch(r"[-+]?[0-9]{1,18}", word) else float(word) for word in words]
    except ValueError:
        numbers = []
    if not numbers:
        raise InputError(f"expected one or more numbers, not {text[:80]!r}")
    return numbers


def read_coordinate(text: str) -> list[float]:
    """Exactly one number, so a comma is its decimal point."""
    if not re.fullmatch(r"\s*[-+−]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?\s*", text):
        raise InputError(f"expected a plain number, not {text[:80]!r}")
    return read_numbers(text.replace(",", "."))
