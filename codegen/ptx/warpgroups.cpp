// A product is a wgmma for each 16 of k, which add up in place and run on after they are issued. The wait for
// them comes before the first instruction that touches their registers, before a barrier, which any write to
// their operands must follow, and before their block ends. A branch or a loop counts as a whole.
#include "ptx/warpgroups.hpp"

#include <algorithm>
#include <bit>

namespace heddle::ptx {

using linear::Instruction;
using linear::Kind;
using linear::Operand;

WarpgroupWriter::WarpgroupWriter(Text& text, const linear::Program& program, MemoryWriter& memory)
    : text_(text), program_(program), memory_(memory) {
  if (program.products.empty()) return;
  is_sum_.resize(program.registers.size());
  for (const Instruction& i : program.instructions) {
    if (i.kind != Kind::WarpgroupMma) continue;
    for (const Operand& sum : program.results_of(i)) is_sum_[sum.reg] = true;
  }
}

/// ptxas does not tell a finished product's sums from a running one's, and would add a wait of its own.
bool WarpgroupWriter::touches_running(const Instruction& i) const {
  return std::ranges::any_of(program_.mentions_of(i), [&](const Operand& o) {
    return !o.is_constant() && (running_[o.reg] || (is_sum_[o.reg] && i.kind != Kind::WarpgroupMma));
  });
}

bool WarpgroupWriter::may_overlap(uint32_t position) {
  int depth = 0;
  do {
    const Instruction& i = program_.instructions[position++];
    switch (i.kind) {
      case Kind::Barrier:
      case Kind::Fence:
      case Kind::Opaque: return false;
      case Kind::BulkCopy:
      case Kind::Commit:
      case Kind::Await:  // ptxas would not overlap products with one thread's work on the mbarriers
        if (!program_.tensor_maps.empty()) return false;
        break;
      case Kind::If:
      case Kind::Loop: ++depth; break;
      case Kind::EndIf:
      case Kind::EndLoop:
        if (depth-- == 0) return false;
        break;
      case Kind::Else:
      case Kind::LeaveUnless:
        if (depth == 0) return false;
        break;
      case Kind::WarpgroupMma:
        if (depth != 0) return false;
        break;
      default: break;
    }
    if (touches_running(i)) return false;
  } while (depth > 0);
  clear_until_ = position;
  return true;
}

void WarpgroupWriter::finish() {
  if (running_.empty()) return;
  text_.line({"wgmma.wait_group.sync.aligned 0"});
  running_.clear();
}

/// One for each step. All fields count pieces of 16 bytes.
std::vector<std::string_view> WarpgroupWriter::descriptors(const tiles::MatrixDescriptor& matrix,
                                                           const Operand& address, int32_t offset) {
  const uint64_t mode = 8 - std::countr_zero(matrix.panel_bytes);
  const uint64_t fields =
      mode << 62 | uint64_t{matrix.next_rows / 16} << 32 | uint64_t{matrix.next_panel / 16} << 16;
  const std::string_view start = text_.scratch(u32), wide = text_.scratch(u64);
  text_.line({"bfe.u32"}, {start, memory_.shared_address(address, offset), "4", "14"});
  text_.line({"cvt.u64.u32"}, {wide, start});
  std::vector<std::string_view> all;
  for (const uint32_t step : matrix.steps) {
    text_.line({"add.u64"}, {all.emplace_back(text_.scratch(u64)), wide,
                             text_({.type = u64, .bits = fields + step / 16})});
  }
  return all;
}

void WarpgroupWriter::multiply(const Instruction& i) {
  constexpr size_t kWordsOfStep = 4;
  const linear::WarpgroupProduct& product = program_.products[i.index];
  const auto sums = program_.results_of(i);
  const auto in = program_.operands_of(i);
  const size_t steps = product.b.steps.size();

  const std::vector<std::string_view> b = descriptors(product.b, in[1], i.offset);
  std::vector<std::string_view> a;
  const auto words = in.subspan(2, product.a ? 0 : steps * kWordsOfStep);
  if (product.a) a = descriptors(*product.a, in[2], i.source_offset);
  while (a.size() < steps) a.push_back(text_.list(words.subspan(a.size() * kWordsOfStep, kWordsOfStep)));
  for (size_t r = 0; product.accumulates && r < sums.size(); ++r) {
    const Operand& start = in.last(sums.size())[r];
    if (start.reg != sums[r].reg) text_.line({"mov.f32"}, {text_(sums[r]), text_(start)});
  }

  const std::string opcode = fmt::format("wgmma.mma_async.sync.aligned.m64n{}k16.f32.{}.{}", 2 * sums.size(),
                                         name_of(product.operand), name_of(product.operand));
  std::string options = "1, 1";
  if (product.a) options += product.a->is_transposed ? ", 1" : ", 0";
  options += product.b.is_transposed ? ", 1" : ", 0";
  const std::string_view list = text_.list(sums);
  text_.line({"wgmma.fence.sync.aligned"});
  for (size_t step = 0; step < steps; ++step)
    text_.line({opcode}, {list, a[step], b[step], step > 0 || product.accumulates ? "1" : "0", options});
  text_.line({"wgmma.commit_group.sync.aligned"});

  running_.resize(program_.registers.size());
  for (const auto& used : {sums, words}) {
    for (const Operand& o : used) {
      if (!o.is_constant()) running_[o.reg] = true;
    }
  }
}

}  // namespace heddle::ptx
