"""Runs every example kernel through the command line, and compares each tensor with what NumPy computes.

usage: against_numpy.py HEDDLE OPTION...     The options go to `heddle run`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import cases  # noqa: F401 (fills CASES)
import narrow_cases  # noqa: F401 (likewise)
import sparse_cases  # noqa: F401 (likewise)
from case_kit import CASES, Run

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"


def fault_in(run: Run, command: list[str], folder: Path) -> str | None:
    arrays = {name: value for name, value in run.args.items() if isinstance(value, np.ndarray)}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    words = [f"{name}={folder / f'{name}.npy' if name in arrays else value}" for name, value in run.args.items()]
    defines = [f"-D{name}={value}" for name, value in run.defines.items()]
    done = subprocess.run([*command, *words, *defines, "--out", folder / "out"], capture_output=True, text=True)
    if done.returncode != 0:
        return f"exit status {done.returncode}: {done.stderr}"
    return next(filter(None, (run.mismatch(name, np.load(folder / f"out/{name}.npy")) for name in arrays)), None)


def main(heddle: str, *options: str) -> int:
    passed = failed = 0
    for source in sorted(KERNELS.glob("*.hed")):
        if source.stem not in CASES:
            print(f"FAIL {source.stem}: no case says what it computes")
            failed += 1
            continue
        for index, run in enumerate(CASES[source.stem](np.random.default_rng(0))):
            with tempfile.TemporaryDirectory() as folder:
                fault = fault_in(run, [heddle, "run", str(source), *options], Path(folder))
            if fault:
                print(f"FAIL {source.stem}#{index}: {fault}")
            passed, failed = passed + (not fault), failed + bool(fault)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
