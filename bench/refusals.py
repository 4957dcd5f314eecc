#!/usr/bin/env python3
"""usage: refusals.py HEDDLE [WORD]

Gives heddle input just past and far past each limit of test/examples/limits.py, with 1 GiB of address space, and
prints the processor time of each refusal. Exits with 1 if one is wrong or takes a second. WORD picks limits by name.
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test/examples"))
from limits import NO_GPU, Limit, cap_memory, limits, steps  # noqa: E402

PATIENCE_SECONDS = 10


def cap() -> None:
    cap_memory()
    resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE_SECONDS, PATIENCE_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def refusal(heddle: Path, limit: Limit, size: int) -> tuple[float, str]:
    """Its time, and what is wrong with it."""
    with TemporaryDirectory() as folder:
        words = [str(heddle), *limit.prepare(size, Path(folder))]
        before = seconds_of_children()
        done = subprocess.run(words, cwd=folder, env=NO_GPU, preexec_fn=cap, capture_output=True, errors="replace")
        seconds = seconds_of_children() - before
        return seconds, limit.fault_in(done.returncode, done.stderr, Path(folder)) or ("slow" if seconds >= 1 else "")


def main(heddle: str, word: str = "") -> None:
    misses = []
    chosen = [*limits(word), *(limit for limit in steps() if word in limit.name)]
    print(f"{'limit':<38}{'at most':>12}{'past, s':>9}{'far past':>12}{'s':>7}")
    for limit in chosen:
        results = {size: refusal(Path(heddle).resolve(), limit, size) for size in (limit.most + 1, limit.far)}
        (near, _), (far, _) = results.values()
        print(f"{limit.name:<38}{limit.most:>12}{near:>9.2f}{limit.far:>12.3g}{far:>7.2f}", flush=True)
        misses += [f"MISSED: {limit.name}, at {size}: {fault}" for size, (_, fault) in results.items() if fault]
    print(*misses, f"{len(chosen)} limits, {len(misses)} refusals missed", sep="\n")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
