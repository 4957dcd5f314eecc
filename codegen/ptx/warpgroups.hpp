// A warpgroup's products in PTX, and the waits and fences that they need.
#pragma once

#include "ptx/memory.hpp"

namespace heddle::ptx {

class WarpgroupWriter {
 public:
  WarpgroupWriter(Text& text, const linear::Program& program, MemoryWriter& memory);

  /// To be called before each instruction, of any kind.
  void prepare_for(uint32_t position) {
    if (!running_.empty() && position >= clear_until_ && !may_overlap(position)) finish();
  }
  void multiply(const linear::Instruction& i);
  /// Waits for the products that still run.
  void finish();

 private:
  bool may_overlap(uint32_t position);
  bool touches_running(const linear::Instruction& i) const;
  std::vector<std::string_view> descriptors(const tiles::MatrixDescriptor& matrix,
                                            const linear::Operand& address, int32_t offset);

  Text& text_;
  const linear::Program& program_;
  MemoryWriter& memory_;
  std::vector<bool> is_sum_;   // by register: whether any product writes it
  std::vector<bool> running_;  // by register: whether a product still uses it. Empty where none runs.
  uint32_t clear_until_ = 0;   // the end of a branch or a loop that they may run through
};

}  // namespace heddle::ptx
