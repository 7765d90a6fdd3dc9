"""Checks what callers pass, since ctypes would wrap a number around or name an argument only by its position."""

import operator
import os
from datetime import timedelta
from enum import IntEnum
from numbers import Real
from typing import SupportsIndex, TypeVar

from ._errors import InvalidArgument

Data = bytes | bytearray | memoryview
FilePath = str | os.PathLike[str]
Seconds = float | timedelta

T = TypeVar("T")
E = TypeVar("E", bound=IntEnum)

_LONGEST_TIMEOUT = 1e9


def wrong_type(name: str, value: object, remedy: str) -> TypeError:
    return TypeError(f"{name} is of type {type(value).__name__}; {remedy}")


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise wrong_type(name, value, f"pass a {kind.__name__}")
    return value


def integer(name: str, value: object, bits: int) -> int:
    if not isinstance(value, SupportsIndex):
        raise wrong_type(name, value, "pass an int")
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise InvalidArgument(f"{name} is {number}; give 0 or more, and less than 2**{bits}")
    return number


def founder_count(value: object) -> int:
    if isinstance(value, SupportsIndex) and not 0 <= operator.index(value) < 1 << 32:
        raise InvalidArgument(f"{value} founders cannot be; give the group's full size, which is at least 1")
    return integer("founders", value, 32)


def choice(name: str, value: object, kind: type[E]) -> E:
    if type(value) is kind:
        return value
    choices = ", ".join(f"{kind.__name__}.{member}" for member in kind.__members__)
    if isinstance(value, IntEnum) or not isinstance(value, int):
        raise wrong_type(name, value, f"pass one of {choices}")
    if value not in list(kind):
        raise InvalidArgument(f"{name} is {value}; pass one of {choices}")
    return kind(value)


def as_bytes(data: Data) -> bytes:
    """Only exact bytes can neither change during a call nor misstate their length."""
    if type(data) is bytes:
        return data
    try:
        return memoryview(data).tobytes()
    except TypeError:
        remedy = "pass text.encode()" if isinstance(data, str) else "pass bytes, a bytearray or a memoryview"
        raise wrong_type("the data", data, remedy) from None


def seconds(name: str, value: object) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, float | int | Real):
        raise wrong_type(name, value, "pass a number of seconds")
    number = float(value)
    if not number >= 0:
        raise InvalidArgument(f"{name} is {number}; give 0 or more seconds")
    return number


def nanoseconds(name: str, value: object) -> int:
    return round(min(seconds(name, value), _LONGEST_TIMEOUT) * 1e9)
