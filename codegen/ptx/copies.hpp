// Asynchronous copies to shared memory in PTX, their groups, and the fence between the two kinds of access.
#pragma once

#include "ptx/interface.hpp"
#include "ptx/memory.hpp"

namespace heddle::ptx {

class CopyWriter {
 public:
  /// Writes what bulk copies need ahead of all else.
  CopyWriter(Text& text, const linear::Program& program, const Interface& interface, MemoryWriter& memory);

  /// To be called before each instruction, of any kind.
  void prepare_for(const linear::Instruction& i);

  void copy(const linear::Instruction& i);
  void copy_box(const linear::Instruction& i);
  void commit();
  void await(uint32_t pending);

 private:
  std::string_view mbarrier_of(std::string_view group);
  void await_boxes(uint32_t pending);
  std::string skip_unless_leader();

  Text& text_;
  const linear::Program& program_;
  const Interface& interface_;
  MemoryWriter& memory_;
  bool has_copies_;
  bool has_boxes_;
  bool is_fenced_ = true;  // no store can have come since the last proxy fence
  std::string_view is_leader_, mbarriers_, committed_, done_;
  uint32_t labels_ = 0;
};

}  // namespace heddle::ptx
