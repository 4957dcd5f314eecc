"""Checks the PTX simulator's reading of wgmma and TMA on code that Triton wrote, in every swizzle and orientation.

usage: triton_products.py HEDDLE

Heddle's back end and its simulator share one reading of the manual. Triton's has run on hardware.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton_kernels import build, target_named

SIZE = 128  # of every extent
TILES = [(64, 16, 16), (64, 32, 32), (64, 64, 64), (128, 128, 128)]


@triton.jit
def load(x, n, row, column, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TMA: tl.constexpr):
    if TMA:
        return tl.make_tensor_descriptor(x, [n, n], [n, 1], [ROWS, COLUMNS]).load([row, column])
    else:
        return tl.load(x + (row + tl.arange(0, ROWS))[:, None] * n + column + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def product(
    n, a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, AT: tl.constexpr, BT: tl.constexpr, TMA: tl.constexpr
):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    acc = tl.zeros((M, N), tl.float32)
    for j in range(0, n, K):
        left = load(a, n, j, row, K, M, TMA).T if AT else load(a, n, row, j, M, K, TMA)
        right = load(b, n, column, j, N, K, TMA).T if BT else load(b, n, j, column, K, N, TMA)
        acc = tl.dot(left, right, acc)
    tl.store(c + (row + tl.arange(0, M))[:, None] * n + column + tl.arange(0, N)[None, :], acc)


def problem_with(heddle: str, folder: Path, constants: dict[str, int]) -> str:
    types = ["i32!", "*fp16!", "*fp16!", "*fp32!"]
    built, _ = build(product, target_named("sm_90"), types, constants, {"num_warps": 4, "num_stages": 2})
    text = built.asm["ptx"]
    if "wgmma.mma_async" not in text or bool(constants["TMA"]) != ("cp.async.bulk.tensor" in text):
        return "Triton did not choose the instructions that this is to check"
    (folder / "k.ptx").write_text(text)

    grid = (SIZE // constants["M"], SIZE // constants["N"])
    a, b = np.random.default_rng(0).integers(-4, 5, (2, SIZE, SIZE)).astype(np.float16)
    scratch = np.zeros(max(built.metadata.global_scratch_size * grid[0] * grid[1], 1), np.uint8)
    words = [f"arg0=i32:{SIZE}", "arg5=u64:0"]
    for number, array in enumerate((a, b, np.zeros((SIZE, SIZE), np.float32), scratch), 1):
        np.save(folder / f"{number}.npy", array)
        words.append(f"arg{number}={folder / f'{number}.npy'}")
    launch = ["--grid", f"{grid[0]},{grid[1]}", "--threads", "128", "--shared", str(built.metadata.shared)]
    command = [heddle, "run", str(folder / "k.ptx"), "--on", "sim", *launch, *words, "--out", str(folder / "out")]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return done.stderr.strip()
    want = (a.T if constants["AT"] else a).astype(float) @ (b.T if constants["BT"] else b).astype(float)
    return "" if np.array_equal(np.load(folder / "out/arg3.npy"), want) else "the result is wrong"


def main(heddle: str) -> None:
    cases = list(itertools.product(TILES, (0, 1), (0, 1), (0, 1)))
    wrong = 0
    for tile, *choices in cases:
        constants = dict(zip(("M", "N", "K", "AT", "BT", "TMA"), (*tile, *choices), strict=True))
        with tempfile.TemporaryDirectory() as folder:
            if problem := problem_with(heddle, Path(folder), constants):
                wrong += 1
                print(f"{constants}: {problem}", flush=True)
    print(f"{len(cases) - wrong} of {len(cases)} of Triton's products are right in the simulator")
    sys.exit(wrong != 0)


if __name__ == "__main__":
    main(sys.argv[1])
