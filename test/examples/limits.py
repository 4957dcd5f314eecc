#!/usr/bin/env python3
"""usage: limits.py HEDDLE [WORD]

Every limit that the manual states, with input just past it, must be refused by a message that names the cause.
bench/limits.py times the same refusals, and those of input far past. WORD picks limits by name.
"""

import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

MIB = 1 << 20
GIB = 1 << 30
MILLION = 1_000_000
HUGE = 2**31 - 1
COMPILE = "compile k.hed --target gfx942 -o out"
FOR_NVIDIA = "compile k.hed --target sm_90 -o out"
IMPORT = "compile k.ptx --kernel k --target sm_90 -o out"
SIMULATE = "run k.ptx --grid 1 --threads 1"

# A number stands for a file of so many zeros, and a pair for some bytes and then so many zeros.
Contents = str | int | tuple[bytes, int]


@dataclass
class Limit:
    name: str
    most: int
    far: int
    cause: str  # a pattern that the message must hold
    command: str | Callable[[int], str]
    files: dict[str, Callable[[int], Contents]] = field(default_factory=dict)

    def prepare(self, size: int, folder: Path) -> list[str]:
        """Writes the files for input of that size, and gives the words for heddle."""
        for name, make in self.files.items():
            contents = make(size)
            head, zeros = (
                (contents.encode(), 0)
                if isinstance(contents, str)
                else (b"", contents)
                if isinstance(contents, int)
                else contents
            )
            (folder / name).write_bytes(head)
            os.truncate(folder / name, len(head) + zeros)
        return (self.command if isinstance(self.command, str) else self.command(size)).split()

    def fault_in(self, status: int, message: str, folder: Path) -> str:
        """What is wrong with a refusal, if anything."""
        if status not in (1, 2) or not re.search(self.cause, message):
            return f"status {status}: {message[:300]}"
        return "it wrote a file" if (folder / "out").exists() else "too long a message" if len(message) > 2000 else ""


def kernel(body: str = "", parameters: str = "n: i32, x: i32[n]", launch: str = "grid(1) threads(64)") -> str:
    return f"kernel k({parameters}) {launch} {{\n{body}\n}}\n"


def each(count: int, pattern: str, between: str = "\n") -> str:
    return between.join(pattern.format(i, i + 1) for i in range(count))


def language() -> Iterator[Limit]:
    def limit(name: str, most: int, far: int, cause: str, text: Callable[[int], str], command: str = COMPILE) -> Limit:
        return Limit(f"text: {name}", most, far, cause, command, {"k.hed": text})

    def in_body(
        name: str, most: int, far: int, cause: str, body: Callable[[int], str], command: str = COMPILE
    ) -> Limit:
        return limit(name, most, far, cause, lambda n: kernel(body(n)), command)

    nest = "256|tokens"
    yield in_body("tokens", 4 * MIB, 31 * MIB, "tokens", lambda n: ";" * n)
    yield in_body("items in a list", 1 << 16, 2 * MILLION, "65536", lambda n: f"x[0] = min(n{', n' * (n - 1)})")
    yield limit("parameters", 512, MILLION, "512|tokens", lambda n: kernel("", each(n, "p{}: i32", ",")))
    yield in_body("derived parameters", 512, 900_000, "512|tokens", lambda n: each(n, "derive d{0}: i32 = n * {1}"))
    yield limit("threads", 1024, HUGE, "1024", lambda n: kernel(launch=f"grid(1) threads({n})"))
    yield limit("threads on three axes", 10, 1024, "1024", lambda n: kernel(launch=f"grid(1) threads({n}, {n}, {n})"))
    yield in_body("blocks", 256, 3 * MILLION, nest, lambda n: "if n>0{" * n + "x[0] = 1" + "}" * n)
    yield in_body("else if", 256, MILLION, nest, lambda n: each(n, "if n == {} {{ x[0] = 1 }}", " else "))
    yield in_body("choices", 256, 5 * MILLION, nest, lambda n: "x[0] = " + "n>0?1:" * n + "0")
    yield in_body("brackets", 256, 15 * MILLION, nest, lambda n: "x[0] = " + "(" * n + "n" + ")" * n)
    yield in_body("signs", 256, 30 * MILLION, nest, lambda n: "x[0] = " + "~" * n + "n")
    yield in_body("indices in indices", 256, 10 * MILLION, nest, lambda n: "x[" * n + "0" + "]" * n + " = 1")
    yield in_body("views", 64, 900_000, "64|tokens", lambda n: "view v0 = x\n" + each(n, "view v{1} = v{0}[1 +: n]"))
    yield limit("axes of a tensor", 8, 2 * MILLION, "8|items", lambda n: kernel("", f"x: i32[{'1,' * (n - 1)}1]"))
    yield in_body("axes of a view", 8, 2 * MILLION, "8|items", lambda n: f"view v = reshape(x{', 1' * (n - 1)}, n)")
    yield in_body("axes of a tile", 8, 2 * MILLION, "8|items", lambda n: f"let t = zeros(i32{', 1' * n})")
    yield in_body("elements of a tile", 1 << 18, HUGE, "262144", lambda n: f"x[0 +: {n}] = 1")
    yield limit(
        "elements for a thread",
        4096,
        1 << 18,
        "4096",
        lambda n: kernel(f"x[0 +: {n}] = 1", launch="grid(1) threads(1)"),
    )
    yield in_body("unrolling", 200_000, HUGE, "200000|unroll", lambda n: f"for i in 0..{n} unroll {n} {{ x[i] = 1 }}")
    yield in_body(
        "unrolling in unrolling", 58, 1000, "200000", lambda n: f"for i in 0..{n} unroll {n} {{ " * 3 + "x[i] = 1 } } }"
    )
    yield in_body("digits of a literal", 2467, 30 * MILLION, "8192", lambda n: f"let v = {'9' * n}")
    yield in_body("exponent of a literal", 2467, 10**18, "8192", lambda n: f"let v = 1e{n}")
    yield in_body("shift of a literal", 8192, 10**18, "8192", lambda n: f"let v = 1 << {n}")
    yield in_body(
        "squares of a literal", 12, MILLION, "8192|tokens", lambda n: "let v0 = 3\n" + each(n, "let v{1} = v{0}*v{0}")
    )

    def array(space: str) -> Callable[[int], str]:
        return lambda n: f"{space} s: u8[{n}]\ns[n] = 1\nx[0] = i32(s[x[1]])"

    yield in_body("shared memory on gfx942", 64 << 10, HUGE, "shared", array("shared"))
    for target, kib in (("gfx90a", 64), ("gfx950", 160), ("gfx1100", 64), ("gfx1201", 64)):
        command = COMPILE.replace("gfx942", target)
        yield in_body(f"shared memory on {target}", kib << 10, HUGE, "shared", array("shared"), command)
    yield in_body("shared memory on sm_90", 227 << 10, HUGE, "shared", array("shared"), FOR_NVIDIA)
    yield in_body(
        "shared memory in the reference", 256 * MIB, HUGE, "shared", array("shared"), "run k.hed n=2 --on reference"
    )
    yield in_body("private memory on gfx942", 131_056, HUGE, "private", array("private"))
    yield in_body("private memory on sm_90", 512 << 10, HUGE, "private", array("private"), FOR_NVIDIA)


def saved_graph(body: str = "", nodes: str = "", views: int = 0, expressions: str = "") -> str:
    maps = each(views, "  m{1}: {{kind: reshape, from: [d{1}], to: [d{0}]}}")
    dimensions = each(views, "  d{1}: {{kind: axis, size: e0}}")
    return f"""heddle: 1
name: k
threads: [1, 1, 1]
grid: [e0, e0, e0]
sync: lockstep
assumptions: []
body: [{body}]
parameters:
  p0: {{name: x, type: u64, tensor: b0}}
  p1: {{name: n, type: i32}}
nodes:
{nodes or "  {}"}
buffers:
  b0: {{name: x, space: global, view: v0, alignment: 4, parameter: p0}}
views:
  v0: {{name: x, buffer: b0, element: i32, map: m0}}
{each(views, "  v{1}: {{buffer: b0, element: i32, parent: v{0}, map: m{1}}}")}
maps:
  m0: {{kind: strided, from: [d0], to: [memory], strides: [e1]}}
{maps}
dimensions:
  d0: {{kind: axis, size: e0}}
  memory: {{kind: memory}}
{dimensions}
expressions:
  e0: {{op: constant, type: i32, value: 1}}
  e1: {{op: constant, type: i64, value: 1}}
  e2: {{op: parameter, type: i32, parameter: p1}}
{expressions}
"""


def yaml() -> Iterator[Limit]:
    def limit(name: str, most: int, far: int, text: Callable[[int], str]) -> Limit:
        return Limit(f"YAML: {name}", most, far, f"{most}", "opt k.yaml --pass simplify -o out", {"k.yaml": text})

    def blocks(n: int) -> str:
        last = f"\n  n{n}: {{kind: independent, body: []}}"
        return saved_graph("n0", nodes=each(n, "  n{}: {{kind: independent, body: [n{}]}}") + last)

    def products(n: int) -> str:
        lines = (f"  e{i + 3}: {{op: mul, type: i32, operands: [e{i + 2}, e2]}}" for i in range(n))
        return saved_graph(expressions="\n".join(lines))

    yield limit("lists in lists", 16, 15 * MILLION, lambda n: "heddle: 1\nname: " + "[" * n + "]" * n)
    yield limit("blocks", 1000, 500_000, blocks)
    yield limit("views", 1000, 150_000, lambda n: saved_graph(views=n))
    yield limit("expressions", 2000, 500_000, products)


def module(body: str = "", before: str = "", parameters: str = "") -> str:
    registers = ".reg .b32 %r; .reg .b64 %a; .reg .pred %p;"
    head = ".version 7.0\n.target sm_80\n.address_size 64"
    return f"{head}\n{before}\n.visible .entry k({parameters}) {{\n{registers}\n{body}\nret;\n}}\n"


def ptx() -> Iterator[Limit]:
    def limit(name: str, most: int, far: int, cause: str, text: Callable[[int], str], command: str) -> Limit:
        return Limit(f"PTX: {name}", most, far, cause, command, {"k.ptx": text})

    def calls(n: int, times: int = 1) -> str:
        functions = each(n - 1, ".func f{1}() {{ " + "call.uni f{0}; " * times + "ret; }}")
        return module(f"call.uni f{n - 1};", ".func f0() { membar.gl; ret; }\n" + functions)

    def loops(n: int) -> str:
        ends = "\n".join(f"membar.gl; @%p bra L{i};" for i in reversed(range(n)))
        return module("mov.u32 %r, %tid.x; setp.eq.u32 %p, %r, 9;\n" + each(n, "L{}: membar.gl;") + "\n" + ends)

    def variable(space: str) -> Callable[[int], str]:
        def text(n: int) -> str:
            declaration, use = f".{space} .align 4 .b8 v[{n}];", f"st.volatile.{space}.u32 [v], 1;"
            return module(use, declaration) if space == "global" else module(declaration + use)

        return text

    def struct(n: int) -> str:
        return module(
            "mov.u64 %a, p; ld.param.u32 %r, [%a]; st.global.u32 [%a], %r;", "", f".param .align 4 .b8 p[{n}]"
        )

    yield limit("blocks", 200, 15 * MILLION, "200|deep", lambda n: module("{" * n + "}" * n), SIMULATE)
    yield limit("calls to import", 64, 500_000, "64|functions|statements", calls, IMPORT)
    yield limit("calls to simulate", 100, 500_000, "100|functions", calls, SIMULATE)
    yield limit("inlining to import", 17, 60, "200000", lambda n: calls(n, 2), IMPORT)
    yield limit("inlining to simulate", 20, 60, "1048576|large", lambda n: calls(n, 2), SIMULATE)
    yield limit("functions", 1 << 16, 2 * MILLION, "65536", lambda n: module("", each(n, ".func f{};")), IMPORT)
    yield limit("loops", 64, 500_000, "64|functions|statements", loops, IMPORT)
    yield limit("statements", MIB, 6 * MILLION, "1048576|large", lambda n: module("trap;" * n), SIMULATE)
    yield limit(
        "registers", MIB, 3 * MILLION, "1048576", lambda n: module(f".reg .b32 {each(n, 'q{}', ',')};"), SIMULATE
    )
    yield limit("address of a parameter", 1024, 32_000, "1024", struct, IMPORT)
    yield limit("parameters", 32_764, HUGE, "32764|parameters", struct, IMPORT)
    yield limit("variables", GIB, 1 << 40, "1 GiB|large", variable("global"), SIMULATE)
    yield limit(
        "variables on gfx942", GIB, 1 << 40, "1 GiB|large", variable("global"), IMPORT.replace("sm_90", "gfx942")
    )
    yield limit(
        "variables past 32 bits", 1 << 32, 1 << 39, "1 GiB", variable("global"), IMPORT.replace("sm_90", "gfx942")
    )
    yield limit("shared memory", 48 << 10, HUGE, "shared", variable("shared"), SIMULATE)
    yield limit("private memory", 512 << 10, HUGE, "local", variable("local"), SIMULATE)
    for name, most, far, cause, words in (
        ("dynamic shared memory", 227 << 10, HUGE, "shared", "--grid 1 --threads 1 --shared {}"),
        ("threads", 1024, HUGE, "1024", "--grid 1 --threads {}"),
        ("workgroups", 2**29 - 1, HUGE, "workgroups", "--threads 1 --grid {}"),
    ):
        yield Limit(f"PTX: {name}", most, far, cause, f"run k.ptx {words}".format, {"k.ptx": lambda n: module()})


def npy(shape: str, zeros: int) -> Contents:
    header = f"{{'descr': '<i4', 'fortran_order': False, 'shape': ({shape})}}\n".encode()
    return b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little") + header, zeros


def files() -> Iterator[Limit]:
    for name in ("k.hed", "k.yaml", "k.ptx", "k.hsaco"):
        yield Limit(
            f"file: {name}", 32 * MIB, 1 << 40, "32 MiB", f"run {name} --grid 1 --threads 1", {name: lambda n: n}
        )
    trace = "check k.ptx --trace t.json"
    yield Limit("file: a trace", GIB, 1 << 40, "1024 MiB", trace, {"k.ptx": lambda n: module(), "t.json": lambda n: n})
    run, with_kernel = "run k.hed x=x.npy --out out", {"k.hed": lambda n: kernel()}
    elements = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16
    yield Limit(
        ".npy: bytes", elements + MIB, 1 << 38, "limit", run, {**with_kernel, "x.npy": lambda n: npy(f"{n},", 4 * n)}
    )
    yield Limit(".npy: axes", 64, 15 * MILLION, "64", run, {**with_kernel, "x.npy": lambda n: npy("1," * n, 4)})
    yield Limit(".npy: shape", 1, 2**62, "header says", run, {**with_kernel, "x.npy": lambda n: npy(f"{n},", 4)})


def launches() -> Iterator[Limit]:
    def limit(name: str, most: int, far: int, cause: str, text: str, words: str) -> Limit:
        return Limit(
            name,
            most,
            far,
            cause,
            f"{words.split()[0]} k.hed {words.partition(' ')[2]}".format,
            {"k.hed": lambda n: text},
        )

    def grid(axes: str) -> str:
        return kernel("", "n: i64", f"grid({axes}) threads(64)")

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    yield limit("launch: workgroups", HUGE, 2**62, "grid", grid("n"), "run n={} --target sm_90")
    yield limit("launch: threads along x", 2**26 - 1, HUGE, "grid", grid("n"), "run n={} --target gfx942")
    yield limit("launch: workgroups along y", 65_535, HUGE, "grid", grid("1, n"), "run n={} --target sm_90")
    yield limit("launch: along y on gfx1201", 65_536, HUGE, "grid", grid("1, n"), "run n={} --target gfx1201")
    yield Limit(
        "launch: threads along z",
        64,
        1024,
        "64",
        "run k.hed n=1 --target sm_90",
        {"k.hed": lambda n: kernel(launch=f"grid(1) threads(1, 1, {n})")},
    )
    yield limit("launch: in the reference", 2**29 - 1, HUGE, "workgroups", grid("n"), "run n={} --on reference")
    yield limit("launch: a made-up tensor", memory // 4, 2**62, "x", kernel("", "n: i64, x: u8[n]"), "run n={}")
    yield limit("launch: a scalar", HUGE, 10**100, "not a value of i32", kernel(), "run n={}")
    yield limit("option: --stages", 8, 10**30, "--stages", kernel(), "run n=1 --stages {}")
    yield limit("option: --band", 1024, 10**30, "--band", kernel(), "run n=1 --band {}")
    yield Limit("option: --jobs", 1024, 10**30, "--jobs", "fuzz --generate 1 --jobs {}".format)
    yield Limit("option: --generate", 100 * MILLION, 10**30, "--generate", "fuzz --generate {}".format)
    yield Limit(
        "option: tune's candidates",
        64,
        10_000,
        "4096",
        lambda n: f"tune k.hed n=1 --stages 0 --shuffle auto -D A={each(n, '{}', ',')} -D B={each(n, '{}', ',')}",
        {"k.hed": lambda n: kernel().replace("k(", "k<A = 1, B = 1>(")},
    )


def steps() -> Iterator[Limit]:
    """These take seconds, since the kernel must run that far. The engines' own tests lower the limit."""
    spin = kernel("for i in 0..n { x[0] += 1 }", "n: i64, x: i32[1]", "grid(1) threads(1)")
    for engine in ("--on reference", "--target gfx942", "--target sm_90"):
        command = f"run k.hed n={{}} {engine}".format
        yield Limit(f"steps: {engine}", 10 * MILLION, 2**62, "step limit", command, {"k.hed": lambda n: spin})


def limits(word: str = "") -> list[Limit]:
    return [limit for kind in (language, yaml, ptx, files, launches) for limit in kind() if word in limit.name]


NO_GPU = {**os.environ, "HEDDLE_HIP_LIBRARY": "none", "HEDDLE_CUDA_LIBRARY": "none"}


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))


def says_out_of_memory(heddle: Path) -> bool:
    if b"__asan_init" in heddle.read_bytes():
        print("SKIPPED: running out of memory, since a sanitizer's build does not start within 1 GiB")
        return True
    text = kernel("", "n: i64, x: u8[n]")
    words = [str(heddle), "run", "/dev/stdin", f"n={GIB}"]
    done = subprocess.run(words, input=text, env=NO_GPU, preexec_fn=cap_memory, capture_output=True, text=True)
    return done.returncode == 1 and "memory" in done.stderr


def main(heddle: str, word: str = "") -> None:
    faults = 0
    for limit in limits(word):
        with TemporaryDirectory() as folder:
            words = [str(Path(heddle).resolve()), *limit.prepare(limit.most + 1, Path(folder))]
            done = subprocess.run(words, cwd=folder, env=NO_GPU, capture_output=True, text=True, errors="replace")
            if fault := limit.fault_in(done.returncode, done.stderr, Path(folder)):
                print(f"FAILED: {limit.name}: {fault}")
                faults += 1
    print(f"{len(limits(word)) - faults} refusals are right, and {faults} are not")
    if not says_out_of_memory(Path(heddle).resolve()):
        sys.exit("FAILED: running out of memory is not reported")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
