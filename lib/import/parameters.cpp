// PTX does not say what a struct holds, so its fields are found from the accesses. Those are aligned to their
// sizes, so any two are nested or apart, and the outermost become the fields.
#include "import/parameters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "import/opcodes.hpp"
#include "rounding.hpp"

namespace heddle::import {
namespace {

using syntax::Instruction;
using syntax::Operand;
using Kind = Operand::Kind;

constexpr uint64_t kMostParameterBytes = 32764;

/// The position of the address among the operands of an `ld.param` or `st.param`.
std::optional<size_t> param_access(const Instruction& instruction) {
  const bool loads = instruction.opcode == "ld";
  if ((!loads && instruction.opcode != "st") || instruction.operands.size() != 2) return std::nullopt;
  const size_t position = loads ? 1 : 0;
  const Operand& address = instruction.operands[position];
  const bool fits = address.kind == Kind::Address && address.elements.size() == 1 &&
                    Modifiers(instruction).take_space() == syntax::StateSpace::Param;
  return fits ? std::optional(position) : std::nullopt;
}

bool is_param(const Routine& routine, const Operand& leaf) {
  return leaf.kind == Kind::Variable &&
         routine.module.variables[leaf.index].space == syntax::StateSpace::Param;
}

/// Whether it is a `mov`, or an `add` of a literal, from a register or a variable to a register.
bool moves_address(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const bool adds = instruction.opcode == "add" && operands.size() == 3 && operands[2].kind == Kind::Integer;
  return (adds || (instruction.opcode == "mov" && operands.size() == 2)) && !instruction.guard &&
         instruction.modifiers.size() == 1 && operands[0].kind == Kind::Register;
}

class Splitter {
 public:
  Splitter(const Routine& routine, std::vector<Type>& registers, Graph& graph)
      : routine_(routine), registers_(registers), graph_(graph) {}

  ParamVariables run() {
    for (const Operand& parameter : routine_.kernel.parameters) variables_[parameter.index].is_kernels = true;
    for (const Instruction& instruction : routine_.body) note(instruction);
    uint64_t end = 0;
    for (const Operand& parameter : routine_.kernel.parameters) end = declare(parameter.index, end);
    for (auto& [index, variable] : variables_) {
      if (variable.is_kernels || variable.in_memory) continue;
      keep_outermost(variable.fields);
      for (Field& field : variable.fields) {
        field.reg = static_cast<uint32_t>(registers_.size());
        registers_.push_back(field.type);
      }
    }
    if (graph_.foreign) graph_.foreign->parameters = std::move(declared_);
    return std::move(variables_);
  }

 private:
  void note(const Instruction& instruction) {
    const std::optional<size_t> address = param_access(instruction);
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      for_each_leaf(instruction.operands[i], [&](const Operand& leaf) {
        if (!is_param(routine_, leaf)) return;
        if (i == address) return note_access(instruction, i);
        variables_[leaf.index].in_memory = true;
      });
    }
  }

  void note_access(const Instruction& instruction, size_t position) {
    const Operand &address = instruction.operands[position], &data = instruction.operands[1 - position];
    const syntax::Variable& declared = routine_.module.variables[address.elements[0].index];
    Modifiers modifiers(instruction);
    const Type type = scalar_type(modifiers.take_type().value_or(syntax::Type::Pred)).value_or(boolean);
    const uint64_t count = modifiers.take_width(), offset = address.value + address.elements[0].value;
    const uint32_t size = size_of(type);
    if (type == boolean || offset % size != 0 || offset > kMostParameterBytes ||
        offset + count * size > declared.bytes) {
      routine_.refuse(instruction.place,
                      fmt::format("{} does not fit '{}'", instruction.mnemonic(), declared.name));
    }
    for (uint32_t i = 0; i < count; ++i) {
      const Operand& value = i < data.elements.size() ? data.elements[i] : data;
      const bool fills = value.kind == Kind::Register && size_of(registers_[value.index]) == size;
      const Type held = fills ? registers_[value.index] : size < 4 ? type : integer_of(8 * size);
      variables_[address.elements[0].index].fields.push_back(
          {static_cast<uint32_t>(offset + uint64_t{i} * size), held});
    }
  }

  static void keep_outermost(std::vector<Field>& fields) {
    std::ranges::stable_sort(fields, {},
                             [](const Field& f) { return std::pair(f.offset, -size_of(f.type)); });
    uint32_t end = 0;
    std::erase_if(fields, [&](const Field& field) {
      if (field.offset < end) return true;
      end = field.offset + size_of(field.type);
      return false;
    });
  }

  /// Adds fields of at most `widest` bytes wherever there are none.
  static void fill_gaps(std::vector<Field>& fields, uint32_t bytes, uint32_t widest) {
    std::vector<Field> all;
    uint32_t at = 0;
    const auto fill_to = [&](uint32_t end) {
      while (at < end) {
        const uint32_t size = std::min(std::bit_floor(end - at), 1U << std::countr_zero(at | widest));
        all.push_back({at, integer_of(8 * size)});
        at += size;
      }
    };
    for (const Field& field : fields) {
      fill_to(field.offset);
      all.push_back(field);
      at += size_of(field.type);
    }
    fill_to(bytes);
    fields = std::move(all);
  }

  /// Gives where the parameter ends in the argument bytes.
  uint64_t declare(uint32_t index, uint64_t after) {
    const syntax::Variable& declared = routine_.module.variables[index];
    const uint64_t begin = round_up(after, declared.alignment);
    const std::optional<Type> element = scalar_type(declared.type);
    if (declared.bytes == 0 || begin + declared.bytes > kMostParameterBytes)
      routine_.refuse(declared.place,
                      fmt::format("the parameters must take 1 to {} bytes", kMostParameterBytes));
    const auto offset = static_cast<uint32_t>(begin), bytes = static_cast<uint32_t>(declared.bytes);
    ParamVariable& variable = variables_[index];
    if (variable.in_memory && bytes > kMaxCopiedParameterBytes) {
      routine_.refuse(declared.place, fmt::format("it takes the address of a parameter of more than {} bytes",
                                                  kMaxCopiedParameterBytes));
    }
    const bool is_scalar = !declared.is_array && element && size_of(*element) == bytes;
    if (is_scalar) variable.fields.push_back({0, is_float(*element) ? *element : integer_of(8 * bytes)});
    keep_outermost(variable.fields);
    if (variable.in_memory) fill_gaps(variable.fields, bytes, std::min(declared.alignment, 8U));

    // An array is declared by its bytes, whatever its elements.
    const std::string type =
        declared.is_array ? fmt::format(".align {} .b8", declared.alignment) : declared.spelling;
    const size_t position = declared_.size();
    declared_.push_back({declared.name, type, offset, bytes, declared.is_array});
    for (Field& field : variable.fields) {
      if ((offset + field.offset) % size_of(field.type) != 0)
        routine_.refuse(declared.place,
                        fmt::format("'{}' is read at more than its alignment", declared.name));
      if (field.type == i64) field.type = u64;  // as an address is
      field.parameter =
          graph_.parameters.add({.name = is_scalar ? fmt::format("arg{}", position)
                                                   : fmt::format("arg{}_{}", position, field.offset),
                                 .type = field.type,
                                 .place = {declared.place.line, declared.place.column},
                                 .offset = offset + field.offset});
    }
    return begin + bytes;
  }

  const Routine& routine_;
  std::vector<Type>& registers_;
  Graph& graph_;
  ParamVariables variables_;
  std::vector<Foreign::Declared> declared_;
};

}  // namespace

const Field& ParamVariable::field_at(uint64_t offset) const {
  return *std::prev(std::ranges::upper_bound(fields, offset, {}, &Field::offset));
}

void resolve_parameter_addresses(Routine& routine) {
  std::vector<uint32_t> definitions(routine.registers.size()), mentions(routine.registers.size());
  for (const Instruction& instruction : routine.body) {
    for_each_leaf_of(instruction, [&](const Operand& leaf) {
      if (leaf.kind == Kind::Register) ++mentions[leaf.index];
    });
    for_each_possible_result(instruction, [&](uint32_t reg) { ++definitions[reg]; });
  }

  std::map<uint32_t, Operand> held;  // by register
  std::vector<Instruction*> moves;
  const auto resolve = [&](Operand& leaf) {
    const auto found = leaf.kind == Kind::Register ? held.find(leaf.index) : held.end();
    if (found == held.end()) return;
    --mentions[leaf.index];
    leaf = found->second;
  };
  for (Instruction& instruction : routine.body) {
    std::vector<Operand>& operands = instruction.operands;
    if (!moves_address(instruction) || definitions[operands[0].index] != 1) continue;
    resolve(operands[1]);
    if (!is_param(routine, operands[1])) continue;
    Operand& address = held[operands[0].index] = operands[1];
    if (operands.size() == 3) address.value += operands[2].value;
    moves.push_back(&instruction);
  }
  if (moves.empty()) return;
  for (Instruction& instruction : routine.body) {
    if (const auto position = param_access(instruction)) resolve(instruction.operands[*position].elements[0]);
  }
  for (Instruction* move : moves) {
    if (mentions[move->operands[0].index] == 1) move->operands[1] = {.kind = Kind::Integer};
  }
}

ParamVariables split_parameters(const Routine& routine, std::vector<Type>& registers, Graph& graph) {
  return Splitter(routine, registers, graph).run();
}

}  // namespace heddle::import
