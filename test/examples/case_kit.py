"""The vocabulary of cases.py."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass
class Run:
    args: dict[str, Any]  # numbers, arrays, and "@x+BYTES" for a tensor that lies over x
    expect: dict[str, Any]  # tensors not named here must come back unchanged
    tolerance: float = 1e-5  # as a share of the largest expected value; integers are exact
    defines: dict[str, int] = field(default_factory=dict)
    is_bf16: bool = False

    def mismatch(self, name: str, got: Array) -> str | None:
        given = self.args[name]
        if got.shape != given.shape or got.dtype != given.dtype:
            return f"{name} is {got.dtype}{list(got.shape)}, not {given.dtype}{list(given.shape)}"
        want = np.asarray(self.expect.get(name, given)).reshape(got.shape)
        if self.is_bf16 and got.dtype == np.uint16:
            got, want = widen(got), widen(want)
        same = got == want
        if want.dtype.kind == "f":
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            slack = self.tolerance * largest if name in self.expect else 0
            same = np.isclose(got, want, rtol=0, atol=slack, equal_nan=True)
        if same.all():
            return None
        at = tuple(map(int, np.argwhere(~same)[0]))
        return f"{name}{list(at)} is {got[at]}, not {want[at]} ({(~same).sum()} of {same.size} differ)"


Case = Callable[[Generator], Iterator[Run]]
CASES: dict[str, Case] = {}


def case(runs: Case) -> Case:
    """Marks the runs of the kernel that has the function's name."""
    CASES[runs.__name__] = runs
    return runs


def normal(rng: Generator, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    return rng.standard_normal(shape).astype(dtype)


def bf16(x: Array) -> Array:
    bits = x.astype(np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, np.uint16)


def widen(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << 16, np.uint32).view(np.float32).astype(float)
