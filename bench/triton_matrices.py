"""Checks the AMDGPU simulator's matrix layouts, transposed reads and narrow conversions on code that Triton wrote.

usage: triton_matrices.py HEDDLE [WORD]

Heddle's back end and its simulator share one reading of the manuals. Triton's has run on hardware. With a WORD, only
the cases whose description has it are run. Every result must equal NumPy's exactly.
"""

import multiprocessing
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton_kernels import build, target_named

M, N, K = 64, 64, 256
TILE = {"BM": 64, "BN": 64, "BK": 128}
WAVES = 4
TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")

# The exponent bits, fraction bits and bias of each narrow float, by Triton's names for it.
NARROW = {
    "fp8e4nv": (4, 3, 7),
    "fp8e5": (5, 2, 15),
    "fp8e4b8": (4, 3, 8),
    "fp8e5b16": (5, 2, 16),
    "e4m3": (4, 3, 7),
    "e5m2": (5, 2, 15),
    "e2m1": (2, 1, 1),
}
WIDE = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64, "i8": np.int8, "i32": np.int32}


@triton.jit
def tile(x, stride, row, column, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return x + (row + tl.arange(0, ROWS))[:, None] * stride + column + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def gemm(n, k, a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, BT: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for j in range(0, k, BK):
        right = tl.load(tile(b, k, column, j, BN, BK)).T if BT else tl.load(tile(b, n, j, column, BK, BN))
        acc = tl.dot(tl.load(tile(a, k, row, j, BM, BK)), right, acc, "ieee", out_dtype=c.dtype.element_ty)
    tl.store(tile(c, n, row, column, BM, BN), acc)


@triton.jit
def mx_gemm(
    n,
    k,
    a,
    b,
    a_scales,
    b_scales,
    c,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
    BT: tl.constexpr,
):
    """a is [m, k] and b is [k, n], or [n, k] if BT. Both are packed along their rows. Scales are [m or n, k / 32]."""
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    PA: tl.constexpr = 2 if A == "e2m1" else 1
    PB: tl.constexpr = 2 if B == "e2m1" else 1
    acc = tl.zeros((BM, BN), tl.float32)
    for j in range(0, k // BK):
        left = tl.load(tile(a, k // PA, row, j * (BK // PA), BM, BK // PA))
        if BT:
            right = tl.load(tile(b, k // PB, column, j * (BK // PB), BN, BK // PB)).T
        else:
            right = tl.load(tile(b, n // PB, j * BK, column // PB, BK, BN // PB))
        left_scales = tl.load(tile(a_scales, k // 32, row, j * (BK // 32), BM, BK // 32))
        right_scales = tl.load(tile(b_scales, k // 32, column, j * (BK // 32), BN, BK // 32))
        acc = tl.dot_scaled(left, left_scales, A, right, right_scales, B, acc, rhs_k_pack=BT == 1 or PB == 1)
    tl.store(tile(c, n, row, column, BM, BN), acc)


@triton.jit
def convert(x, y, COUNT: tl.constexpr):
    i = tl.arange(0, COUNT)
    tl.store(y + i, tl.load(x + i).to(y.dtype.element_ty))


MX_TYPES = ["i32!", "i32!", "*u8!", "*u8!", "*u8!", "*u8!", "*fp32!"]


@dataclass
class Case:
    description: str
    target: str
    kernel: Any
    types: list[str]
    constants: dict[str, Any]
    arguments: list[Any]  # but for the last, the result
    expected: Any
    instructions: list[str]  # patterns of those that it is to check
    side: int = 0  # of the matrix instruction; 0 leaves it to Triton


def values_of(kind: str) -> Any:
    """The value of each code of a narrow float, as if none were infinite or NaN."""
    exponent_bits, fraction_bits, bias = NARROW[kind]
    exponent, fraction = np.divmod(np.arange(1 << (exponent_bits + fraction_bits)), 1 << fraction_bits)
    magnitudes = (fraction / (1 << fraction_bits) + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)
    return np.concatenate([magnitudes, -magnitudes])


def stored(values: Any, kind: str) -> Any:
    """Values that the type holds exactly. Four-bit ones are packed along the last axis."""
    if kind in WIDE:
        return values.astype(WIDE[kind])
    if kind == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    codes = (values[..., None] == values_of(kind)).argmax(-1).astype(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4 if kind == "e2m1" else codes


def factors(whole: bool) -> tuple[Any, Any]:
    """Of so few bits that no sum is rounded."""
    random = np.random.default_rng(0)
    pool = np.arange(-128.0, 128) if whole else values_of("e2m1")
    return random.choice(pool, (M, K)), random.choice(pool, (K, N))


def product(target: str, left: str, right: str, instruction: str, side: int, transposed: int) -> Case:
    a, b = factors(left == "i8")
    result = {"i8": "i32", "fp64": "fp64"}.get(left, "fp32")
    reads = {"i8": "b8", "fp8e4nv": "b8", "fp16": "b16", "bf16": "b16"}.get(left)
    instructions = [instruction]
    if target == "gfx950" and reads and not transposed:
        instructions.append(f"ds_read_b64_tr_{reads}")
    depth = 128 if "f8f6f4" in instruction else 64 if left in NARROW or left == "i8" else 32
    return Case(
        f"{left} by {right}, side {side}, transposed {transposed}",
        target,
        gemm,
        ["i32!", "i32!", f"*{left}!", f"*{right}!", f"*{result}!"],
        {**TILE, "BK": 32 if "32_fp8" in instruction else depth, "BT": transposed},
        [N, K, stored(a, left), stored(b.T if transposed else b, right)],
        stored(a @ b, result),
        instructions,
        side,
    )


def scaled_product(target: str, left: str, right: str, instructions: list[str], side: int, transposed: int) -> Case:
    a, b = factors(False)
    a_scales, b_scales = (
        np.random.default_rng(seed).integers(126, 130, (rows, K // 32)) for seed, rows in ((1, M), (2, N))
    )
    expected = (a * 2.0 ** (a_scales - 127).repeat(32, 1)) @ (b * 2.0 ** (b_scales - 127).repeat(32, 1).T)
    scales = [a_scales.astype(np.uint8), b_scales.astype(np.uint8)]
    return Case(
        f"scaled {left} by {right}, side {side}, transposed {transposed}",
        target,
        mx_gemm,
        MX_TYPES,
        {**TILE, "A": left, "B": right, "BT": transposed},
        [N, K, stored(a, left), stored(b.T if transposed else b, right), *scales],
        stored(expected, "fp32"),
        instructions,
        side,
    )


def conversions(target: str, narrow: str, wide: str, widens: str, narrows: str) -> Iterator[Case]:
    values = np.resize(np.delete(values_of(narrow).reshape(2, 128)[:, :124], 0, 1), 1024)
    for source, result, instruction in ((narrow, wide, widens), (wide, narrow, narrows)):
        types, arguments = [f"*{source}!", f"*{result}!"], [stored(values, source)]
        yield Case(
            f"{source} to {result}",
            target,
            convert,
            types,
            {"COUNT": 1024},
            arguments,
            stored(values, result),
            [instruction],
        )


def cases() -> Iterator[Case]:
    for transposed in (0, 1):
        for side in (16, 32):
            shape = f"v_mfma_..._{side}x{side}x[0-9]+_?"
            for target in ("gfx90a", "gfx942", "gfx950"):
                for kind, suffix in (("fp16", "f16"), ("bf16", "bf16"), ("i8", "i8"), ("fp32", "f32")):
                    yield product(target, kind, kind, shape + suffix, side, transposed)
                if side == 16:
                    yield product(target, "fp64", "fp64", shape + "f64", side, transposed)
            yield product("gfx942", "fp8e4b8", "fp8e4b8", shape + "fp8_fp8", side, transposed)
            yield product("gfx942", "fp8e5b16", "fp8e5b16", shape + "bf8_bf8", side, transposed)
            yield product("gfx950", "fp8e4nv", "fp8e5", shape + "f8f6f4", side, transposed)
            for left, right in (("e2m1", "e2m1"), ("e4m3", "e4m3"), ("e5m2", "e2m1"), ("e2m1", "e4m3")):
                reads = ["ds_read_b64_tr_b4"] if right == "e2m1" and not transposed else []
                yield scaled_product(
                    "gfx950", left, right, [f"v_mfma_scale_f32_{side}x{side}", *reads], side, transposed
                )
        yield product("gfx950", "fp8e4nv", "fp8e4nv", "v_mfma_f32_16x16x32_fp8_fp8", 16, transposed)
        for target in ("gfx1100", "gfx1201"):
            for kind, suffix in (("fp16", "f16"), ("bf16", "bf16"), ("i8", "iu8")):
                yield product(target, kind, kind, f"v_wmma_..._16x16x16_{suffix}", 0, transposed)
        yield product("gfx1201", "fp8e4nv", "fp8e4nv", "v_wmma_f32_16x16x16_fp8_fp8", 0, transposed)
        yield product("gfx1201", "fp8e5", "fp8e5", "v_wmma_f32_16x16x16_bf8_bf8", 0, transposed)
    yield from conversions("gfx942", "fp8e4b8", "fp32", "v_cvt_pk_f32_fp8", "v_cvt_pk_fp8_f32")
    yield from conversions("gfx942", "fp8e5b16", "fp32", "v_cvt_pk_f32_bf8", "v_cvt_pk_bf8_f32")
    for narrow, name in (("fp8e4nv", "fp8"), ("fp8e5", "bf8")):
        for wide, other in (("fp32", "f32"), ("fp16", "f16"), ("bf16", "bf16")):
            yield from conversions(
                "gfx950", narrow, wide, f"v_cvt_scalef32_pk_{other}_{name}", f"v_cvt_scalef32_pk_{name}_{other}"
            )


def problem_with(heddle: str, folder: Path, case: Case) -> str:
    target = target_named(case.target)
    options = {"num_warps": WAVES, "matrix_instr_nonkdim": case.side}
    built, _ = build(case.kernel, target, case.types, case.constants, options)
    for pattern in case.instructions:
        if not re.search(pattern, built.asm["amdgcn"]):
            return f"Triton did not choose {pattern}, which this is to check"
    (folder / "k.hsaco").write_bytes(built.asm["hsaco"])

    result = len(case.arguments)
    words = [f"arg{result + 1}=u64:0", f"arg{result + 2}=u64:0"]  # Triton's own scratch pointers
    for number, argument in enumerate((*case.arguments, np.zeros_like(case.expected))):
        if isinstance(argument, int):
            words.append(f"arg{number}=i32:{argument}")
        else:
            np.save(folder / f"{number}.npy", np.ascontiguousarray(argument))
            words.append(f"arg{number}={folder / f'{number}.npy'}")
    launch = ["--grid", "1", "--threads", str(WAVES * target.warp_size), "--shared", str(built.metadata.shared)]
    command = [heddle, "run", str(folder / "k.hsaco"), "--on", "sim", *launch, *words, "--out", str(folder / "out")]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return done.stderr.strip()
    return "" if np.array_equal(np.load(folder / f"out/arg{result}.npy"), case.expected) else "the result is wrong"


def check(heddle: str, target: str, word: str) -> list[bool]:
    right = []
    for case in cases():
        if case.target == target and word in f"{target}: {case.description}":
            with tempfile.TemporaryDirectory() as folder:
                problem = problem_with(heddle, Path(folder), case)
            right.append(not problem)
            if problem:
                print(f"{target}: {case.description}: {problem}", flush=True)
    return right


def main(heddle: str, word: str = "") -> None:
    # Triton keeps the conversions of the first chip that it compiles for, so each chip gets a process.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        right = [ok for oks in pool.starmap(check, [(heddle, target, word) for target in TARGETS], 1) for ok in oks]
    print(f"{sum(right)} of {len(right)} of Triton's products and conversions are right in the simulator")
    sys.exit(not right or not all(right))


if __name__ == "__main__":
    main(*sys.argv[1:])
