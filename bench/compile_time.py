"""Times compiles from source text, as a ratio to Triton's on the same machine in the same run."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPEATS = 200
TRITON_REPEATS = 3


def triton_seconds(environment: Path, target: str) -> dict[str, float]:
    path = f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command = [str(environment / "bin/python"), "-B", str(HERE / "triton_kernels.py"), target, str(TRITON_REPEATS)]
    output = subprocess.check_output(command, env={**os.environ, "CONDA_PREFIX": str(environment), "PATH": path})
    return {name: float(seconds) for name, seconds in json.loads(output).items()}


def heddle_seconds(heddle: Path, kernel: str, target: str) -> float:
    """The mean of many compiles, by the clock outside the program, so its start counts too."""
    source = HERE.parent / "examples/kernels" / f"{kernel}.hed"
    with tempfile.TemporaryDirectory() as folder:
        command = [str(heddle), "compile", str(source), "--target", target, "-o", f"{folder}/code"]
        start = time.perf_counter()
        subprocess.run([*command, "--repeat", str(REPEATS)], check=True, stdout=subprocess.DEVNULL)
        return (time.perf_counter() - start) / REPEATS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heddle", type=Path, required=True)
    parser.add_argument("--triton", type=Path, required=True, help="a conda environment that holds Triton")
    parser.add_argument("--target", action="append", help="gfx942 and sm_90 unless told")
    options = parser.parse_args()

    print(f"{'target':8}{'kernel':11}{'Heddle ms':>10}{'Triton ms':>11}{'ratio':>8}")
    ratios = []
    for target in options.target or ["gfx942", "sm_90"]:
        for kernel, theirs in triton_seconds(options.triton, target).items():
            ours = heddle_seconds(options.heddle, kernel, target)
            ratios.append(theirs / ours)
            print(f"{target:8}{kernel:11}{ours * 1e3:10.2f}{theirs * 1e3:11.1f}{ratios[-1]:8.0f}", flush=True)
    print(f"least ratio {min(ratios):.0f}, geometric mean {statistics.geometric_mean(ratios):.0f}")


if __name__ == "__main__":
    main()
