"""Writes a seed corpus and a dictionary for each reader's fuzzer: seeds.py HEDDLE FOLDER."""

import io
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 16384
AMD_TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")

# A dictionary holds the short string literals of the reader's own sources.
SOURCES = {
    "text": ["graph/text/*", "graph/expression/*"],
    "yaml": ["graph/serialize/*", "graph/expression/*", "graph/graph.cpp"],
    "kernel": ["lib/saved/schema.hpp", "graph/expression/*"],
    "contract": ["lib/saved/schema.hpp", "graph/expression/type.cpp"],
    "ptx": ["lib/ptx/*", "lib/sim/ptx/*"],
    "npy": ["lib/runtime/npy.cpp"],
    "code_object": ["lib/sim/amdgpu/code_object.cpp"],
}
EDGES = [str(2**bits - less) for bits in (0, 8, 16, 20, 31, 32, 63, 64) for less in (0, 1)]

TEXT_FRAME = "kernel k<M = 4>(n: i32, x: i32[n], y: f32[n, 8]) grid(1) threads(64) {\n%s\n}\n"
PTX_FRAME = """.version 8.1 .target sm_90 .address_size 64 .entry k(.param .u64 out) {
.reg .pred %%p<8>; .reg .b16 %%h<8>; .reg .b32 %%r<32>, %%t, %%g, %%s, %%mine; .reg .b64 %%d<8>, %%out, %%own;
.shared .u32 s[256]; .local .b8 l[32];
%s
}
"""


def files(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def literals(*patterns: str) -> list[str]:
    token = re.compile(r"""R"\((.*?)\)"|'(?:[^'\\\n]|\\.)'|//[^\n]*|"((?:[^"\\\n]|\\.)*)\"""", re.DOTALL)
    matches = (match for path in files(*patterns) for match in token.findall(path.read_text()))
    return sorted({raw or plain.replace("\\n", "\n") for raw, plain in matches} - {""})


def output_of(*command: str | Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        subprocess.run([*command, "-o", out], check=True, stdout=subprocess.DEVNULL)
        return out.read_bytes()


def from_kernels(heddle: str) -> Iterator[tuple[str, bytes]]:
    for kernel in files("examples/kernels/*.hed", "test/readers/seeds/*.hed"):
        yield "text", kernel.read_bytes()
        yield "yaml", output_of(heddle, "opt", kernel, "--pass", "simplify", "--emit", "yaml")
    for kernel, target in zip(files("examples/kernels/*.hed"), itertools.cycle(AMD_TARGETS)):
        yield "text", output_of(heddle, "opt", kernel, "--target", target)
        yield "yaml", output_of(heddle, "opt", kernel, "--target", target, "--emit", "yaml")
        yield "ptx", output_of(heddle, "compile", kernel, "--target", "sm_90")
        yield from (("code_object", output_of(heddle, "compile", kernel, "--target", each)) for each in AMD_TARGETS)
        for form in "kernel", "contract":
            yield form, output_of(heddle, "compile", kernel, "--target", target, "--emit", form)


def from_tests() -> Iterator[tuple[str, bytes]]:
    """The tests' statements and instructions reach forms that no example has."""
    for text in literals("test/graph/parser_test.cpp", "test/graph/printer_test.cpp", "test/narrow/packed_test.cpp"):
        if "kernel " in text:
            yield "text", text.encode()
        elif "=" in text or "(" in text:
            yield "text", (TEXT_FRAME % (text if " = " in text else f"let v = {text}")).encode()
    for text in literals("test/lib/sim/ptx/ptx_test.cpp"):
        if text.rstrip().endswith(";"):
            yield "ptx", (PTX_FRAME % text).encode()
    for path in files("test/readers/seeds/*.ptx"):
        yield "ptx", path.read_bytes()
    for path in files("test/lib/saved/samples/*/*.yaml"):
        yield {"graph": "yaml", "contract": "contract"}.get(path.stem, "kernel"), path.read_bytes()


def from_other_compilers() -> Iterator[tuple[str, bytes]]:
    nvcc = Path(os.environ.get("CUDA_BIN", "/usr/local/cuda/bin"), "nvcc")
    clang = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"), "clang")
    if nvcc.exists():
        for source in files("test/peers/kernels.cu", "test/lib/sim/ptx/features.cu"):
            module = output_of(nvcc, "-ptx", "-O3", "-arch=sm_90", source)
            head, *kernels = re.split(rb"(?=\.visible \.entry)", module)
            yield from (("ptx", head + kernel) for kernel in kernels)
    if clang.exists():
        options = "-x hip --offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc -w -O2"
        for source in files("test/peers/kernels.cu", "test/lib/sim/amdgpu/features.hip"):
            for target in AMD_TARGETS:
                yield "code_object", output_of(clang, *options.split(), f"--offload-arch={target}", "-c", source)


def from_numpy() -> Iterator[tuple[str, bytes]]:
    shapes = [(), (3,), (2, 3), (2, 0, 4), (2, 1, 3, 2)]
    for i, dtype in enumerate("? i1 u1 >i2 u2 i4 >u4 i8 u8 f2 f4 >f4 f8 c8".split()):
        for order in "CF":
            shape = shapes[i % len(shapes)]
            array = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
            file = io.BytesIO()
            write = np.lib.format.write_array
            write(file, array.T if order == "F" else array, version=(1 + i % 3, 0))  # type: ignore[no-untyped-call]
            yield "npy", file.getvalue()


def write_dictionary(reader: str, path: Path) -> None:
    words = [word for word in literals(*SOURCES[reader]) if re.fullmatch(r"[!#-\[\]-~]{1,28}", word)]
    path.write_text("".join(f'"{word}"\n' for word in words + EDGES if not word.endswith(".hpp")))


def main() -> None:
    heddle, folder = sys.argv[1], Path(sys.argv[2])
    for reader in SOURCES:
        (folder / reader).mkdir(parents=True, exist_ok=True)
        write_dictionary(reader, folder / f"{reader}.dict")
    seeds = [*from_kernels(heddle), *from_tests(), *from_other_compilers(), *from_numpy()]
    for number, (reader, seed) in enumerate(seeds):
        # Large seeds slow a fuzzer down, but compiled code cannot be cut into parts.
        if len(seed) <= LARGEST_SEED * (2 if reader in ("code_object", "kernel") else 1):
            (folder / reader / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
