#!/usr/bin/env python3
"""Measure the share of the lines of transforms/ and codegen/ that the campaigns of `heddle fuzz` run."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-coverage"
FOLDERS = ("transforms", "codegen")
LEAST_SHARE = 0.9
# Only the round trip reaches the transforms of imported PTX, and `--shuffle auto` makes no shuffle.
CAMPAIGNS = ((), ("--round-trip",), ("--shuffle", "always"))


def lines_run() -> dict[str, dict[int, bool]]:
    """A header's line counts once, and has run if it has in any file that includes it."""
    lines: dict[str, dict[int, bool]] = {}
    for notes in BUILD.rglob("*.gcno"):
        report = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True).stdout
        for file in json.loads(report)["files"]:
            path = (BUILD / file["file"]).resolve()
            if path.exists() and any(path.is_relative_to(ROOT / folder) for folder in FOLDERS):
                known = lines.setdefault(str(path.relative_to(ROOT)), {})
                for line in file["lines"]:
                    known[line["line_number"]] = known.get(line["line_number"], False) or line["count"] > 0
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generate", default="1000", metavar="N", help="kernels in each campaign")
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()

    configure = ["-G", "Ninja", "-DHEDDLE_BUILD_TESTS=OFF", "-DHEDDLE_WARNINGS_AS_ERRORS=ON", "-DHEDDLE_COVERAGE=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, *configure], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "--target", "heddle"], check=True, stdout=subprocess.DEVNULL)
    for counts in BUILD.rglob("*.gcda"):
        counts.unlink()
    # The counts are written at exit, so the kernels must run in the program's own process.
    campaign = ["fuzz", "--generate", options.generate, "--seed", options.seed, "--timeout", "0"]
    for kind in CAMPAIGNS:
        subprocess.run([BUILD / "heddle", *campaign, *kind, "--output", BUILD / "findings"], check=True)

    lines = lines_run()
    missed = {file: sum(not ran for ran in each.values()) for file, each in lines.items()}
    for file in sorted(missed, key=lambda name: -missed[name])[:12]:
        print(f"{missed[file]:5} of {len(lines[file]):4} lines not run in {file}")
    total = sum(map(len, lines.values()))
    share = 1 - sum(missed.values()) / total
    print(f"{share:.1%} of {total} lines")
    sys.exit(0 if share >= LEAST_SHARE else 1)


if __name__ == "__main__":
    main()
