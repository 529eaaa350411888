"""Letting `--set` reach every argument of an SB3 class that is a number, a word or a truth value."""

import functools
import inspect
import operator
import typing
from typing import Any

from pydantic import Field, create_model

from cgc_sb3.runs.schema import Schema

PLAIN_TYPES = (bool, int, float, str)
SET_BY_THE_RUN = ("policy", "env", "seed", "device", "verbose", "tensorboard_log", "stats_window_size")


def with_plain_arguments(hyperparameters: type[Schema], model_class: type) -> Any:
    """A subclass of `hyperparameters` with the class's other plain arguments. They are stored only when set."""
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(model_class).parameters.items():
        if name in SET_BY_THE_RUN or name in hyperparameters.model_fields or name.startswith("_"):
            continue
        is_union = typing.get_origin(parameter.annotation) in (typing.Union, type(int | None))
        options = typing.get_args(parameter.annotation) if is_union else [parameter.annotation]
        if plain := [option for option in options if option in PLAIN_TYPES]:
            annotation = functools.reduce(operator.or_, [*plain, None])
            fields[name] = annotation, Field(None, exclude_if=lambda value: value is None)
    return create_model(hyperparameters.__name__, __base__=hyperparameters, **fields)
