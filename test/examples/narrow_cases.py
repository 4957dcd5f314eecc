"""What the kernels of narrow formats in examples/kernels must compute, worked out with NumPy alone."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from case_kit import Array, Run, case, normal

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def e4m3(codes: Array) -> Array:
    exponent, fraction = (codes >> 3 & 15).astype(int), (codes & 7) / 8
    size = np.where(exponent == 0, fraction / 64, (1 + fraction) * 2.0 ** (exponent - 7))
    return np.where(codes < 128, size, -size)


def two_to_a_byte(codes: Array) -> Array:
    return np.asarray(codes[:, ::2] + 16 * codes[:, 1::2], np.uint8)


@case
def fp8_gemm(rng: Generator) -> Iterator[Run]:
    for m, n, k in ((130, 77, 144), (9, 16, 37)):
        a, b = (np.asarray(rng.integers(0, 0x50, (rows, k)) + 128 * rng.integers(0, 2, (rows, k)), np.uint8)
                for rows in (m, n))
        yield Run(dict(gain=0.5, a=a, b=b, c=np.ones((m, n), np.float16)),
                  dict(c=(0.5 * e4m3(a) @ e4m3(b).T).astype(np.float16)), tolerance=2e-3)


@case
def mxfp4_gemm(rng: Generator) -> Iterator[Run]:
    for m, n, k in ((130, 77, 256), (5, 33, 160)):
        a, b = (rng.integers(0, 16, (rows, k)) for rows in (m, n))
        a_scale, b_scale = (rng.integers(124, 130, (rows, k // 32)) for rows in (m, n))
        left, right = (FP4[codes] * 2.0 ** (scale - 127).repeat(32, 1)
                       for codes, scale in ((a, a_scale), (b, b_scale)))
        yield Run(dict(a=two_to_a_byte(a), a_scale=a_scale.astype(np.uint8), b=two_to_a_byte(b),
                       b_scale=b_scale.astype(np.uint8), c=np.ones((m, n), np.float32)),
                  dict(c=(left @ right.T).astype(np.float32)))


@case
def mx_quantize(rng: Generator) -> Iterator[Run]:
    x = normal(rng, (75, 32)) * np.float32(10) ** rng.integers(-20, 20, (75, 1)).astype(np.float32)
    power = np.floor(np.log2(np.abs(x).max(1, keepdims=True).astype(float))) - 2
    codes = np.abs(np.abs(x / 2**power)[..., None] - FP4[:8]).argmin(2) + 8 * np.signbit(x)
    yield Run(dict(x=x, y=np.ones((75, 16), np.uint8), scale=np.ones((75, 1), np.uint8)),
              dict(y=two_to_a_byte(codes), scale=(power + 127).astype(np.uint8)))
