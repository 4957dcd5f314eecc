"""How the time and the memory of a compile grow when a kernel is ten times as long."""

import resource
import statistics
from dataclasses import dataclass

from bench_kit import Bench, Word, main, run

MOST_GROWTH = 12
TRIES = 5
SCALES = (1, 10, 100)

HEADER = """kernel k(n: i32, x: f32[n] noalias, y: f32[n] noalias, h: f16[n, 64] noalias)
    grid(cdiv(n, 256)) threads(256) {
  shared s: f32[256]
  let t = thread.x
  let i = group.x * 256 + t
  var v = x[i]
  var row = x[group.x * 256 +: 256]
  var acc = zeros(f32, 64, 64)
"""


@dataclass
class Shape:
    name: str
    count: int  # in the shortest kernel
    statement: str  # J stands for its number
    ending: str = "y[i] = v"

    def text(self, count: int) -> str:
        body = "".join(f"  {self.statement.replace('J', str(j))}\n" for j in range(1, count + 1))
        return f"{HEADER}{body}  {self.ending}\n}}\n"


SHAPES = [
    Shape("arithmetic", 100, "v = max(v * v, f32(i ^ J)) - J.5"),
    Shape("loads", 50, "v += x[i + J * 7]"),
    Shape("stores", 50, "y[i * 16384 + J] = v + J.0", ""),
    Shape("branches", 30, "if v < J.0 { v = v * x[i + J] } else { v -= 1.0 }"),
    Shape("loops", 20, "for j in J..n { v = v * 0.5 + x[j] }"),
    Shape("barriers", 20, "s[t] = v; v += s[(t + J) % 256]"),
    Shape("reductions", 5, "row = row * J.5 - reduce_max(row)", "y[group.x * 256 +: 256] = row"),
    Shape("products", 2, "acc += h[J * 64 +: 64, 0 +: 64] @ h[J * 32 +: 64, 0 +: 64]",
          "y[group.x * 4096 +: 4096] = reshape(acc, 4096)"),
]


def milliseconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (used.ru_utime + used.ru_stime) * 1e3


def command_for(bench: Bench, text: str, target: str) -> list[Word]:
    source = bench.scratch / "kernel.hed"
    source.write_text(text)
    return bench.compile_command(source, target)


def milliseconds_of(bench: Bench, shape: Shape, scale: int, target: str) -> float:
    """Processor time, over runs of one length at every scale, so that a busy machine disturbs all alike."""
    command, repeats = command_for(bench, shape.text(shape.count * scale), target), 3 * SCALES[-1] // scale
    start = milliseconds_of_children()
    run(*command, "--repeat", repeats)
    return (milliseconds_of_children() - start) / repeats


def mebibytes_of(bench: Bench, shape: Shape, count: int, target: str) -> float:
    command = command_for(bench, shape.text(count), target)
    return statistics.median(bench.peak_mebibytes(*command) for _ in range(TRIES))


def measure_shape(bench: Bench, shape: Shape, target: str) -> None:
    tries = [[milliseconds_of(bench, shape, scale, target) for scale in SCALES] for _ in range(TRIES)]
    short, middle, long = (min(times[i] for times in tries) for i in range(len(SCALES)))
    # The shortest kernel's memory is too little to tell from the process's own.
    own, small, large = (mebibytes_of(bench, shape, shape.count * scale, target) for scale in (0, *SCALES[1:]))
    small, large = small - own, large - own
    print(f"{shape.name:16}{shape.count:6}{short:8.2f}{middle:8.2f}{long:8.1f}{middle / short:7.1f}", end="")
    print(f"{long / middle:6.1f}{small:10.1f}{large:8.1f}{large / small:7.1f}", flush=True)
    steps = (("time", 1, middle / short), ("time", 10, long / middle), ("memory", 10, large / small))
    for what, scale, ratio in steps:
        name = f"{shape.name} for {target}, from {shape.count * scale} statements on,"
        bench.expect(ratio <= MOST_GROWTH, f"the {what} of {name} grows {ratio:.1f} times")


def measure(bench: Bench) -> None:
    for target in bench.targets:
        print(f"\n{f'{target}: growth':16}{'n':>6}{'ms, n':>8}{'10 n':>8}{'100 n':>8}{'ratios':>13}", end="")
        print(f"{'MiB, 10 n':>10}{'100 n':>8}{'ratio':>7}")
        for shape in SHAPES:
            measure_shape(bench, shape, target)


if __name__ == "__main__":
    main(__doc__, measure)
