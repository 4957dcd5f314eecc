#!/usr/bin/env python3
"""Times place_shared and insert_sync on kernels of 200 accesses and of 2,000.

Usage: placement_time.py HEDDLE
The exit status is 1 if any takes more than 15 times as long for ten times the accesses.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

MOST_GROWTH = 15
REPEATS = 3
ROUNDS = 3  # the least time counts, since other programs can only add to it

# Each statement makes two accesses. `i` is its number.
SHAPES = {
    "own elements": "y[{i} * 256 + t] += 1",
    "a barrier for each access": "s[t] = s[(t + {i} * 7 + 64) % 256]",
    "a ring of four": "s[{i} % 4 * 256 + t] = s[({i} + 3) % 4 * 256 + 255 - t]",
    "disjoint rows, permuted": "y[{i} * 256 + (t ^ {i} % 256)] += 1",
    "indices from memory": "y[t * 4 + (x[{i}] & 3)] = {i}",
    "divergent branches": "if t > {i} % 200 {{ s[t] += {i} }}",
    "a loop for each pair": "for j in 0..n {{ s[t] = s[(t + j + {i}) & 255] }}",
}


def kernel(statement: str, accesses: int) -> str:
    body = "\n".join(statement.format(i=i) for i in range(accesses // 2))
    return (
        "kernel k(n: i32, x: i32[4096], y: i32[300000]) grid(1) threads(256) {\n"
        f"let t = thread.x; shared s: i32[1024]\n{body}\nx[t] = s[t]\n}}\n"
    )


def milliseconds(heddle: str, text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "k.hed"
        path.write_text(text)
        command = [heddle, "explain", str(path), "--target", "sm_90", "--time-passes", "--repeat", str(REPEATS)]
        timers = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    rows = [line.split() for line in timers.splitlines()]
    return sum(float(row[0]) for row in rows if row[-1] in ("place_shared", "insert_sync"))


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("| accesses | 200 | 2,000 | growth |\n| --- | --- | --- | --- |")
    worst = 0.0
    for name, statement in SHAPES.items():
        texts = [kernel(statement, count) for count in (200, 2000)]
        rounds = [[milliseconds(sys.argv[1], text) for text in texts] for _ in range(ROUNDS)]
        small, large = (min(times[size] for times in rounds) for size in (0, 1))
        worst = max(worst, large / small)
        print(f"| {name} | {small:.2f} ms | {large:.2f} ms | {large / small:.1f} |")
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
