"""Launches other people's kernels three ways, and checks that every tensor ends up with the same bytes.

usage: three_ways.py HEDDLE FOLDER [WORD...]

The ways are the original in the PTX simulator, the round trip through the graph, and each AMD target. The results
must also be what NumPy computes. FOLDER holds what real_ptx.sh makes, and may hold what ../triton_kernels.py does.
Matrix instructions do not go to AMD. With WORDs, only the cases whose names hold one are run.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from launches import Argument, Array, Launch, cases_in

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "test/peers"))
from check_code_object import AMD_TARGETS

SCALARS = {"int32": "i32", "uint32": "u32", "uint64": "u64", "uint8": "u8", "float32": "f32"}


class Mismatch(Exception):
    pass


def entries(module: Path) -> list[str]:
    return re.findall(r"\.entry (\w+)", module.read_text())


def ways_for(module: Path) -> dict[str, list[str]]:
    text = module.read_text()
    ways: dict[str, list[str]] = {"original": [], "round trip": ["--target", re.findall(r"\.target (\w+)", text)[0]]}
    return ways if "mma.sync" in text else ways | {target: ["--target", target] for target in AMD_TARGETS}


def fields(arguments: Sequence[Argument]) -> dict[str, object]:
    """By the names that `heddle run` gives them."""
    named: dict[str, object] = {}
    for i, value in enumerate(arguments):
        if isinstance(value, dict):
            named |= {f"arg{i}_{at}": field for at, field in value.items()}
        else:
            named[f"arg{i}"] = value
    return named


def symbol_of(module: Path, launch: Launch) -> str:
    found = [entry for entry in entries(module) if re.search(launch.kernel, entry)]
    if len(found) != 1:
        raise Mismatch(f"{len(found)} kernels match {launch.kernel}")
    return found[0]


def command_for(heddle: str, module: Path, launch: Launch, folder: Path) -> tuple[list[str], dict[str, Array]]:
    """The words that run the original, and its arrays by name, which it saves in the folder."""
    command = [heddle, "run", str(module), "--kernel", symbol_of(module, launch), "--on", "sim"]
    command += ["--shared", str(launch.shared)]
    for flag, sizes in (("--grid", launch.grid), ("--threads", launch.threads)):
        command += [flag, ",".join(map(str, np.atleast_1d(sizes)))]
    arrays: dict[str, Array] = {}
    for name, value in fields(launch.arguments).items():
        if isinstance(value, np.ndarray):
            np.save(folder / name, arrays.setdefault(name, value))
            command.append(f"{name}={folder / name}.npy")
        else:
            command.append(f"{name}={SCALARS[value.dtype.name] if isinstance(value, np.generic) else 'i32'}:{value}")
    return command, arrays


def run(heddle: str, module: Path, launch: Launch) -> str:
    """Updates the launch's arrays in place, and gives the kernel's symbol."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command, arrays = command_for(heddle, module, launch, folder)
        for way, flags in ways_for(module).items():
            done = subprocess.run([*command, *flags, "--out", folder / way], capture_output=True, text=True)
            if done.returncode != 0:
                raise Mismatch(f"{way}: {done.stderr.strip()}")
            for name, array in arrays.items():
                result = np.load(folder / way / f"{name}.npy")
                if way == "original":
                    array[...] = result
                elif result.tobytes() != array.tobytes():
                    raise Mismatch(f"{way}: {name} of {launch.kernel} differs in {(result != array).sum()} elements")
    return symbol_of(module, launch)


def main(heddle: str, folder: str, *words: str) -> int:
    cases = cases_in(folder)
    agreed: dict[str, set[str]] = {module: set() for module, _ in cases.values()}
    failed = 0
    for name, (module, case) in cases.items():
        if words and not any(word in name for word in words):
            continue
        try:
            launches = case(np.random.default_rng(0))
            agreed[module] |= {run(heddle, Path(folder, f"{module}.ptx"), launch) for launch in launches}
        except (Mismatch, AssertionError) as fault:
            print(f"FAIL {name}: {fault}", flush=True)
            failed += 1
    for module, kernels in agreed.items():
        print(f"{module}: {len(kernels)} of {len(entries(Path(folder, f'{module}.ptx')))} kernels ran and agreed")
    return int(failed > 0 or not any(agreed.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
