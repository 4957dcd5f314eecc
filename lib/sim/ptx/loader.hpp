// Turns a parsed kernel into a Program: lays out its variables and decodes it, with every call inlined.
#pragma once

#include <unordered_map>
#include <vector>

#include "ptx/syntax.hpp"
#include "sim/ptx/program.hpp"

namespace heddle::sim::ptx {

namespace syntax = ptx_syntax;

/// The offset of each parameter in Launch::arguments, and last their end.
std::vector<uint32_t> lay_out_parameters(const syntax::Module& module, const syntax::Function& kernel);

/// One inlined copy of a function.
struct Frame {
  const syntax::Function& function;
  const Frame* caller = nullptr;
  std::vector<Slot> registers;
  std::unordered_map<uint32_t, uint64_t> addresses;  // of its parameters and local variables
  std::vector<bool> guesses;       // by register: whether its value is what a compare-and-swap expects
  std::vector<uint32_t> branches;  // operations whose targets are still positions in the function's body
};

/// The module's global variables live in `memory` for as long as this does.
class Loader {
 public:
  Loader(const syntax::Module& module, const Code& code, Memory& memory);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  const Program& load(const syntax::Function& kernel, uint32_t dynamic_shared_bytes);

  // For the decoder.
  const syntax::Module& module() const { return module_; }
  Program& program() { return program_; }
  uint32_t emit(Op op, const syntax::Instruction& instruction);
  Slot new_slot(uint32_t bits);
  Slot constant(uint64_t value);
  /// The registers that carry values within one instruction.
  Slot temporary(uint32_t number);
  Slot carry() const { return carry_; }
  /// kNoSlot for a name that is not known.
  Slot special(const std::string& name);
  /// A register with the address of a variable in its own state space, plus `offset`.
  Slot address_of(Frame& frame, uint32_t variable, uint64_t offset);
  uint64_t local_address(Frame& frame, uint32_t variable);
  Frame new_frame(const syntax::Function& function, const Frame* caller);
  void decode_body(Frame& frame);
  [[noreturn]] void fail(syntax::Place place, const std::string& message) const;

 private:
  uint64_t shared_address(uint32_t variable);
  uint64_t global_address(uint32_t variable);
  void initialise(const syntax::Variable& variable, uint64_t address);
  void place_dynamic_shared(uint32_t bytes);

  const syntax::Module& module_;
  const Code& code_;
  Memory& memory_;
  Program program_;
  std::vector<const syntax::Instruction*> instructions_;  // by site
  std::unordered_map<uint64_t, Slot> constants_;
  std::unordered_map<std::string, Slot> specials_;
  std::unordered_map<uint32_t, uint64_t> addresses_;  // of shared, global and constant variables
  std::vector<uint32_t> uninitialised_;
  std::vector<Slot> temporaries_;
  std::vector<size_t> dynamic_constants_;  // those that wait for the address of dynamic shared memory
  uint64_t global_bytes_ = 0;
  uint32_t dynamic_alignment_ = 16;
  std::string dynamic_name_ = "dynamic_shared";
  Slot carry_;
};

/// A literal's bits, as an operand of this type.
uint64_t literal_bits(const syntax::Operand& literal, syntax::Type type);

}  // namespace heddle::sim::ptx
