"""Binary decision diagrams: Boolean functions, stored so that equal functions are the same number."""

from typing import NamedTuple

from cgc_envs.errors import InputError

FALSE, TRUE = 0, 1
MAX_OPERATIONS = 500_000
_BELOW_ALL = 2**30


class Node(NamedTuple):
    """A test of one variable. Variables with lower numbers are tested first."""

    variable: int
    if_false: int
    if_true: int


class Diagrams:
    """A store of diagrams, which share their nodes. A node's number is higher than its children's."""

    def __init__(self) -> None:
        self.nodes = [Node(_BELOW_ALL, FALSE, FALSE), Node(_BELOW_ALL, TRUE, TRUE)]
        self._numbers: dict[Node, int] = {}
        self._chosen: dict[tuple[int, int, int], int] = {}

    def test(self, variable: int, if_false: int = FALSE, if_true: int = TRUE) -> int:
        if if_false == if_true:
            return if_true
        node = Node(variable, if_false, if_true)
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number

    def choose(self, condition: int, then: int, otherwise: int) -> int:
        """The function that is `then` where `condition` holds, and `otherwise` elsewhere."""
        if condition == TRUE or then == otherwise:
            return then
        if condition == FALSE:
            return otherwise
        if then == TRUE and otherwise == FALSE:
            return condition
        key = (condition, then, otherwise)
        if key not in self._chosen:
            if len(self._chosen) > MAX_OPERATIONS:
                raise InputError("the formula is too large to translate: split it into smaller tasks")
            top = min(self.nodes[part].variable for part in key)
            if_false, if_true = zip(*(self._branches(part, top) for part in key))
            self._chosen[key] = self.test(top, self.choose(*if_false), self.choose(*if_true))
        return self._chosen[key]

    def both(self, one: int, other: int) -> int:
        return self.choose(one, other, FALSE)

    def either(self, one: int, other: int) -> int:
        return self.choose(one, TRUE, other)

    def negation(self, diagram: int) -> int:
        return self.choose(diagram, FALSE, TRUE)

    def _branches(self, diagram: int, variable: int) -> tuple[int, int]:
        node = self.nodes[diagram]
        return (node.if_false, node.if_true) if node.variable == variable else (diagram, diagram)
