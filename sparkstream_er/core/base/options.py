"""Checks of users' options. Each error gives the value, the rule and the fix."""

import math
import re
from collections.abc import Collection, Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

_MICROSECONDS = {
    "microsecond": 1,
    "millisecond": 10**3,
    "second": 10**6,
    "minute": 60 * 10**6,
    "hour": 3600 * 10**6,
    "day": 86400 * 10**6,
    "week": 7 * 86400 * 10**6,
}
_TERM = rf"(\d+(?:\.\d+)?)\s*({'|'.join(_MICROSECONDS)})s?"
_LONGEST = 10_000 * 366 * _MICROSECONDS["day"]


def listed(values: Iterable[Any]) -> str:
    """Values as they appear in a message."""
    shown = [repr(value) for value in values]
    return ", ".join(shown[:40]) + (f" and {len(shown) - 40} more" if len(shown) > 40 else "")


def choice(option: str, value: Any, choices: Collection[str]) -> str:
    """One of a few strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option}={value!r} is not known. Use one of {listed(choices)}.")
    return value


def flag(option: str, value: Any, advice: str = "") -> bool:
    """True or False, and nothing that merely converts to them."""
    if not isinstance(value, bool):
        raise TypeError(f"{option}={value!r} must be True or False.{advice}")
    return value


def whole_number(option: str, value: Any, *, least: int = 1, most: int = 2**31 - 1) -> int:
    """An integer within bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{option}={value!r} is out of range. Use a whole number from {least} to {most:,}.")
    return int(value)


def number(option: str, value: Any, *, least: float = -math.inf, most: float = math.inf) -> float:
    """A finite number within bounds."""
    valid = not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value)
    if not valid or not least <= float(value) <= most:
        bounds = [f" at least {least:g}"] * (least > -math.inf) + [f" at most {most:g}"] * (most < math.inf)
        rule = " of" + " and".join(bounds) if bounds else ""
        raise ValueError(f"{option}={value!r} is out of range. Use a finite number{rule}.")
    return float(value)


def duration(option: str, value: Any) -> int:
    """A `timedelta`, or a string as Spark spells intervals, in microseconds."""
    micros = -1
    if isinstance(value, timedelta):
        micros = value // timedelta(microseconds=1)
    elif isinstance(value, str) and re.fullmatch(rf"\s*(?:interval\s+)?(?:{_TERM}\s*)+", value.lower()):
        terms = re.findall(_TERM, value.lower())
        micros = sum(round(float(amount) * _MICROSECONDS[unit]) for amount, unit in terms)
    if not 0 <= micros <= _LONGEST:
        raise ValueError(
            f"{option}={value!r} is not a duration from zero to 10,000 years. Use a timedelta or a string "
            f"such as '20 minutes' or '1 day 12 hours', with the units {', '.join(_MICROSECONDS)}."
        )
    return micros


def window_and_lateness(window: Any, lateness: Any) -> tuple[int | None, int]:
    """Both in microseconds. The lateness defaults to the window."""
    if window is None and lateness is not None:
        raise ValueError(
            f"lateness={lateness!r} needs a window: without one, nothing is late. Set window too."
        )
    span = None if window is None else duration("window", window)
    return span, (span or 0) if lateness is None else duration("lateness", lateness)


def names(option: str, value: Any) -> tuple[str, ...]:
    """One string or several, as a tuple."""
    if isinstance(value, str):
        return (value,)
    if isinstance(value, list | tuple | set | frozenset) and all(isinstance(name, str) for name in value):
        return tuple(sorted(value) if isinstance(value, set | frozenset) else value)
    raise TypeError(f"{option}={value!r} must be a string or a list of strings.")


def known_sources(option: str, value: Iterable[str], sources: Collection[str] | None) -> None:
    """Refuse a source that the profiles lack. `sources` is None when a column names them."""
    for name in value:
        if sources is not None and name not in sources:
            raise ValueError(f"{option} names the source {name!r}. Use one of {listed(sources)}.")
