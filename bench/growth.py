"""How the time and the memory of a compile grow when a kernel is ten times as long."""

import resource
from dataclasses import dataclass

from bench_kit import Bench, main, run

MOST_GROWTH = 12
TRIES = 5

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
    count: int  # in the short kernel: enough that its memory can be told from the process's own
    statement: str  # J stands for its number
    ending: str = "y[i] = v"

    def text(self, count: int) -> str:
        body = "".join(f"  {self.statement.replace('J', str(j))}\n" for j in range(1, count + 1))
        return f"{HEADER}{body}  {self.ending}\n}}\n"


SHAPES = [
    Shape("arithmetic", 2000, "v = max(v * v, f32(i ^ J)) - J.5"),
    Shape("loads", 1000, "v += x[i + J * 7]"),
    Shape("stores", 1000, "y[i * 16384 + J] = v + J.0", ""),
    Shape("branches", 600, "if v < J.0 { v = v * x[i + J] } else { v -= 1.0 }"),
    Shape("loops", 400, "for j in J..n { v = v * 0.5 + x[j] }"),
    Shape("barriers", 400, "s[t] = v; v += s[(t + J) % 256]"),
    Shape("reductions", 100, "row = row * J.5 - reduce_max(row)", "y[group.x * 256 +: 256] = row"),
    Shape("products", 40, "acc += h[J * 64 +: 64, 0 +: 64] @ h[J * 32 +: 64, 0 +: 64]",
          "y[group.x * 4096 +: 4096] = reshape(acc, 4096)"),
]


@dataclass
class Cost:
    milliseconds: float = float("inf")
    mebibytes: float = float("inf")

    def beyond(self, other: "Cost") -> "Cost":
        return Cost(self.milliseconds - other.milliseconds, self.mebibytes - other.mebibytes)


def milliseconds_of_children() -> float:
    """Processor time, because a busy machine interrupts a long compile more often than a short one."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (used.ru_utime + used.ru_stime) * 1e3


def costs_of(bench: Bench, texts: list[str], target: str) -> list[Cost]:
    """The least of some tries, which take turns, since all that disturbs a compile makes it dearer."""
    source, costs = bench.scratch / "kernel.hed", [Cost() for _ in texts]
    command = bench.compile_command(source, target)
    for _ in range(TRIES):
        for text, cost in zip(texts, costs, strict=True):
            source.write_text(text)
            start = milliseconds_of_children()
            run(*command)
            cost.milliseconds = min(cost.milliseconds, milliseconds_of_children() - start)
            cost.mebibytes = min(cost.mebibytes, bench.peak_mebibytes(*command))
    return costs


def measure(bench: Bench) -> None:
    for target in bench.targets:
        print(f"\n{f'{target}: growth':16}{'statements':>11}{'ms':>8}{'x 10':>8}{'ratio':>7}", end="")
        print(f"{'MiB':>8}{'x 10':>8}{'ratio':>7}")
        for shape in SHAPES:
            least, short, long = costs_of(bench, [shape.text(n) for n in (1, shape.count, 10 * shape.count)], target)
            short, long = short.beyond(least), long.beyond(least)
            ratios = {"time": long.milliseconds / short.milliseconds, "memory": long.mebibytes / short.mebibytes}
            print(f"{shape.name:16}{shape.count:11}{short.milliseconds:8.1f}{long.milliseconds:8.1f}", end="")
            print(f"{ratios['time']:7.1f}{short.mebibytes:8.1f}{long.mebibytes:8.1f}{ratios['memory']:7.1f}")
            for what, ratio in ratios.items():
                bench.expect(ratio <= MOST_GROWTH, f"the {what} of {shape.name} for {target} grows {ratio:.1f} times")


if __name__ == "__main__":
    main(__doc__, measure)
