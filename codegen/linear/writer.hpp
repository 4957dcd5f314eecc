// Appends instructions to the innermost open scope, or to one around it.
#pragma once

#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "linear.hpp"

namespace heddle::linear {

inline Operand constant(Type type, uint64_t bits) { return {Operand::kConstant, type, bits & mask_of(type)}; }

/// Each open scope keeps its own list, which joins its parent's when it closes. So what is written to an
/// outer scope lands just before the branch or the loop that is open in it.
class Writer {
 public:
  struct OpenScope {
    std::vector<Instruction> instructions;
    uint32_t serial = 0;  // tells it from earlier scopes of its depth
    bool is_loop = false;
    bool is_guard = false;  // a branch with no `else`
    /// The 32-bit registers that hoisted values take across a loop.
    uint32_t hoisted_scalars = 0;
    uint32_t hoisted_vectors = 0;
  };

  explicit Writer(Program& program) : program_(program), scopes_(1) {
    scopes_[0].instructions = std::move(program.instructions);  // and the room that it has reserved
  }

  Place place;         // of the instructions that follow
  uint32_t depth = 0;  // of the scope that they go to

  Operand temporary(Type type) { return add_register(type, false); }
  Operand variable(Type type) { return add_register(type, true); }

  void emit(const Instruction& instruction, std::span<const Operand> results,
            std::span<const Operand> operands);
  void emit(const Instruction& instruction, std::initializer_list<Operand> operands = {}) {
    emit(instruction, {}, operands);
  }
  /// Emits an instruction whose result is a new register.
  Operand define(const Instruction& instruction, Type type, std::initializer_list<Operand> operands = {});
  /// Gives a constant where all the operands are.
  Operand compute(Op op, Type type, std::span<const Operand> operands);
  Operand compute(Op op, Type type, std::initializer_list<Operand> operands) {
    return compute(op, type, std::span(operands));
  }
  /// Convert or Bitcast, unless the value has the type already.
  Operand cast(Op op, Operand value, Type type) {
    return value.type == type ? value : compute(op, type, {value});
  }
  void copy(Operand to, Operand from);

  OpenScope& scope(uint32_t at) { return scopes_[at]; }
  void open_scope(bool is_loop);
  /// Ends the innermost scope and begins another in its place, as Else does.
  void renew_scope() { scopes_.back() = {std::move(scopes_.back().instructions), ++serials_}; }
  void close_scope();
  void finish() { program_.instructions = std::move(scopes_.front().instructions); }

 private:
  // These fill in records where they lie. Copying one that has just been written field by field stalls the
  // processor.
  Operand add_register(Type type, bool is_variable) {
    Register& reg = program_.registers.emplace_back();
    reg.type = type;
    reg.variable = is_variable;
    return {static_cast<uint32_t>(program_.registers.size() - 1), type};
  }
  void complete(Instruction& instruction, std::span<const Operand> results,
                std::span<const Operand> operands);

  Program& program_;
  std::vector<OpenScope> scopes_;
  std::vector<std::vector<Instruction>> spare_;  // the emptied lists of closed scopes
  uint32_t serials_ = 0;
};

}  // namespace heddle::linear
