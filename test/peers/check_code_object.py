#!/usr/bin/env python3
"""Hold Heddle's AMDGPU code objects against LLVM.

  check_code_object.py CPU FILE.hsaco...

llvm-mc and ld.lld must turn FILE.s into the same code, descriptor and metadata, and LLVM's passes
must find no wait or hazard padding to add. Prints what is wrong, and then exits with status 1.
"""

import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from llvm_judge import BIN, TRIPLE, CannotJudge, judge, load, run, tables

AMD_TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")


def parts(path: str) -> dict[str, object]:
    """What the loader and the hardware read."""
    run([f"{BIN}/llvm-objcopy", "-O", "binary", "--only-section=.text", path, f"{path}.text"])
    listing = run([f"{BIN}/llvm-readelf", "--file-header", "--dyn-syms", "--notes", path])
    symbol = re.search(r"\S+\.kd$", listing, re.MULTILINE)
    if not symbol or "amdhsa.kernels" not in listing:
        raise CannotJudge(f"{path} lacks its descriptor or its metadata")
    descriptor = run([f"{BIN}/llvm-objdump", f"--disassemble-symbols={symbol[0]}", "-j", ".rodata", path])
    return {
        "header": re.findall(r"(?:OS/ABI|ABI Version|  Type|Machine|  Flags):.*", listing),
        "symbols": sorted(re.findall(r"(\d+ (?:FUNC|OBJECT) +\w+ +\w+) +\d+ (\S+)", listing)),
        "code": Path(f"{path}.text").read_bytes(),
        "descriptor": re.findall(r"\.amdhsa_.*", descriptor),
        "metadata": listing[listing.index("amdhsa.kernels") :].split("\n...")[0],
    }


def missing_waits(cpu: str, assembly: str) -> list[str]:
    """A barrier lets direct loads stay in flight, and on RDNA global accesses too, unless it orders them.

    There the simulator checks its waits for global memory."""
    at_barriers = [str(finding) for finding in judge(cpu, assembly, fence=True)]
    if cpu.startswith("gfx9") and "global_load_lds" not in assembly:
        return at_barriers
    for_lds = [finding for finding in at_barriers if re.search("lgkmcnt|dscnt", finding)]
    return [str(finding) for finding in judge(cpu, assembly)] + for_lds


def problems(cpu: str, path: str) -> list[str]:
    stem = path.removesuffix(".hsaco")
    try:
        run([f"{BIN}/llvm-mc", f"-triple={TRIPLE}", f"-mcpu={cpu}", "-filetype=obj", f"{stem}.s", "-o", f"{stem}.o"])
        run([f"{BIN}/ld.lld", "-shared", f"{stem}.o", "-o", f"{stem}.so"])
        ours, theirs = parts(path), parts(f"{stem}.so")
        found = [f"the {part} differs" for part in ours if not ours[part] or ours[part] != theirs[part]]
        found += missing_waits(cpu, load(cpu, path))
    except CannotJudge as error:
        found = [f"cannot judge: {error}"]
    return [f"{Path(path).name}: {problem}" for problem in found]


def main() -> int:
    if len(sys.argv) < 3:
        print(__doc__)
        return 2
    tables()  # fills the cache before the workers look for it
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        found = [line for lines in pool.map(problems, repeat(sys.argv[1]), sys.argv[2:]) for line in lines]
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
