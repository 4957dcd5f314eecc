#!/usr/bin/env python3
"""Plant each fault of bench/planted/ in a copy of the sources, and see how well `heddle fuzz` finds it.

Exits with status 1 unless every one is found within 2,000 kernels, and reduced to 15 lines within a minute.
"""

import argparse
import filecmp
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build-planted"
MOST_KERNELS, MOST_LINES, MOST_SECONDS = 2000, 15, 60


def copy_sources() -> None:
    """Only the files that differ are written, so that a second run builds little."""
    folders = ("include", "graph", "transforms", "codegen", "lib", "cmake", "examples")
    files = {path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()}
    for stale in [path for folder in folders for path in (COPY / folder).rglob("*") if path.is_file()]:
        if stale.relative_to(COPY) not in files:
            stale.unlink()
    for file in [*files, Path("CMakeLists.txt")]:
        (COPY / file).parent.mkdir(parents=True, exist_ok=True)
        if not (COPY / file).exists() or not filecmp.cmp(ROOT / file, COPY / file, shallow=False):
            shutil.copy(ROOT / file, COPY / file)
    configure = ["cmake", "-S", ".", "-B", "build", "-G", "Ninja", "-DHEDDLE_BUILD_TESTS=OFF"]
    configure.append("-DHEDDLE_WARNINGS_AS_ERRORS=ON")
    subprocess.run(configure, cwd=COPY, check=True, stdout=subprocess.DEVNULL)


def heddle(*words: object) -> Any:
    done = subprocess.run([COPY / "build/heddle", *map(str, words), "--json"], capture_output=True, check=False)
    report = json.loads(done.stdout)
    if "error" in report:
        sys.exit(report["error"]["message"])
    return report


def first_finding(folder: Path, seed: int) -> tuple[int, Path] | None:
    """The log lets each campaign go on from the last, a few kernels at a time."""
    count = 0
    while count < MOST_KERNELS:
        count = min(MOST_KERNELS, count + 4 + count // 4)
        report = heddle("fuzz", "--generate", count, "--seed", seed, "--log", folder / "log", "--output", folder)
        found = [
            (int(name.split("-")[1]) + 1, Path(group["folder"]) / name)
            for group in report["groups"]
            for name in group["kernels"]
        ]
        if found:
            return min(found)
    return None


def hunt(name: str, seed: int, show: bool) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        finding = first_finding(Path(scratch), seed)
        if finding is None:
            print(f"| {name} | not found | | | |", flush=True)
            return False
        kernels, folder = finding
        _, options = (folder / "finding.txt").read_text().rsplit("kernel.hed", 1)  # from the command that repeats it
        reduced = heddle("reduce", folder / "kernel.hed", *options.split(), "-o", folder / "reduced.hed")
        step = folder.parent.name.split("-")[0]
        print(f"| {name} | {kernels} | `{step}` | {reduced['lines']} | {reduced['seconds']:.1f} |", flush=True)
        if show:
            print((folder / "reduced.hed").read_text(), flush=True)
        return bool(reduced["lines"] <= MOST_LINES and reduced["seconds"] <= MOST_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the faults to plant; all unless told")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each reduced kernel")
    options = parser.parse_args()
    patches = ROOT / "bench/planted"
    names = options.names or sorted(patch.stem for patch in patches.glob("*.patch"))

    copy_sources()
    print("| fault | found at kernel | first wrong after | lines | seconds to reduce |\n" + "| --- " * 5 + "|")
    results = []
    for name in names:
        patch = ["patch", "--strip=1", "--silent", "--no-backup-if-mismatch", f"--input={patches / name}.patch"]
        subprocess.run(patch, cwd=COPY, check=True)
        try:
            build = ["cmake", "--build", "build", "--target", "heddle"]
            subprocess.run(build, cwd=COPY, check=True, stdout=subprocess.DEVNULL)
            results.append(hunt(name, options.seed, options.show))
        finally:
            subprocess.run([*patch, "--reverse"], cwd=COPY, check=True)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
