"""Compiles the Triton kernels that run_time.cpp races against, for every target, in several configurations.

usage: triton_rivals.py FOLDER

Each line of FOLDER/list.txt is: target, kernel, threads, shared bytes, rows of a workgroup, file.
"""

import sys
from pathlib import Path
from typing import Any

from triton_kernels import SIGNATURES, attention, build, code_of, softmax, target_named

# The kernel, its constants, and its waves and stages.
RIVALS: list[tuple[Any, dict[str, int], int, int]] = [
    (softmax, {}, 2, 1),
    (softmax, {}, 4, 1),
    (softmax, {}, 8, 1),
    (attention, {"M": 64, "N": 64}, 4, 2),
    (attention, {"M": 64, "N": 64}, 4, 3),
    (attention, {"M": 128, "N": 64}, 4, 2),
    (attention, {"M": 128, "N": 64}, 8, 3),
    (attention, {"M": 128, "N": 128}, 8, 2),
]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for name in ("gfx942", "sm_80", "sm_90"):
        target = target_named(name)
        for kernel, constants, waves, stages in RIVALS:
            # As Triton's launcher would find: every size and address of the race is a multiple of 16.
            types = [t if t == "fp32" else t.rstrip("!") + "!" for t in SIGNATURES[kernel].split()]
            built, _ = build(kernel, target, types, constants, {"num_warps": waves, "num_stages": stages})
            suffix, code = code_of(built)
            choices = "".join(f"{key}{value}-" for key, value in constants.items())
            file = f"{name}-{kernel.__name__}-{choices}waves{waves}-stages{stages}{suffix}"
            (folder / file).write_bytes(code)
            threads, rows = waves * target.warp_size, constants.get("M", 1)
            lines.append(f"{name} {kernel.__name__} {threads} {built.metadata.shared} {rows} {file}\n")
    (folder / "list.txt").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
