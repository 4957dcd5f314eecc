"""Heddle's code beside that of clang, nvcc and Triton: what it executes in the simulators, and what it occupies."""

import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cases  # noqa: F401 (fills CASES)
import sparse_cases  # noqa: F401 (likewise)
from bench_kit import (
    CUDA,
    CUDA_KERNELS,
    LLVM,
    Bench,
    Word,
    clang_command,
    example,
    has,
    is_nvidia,
    main,
    ptxas_command,
    run,
)
from case_kit import CASES, Run

MOST_INSTRUCTIONS = 1.1  # as a multiple of the peer's
MOST_MEAN_INSTRUCTIONS = {"gfx942": 0.95}


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


# The grid of each of the peers' kernels. Their workgroups are those of Heddle's.
Grids = dict[str, Callable[..., list[int]]]
CUDA_GRIDS: Grids = {
    "saxpy": lambda n, **_: [cdiv(n, 256)],
    "unflatten": lambda n, **_: [cdiv(n, 128)],
    "collatz": lambda n, **_: [cdiv(n, 64)],
    "spmv": lambda rows, **_: [cdiv(rows, 128)],
    "jacobi": lambda h, w, **_: [cdiv(w - 2, 128), h - 2],
    "blur": lambda h, w, **_: [cdiv(w, 32), cdiv(h, 4)],
    "transpose": lambda m, n, **_: [cdiv(n, 32), cdiv(m, 32)],
    "tree_sum": lambda n, **_: [cdiv(n, 256)],
    "scan": lambda rows, **_: [rows],
    "histogram": lambda **_: [3],
}
TRITON_GRIDS: Grids = {
    "softmax": lambda m, **_: [m],
    "gemm": lambda m, n, **_: [cdiv(m, 128), cdiv(n, 128)],
    "attention": lambda heads, n, **_: [cdiv(n, 64), heads],
    "paged_decode": lambda seqs, heads, **_: [seqs, heads],
    "moe_gemm": lambda blocks, n, **_: [blocks, cdiv(n, 64)],
    "cross_entropy": lambda m, **_: [m],
}

# Two launches whose workgroups differ only in the trips of the main loop.
MAIN_LOOPS = {
    "gemm": ("m=128 n=128 k=512", "m=128 n=128 k=1024"),
    "attention": ("heads=2 n=256 gain=1", "heads=1 n=512 gain=1"),
}


@dataclass
class Peer:
    name: str
    kernel: str
    file: Path
    grid: Callable[..., list[int]]
    dynamic_shared: int = 0
    own_pointers: int = 0  # after the kernel's parameters
    specialize: str = "none"  # what it was promised, in Heddle's terms


@dataclass
class Resources:
    registers: int
    spilled: int  # bytes of a thread's memory
    waves: int  # on a compute unit


def peers_for(bench: Bench, target: str) -> Iterator[Peer]:
    file = bench.scratch / "peers"
    if is_nvidia(target):
        run(CUDA / "nvcc", "-ptx", f"-arch={target}", "-O3", CUDA_KERNELS, "-o", file)
    else:
        run(*clang_command(target, CUDA_KERNELS, file))
    for kernel, grid in CUDA_GRIDS.items():
        yield Peer("nvcc" if is_nvidia(target) else "clang", kernel, file, grid)
    triton = bench.triton(target, 0)
    for kernel, grid in TRITON_GRIDS.items():
        yield Peer("Triton", kernel, Path(triton[kernel]["file"]), grid, triton[kernel]["shared"], 2, "alignment")


def number_in(text: str, pattern: str) -> int:
    return int(re.findall(pattern, text)[0])


def amdgpu_resources(file: Path, kernel: str, threads: int, dynamic_shared: int) -> Resources:
    notes = run(LLVM / "llvm-readelf", "--notes", file).stdout
    (note,) = (part for part in re.split(r"^  - ", notes, flags=re.MULTILINE) if f" {kernel}.kd" in part)
    vector, scalar, spilled, shared = (
        number_in(note, rf"\.{key}: +(\d+)")
        for key in ("vgpr_count", "sgpr_count", "private_segment_fixed_size", "group_segment_fixed_size"))
    waves = cdiv(threads, 64)
    on_simd = min(8 if scalar <= 100 else 7, 64 // cdiv(vector, 8))
    by_shared = 128 // max(cdiv(shared + dynamic_shared, 512), 1)
    return Resources(vector, spilled, min(4 * on_simd // waves, by_shared) * waves)


def ptx_resources(file: Path, kernel: str, threads: int, dynamic_shared: int, target: str) -> Resources:
    report = run(*ptxas_command(file), "--entry", kernel, "--verbose").stderr
    registers, spilled = number_in(report, r"Used (\d+) registers"), number_in(report, r"(\d+) bytes stack frame")
    shared = sum(map(int, re.findall(r"(\d+) bytes smem", report))) + dynamic_shared
    waves = cdiv(threads, 32)
    on_simd = min(16, 64 // cdiv(registers, 8))
    by_shared = (164 if target == "sm_80" else 228) * 8 // cdiv(shared + 1024, 128)
    return Resources(registers, spilled, min(4 * on_simd // waves, by_shared, 32) * waves)


def resources_of(file: Path, kernel: str, threads: int, dynamic_shared: int, target: str) -> Resources:
    """By the vendor's own tools, for Heddle's code as for the peer's."""
    if is_nvidia(target):
        return ptx_resources(file, kernel, threads, dynamic_shared, target)
    return amdgpu_resources(file, kernel, threads, dynamic_shared)


def words_of(bench: Bench, case: Run, by_position: bool = False) -> dict[str, str]:
    """Each parameter's name on the command line, and its value."""
    words = {}
    for index, (name, value) in enumerate(case.args.items()):
        if isinstance(value, np.ndarray):
            np.save(file := bench.scratch / f"{name}.npy", value)
            text = str(file)
        else:
            text = f"{'f32' if isinstance(value, float) else 'i32'}:{value}" if by_position else str(value)
        words[f"arg{index}" if by_position else name] = text
    return words


def counters_of(bench: Bench, file: Path, case: Run, words: dict[str, str], *flags: Word) -> Any:
    """Of a simulated launch, which must give what NumPy does."""
    out = bench.scratch / "out"
    report = bench.heddle("run", file, *(f"{k}={v}" for k, v in words.items()), *flags, "--on", "sim", "--out", out)
    for name, word in zip(case.args, words, strict=True):
        if name in case.expect and (mismatch := case.mismatch(name, np.load(out / f"{word}.npy"))):
            raise SystemExit(f"{file} computes something else: {mismatch}")
    return report["counters"]


def case_of(kernel: str) -> Run:
    """The first in cases.py. That of moe_gemm grows to the multiples of 16 that a model has."""
    case = next(CASES[kernel](np.random.default_rng(0)))
    if kernel == "moe_gemm":
        n, k, args = 128, 1024, case.args
        columns, more = np.arange(n) % args["n"], (0, k - args["k"])
        args.update(n=n, k=k, x=np.pad(args["x"], ((0, 0), more)), y=args["y"].take(columns, 1),
                    w=np.pad(args["w"].take(columns, 2), ((0, 0), more, (0, 0))))
        case.expect["y"] = case.expect["y"].take(columns, 1)
    return case


def compare(bench: Bench, target: str, peer: Peer) -> float:
    """Prints one row, and gives the ratio of instructions."""
    case, source = case_of(peer.kernel), example(peer.kernel)
    words, flags = words_of(bench, case), ["--target", target, "--specialize", peer.specialize]
    ours = counters_of(bench, source, case, words, *flags)
    built = bench.heddle("compile", source, *(f"{k}={v}" for k, v in words.items()), *flags, "-o", bench.code)
    threads = int(np.prod(built["threads"]))
    used = resources_of(bench.code, built["entry"], threads, built["resources"]["dynamic_shared_bytes"], target)

    shape = ["--grid", ",".join(map(str, peer.grid(**case.args))), "--threads", ",".join(map(str, built["threads"]))]
    nulls = [f"arg{len(case.args) + i}=u64:0" for i in range(peer.own_pointers)]
    theirs = counters_of(bench, peer.file, case, words_of(bench, case, by_position=True), *nulls, *shape,
                         "--kernel", peer.kernel, "--shared", peer.dynamic_shared)
    their_use = resources_of(peer.file, peer.kernel, threads, peer.dynamic_shared, target)

    ratio = float(ours["instructions"] / theirs["instructions"])
    pairs = [(ours[key], theirs[key]) for key in ("instructions", "memory_transactions", "bank_conflicts")]
    pairs += [(used.registers, their_use.registers), (used.spilled, their_use.spilled), (used.waves, their_use.waves)]
    print(f"{peer.kernel:14}{peer.name:7}{ratio:6.2f}" + "".join(f"{f'{a}/{b}':>15}" for a, b in pairs), flush=True)
    name = f"{peer.kernel} for {target}"
    bench.expect(ratio <= MOST_INSTRUCTIONS, f"{name} executes {ratio:.2f} times the instructions of {peer.name}")
    bench.expect(used.spilled == 0, f"{name} spills {used.spilled} bytes")
    bench.expect(used.waves >= their_use.waves, f"{name} fits {used.waves} waves, and {peer.name} {their_use.waves}")
    return ratio


def check_main_loops(bench: Bench, target: str) -> None:
    for kernel, launches in MAIN_LOOPS.items():
        flags = ["--target", target, "--specialize", "alignment", "--on", "sim"]
        short, long = (bench.heddle("run", example(kernel), *launch.split(), *flags)["counters"]["bank_conflicts"]
                       for launch in launches)
        print(f"the main loop of {kernel} has {'no ' if long == short else ''}bank conflicts")
        bench.expect(long == short, f"more trips of {kernel} for {target} add {long - short} bank conflicts")


def measure(bench: Bench) -> None:
    for target in bench.targets:
        if not has(CUDA / "nvcc" if is_nvidia(target) else LLVM / "clang", f"the code for {target}"):
            continue
        print(f"\n{target}: Heddle's/the peer's, in the simulator")
        titles = ("instructions", "transactions", "conflicts", "registers", "spilled bytes", "waves")
        print(f"{'kernel':14}{'peer':7}{'ratio':>6}" + "".join(f"{title:>15}" for title in titles))
        mean = statistics.geometric_mean(compare(bench, target, peer) for peer in peers_for(bench, target))
        print(f"the geometric mean of the ratios is {mean:.2f}")
        most = MOST_MEAN_INSTRUCTIONS.get(target, MOST_INSTRUCTIONS)
        bench.expect(mean <= most, f"the mean for {target} is {mean:.2f}")
        check_main_loops(bench, target)


if __name__ == "__main__":
    main(__doc__, measure)
