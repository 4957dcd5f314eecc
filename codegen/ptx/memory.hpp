// Loads, stores, atomics and fences in PTX.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/text.hpp"

namespace heddle::ptx {

/// ".global", ".local"; nothing for generic addresses.
std::string_view state_space(Space space);

/// "[base+offset]"
std::string_view bracketed(Text& text, std::string_view base, int32_t offset);

class MemoryWriter {
 public:
  /// Writes what the addresses need ahead of all else. Shared ones that count from 0 lie in `shared_array`.
  MemoryWriter(Text& text, const linear::Program& program, const std::string& shared_array);

  bool uses_shared_array() const { return !shared_base_.empty(); }
  /// To be called after each instruction, of any kind.
  void note_results(const linear::Instruction& i);

  void load(const linear::Instruction& i);
  void store(const linear::Instruction& i);
  void atomic(const linear::Instruction& i);
  void fence(const linear::Instruction& i);
  void load_matrices(const linear::Instruction& i);

  // For any instruction whose operands begin with a guard and an address.
  std::string_view predicate(const linear::Instruction& i);
  std::string_view address_of(const linear::Instruction& i);
  /// A register that holds the whole of an address in the shared array.
  std::string_view shared_address(const linear::Operand& address, int32_t offset);

 private:
  std::string_view shared_base_plus(const linear::Operand& address);
  std::string_view hints(const linear::Instruction& i) const;
  void clear_if_guarded(const linear::Instruction& i);
  bool may_fence();

  Text& text_;
  const linear::Program& program_;
  std::string_view shared_base_;
  std::optional<bool> may_fence_;
  std::vector<std::string_view> shared_addresses_;  // for a register, the one that holds it plus the base
};

}  // namespace heddle::ptx
