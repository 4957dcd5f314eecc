#!/usr/bin/env python3
"""Ask LLVM whether AMDGPU assembly lacks waits or hazard padding.

  llvm_judge.py CPU FILE.s|FILE.hsaco [--fence] [--roundtrip] [--keep OUT.mir]

assembly -> llvm-mc --show-inst -> post-RA MIR -> llc -run-pass -> what LLVM added.
--fence      treat every barrier as a workgroup release (LLVM's memory model then judges it)
--roundtrip  also check that the MIR encodes to the same bytes as the assembly
Exit status: 0 nothing added, 1 findings, 2 could not judge.
Functions are the labels not starting with '.'; all are taken to be kernels.
"""

import argparse
import collections
import functools
import hashlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

BIN = os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")
CACHE = os.environ.get("JUDGE_CACHE", os.path.expanduser("~/.cache/heddle-llvm-judge"))
TRIPLE = "amdgcn-amd-amdhsa"

# Prints LLVM's instruction table. getMCOpcode is internal, hence the static link.
DUMPER = r"""
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include <cstdio>
extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();
namespace llvm::AMDGPU { int getMCOpcode(uint16_t, unsigned); }
int main() {
  LLVMInitializeAMDGPUTargetInfo(); LLVMInitializeAMDGPUTargetMC();
  std::string err; llvm::Triple triple("amdgcn-amd-amdhsa");
  auto *target = llvm::TargetRegistry::lookupTarget(triple, err);
  auto *ii = target->createMCInstrInfo(); auto *ri = target->createMCRegInfo(triple);
  for (unsigned op = 0; op < ii->getNumOpcodes(); ++op) {
    auto &d = ii->get(op);
    printf("%s|%u|%s%s%s%s|", ii->getName(op).str().c_str(), d.getNumDefs(), d.mayLoad() ? "L" : "",
           d.mayStore() ? "S" : "", d.isTerminator() ? "T" : "", d.isBarrier() ? "B" : "");
    for (unsigned i = 0; i < d.getNumOperands(); ++i)
      printf("%d:%d ", d.getOperandConstraint(i, llvm::MCOI::TIED_TO),
             d.getOperandConstraint(i, llvm::MCOI::EARLY_CLOBBER) >= 0);
    printf("|"); for (auto r : d.implicit_defs()) printf("%s ", ri->getName(r));
    printf("|"); for (auto r : d.implicit_uses()) printf("%s ", ri->getName(r));
    printf("|");
    for (unsigned family = 0; family < 13; ++family) {
      int real = llvm::AMDGPU::getMCOpcode(op, family);
      if (real > 0 && real < (int)ii->getNumOpcodes()) printf("%s ", ii->getName(real).str().c_str());
    }
    puts("");
  }
}"""


class Desc(NamedTuple):
    """A row of LLVM's instruction table."""

    name: str
    ndefs: int
    flags: str
    operands: str
    idefs: list[str]
    iuses: list[str]


class Inst(NamedTuple):
    text: str
    opcode: str
    operands: list[tuple[str, str]]
    encoding: str


class Finding(NamedTuple):
    function: str
    instruction: int | None
    where: str
    wants: list[str]

    def __str__(self) -> str:
        return f"{self.function}#{self.instruction}: {self.where}: {'; '.join(self.wants)}"


Items = list[str | Inst]  # labels and instructions
Waits = dict[str, int]
Functions = dict[str, tuple[str, list[Inst]]]  # MIR text and its instructions


class CannotJudge(Exception):
    pass


def run(argv: list[str], text: str | None = None) -> str:
    r = subprocess.run(argv, input=text, text=True, capture_output=True, check=False)
    if r.returncode:
        bad = re.findall(r"\*\*\* Bad machine code: (.*?) \*\*\*(?s:.*?)- instruction: (.*)", r.stderr)
        raise CannotJudge("; ".join(f"{a}: {b}" for a, b in bad[:4]) or r.stderr[:600])
    return r.stdout


@functools.cache
def tables() -> tuple[dict[str, Desc], dict[str, list[str]]]:
    """(description by opcode name, pseudo opcodes by real opcode name)"""
    made_from = DUMPER + run([f"{BIN}/llvm-config", "--version"])
    path = f"{CACHE}/table-{hashlib.sha256(made_from.encode()).hexdigest()[:16]}.txt"
    if not os.path.exists(path):
        os.makedirs(CACHE, exist_ok=True)

        def config(*flags: str) -> list[str]:
            return run([f"{BIN}/llvm-config", "--link-static", *flags]).split()

        # Built aside and renamed, so that another run never reads half a table.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            compiler = [f"{BIN}/clang++", "-x", "c++", "-", "-x", "none", "-fuse-ld=lld", "-Wl,--gc-sections"]
            libraries = config("--libs", "amdgpudesc", "amdgpuinfo", "amdgpuutils")
            run([*compiler, "-o", f"{folder}/dump", *config("--cxxflags"), *config("--ldflags"), *libraries], DUMPER)
            Path(f"{folder}/table.txt").write_text(run([f"{folder}/dump"]))
            os.replace(f"{folder}/table.txt", path)
    descs: dict[str, Desc] = {}
    pseudos: dict[str, list[str]] = collections.defaultdict(list)
    for line in Path(path).read_text().splitlines():
        name, ndefs, flags, operands, idefs, iuses, reals = line.split("|")
        descs[name] = Desc(name, int(ndefs), flags, operands, idefs.lower().split(), iuses.lower().split())
        for real in set(reals.split()):
            pseudos[real].append(name)
    return descs, pseudos


def assemble(cpu: str, asm: str) -> dict[str, Items]:
    """{function: [label or Inst]}"""
    out = run([f"{BIN}/llvm-mc", f"-triple={TRIPLE}", f"-mcpu={cpu}", "--show-inst", "--show-encoding"], asm)
    functions: dict[str, Items] = {}
    items: Items = []
    operands: list[tuple[str, str]] = []
    text = encoding = ""
    for line in out.splitlines():
        if m := re.match(r"([\w.$]+):", line):
            if m[1].startswith("."):
                items.append(m[1])
            else:
                items = functions[m[1]] = []
        elif m := re.match(r"\s*(.*?)\s*; encoding: \[(.*)\]", line):
            text, encoding = m[1], m[2]
        elif m := re.search(r"<MCInst #\d+ (\w+)", line):
            operands = []
            items.append(Inst(text, m[1], operands, encoding))
        elif m := re.search(r"<MCOperand (\w+):(.*?)>+$", line):
            operands.append((m[1], m[2]))
    return {k: v for k, v in functions.items() if any(isinstance(i, Inst) for i in v)}


def register(name: str) -> str:
    return "$" + re.sub(r"_(ci|vi|gfx9plus|gfxpre11|gfx11plus)$", "", name.lower())


def pseudo_for(inst: Inst) -> Desc:
    descs, pseudos = tables()
    names = pseudos.get(inst.opcode) or [inst.opcode]
    # DS opcodes come in pairs; the _gfx9 one does not read m0, which is right for gfx9 and later.
    names = sorted(names, key=lambda n: (not n.endswith("_gfx9"), len(n)))
    if re.search(r"_dpp_gfx1[12]", inst.opcode) and len(inst.operands) == len(descs[inst.opcode].operands.split()):
        inst.operands.pop()  # the fetch-inactive bit has no MIR operand; --roundtrip notices if it was set
    for name in names:
        wanted = descs[name].operands.split()
        if len(wanted) == len(inst.operands) + 1 and not wanted[-1].startswith("-1"):
            inst.operands.append(("Imm", "0"))  # the assembler leaves out a trailing tied input
        if len(wanted) == len(inst.operands):
            return descs[name]
    raise CannotJudge(f"no pseudo opcode with {len(inst.operands)} operands for '{inst.text}' among {names}")


def memory_operands(d: Desc) -> str:
    """With no addresses, LLVM would make every LDS access wait for every direct load, even into another buffer.

    So DS instructions are said to reach another space. The simulator, which has the addresses, checks those waits."""
    if re.search(r"^(GLOBAL|BUFFER)_LOAD.*_LDS", d.name):
        return " :: (load (s32), addrspace 1), (store (s32), addrspace 3)"
    if re.match(r"S_(BUFFER_)?LOAD", d.name):  # without 'invariant' every later store would wait for it
        return " :: (invariant load (s32), addrspace 4)"
    # S_WAITCNT_VSCNT is listed because the memory model takes any undescribed access for an atomic.
    spaces = {"DS_": 2, "GLOBAL_": 1, "BUFFER_": 1, "SCRATCH_": 5, "FLAT_": 0, "S_WAITCNT_VSCNT": 5}
    access = " ".join(w for f, w in (("L", "load"), ("S", "store")) if f in d.flags)
    for prefix, space in spaces.items():
        if access and d.name.startswith(prefix):
            return f" :: ({access} (s32), addrspace {space})"
    return ""


def split_blocks(items: Iterable[str | Inst]) -> tuple[list[list[Inst]], dict[str, int]]:
    blocks: list[list[Inst]] = [[]]
    block_of: dict[str, int] = {}
    for item in items:
        if isinstance(item, str):
            if blocks[-1] or len(blocks) == 1:
                blocks.append([])
            block_of[item] = len(blocks) - 1
        elif not item.opcode.startswith("S_CODE_END"):
            if blocks[-1] and "T" in pseudo_for(blocks[-1][-1]).flags:
                blocks.append([])
            blocks[-1].append(item)
    while not blocks[-1]:
        blocks.pop()
    return blocks, block_of


def traces(items: Items, window: int = 24) -> Iterator[list[Inst]]:
    """Every short path into a block, as straight-line code.

    LLVM 22's backward hazard search enters each block once, so at a join it can measure only the
    longer arm. Judging each path alone closes that hole."""
    blocks, block_of = split_blocks(items)
    preds: dict[int, set[int]] = collections.defaultdict(set)
    for b, block in enumerate(blocks):
        if b + 1 < len(blocks) and not (block and "B" in pseudo_for(block[-1]).flags):
            preds[b + 1].add(b)
        for _, value in block[-1].operands if block else []:
            if value in block_of:
                preds[block_of[value]].add(b)

    def plain(block: list[Inst]) -> list[Inst]:
        return [Inst(i.text, "S_NOP", [("Imm", "0")], "") if "BRANCH" in i.opcode else i for i in block]

    def prefixes(b: int, need: int) -> Iterator[list[Inst]]:
        if need <= 0 or not preds[b]:
            yield []
            return
        for p in sorted(preds[b]):
            for earlier in prefixes(p, need - len(blocks[p])):
                yield earlier + plain(blocks[p])[-need:]

    for b, block in enumerate(blocks):
        paths = list(itertools.islice(prefixes(b, window), 4097))
        if len(paths) > 4096:
            raise CannotJudge("too many short paths")
        if block and len(paths) > 1:
            yield from (path + plain(block)[:window] for path in paths)


def to_mir(
    name: str, items: Iterable[str | Inst], fence: bool = False, no_preheaders: bool = False
) -> tuple[str, list[Inst]]:
    """MIR text and the instructions; instruction k carries debug-instr-number k+1."""
    blocks, block_of = split_blocks(items)
    lines, insts = [], []
    for b, block in enumerate(blocks):
        body, successors, falls = [], [], b + 1 < len(blocks)
        for inst in block:
            d, operands = pseudo_for(inst), []
            if re.match(r"S_(SETPC|SWAPPC|CALL)", d.name):
                raise CannotJudge(f"indirect control flow: {inst.text}")
            for (kind, value), constraint in zip(inst.operands, d.operands.split(), strict=True):
                if (tied := int(constraint.split(":")[0])) >= 0:
                    operands.append(register(inst.operands[tied][1]))
                elif kind == "Reg":
                    operands.append(("early-clobber " if constraint.endswith(":1") else "") + register(value))
                elif kind == "Imm" and not re.match(r"S_C?BRANCH", d.name):
                    signed = d.name.startswith("S_SETREG") and operands and int(value) > 0x7FFF
                    operands.append(str(int(value) - 0x10000) if signed else value)
                elif kind == "Expr" and value in block_of:
                    successors.append(block_of[value])
                    operands.append(f"%bb.{block_of[value]}")
                else:
                    raise CannotJudge(f"operand {kind}:{value} in '{inst.text}'")
            insts.append(inst)
            uses = operands[d.ndefs :] + [f"implicit-def ${r}" for r in d.idefs] + [f"implicit ${r}" for r in d.iuses]
            if d.name.endswith("_sdwa") and "UNUSED_PRESERVE" in inst.text:
                uses.append(f"implicit {operands[0]}(tied-def 0)")
            uses.append(f"debug-instr-number {len(insts)}")
            if fence and d.name in ("S_BARRIER", "S_BARRIER_SIGNAL_IMM"):
                body.append("ATOMIC_FENCE 5, 3")  # release ordering, workgroup scope
            defs = ", ".join(operands[: d.ndefs]) + " = " if d.ndefs else ""
            body.append(f"{defs}{d.name} {', '.join(uses)}{memory_operands(d)}")
            falls = falls and "B" not in d.flags
        successors += [b + 1] * falls
        if no_preheaders and len(successors) == 1 and not any("S_CBRANCH" in line for line in body):
            # LLVM likes to drain loads in a loop preheader, for speed only. A second exit stops that.
            body.insert(len(body) - (not falls), f"S_CBRANCH_SCC0 %bb.{len(blocks)}, implicit $scc")
            successors.append(len(blocks))
        lines.append(f"  bb.{b}:")
        lines.append("    successors: " + ", ".join(f"%bb.{s}" for s in dict.fromkeys(successors)))
        lines += ["    " + line for line in body]
    if no_preheaders:
        lines.append(f"  bb.{len(blocks)}:")
    head = f"---\nname: {name}\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n"
    return head + "\n".join(lines) + "\n...\n", insts


def module(names: Iterable[str], bodies: list[str]) -> str:
    ir = "".join(f"  define amdgpu_kernel void @{n}() {{ ret void }}\n" for n in names)
    return f"--- |\n{ir}...\n" + "".join(bodies)


def llc(cpu: str, mir: str, *flags: str) -> str:
    return run([f"{BIN}/llc", "-x", "mir", f"-mtriple={TRIPLE}", f"-mcpu={cpu}", "-o", "-", *flags], mir)


def counters(cpu: str, opcode: str, args: str) -> Waits | None:
    """What a counter wait asks for, or None if the instruction is not one."""
    if not re.fullmatch(r"S_WAITCNT(_VSCNT)?|S_WAIT_\w+CNT", opcode):
        return None
    n = int(re.findall(r"(?<![\w$])-?\d+", args)[0])
    if opcode == "S_WAITCNT":
        fields = (
            {"vmcnt": (n & 15 | n >> 10 & 48, 63), "expcnt": (n >> 4 & 7, 7), "lgkmcnt": (n >> 8 & 15, 15)}
            if cpu.startswith("gfx9")
            else {"vmcnt": (n >> 10 & 63, 63), "expcnt": (n & 7, 7), "lgkmcnt": (n >> 4 & 63, 63)}
        )
        return {k: v for k, (v, top) in fields.items() if v != top}
    parts = opcode.lower().split("_")[2:]
    return {parts[0]: n >> 8 & 63, parts[1]: n & 63} if len(parts) == 2 else {parts[0]: n}


def gaps(cpu: str, mir: str) -> dict[tuple[int | None, int | None], tuple[Waits, list[str]]]:
    """{(block, number of the next ordinary instruction): (waits, other added instructions)}"""
    result: dict[tuple[int | None, int | None], tuple[Waits, list[str]]] = {}
    waits: Waits = {}
    added: list[str] = []
    block = None
    for line in [*mir.split("body:")[1].splitlines(), "  bb.99999:"]:
        if m := re.match(r"\s*bb\.(\d+)", line):
            result[block, None], waits, added, block = (waits, added), {}, [], int(m[1])
        elif m := re.match(r"    (?:.*? = )?([A-Z]\w+)(.*)", line):
            number = re.search(r"debug-instr-number (\d+)", line)
            if (asked := counters(cpu, m[1], m[2])) is not None:
                waits.update({k: min(v, waits.get(k, v)) for k, v in asked.items()})
            elif number:
                result[block, int(number[1])], waits, added = (waits, added), {}, []
            elif m[1] not in ("ATOMIC_FENCE", "S_CBRANCH_SCC0"):
                added.append(line.strip())
    return result


def judge(cpu: str, asm: str, fence: bool = False, roundtrip: bool = False, keep: str | None = None) -> list[Finding]:
    """What LLVM would add."""
    parsed = assemble(cpu, asm)
    functions = {n: to_mir(n, items) for n, items in parsed.items()}
    if not functions:
        raise CannotJudge("no function with instructions")
    mir = module(functions, [m for m, _ in functions.values()])
    if keep:
        Path(keep).write_text(mir)
    if roundtrip:
        printed = llc(cpu, mir, "-start-after=branch-relaxation")
        again = assemble(cpu, re.sub(r"(?s)\.amdhsa_kernel .*?\.end_amdhsa_kernel", "", printed))
        for name, (_, insts) in functions.items():
            theirs = [i for i in again[name] if isinstance(i, Inst)]
            if [i.encoding for i in insts] != [i.encoding for i in theirs]:
                pairs = zip(insts, theirs, strict=False)
                first = next((f"{a.text}, {b.text}" for a, b in pairs if a.encoding != b.encoding), "length")
                raise CannotJudge(f"{name}: round trip differs: {first}")
    # Separate runs: an added wait would otherwise count as a wait state and hide a hazard.
    runs: dict[str, Functions] = {
        "si-memory-legalizer," * fence + "si-insert-waitcnts": {
            n: to_mir(n, items, fence, True) for n, items in parsed.items()
        },
        "post-RA-hazard-rec,amdgpu-wait-sgpr-hazards": functions,
        "post-RA-hazard-rec": {
            f"{n}.path{k}": to_mir(f"{n}.path{k}", trace)
            for n, items in parsed.items()
            for k, trace in enumerate(traces(items))
        },
    }
    index_of = {id(i): k for _, insts in functions.values() for k, i in enumerate(insts)}
    findings = []
    for passes, functions in runs.items():
        if not functions:
            continue
        mir = module(functions, [m for m, _ in functions.values()])
        outputs = re.split(r"\nname: +", llc(cpu, mir, f"-run-pass={passes}"))[1:]
        for (name, (before, insts)), after in zip(functions.items(), outputs, strict=True):
            old = gaps(cpu, before)
            for (block, number), (waits, added) in gaps(cpu, after).items():
                had = old.get((block, number), ({}, []))[0]
                wants = [f"{k}({v})" for k, v in waits.items() if v < had.get(k, 999)] + added
                if any(a.startswith("S_SENDMSG 3") for a in added):  # early VGPR release: only a speed-up
                    wants = [w for w in wants if not w.startswith(("S_SENDMSG 3", "S_NOP"))]
                if wants:
                    where = f"before '{insts[number - 1].text}'" if number else f"at the end of block {block}"
                    index = index_of.get(id(insts[number - 1])) if number else None
                    finding = Finding(name.split(".path")[0], index, where, wants)
                    if finding not in findings:
                        findings.append(finding)
    return findings


def load(cpu: str, path: str) -> str:
    """Assembly text; a code object is disassembled, so the shipped bytes are what is judged."""
    data = Path(path).read_bytes()
    if not data.startswith(b"\x7fELF"):
        return data.decode()
    lines = []
    for line in run([f"{BIN}/llvm-objdump", "-d", "--symbolize-operands", f"--mcpu={cpu}", path]).splitlines():
        if m := re.match(r"(?:[0-9a-f]+ )?<(.*)>:", line):
            lines.append(re.sub(r"^(L\d+)$", r".\1", m[1]) + ":")
        elif line.startswith("\t") and line.strip() != "...":
            lines.append(re.sub(r"\b(L\d+)\b", r".\1", line.split("//")[0]))
    padding = r"(?m)(s_endpgm *\n)(\t(s_nop 0|s_code_end) *\n)+"
    return re.sub(padding, r"\1", "\n".join(lines) + "\n")


def main() -> int:
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    p.add_argument("cpu")
    p.add_argument("file")
    p.add_argument("--keep")
    p.add_argument("--fence", action="store_true")
    p.add_argument("--roundtrip", action="store_true")
    a = p.parse_args()
    try:
        findings = judge(a.cpu, load(a.cpu, a.file), a.fence, a.roundtrip, a.keep)
    except CannotJudge as e:
        print("cannot judge:", e)
        return 2
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
