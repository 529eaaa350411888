"""Reading LTLf formulas, in the syntax of ltlf2dfa and DeepLTL."""

import re
from typing import NamedTuple

from cgc_envs.errors import InputError
from cgc_envs.machines.formulas import MAX_LENGTH
from cgc_envs.machines.propositions import NAME

MAX_DEPTH = 250
UNARY = ("!", "X", "WX", "F", "G")
BINARY = ("<->", "->", "|", "&", "U", "R")
"""From the loosest to the tightest."""

_SPELLINGS = {"~": "!", "not": "!", "&&": "&", "and": "&", "||": "|", "or": "|", "=>": "->", "<=>": "<->"}
# GF is two operators, and Goal is a name. The bound keeps a long word from being scanned once for each letter.
_PREFIX = rf"(?:WX|[XFG])(?=(?:WX|[XFG]){{0,{MAX_DEPTH}}}(?![\w.@/+-]))"
_TOKEN = re.compile(rf"{_PREFIX}|{NAME}|<[-=]>|[-=]>|&&|\|\||\S")
_END = ""


class Term(NamedTuple):
    """An operator and its operands. A name, `true` and `false` have none."""

    symbol: str
    operands: tuple["Term", ...] = ()


class _Token(NamedTuple):
    symbol: str
    text: str
    position: int


def parse(text: str) -> Term:
    if not isinstance(text, str):
        raise InputError(f"a formula must be text, not {text!r}")
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have at most {MAX_LENGTH:,} characters")
    parser = _Parser(text)
    term = parser.expression(loosest=0, depth=0)
    parser.expect(_END, "an operator such as &, | or U")
    return term


def looks_like_formula(text: str) -> bool:
    """Whether the text has a temporal operator or a logical sign, which a name or a few plain words do not."""
    words = _TOKEN.findall(text[:MAX_LENGTH])
    return len(words) > 1 and any(word in (*UNARY, *BINARY, "(", "&&", "||", "=>", "<=>") for word in words)


def _token(match: re.Match[str]) -> _Token:
    word = match[0].lower()
    symbol = word if word in ("true", "false") else _SPELLINGS.get(word, match[0])
    return _Token(symbol, match[0], match.start())


class _Parser:
    """Precedence climbing. Operators of equal rank group to the right."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.unread = [*map(_token, _TOKEN.finditer(text)), _Token(_END, _END, len(text))][::-1]

    @property
    def next(self) -> _Token:
        return self.unread[-1]

    def expression(self, loosest: int, depth: int) -> Term:
        """Operands, joined by operators that are at least as tight as `BINARY[loosest]`."""
        term = self.operand(depth)
        while (symbol := self.next.symbol) in BINARY[loosest:]:
            operands = [term]
            # A run of & or of | becomes one term, so that a long list is not a deep formula.
            rank = BINARY.index(symbol) + 1 if symbol in ("&", "|") else BINARY.index(symbol)
            while self.next.symbol == symbol:
                self.unread.pop()
                operands.append(self.expression(rank, depth + 1))
            term = Term(symbol, tuple(operands))
        return term

    def operand(self, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self.error(f"the formula is nested more than {MAX_DEPTH} deep")
        token = self.next
        if token.symbol in UNARY:
            self.unread.pop()
            return Term(token.symbol, (self.operand(depth + 1),))
        if token.symbol == "(":
            self.unread.pop()
            term = self.expression(0, depth + 1)
            self.expect(")", f"an operator, or ')' to close the '(' at position {token.position + 1}")
            return term
        if token.symbol in BINARY or not re.fullmatch(NAME, token.symbol):
            raise self.unexpected("a label, '(' or one of ! X WX F G")
        return Term(self.unread.pop().symbol)

    def expect(self, symbol: str, wanted: str) -> None:
        if self.next.symbol != symbol:
            raise self.unexpected(wanted)
        self.unread.pop()

    def unexpected(self, wanted: str) -> InputError:
        found = "the formula ends" if self.next.symbol == _END else f"found {self.next.text[:40]!r}"
        return self.error(f"expected {wanted}, but {found}")

    def error(self, cause: str) -> InputError:
        position = self.next.position
        nearby = self.text[max(position - 40, 0) : position + 40]
        return InputError(f"position {position + 1} of the formula {nearby!r}: {cause}")
