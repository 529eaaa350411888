"""The base of every typed table that users write: settings, hyperparameters, `run.json` and grids."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from cgc_envs.errors import InputError, check_choice, check_count, check_fraction


def whole_number(low: int, high: int) -> BeforeValidator:
    """An annotation for a count, which may be written as 1e6."""

    def check(value: Any, field: Any) -> int:
        is_whole = isinstance(value, float) and value.is_integer()
        return check_count(field.field_name, int(value) if is_whole else value, low, high)

    return BeforeValidator(check)


def one_of(kind: str, names: tuple[str, ...]) -> BeforeValidator:
    """An annotation for a choice, which answers a misspelling with the nearest name."""

    def check(name: Any) -> Any:
        check_choice(kind, name, names)
        return name

    return BeforeValidator(check)


def lower_keys(table: dict[Any, Any]) -> dict[str, Any]:
    """Keys may be typed in any letter case."""
    lowered = {str(key).lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("a key is given twice, in different letter case")
    return lowered


ONE_OR_MORE = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple | np.ndarray) else [value])
"""An annotation for a list, in whose place a lone entry may stand."""
Count = Annotated[int, whole_number(1, 10**12)]
Size = Annotated[int, whole_number(1, 100_000)]
Seed = Annotated[int, whole_number(0, 2**128)]
Fraction = Annotated[float, BeforeValidator(lambda value, field: check_fraction(field.field_name, value))]
Positive = Annotated[float, Field(gt=0, le=1e6)]


class Schema(BaseModel):
    """A table that ignores no key, and reads no text as a number or a truth value."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise InputError(f"expected a table, not {table!r:.80}")
        lowered = lower_keys(table)
        for key in lowered:
            check_choice("key", key, cls.model_fields)
        return lowered

    @classmethod
    def parse(cls, table: Any, source: object = None) -> Self:
        """Read a table, or raise an `InputError` that names the first mistake, after `source` if there is one."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            mistake = error.errors()[0]
        keys = [key if isinstance(key, str) else f"entry {key + 1}" for key in mistake["loc"]]
        if mistake["type"] == "value_error":
            cause = str(mistake["ctx"]["error"])
            keys = [key for key in keys if not cause.startswith(f"{key} ")]
        elif mistake["type"] == "missing":
            cause = f"the key {keys.pop()!r} is missing"
        elif not mistake["msg"].startswith("Input should"):
            cause = mistake["msg"]
        else:
            cause = f"{mistake['msg'].replace('Input should', keys.pop() + ' must')}, not {mistake['input']!r:.80}"
        raise InputError(": ".join(map(str, filter(None, [source, *keys, cause]))))
