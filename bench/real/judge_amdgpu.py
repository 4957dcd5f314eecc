"""Compiles every kernel of some PTX modules for each AMD target, and holds the code against LLVM.

usage: judge_amdgpu.py HEDDLE FILE.ptx...

A kernel passes if llvm-mc and ld.lld make the same code object of its assembly, and LLVM's passes add no
wait or padding.
"""

import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "test/peers"))
from check_code_object import AMD_TARGETS, problems


def problems_of(heddle: str, module: str, kernel: str, target: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for form, suffix in (("object", "hsaco"), ("asm", "s")):
            command = [heddle, "compile", module, "--kernel", kernel, "--target", target, "--verify-each"]
            command += ["--emit", form, "-o", f"{folder}/k.{suffix}"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                return [done.stderr.strip()]
        return problems(target, f"{folder}/k.hsaco")


def main(heddle: str, *modules: str) -> int:
    passed = failed = 0
    for module in modules:
        for kernel, target in product(re.findall(r"\.entry ([\w$]+)", Path(module).read_text()), AMD_TARGETS):
            found = problems_of(heddle, module, kernel, target)
            if found:
                print(f"FAIL {kernel} on {target}: {found[0]}", flush=True)
            passed, failed = passed + (not found), failed + bool(found)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
