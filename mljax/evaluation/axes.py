"""What varies in a list of settings, and how to say it. Reports use it too, so it has no JAX."""

import json
from typing import Any

import numpy as np

from mljax.learners.contract import Setting

DEFAULT = "default"  # Stands for the value of a key that a setting leaves out.


def as_typed(value: Any) -> Any:
    """An array's scalar as Python's, where float32's 0.1 is 0.1. Any other value stays as it is."""
    if getattr(value, "shape", None) != ():
        return value
    value = np.asarray(value)
    return float(str(value)) if value.dtype == np.float32 else value.item()


def values_by_key(settings: list[Setting]) -> dict[str, list[Any]]:
    """Each hyperparameter's distinct values, in order of first appearance."""
    keys = dict.fromkeys(key for setting in settings for key in setting)
    return {key: list({repr(v): v for v in along(settings, key)}.values()) for key in keys}


def along(settings: list[Setting], key: str) -> list[Any]:
    return [setting.get(key, DEFAULT) for setting in settings]


def varied_keys(settings: list[Setting]) -> list[str]:
    return [key for key, values in values_by_key(settings).items() if len(values) > 1]


def are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def setting_text(setting: Setting, *, brief: bool = False) -> str:
    return " ".join(f"{key}={value_text(value, brief=brief)}" for key, value in setting.items())


def three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def value_text(value: Any, *, brief: bool = False) -> str:
    """`brief` cuts a long float, as a random search draws, to three digits."""
    if brief and type(value) is float and float(f"{value:.6g}") != value:
        return three_digits(value)
    if brief and value is None:
        return "None"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
