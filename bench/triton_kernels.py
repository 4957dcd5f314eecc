"""Eight of the example kernels in Triton. Compiles each into a folder, and prints as JSON its file, its bytes of shared
memory, and the seconds of a warm compile.

usage: triton_kernels.py TARGET REPEATS FOLDER

No GPU is needed. On NVIDIA the time stops at PTX, where Heddle's does. Each compile gets an empty cache, and
the first of each kernel is not counted.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton_workloads import cross_entropy, moe_gemm, paged_decode


@triton.jit
def saxpy(n, a, x, y):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(m, n, x, y):
    j = tl.arange(0, 1024)
    row = tl.load(x + tl.program_id(0) * n + j, j < n, -float("inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + tl.program_id(0) * n + j, e / tl.sum(e, 0), j < n)


@triton.jit
def gemm(m, n, k, a, b, c):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    acc = tl.zeros((128, 128), tl.float32)
    for j in range(0, k, 64):
        inner = j + tl.arange(0, 64)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + cols, (inner[:, None] < k) & (cols < n), 0.0)
        acc = tl.dot(left, right, acc)
    tl.store(c + rows * n + cols, acc.to(tl.float16), (rows < m) & (cols < n))


@triton.jit
def mxfp4_gemm(m, n, k, a, a_scale, b, b_scale, c):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)
    lines = cols[:, None]
    acc = tl.zeros((128, 128), tl.float32)
    for j in range(0, k, 128):
        pairs, blocks = j // 2 + tl.arange(0, 64)[None, :], j // 32 + tl.arange(0, 4)[None, :]
        left = tl.load(a + rows * (k // 2) + pairs, (rows < m) & (pairs < k // 2), 0)
        right = tl.load(b + lines * (k // 2) + pairs, (lines < n) & (pairs < k // 2), 0)
        left_scale = tl.load(a_scale + rows * (k // 32) + blocks, (rows < m) & (blocks < k // 32), 0)
        right_scale = tl.load(b_scale + lines * (k // 32) + blocks, (lines < n) & (blocks < k // 32), 0)
        acc = tl.dot_scaled(left, left_scale, "e2m1", right.T, right_scale, "e2m1", acc)
    tl.store(c + rows * n + cols[None, :], acc, (rows < m) & (cols[None, :] < n))


@triton.jit
def attention(heads, n, gain, q, k, v, out, M: tl.constexpr, N: tl.constexpr):
    first = tl.program_id(0) * M
    rows = first + tl.arange(0, M)[:, None]
    base = tl.program_id(1) * n * 64 + tl.arange(0, 64)[None, :]
    query = tl.load(q + base + rows * 64, rows < n, 0.0)
    peak = tl.full((M,), -float("inf"), tl.float32)
    total = tl.zeros((M,), tl.float32)
    acc = tl.zeros((M, 64), tl.float32)
    for j in range(0, tl.minimum(n, first + M), N):
        keys = j + tl.arange(0, N)
        at, inside = base + keys[:, None] * 64, keys[:, None] < n
        raw = tl.dot(query, tl.trans(tl.load(k + at, inside, 0.0)))
        score = tl.where(keys[None, :] <= rows, raw * gain, -float("inf"))
        higher = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - higher[:, None])
        fade = tl.exp(peak - higher)
        total = total * fade + tl.sum(weight, 1)
        acc = tl.dot(weight.to(tl.float16), tl.load(v + at, inside, 0.0), acc * fade[:, None])
        peak = higher
    tl.store(out + base + rows * 64, (acc / total[:, None]).to(tl.float16), rows < n)


# The types of the parameters; those marked ! are promised to be multiples of 16, Triton's best case.
SIGNATURES = {
    saxpy: "i32 fp32 *fp32! *fp32!",
    softmax: "i32 i32 *fp32! *fp32!",
    gemm: "i32! i32! i32! *fp16! *fp16! *fp16!",
    mxfp4_gemm: "i32! i32! i32! *u8! *u8! *u8! *u8! *fp32!",
    attention: "i32 i32 fp32 *fp16! *fp16! *fp16! *fp16!",
    paged_decode: "i32 i32 i32 i32 fp32 *i32! *i32! *fp16! *fp16! *fp16! *fp16!",
    moe_gemm: "i32 i32 i32 i32! i32! *i32! *i32! *fp32! *fp16! *fp16! *fp32!",
    cross_entropy: "i32 i32 *i64! *fp32! *fp32! *i32!",
}
CONSTANTS = {
    attention: {"M": 64, "N": 64},
    paged_decode: {"G": 4, "D": 64, "PAGE": 16, "N": 64},
    moe_gemm: {"M": 32, "N": 64, "K": 32},
    cross_entropy: {"B": 512},
}
THREADS = {paged_decode: 128, moe_gemm: 128, cross_entropy: 128}  # and else 256, all as in Heddle's
ONLY_ON = {mxfp4_gemm: "gfx950"}  # the one target whose matrix cores take it
# That of CUDA 12.8. Triton would take its own ptxas's, which may be too new for the driver or the toolkit.
PTX_VERSION = 87


def target_named(name: str) -> Any:
    CUDABackend.make_cubin = lambda *_: b""
    if name.startswith("sm_"):
        return GPUTarget("cuda", int(name[3:]), 32)
    return GPUTarget("hip", name, 32 if name.startswith("gfx1") else 64)


def build(kernel: Any, target: Any, types: list[str], constants: dict[str, int], options: Any) -> tuple[Any, float]:
    """Gives the compiled kernel, and the seconds that it took."""
    spelled = [t.rstrip("!") for t in types] + ["constexpr"] * len(constants)
    promises = {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if t.endswith("!")}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, spelled, strict=True)), constants, promises)
    if target.backend == "cuda":
        options = {**options, "ptx_version": PTX_VERSION}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        start = time.perf_counter()
        built = triton.compile(source, target=target, options=options)
        return built, time.perf_counter() - start


def code_of(built: Any) -> tuple[str, bytes]:
    """A file's suffix and its contents."""
    return (".ptx", built.asm["ptx"].encode()) if "ptx" in built.asm else (".hsaco", built.asm["hsaco"])


def main(name: str, repeats: int, folder: Path) -> None:
    target, report = target_named(name), {}
    for kernel, types in SIGNATURES.items():
        if ONLY_ON.get(kernel, name) != name:
            continue
        options = {"num_warps": THREADS.get(kernel, 256) // target.warp_size}
        builds = [build(kernel, target, types.split(), CONSTANTS.get(kernel, {}), options) for _ in range(1 + repeats)]
        built = builds[0][0]
        suffix, code = code_of(built)
        file = folder / f"triton-{kernel.__name__}{suffix}"
        file.write_bytes(code)
        seconds = statistics.median(seconds for _, seconds in builds[1:]) if repeats else None
        report[kernel.__name__] = {"file": str(file), "shared": built.metadata.shared, "seconds": seconds}
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
