"""Describes a case: one launch of one kernel, with the miscompile that is planted in it, if any."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = int | tuple[int, ...]

# The usual number of work-items, and the side of a square of as many.
N = 1024
SIDE = 32

# Replacing the first text by the second plants every fault that is written as `F(good, bad)`.
MACRO = ("#define F(good, bad) good", "#define F(good, bad) bad")


@dataclass(frozen=True)
class Image:
    """A 2D image argument. `pixels` has rows, columns and, for RGBA, channels. Its integers are normalised."""

    pixels: Array


@dataclass(frozen=True)
class Case:
    """One launch. `replace` holds the text that the fault layer changes, and what it becomes."""

    source: str
    args: list[Any]
    size: tuple[int, ...]
    group: tuple[int, ...] | None
    options: str
    replace: tuple[str, str] | None

    @property
    def name(self) -> str:
        """The name of the kernel."""
        return str(re.findall(r"kernel void (\w+)", self.source)[0])

    @property
    def needs_double(self) -> bool:
        """Whether a device without `cl_khr_fp64` has to skip it."""
        return "double" in self.source


CASES: list[Case] = []
_random = np.random.default_rng(0)


def _add(source: str, args: list[Any], size: Shape, group: Shape | None, options: str,
         replace: tuple[str, str] | None) -> None:
    global _random
    CASES.append(Case(source, args, (size,) if isinstance(size, int) else size,
                      (group,) if isinstance(group, int) else group, options, replace))
    # Each case starts from the same seed, so that adding one leaves the inputs of the others alone.
    _random = np.random.default_rng(0)


def correct(source: str, args: list[Any], size: Shape = N, group: Shape | None = None, options: str = "") -> None:
    """Adds a valid kernel, for which the right verdict between any two drivers is `same`.

    No `group` has more than 32 work-items, which is all that rusticl allows.
    """
    _add(textwrap.dedent(source), args, size, group, options, None)


def fault(source: str, args: list[Any], size: Shape = N, group: Shape | None = None, options: str = "",
          replace: tuple[str, str] = MACRO) -> None:
    """Adds a valid kernel that the fault layer miscompiles, for which the right verdict is `differs`.

    A macro's fault is gone from a preprocessed copy of the source. One that is planted by `replace` need not be.
    """
    prelude = MACRO[0] if replace == MACRO else ""
    _add(prelude + textwrap.dedent(source), args, size, group, options, replace)


def floats(values: Any) -> Array:
    """The values as `float`."""
    return np.ascontiguousarray(values, np.float32)


def zeros(shape: Shape = N, dtype: DTypeLike = np.float32) -> Array:
    """A cleared buffer."""
    return np.zeros(shape, dtype)


def filled(value: float, shape: Shape = N, dtype: DTypeLike = np.float32) -> Array:
    """A buffer that repeats one value."""
    return np.full(shape, value, dtype)


def uniform(low: float, high: float, shape: Shape = N, dtype: DTypeLike = np.float32) -> Array:
    """Evenly distributed values."""
    return _random.uniform(low, high, shape).astype(dtype)


def normal(shape: Shape = N, mean: float = 0, deviation: float = 1) -> Array:
    """Normally distributed floats."""
    return floats(_random.normal(mean, deviation, shape))


def decades(low: float, high: float, shape: Shape = N) -> Array:
    """Floats from 10 ** low to 10 ** high, with evenly distributed exponents."""
    return floats(10 ** _random.uniform(low, high, shape))


def integers(low: int, high: int, shape: Shape = N, dtype: DTypeLike = np.int32) -> Array:
    """Integers from `low`, and below `high`."""
    return _random.integers(low, high, shape).astype(dtype)


def counter() -> Array:
    """One `int` that starts at 0."""
    return zeros(1, np.int32)
