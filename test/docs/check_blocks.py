#!/usr/bin/env python3
"""usage: check_blocks.py BUILD [PAGE...]

Checks every fenced block and every link of the manual. docs/manual.md says how a block is checked.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy

ROOT = Path(__file__).resolve().parents[2]
LINKED = ("examples", "test", "bench", "docs")
TOOL_FOLDERS = (os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"), os.environ.get("CUDA_BIN", "/usr/local/cuda/bin"))
WORDS = {"from", "file", "target", "needs", "unrun", "fails"}
REASONS = {"gpu": "it needs a GPU", "slow": "it takes long", "installs": "it changes the system"}
BLOCK = re.compile(r"^ *(?:(`{3,})([^`\n]*)\n(.*?)^ *\1|<!-- setup\n(.*?)^ *-->) *$", re.M | re.S)


class Wrong(Exception):
    pass


@dataclass
class Block:
    line: int
    language: str
    words: dict[str, str]
    text: str


def blocks_in(text: str) -> Iterator[Block]:
    for match in BLOCK.finditer(text):
        language, *words = ("sh" if match[1] is None else match[2]).split() or [""]
        yield Block(
            text.count("\n", 0, match.start()) + 1,
            language,
            {name: value for name, _, value in (word.partition("=") for word in words)},
            textwrap.dedent(match[3] or match[4] or ""),
        )


def squeezed(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def check_excerpt(block: Block) -> None:
    file = ROOT / block.words["from"]
    if not file.is_file() or not block.words["from"].startswith(("examples/", "test/", "scripts/")):
        raise Wrong(f"{block.words['from']} is no file under examples/, test/ or scripts/")
    rest = "\n" + "\n".join(squeezed(file.read_text())) + "\n"
    for piece in re.split(r"^(?:// |# )?\.\.\.$", "\n".join(squeezed(block.text)), flags=re.M):
        wanted = "\n" + piece.strip() + "\n" if piece.strip() else "\n"
        if wanted not in rest:
            raise Wrong(f"{block.words['from']} does not go on with:{wanted}")
        rest = rest[rest.index(wanted) + len(wanted) - 1 :]


def check_output(shown: str, output: str) -> None:
    lines = iter(squeezed(output))
    for line in squeezed(shown):
        pattern = re.compile(".*".join(re.escape(part.strip()) for part in line.split("...")))
        if line != "..." and not any(pattern.fullmatch(printed) for printed in lines):
            raise Wrong(f"the output does not go on with:\n{line}\nIt is:\n{output}")


class Desk:
    """The folder in which the blocks of one page run. `common` holds what is made once for all pages."""

    def __init__(self, folder: Path, build: Path, common: Path) -> None:
        self.folder, self.common = folder, common
        # Only the programs, so that a block which configures `build` cannot disturb the real one.
        (folder / "build").mkdir(parents=True)
        for entry in build.iterdir():
            if os.access(entry, os.X_OK) and entry.name != "CMakeFiles":
                (folder / "build" / entry.name).symlink_to(entry)
        for name in LINKED:
            (folder / name).symlink_to(ROOT / name)
        self.path = os.pathsep.join((str(build), *TOOL_FOLDERS, os.environ["PATH"]))
        numpy.save(folder / "x.npy", numpy.arange(1000, dtype=numpy.float32))
        numpy.save(folder / "y.npy", numpy.ones(1000, dtype=numpy.float32))

    def run(self, script: str, fails: bool = False) -> str:
        # With no GPU in reach, a page reads the same on every machine.
        settings = {"PATH": self.path, "HEDDLE_HIP_LIBRARY": "none", "HEDDLE_CUDA_LIBRARY": "none"}
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=os.environ | settings | {"PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        # A command that is missing, or that crashes, has not failed as the page means it to.
        if done.returncode not in ((1, 2) if fails else (0,)):
            raise Wrong(f"exit status {done.returncode} from:\n{script}\n{done.stdout[-2000:]}")
        return done.stdout

    def lacks_ptx(self, block: Block) -> bool:
        is_command = block.language in ("sh", "console") and not block.words.keys() & {"from", "unrun"}
        return is_command and "kernels.ptx" in block.text and not (self.folder / "kernels.ptx").exists()

    def missing_tools(self, block: Block) -> list[str]:
        tools = [*block.words.get("needs", "").split(","), "nvcc" if self.lacks_ptx(block) else ""]
        return [tool for tool in tools if tool and not shutil.which(tool, path=self.path)]

    def add_ptx(self) -> None:
        if not (self.common / "kernels.ptx").exists():
            self.run(f"nvcc -ptx -O3 -arch=sm_80 test/peers/kernels.cu -o '{self.common}/kernels.ptx'")
        shutil.copy(self.common / "kernels.ptx", self.folder)

    @functools.cache  # noqa: B019  # the desks live as long as the program
    def options_of(self, command: str) -> set[str]:
        return set(re.findall(r"--[\w-]+", self.run(f"heddle {command} --help")))

    def check_unrun(self, block: Block) -> None:
        (self.folder / "unrun.sh").write_text(block.text)
        self.run("bash -n unrun.sh")
        for path in re.findall(rf"(?<![\w/.-])(?:{'|'.join(LINKED)}|scripts)/[\w/.-]*", block.text):
            if not (ROOT / path).exists():
                raise Wrong(f"there is no {path}")
        commands = r"^(?:time )?(?:build/)?heddle (?!wrap|ptxas)(\w+)([^|#\n]*)"
        for command, rest in re.findall(commands, block.text.replace("\\\n", " "), re.M):
            if unknown := set(re.findall(r" (--[\w-]+)", rest)) - self.options_of(command):
                raise Wrong(f"heddle {command} has no {', '.join(sorted(unknown))}")
        for command in re.findall(r"^\./dev ([\w-]+)", block.text, re.M):
            if f"\n  {command} " not in self.run(f"'{ROOT}/dev' --help"):
                raise Wrong(f"./dev has no command {command}")

    def check_session(self, block: Block) -> None:
        before, *commands = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block.text, flags=re.M)
        if before or not commands:
            raise Wrong("a console block begins with `$ `")
        for command, shown in zip(commands[::2], commands[1::2], strict=True):
            check_output(shown, self.run(command, "fails" in block.words))

    def check_kernel(self, block: Block) -> None:
        name = block.words.get("file", f"block.{block.language}")
        (self.folder / name).write_text(block.text)
        for target in block.words.get("target", "gfx942,sm_90").split(","):
            self.run(f"heddle compile {name} --target {target} --verify-each -o block.out", "fails" in block.words)

    def check(self, block: Block) -> str:
        """Gives what was done with it."""
        if unknown := block.words.keys() - WORDS:
            raise Wrong(f"a fence takes no {', '.join(unknown)}")
        if "file" in block.words:
            (self.folder / block.words["file"]).write_text(block.text)
        if tools := self.missing_tools(block):
            if os.environ.get("CI"):
                raise Wrong(f"it needs {', '.join(tools)}, and CI skips nothing")
            return f"SKIPPED: needs {', '.join(tools)}"
        if self.lacks_ptx(block):
            self.add_ptx()
        if "from" in block.words:
            check_excerpt(block)
            return "excerpts"
        if block.language == "sh" and "unrun" in block.words:
            if block.words["unrun"] not in REASONS:
                raise Wrong(f"unrun= takes one of {', '.join(REASONS)}")
            self.check_unrun(block)
            return f"NOT RUN: {REASONS[block.words['unrun']]}"
        if block.language == "sh":
            self.run(block.text, "fails" in block.words)
        elif block.language == "console":
            self.check_session(block)
        elif block.language in ("hed", "yaml"):
            self.check_kernel(block)
            return "compiled"
        elif block.language != "text":
            raise Wrong("a block is hed, yaml, sh, console or text, or else says from=FILE")
        elif re.search(r"^\s*(\$ |(build/)?heddle [a-z-]|\./dev )", block.text, re.M):
            raise Wrong("a text block holds a command")
        return "not code" if block.language == "text" else "run"


def broken_links(page: Path) -> Iterator[str]:
    def prose(file: Path) -> str:
        return BLOCK.sub("", file.read_text())

    if re.search(r"^ *```", prose(page), re.M):
        yield "a fence is not closed"
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        file = page.parent / path if path else page
        if not file.exists():
            yield f"the link {link} leads to no file"
        elif anchor and file.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", prose(file), re.M)
            if anchor not in (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings):
                yield f"the link {link} leads to no heading"


def main(build: str, *names: str) -> None:
    pages = [Path(name).resolve() for name in names] or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    outcomes: Counter[str] = Counter()
    with TemporaryDirectory() as folder:
        for number, page in enumerate(pages):
            name = os.path.relpath(page, ROOT)
            desk = Desk(Path(folder, str(number)), Path(build).resolve(), Path(folder))
            for block in blocks_in(page.read_text()):
                try:
                    outcome = desk.check(block)
                except Wrong as error:
                    outcome = f"FAILED: {error}"
                kind, _, why = outcome.partition(": ")
                outcomes[kind] += 1
                if why:
                    print(f"{kind}: {name}:{block.line}: {why}", flush=True)
            for why in broken_links(page):
                outcomes["FAILED"] += 1
                print(f"FAILED: {name}: {why}")
    print(", ".join(f"{count} {kind.lower()}" for kind, count in outcomes.most_common()))
    sys.exit(outcomes["FAILED"] > 0)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
