"""Reading formulas: the Boolean ones on edges, and LTLf in the syntax of ltlf2dfa and DeepLTL."""

import re
from typing import NamedTuple

from cgc_envs.errors import InputError
from cgc_envs.machines.propositions import NAME

MAX_LENGTH = 20_000
MAX_DEPTH = 250
CONSTANTS = {"true": True, "false": False}

_SPELLINGS = {"~": "!", "not": "!", "&&": "&", "and": "&", "||": "|", "or": "|", "=>": "->", "<=>": "<->"}
_WORD = rf"{NAME}|<[-=]>|[-=]>|&&|\|\||\S"
# GF is two operators, and Goal is a name. The bound keeps a long word from being scanned once for each letter.
_PREFIX = rf"(?:WX|[XFG])(?=(?:WX|[XFG]){{0,{MAX_DEPTH}}}(?![\w.@/+-]))"
_END = ""


class Grammar(NamedTuple):
    word: str
    """A regular expression for one name or sign."""
    unary: tuple[str, ...]
    binary: tuple[str, ...]
    """From the loosest to the tightest."""


BOOLEAN = Grammar(_WORD, ("!",), ("|", "&"))
TEMPORAL = Grammar(f"{_PREFIX}|{_WORD}", ("!", "X", "WX", "F", "G"), ("<->", "->", "|", "&", "U", "R"))


class Term(NamedTuple):
    """An operator and its operands. A name, `true` and `false` have none."""

    symbol: str
    operands: tuple["Term", ...] = ()


def parse(text: str, grammar: Grammar) -> Term:
    if not isinstance(text, str):
        raise InputError(f"a formula must be text, not {text!r}")
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have at most {MAX_LENGTH:,} characters")
    parser = _Parser(text, grammar)
    term = parser.expression(loosest=0, depth=0)
    parser.expect(_END, f"an operator ({' '.join(grammar.binary)})")
    return term


def looks_like_ltl(text: str) -> bool:
    """Whether the text has a temporal operator or a logical sign, which a name or a few plain words do not."""
    words = re.findall(TEMPORAL.word, text[:MAX_LENGTH])
    return len(words) > 1 and not {*TEMPORAL.unary, *TEMPORAL.binary, "(", "&&", "||", "=>", "<=>"}.isdisjoint(words)


class _Token(NamedTuple):
    symbol: str
    position: int


def _token(match: re.Match[str]) -> _Token:
    word = match[0].lower()
    return _Token(word if word in CONSTANTS else _SPELLINGS.get(word, match[0]), match.start())


class _Parser:
    """Precedence climbing. Operators of equal rank group to the right."""

    def __init__(self, text: str, grammar: Grammar) -> None:
        self.text, self.unary, self.binary = text, grammar.unary, grammar.binary
        self.unread = [*map(_token, re.finditer(grammar.word, text)), _Token(_END, len(text))][::-1]

    @property
    def next(self) -> _Token:
        return self.unread[-1]

    def expression(self, loosest: int, depth: int) -> Term:
        """Operands, joined by operators that are at least as tight as `binary[loosest]`."""
        term = self.operand(depth)
        while (symbol := self.next.symbol) in self.binary[loosest:]:
            operands = [term]
            # A run of & or of | becomes one term, so that a long list is not a deep formula.
            rank = self.binary.index(symbol) + 1 if symbol in ("&", "|") else self.binary.index(symbol)
            while self.next.symbol == symbol:
                self.unread.pop()
                operands.append(self.expression(rank, depth + 1))
            term = Term(symbol, tuple(operands))
        return term

    def operand(self, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        token = self.next
        if token.symbol in self.unary:
            self.unread.pop()
            return Term(token.symbol, (self.operand(depth + 1),))
        if token.symbol == "(":
            self.unread.pop()
            term = self.expression(0, depth + 1)
            self.expect(")", f"an operator, or ')' to close the '(' at position {token.position + 1}")
            return term
        if token.symbol in self.binary or not re.fullmatch(NAME, token.symbol):
            raise self.unexpected(f"a label, '(' or {' '.join(self.unary)}")
        return Term(self.unread.pop().symbol)

    def expect(self, symbol: str, wanted: str) -> None:
        if self.next.symbol != symbol:
            raise self.unexpected(wanted)
        self.unread.pop()

    def unexpected(self, wanted: str) -> InputError:
        found = "it ends" if self.next.symbol == _END else f"found {self.next.symbol[:40]!r}"
        return self.error(f"expected {wanted}, but {found}")

    def error(self, cause: str) -> InputError:
        position = self.next.position
        nearby = self.text[max(position - 40, 0) : position + 40]
        return InputError(f"malformed formula {nearby!r} at position {position + 1}: {cause}")
