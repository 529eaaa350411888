"""Named propositions, and label sets as bit masks over them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import SupportsInt

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, unknown

NAME = r"\w(?:[\w.@/+-]*\w)?"
KEYWORDS = frozenset({"not", "and", "or", "true", "false"})
_is_name = re.compile(NAME).fullmatch


def check_name(kind: str, name: object) -> str:
    if not isinstance(name, str) or not _is_name(name) or name.lower() in KEYWORDS:
        raise InputError(
            f"{name!r} cannot name a {kind}: use letters, digits and _ (with . - + / @ inside), "
            f"and none of the words {', '.join(sorted(KEYWORDS))}"
        )
    return name


class Propositions:
    """An ordered list of names. Name number i is bit i of a mask.

    >>> propositions = Propositions(["key", "door"])
    >>> propositions.mask({"door"}), propositions.names(2)
    (2, {'door'})

    :param names: the labels, in order. A set is sorted first.
    """

    def __init__(self, names: Iterable[str]) -> None:
        if isinstance(names, str):
            raise InputError(f"propositions must be a list of names, not the text {names!r}")
        self.bits: dict[str, int] = {}
        # A set's order changes from one process to the next, and masks must not.
        for name in sorted(names) if isinstance(names, set | frozenset) else names:
            if check_name("proposition", name) in self.bits:
                raise InputError(f"the proposition {name!r} is listed twice")
            self.bits[name] = 1 << len(self.bits)

    def mask(self, names: Iterable[str]) -> int:
        """A label set as a mask.

        :param names: the labels that hold.
        """
        mask = 0
        try:
            for name in (names,) if isinstance(names, str) else names:
                mask |= self.bits[name]
        except KeyError:
            raise InputError(unknown("proposition", name, self.bits)) from None
        return mask

    def names(self, mask: SupportsInt) -> set[str]:
        """The label set of a mask.

        :param mask: such as `info["labels"]`.
        """
        mask = int(mask)
        return {name for name, bit in self.bits.items() if mask & bit}

    def array(self, masks: Sequence[int]) -> Array:
        """Masks as an array: int64 where they fit, Python integers past 63 propositions."""
        return np.array(masks, np.int64 if len(self.bits) < 64 else object)

    def __iter__(self) -> Iterator[str]:
        return iter(self.bits)

    def __contains__(self, name: object) -> bool:
        return name in self.bits

    def __len__(self) -> int:
        return len(self.bits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Propositions) and self.bits == other.bits

    def __hash__(self) -> int:
        return hash(tuple(self.bits))

    def __repr__(self) -> str:
        return f"Propositions({list(self.bits)})"
