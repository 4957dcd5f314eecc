#include <fmt/format.h>

#include <iterator>

#include "amdgpu/code_object.hpp"
#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/machine.hpp"
#include "amdgpu/pressure.hpp"

namespace heddle::amdgpu {
namespace {

std::string label(uint32_t block) { return fmt::format(".LBB{}", block); }

std::string explain(const Reason& reason, const Program& program) {
  const auto earlier = [&] {
    const uint32_t line = program.origins[reason.origin].line;
    const std::string_view name = isa::mnemonic(reason.earlier, program.generation());
    return line == 0 ? std::string(name) : fmt::format("{} of line {}", name, line);
  };
  switch (reason.kind) {
    case Reason::Kind::None: break;
    case Reason::Kind::Reads:
      return fmt::format("needs {} from {}", isa::to_text(reason.registers), earlier());
    case Reason::Kind::Overwrites:
      return fmt::format("reuses {}, which {} may still write", isa::to_text(reason.registers), earlier());
    case Reason::Kind::Lds: return "a barrier or a direct load does not wait for LDS accesses";
    case Reason::Kind::Overtakes: return "a store could overtake a scalar load";
    case Reason::Kind::Early:
      return fmt::format("finishes {} from {}, which a loop would else wait for in every trip",
                         isa::to_text(reason.registers), earlier());
    case Reason::Kind::Order: return "a fence, an ordered access or an await";
    case Reason::Kind::Hazard:
      return fmt::format("hazard on {} after {}", isa::to_text(reason.registers), earlier());
    case Reason::Kind::LateScalar:
      return "a scalar register that a vector instruction has read is written again";
    case Reason::Kind::Clause: return "ends a clause that could not be replayed";
  }
  return {};
}

std::string text_of(const Line& line, const KernelInfo& kernel, isa::Generation generation) {
  const bool branches = isa::info(line.instruction.opcode).has(isa::kBranch);
  std::string text = isa::to_text(line.instruction, generation, branches ? label(line.target) : "");
  if (!line.adds_variable) return text;
  return fmt::format("{} \"{}\"@rel32@lo+{}", text.substr(0, text.rfind(' ')),
                     kernel.variables[line.target].name, 4 + line.bytes_after_pc);
}

void print_variables(std::string& out, const KernelInfo& kernel, bool initialised) {
  constexpr size_t kBytesInLine = 32;
  const auto to = std::back_inserter(out);
  fmt::format_to(to, "\n\t{}\n\t.balign {}\n", initialised ? ".data" : ".section .bss",
                 variable_alignment(kernel));
  for (const VariableInfo& variable : kernel.variables) {
    if (variable.contents.empty() == initialised) continue;
    fmt::format_to(to,
                   "\t.protected \"{0}\"\n\t.globl \"{0}\"\n\t.type \"{0}\",@object\n\t.size \"{0}\", "
                   "{1}\n\t.balign {2}\n\"{0}\":",
                   variable.name, variable.bytes, variable.alignment);
    for (size_t i = 0; i < variable.contents.size(); ++i)
      fmt::format_to(to, "{}{}", i % kBytesInLine == 0 ? "\n\t.byte " : ",",
                     static_cast<uint8_t>(variable.contents[i]));
    fmt::format_to(to, "\n\t.zero {}\n", variable.bytes - variable.contents.size());
  }
}

void print_body(std::string& out, const Program& program, const KernelInfo& kernel) {
  uint32_t source_line = 0;
  for (const ListedLine& line : list_body(program, kernel)) {
    if (line.source_line != 0 && line.source_line != source_line) {
      source_line = line.source_line;
      fmt::format_to(std::back_inserter(out), "\t; line {}\n", source_line);
    }
    out.append(line.text).push_back('\n');
  }
}

}  // namespace

Listing list_body(const Program& program, const KernelInfo& kernel) {
  std::vector<bool> is_target(program.blocks());
  for (const Line& line : program.lines) {
    if (isa::info(line.instruction.opcode).has(isa::kBranch)) is_target[line.target] = true;
  }
  const std::vector<Pressure> pressures = pressure_after_lines(program);
  Listing listing;
  Pressure pressure;
  for (uint32_t block = 0; block < program.blocks(); ++block) {
    if (is_target[block]) listing.push_back({label(block) + ":", 0, pressure.vectors, pressure.scalars});
    for (uint32_t index = program.starts[block]; index < program.starts[block + 1]; ++index) {
      const Line& line = program.lines[index];
      std::string text = "\t" + text_of(line, kernel, program.generation());
      for (const Reason& reason : line.reasons) {
        if (reason.kind != Reason::Kind::None) text += "  ; " + explain(reason, program);
      }
      pressure = pressures[index];
      listing.push_back(
          {std::move(text), program.origins[line.origin].line, pressure.vectors, pressure.scalars});
    }
  }
  return listing;
}

std::string print_assembly(const Program& program, const KernelInfo& kernel) {
  const Chip& chip = *program.chip;
  std::string out = fmt::format(
      "\t.amdgcn_target \"{1}\"\n"
      "\t.amdhsa_code_object_version 5\n"
      "\t.text\n"
      "\t.protected {0}\n"
      "\t.globl {0}\n"
      "\t.balign {2}\n"
      "\t.type {0},@function\n"
      "{0}:\n",
      kernel.name, target_id(chip), code_alignment(kernel));
  print_body(out, program, kernel);
  fmt::format_to(std::back_inserter(out),
                 ".Lend:\n"
                 "\t.size {0}, .Lend-{0}\n"
                 "\t.balignl {1}, {2:#x}\n"
                 "\t.fill {3}, 4, {2:#x}\n"
                 "\n"
                 "\t.section .rodata,\"a\",@progbits\n"
                 "\t.p2align 6\n"
                 "\t.amdhsa_kernel {0}\n"
                 "{4}"
                 "\t.end_amdhsa_kernel\n"
                 "\n"
                 "\t.amdgpu_metadata\n"
                 "---\n"
                 "{5}\n"
                 "...\n"
                 "\t.end_amdgpu_metadata\n",
                 kernel.name, chip.padding.line_bytes, chip.padding.filler, chip.padding.words,
                 descriptor_directives(kernel, chip), metadata_yaml(kernel, chip));
  if (kernel.variables.empty()) return out;
  print_variables(out, kernel, true);
  print_variables(out, kernel, false);
  return out;
}

}  // namespace heddle::amdgpu
