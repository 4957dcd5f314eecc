"""What the benchmarks share: the program under test, the peers' compilers, and the targets that were missed."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LLVM = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
CUDA = Path(os.environ.get("CUDA_BIN", "/usr/local/cuda/bin"))
CUDA_KERNELS = ROOT / "test/peers/kernels.cu"

Word = str | int | Path


def example(kernel: str) -> Path:
    return ROOT / "examples/kernels" / f"{kernel}.hed"


def is_nvidia(target: str) -> bool:
    return target.startswith("sm_")


def run(*command: Word, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Ends the benchmark if the command fails."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, **(env or {})})
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)}\nfailed with status {done.returncode}:\n{done.stderr}")
    return done


def has(tool: Path, needed_for: str) -> bool:
    if not tool.exists():
        print(f"SKIPPED: {needed_for}, since there is no {tool}")
    return tool.exists()


def clang_command(target: str, source: Path, output: Path) -> list[Word]:
    device_only = ["--offload-device-only", "--no-gpu-bundle-output", "-nogpulib", "-nogpuinc"]
    return [LLVM / "clang", "-x", "hip", f"--offload-arch={target}", *device_only, "-O3", "-c", source, "-o", output]


def ptxas_command(ptx: Path) -> list[Word]:
    return [CUDA / "ptxas", "-arch", re.findall(r"\.target (\w+)", ptx.read_text())[0], ptx, "-o", f"{ptx}.cubin"]


@dataclass
class Bench:
    program: Path
    triton_environment: Path
    targets: list[str]
    scratch: Path
    misses: list[str] = field(default_factory=list)

    def heddle(self, *words: Word, env: dict[str, str] | None = None) -> Any:
        return json.loads(run(self.program, *words, "--json", env=env).stdout)

    def compile_command(self, source: Path, target: str) -> list[Word]:
        return [self.program, "compile", source, "--target", target, "-o", self.code]

    @property
    def code(self) -> Path:
        """Where the last compile left its output."""
        return self.scratch / "code"

    def peak_mebibytes(self, *command: Word) -> float:
        """By GNU time, because a child of Python would start with Python's peak."""
        return int(run("time", "-f", "%M", *command).stderr.split()[-1]) / 1024

    def triton(self, target: str, repeats: int) -> Any:
        """Compiles Triton's kernels. Gives the `file`, `shared` bytes and `seconds` of each."""
        programs = self.triton_environment / "bin"
        env = {"CONDA_PREFIX": str(self.triton_environment), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        script = ROOT / "bench/triton_kernels.py"
        return json.loads(run(programs / "python", "-B", script, target, repeats, self.scratch, env=env).stdout)

    def expect(self, holds: bool, miss: str) -> None:
        if not holds:
            self.misses.append(miss)


def main(purpose: str | None, measure: Callable[[Bench], None]) -> None:
    """Exits with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("--heddle", type=Path, required=True)
    parser.add_argument("--triton", type=Path, required=True, help="a conda environment that holds Triton")
    parser.add_argument("--target", action="append", help="gfx942 and sm_90 unless told")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.heddle, options.triton, options.target or ["gfx942", "sm_90"], Path(scratch))
        measure(bench)
    for miss in bench.misses:
        print(f"MISSED: {miss}")
    sys.exit(1 if bench.misses else 0)
