"""Times compiles from source text: beside Triton, clang and NVRTC, by pass, and as a whole process."""

import ctypes
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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

LEAST_RATIO_TO_TRITON = 100
MOST_PROCESS_MILLISECONDS = 10
MOST_PROCESS_MEBIBYTES = 30

REPEATS = 200
PEER_REPEATS = 5
GPT2_TOKENS = (32, 1024)
SMALL_LAUNCHES = {
    "saxpy": "n=1 a=1",
    "softmax": "m=1 n=1",
    "gemm": "m=1 n=1 k=1",
    "attention": "heads=1 n=1 gain=1",
}
NVRTC = CUDA.parent / "lib64/libnvrtc.so" if (CUDA.parent / "lib64").exists() else CUDA.parent / "lib/libnvrtc.so"


def milliseconds_of(work: Callable[[], object], repeats: int = PEER_REPEATS) -> float:
    """The median, after a call that is not counted."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e3


def heddle_milliseconds(bench: Bench, kernel: str, target: str) -> float:
    """The mean of many compiles, by the clock outside the program, so its start counts too."""
    command = [*bench.compile_command(example(kernel), target), "--repeat", str(REPEATS)]
    return milliseconds_of(partial(run, *command), 3) / REPEATS


def cuda_sources() -> dict[str, str]:
    """Each kernel alone, after the file's macros."""
    macros, *kernels = re.split(r"^(?=KERNEL\()", CUDA_KERNELS.read_text(), flags=re.MULTILINE)
    return {re.findall(r"\) (\w+)\(", kernel)[0]: macros + kernel for kernel in kernels}


def compile_with_nvrtc(nvrtc: ctypes.CDLL, source: str, target: str) -> None:
    """A virtual architecture stops it at PTX."""
    program = ctypes.c_void_p()
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture={target.replace('sm', 'compute')}".encode())
    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    status = status or nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if status != 0:
        raise SystemExit(f"NVRTC failed with status {status}")


def nvrtc_times(target: str) -> dict[str, float]:
    if not has(NVRTC, "NVRTC's times"):
        return {}
    nvrtc = ctypes.CDLL(str(NVRTC))
    return {name: milliseconds_of(partial(compile_with_nvrtc, nvrtc, source, target))
            for name, source in cuda_sources().items()}


def clang_times(bench: Bench, target: str) -> dict[str, float]:
    if not has(LLVM / "clang", "clang's times"):
        return {}
    times, file = {}, bench.scratch / "kernel.cu"
    for name, source in cuda_sources().items():
        file.write_text(source)
        times[name] = milliseconds_of(partial(run, *clang_command(target, file, bench.code)))
    return times


def beside_peers(bench: Bench, target: str, triton: Any) -> dict[str, float]:
    """Gives Heddle's time for each kernel."""
    other, others = ("NVRTC", nvrtc_times(target)) if is_nvidia(target) else ("clang", clang_times(bench, target))
    tritons = {name: built["seconds"] * 1e3 for name, built in triton.items()}
    print(f"\n{target}: from source text to {'PTX' if is_nvidia(target) else 'a code object'}, ms")
    print(f"{'kernel':14}{'Heddle':>9}{'Triton':>9}{'ratio':>7}{other:>9}{'ratio':>7}")
    times = {}
    for kernel in tritons | others:
        ours = times[kernel] = heddle_milliseconds(bench, kernel, target)
        peers = [f"{theirs[kernel]:9.1f}{theirs[kernel] / ours:7.0f}" if kernel in theirs else " " * 16
                 for theirs in (tritons, others)]
        print(f"{kernel:14}{ours:9.2f}{''.join(peers)}".rstrip(), flush=True)
    for kernel, theirs in tritons.items():
        ratio = theirs / times[kernel]
        bench.expect(ratio >= LEAST_RATIO_TO_TRITON, f"{kernel} for {target} is only {ratio:.0f} times as fast")
    return times


def gpt2_beside_saxpy(bench: Bench, target: str, triton: Any) -> None:
    """Each time is that of a new process's first compiles, by the example's own clock."""
    command: list[Word] = [bench.program.parent / "examples/gpt2/gpt2", "--target", target, "--compile-only"]
    theirs = triton["saxpy"]["seconds"] * 1e3
    print(f"\n{target}: all the kernels of a GPT-2 block, generated and compiled, beside Triton's saxpy, ms")
    print(f"{'tokens':14}{'Heddle':>9}{'Triton':>9}{'ratio':>7}")
    for tokens in GPT2_TOKENS:
        reports = [run(*command, "--tokens", tokens).stdout for _ in range(PEER_REPEATS)]
        ours = statistics.median(float(re.findall(r"([\d.]+) ms", report)[0]) for report in reports)
        print(f"{tokens:<14}{ours:9.2f}{theirs:9.1f}{theirs / ours:7.1f}", flush=True)
        bench.expect(ours < theirs, f"the GPT-2 block of {tokens} tokens for {target} takes longer than Triton's saxpy")


def driver_milliseconds(bench: Bench, kernel: str, target: str) -> float | None:
    """None without a GPU for the target."""
    command = [bench.program, "run", example(kernel), *SMALL_LAUNCHES[kernel].split(), "--target", target]
    done = subprocess.run([*map(str, command), "--on", "gpu", "--json"], capture_output=True, text=True)
    return float(json.loads(done.stdout)["load_seconds"]) * 1e3 if done.returncode == 0 else None


def to_loaded_kernel(bench: Bench, target: str, times: dict[str, float], triton: Any) -> None:
    if not has(CUDA / "ptxas", "the time to a loaded kernel"):
        return
    has_gpu = driver_milliseconds(bench, "saxpy", target) is not None
    print(f"\n{target}: from source text to a loaded kernel, ms")
    if not has_gpu:
        print("There is no GPU, so the driver's time is unmeasured. That of ptxas, as a process, stands in for it.")
    loader = "+ driver" if has_gpu else "+ ptxas"
    print(f"{'kernel':14}{'Heddle':>9}{loader:>10}{'Triton':>9}{'+ ptxas':>10}{'ratio':>7}")
    for kernel in SMALL_LAUNCHES:
        built = triton[kernel]
        run(*bench.compile_command(example(kernel), target))
        load = driver_milliseconds(bench, kernel, target) or milliseconds_of(partial(run, *ptxas_command(bench.code)))
        theirs = built["seconds"] * 1e3
        their_load = milliseconds_of(partial(run, *ptxas_command(Path(built["file"]))))
        ratio = (theirs + their_load) / (times[kernel] + load)
        print(f"{kernel:14}{times[kernel]:9.2f}{load:10.1f}{theirs:9.1f}{their_load:10.1f}{ratio:7.1f}", flush=True)


def by_pass(bench: Bench, target: str) -> None:
    rows: dict[str, dict[str, float]] = {}
    for kernel in SMALL_LAUNCHES:
        report = run(*bench.compile_command(example(kernel), target), "--repeat", REPEATS, "--time-passes").stderr
        for milliseconds, step in re.findall(r"([\d.]+) ms  (.*)", report):
            rows.setdefault(step, dict.fromkeys(SMALL_LAUNCHES, 0.0))[kernel] += float(milliseconds) * 1e3
    print(f"\n{f'{target}: by pass, us':24}" + "".join(f"{kernel:>10}" for kernel in SMALL_LAUNCHES))
    for step, times in rows.items():
        print(f"{step:24}" + "".join(f"{microseconds:10.0f}" for microseconds in times.values()))


def whole_process(bench: Bench, target: str) -> None:
    print(f"\n{f'{target}: as a process':24}{'ms':>10}{'peak MiB':>10}")
    for kernel in SMALL_LAUNCHES:
        command = bench.compile_command(example(kernel), target)
        milliseconds, mebibytes = milliseconds_of(partial(run, *command), 25), bench.peak_mebibytes(*command)
        print(f"{kernel:24}{milliseconds:10.1f}{mebibytes:10.1f}")
        if kernel == "saxpy":
            bench.expect(milliseconds < MOST_PROCESS_MILLISECONDS and mebibytes < MOST_PROCESS_MEBIBYTES,
                         f"a process takes {milliseconds:.1f} ms and {mebibytes:.0f} MiB for saxpy on {target}")


def measure(bench: Bench) -> None:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # for the driver and NVRTC
    for target in bench.targets:
        triton = bench.triton(target, PEER_REPEATS)
        times = beside_peers(bench, target, triton)
        gpt2_beside_saxpy(bench, target, triton)
        if is_nvidia(target):
            to_loaded_kernel(bench, target, times, triton)
        by_pass(bench, target)
        whole_process(bench, target)


if __name__ == "__main__":
    main(__doc__, measure)
