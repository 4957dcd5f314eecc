// A thread's own copies are cp.async, which has groups. Bulk copies have none, so the first thread keeps a
// ring of mbarriers, one for each group in flight, and two counts: the groups committed, and those seen done.
// No other thread touches them. The others learn that a copy has landed from the barrier after the Await.
//
// The tensor cores and the copy engine see memory through a proxy of their own. A barrier lies between a
// store and their access to it, so a proxy fence goes before each barrier that a store may have preceded.
#include "ptx/copies.hpp"

#include <bit>
#include <utility>

namespace heddle::ptx {

using linear::Instruction;
using linear::Kind;

CopyWriter::CopyWriter(Text& text, const linear::Program& program, const Interface& interface,
                       MemoryWriter& memory)
    : text_(text),
      program_(program),
      interface_(interface),
      memory_(memory),
      has_copies_(interface.has_async_copies()),
      has_boxes_(!program.tensor_maps.empty()) {
  if (!has_boxes_) return;
  is_leader_ = text_.scratch(boolean);
  const std::string_view thread = text_.scratch(u32), other = text_.scratch(u32);
  text_.line({"mov.u32"}, {thread, "%tid.x"});
  for (uint32_t axis = 1; axis < 3; ++axis) {
    if (program.threads[axis] == 1) continue;
    text_.line({"mov.u32"}, {other, special("%tid", axis)});
    text_.line({"or.b32"}, {thread, thread, other});
  }
  text_.line({"setp.eq.u32"}, {is_leader_, thread, "0"});
  mbarriers_ = memory_.shared_address({.type = u32}, static_cast<int32_t>(interface.mbarriers_offset()));
  for (uint32_t i = 0; i < Interface::kMbarriers; ++i) {
    text_.line({"@", is_leader_, " mbarrier.init.shared::cta.b64"},
               {fmt::format("[{}+{}]", mbarriers_, 8 * i), "1"});
  }
  text_.line({"fence.proxy.async"});
  for (std::string_view* count : {&committed_, &done_})
    text_.line({"mov.u32"}, {* count = text_.scratch(u32), "0"});
}

void CopyWriter::prepare_for(const Instruction& i) {
  if (!has_boxes_ && program_.products.empty()) return;
  switch (i.kind) {
    case Kind::Store:
    case Kind::Atomic:
    case Kind::Fence:  // it shows other workgroups' stores
    case Kind::CompareSwap: is_fenced_ &= !has_boxes_ && i.space == Space::Global; return;
    case Kind::Await:
    case Kind::Opaque:
    case Kind::Else:
    case Kind::EndIf:
    case Kind::Loop:
    case Kind::EndLoop: is_fenced_ = false; return;
    case Kind::Barrier:
      if (!std::exchange(is_fenced_, true))
        text_.line({"fence.proxy.async", has_boxes_ ? "" : ".shared::cta"});
      return;
    default: return;
  }
}

/// Only a copy of 16 bytes can go past the first level of cache.
void CopyWriter::copy(const Instruction& i) {
  const auto in = program_.operands_of(i);
  const std::string_view to = memory_.address_of(i);
  const std::string_view from = bracketed(text_, text_.in_register(in[3]), i.source_offset);
  std::string_view size = text_({.type = u32, .bits = i.index});
  if (!in[2].is_constant()) {
    size = text_.joined({size, ", !", text_(in[2])});
  } else if (in[2].bits == 0) {
    size = text_.joined({size, ", 0"});
  }
  text_.line({memory_.predicate(i), "cp.async", i.index == 16 ? ".cg" : ".ca", ".shared.global"},
             {to, from, size});
}

std::string CopyWriter::skip_unless_leader() {
  std::string label = fmt::format("$B{}", labels_++);
  text_.line({"@!", is_leader_, " bra"}, {label});
  return label;
}

std::string_view CopyWriter::mbarrier_of(std::string_view group) {
  const std::string_view address = text_.scratch(u32);
  text_.line({"and.b32"}, {address, group, text_({.type = u32, .bits = Interface::kMbarriers - 1})});
  text_.line({"mad.lo.u32"}, {address, address, "8", mbarriers_});
  return bracketed(text_, address, 0);
}

void CopyWriter::copy_box(const Instruction& i) {
  const auto in = program_.operands_of(i);
  const std::string end = skip_unless_leader();
  const std::string_view mbarrier = mbarrier_of(committed_), map = text_.scratch(u64);
  const std::string_view bytes = text_({.type = u32, .bits = program_.tensor_maps[i.index].box_bytes});
  text_.line({memory_.predicate(i), "mbarrier.expect_tx.relaxed.cta.shared::cta.b64"}, {mbarrier, bytes});
  text_.line({"mov.u64"}, {map, interface_.tensor_map(i.index)});
  text_.line({"cvta.param.u64"}, {map, map});
  const std::string_view to = memory_.address_of(i);
  text_.line({memory_.predicate(i), fmt::format("cp.async.bulk.tensor.{}d", in.size() - 2),
              ".shared::cluster.global.mbarrier::complete_tx::bytes"},
             {to, text_.joined({"[", map, ", ", text_.list(in.subspan(2)), "]"}), mbarrier});
  text_.label(end);
}

void CopyWriter::commit() {
  if (has_copies_) text_.line({"cp.async.commit_group"});
  if (!has_boxes_) return;
  const std::string end = skip_unless_leader();
  text_.line({"mbarrier.arrive.shared::cta.b64"}, {"_", mbarrier_of(committed_)});
  text_.line({"add.u32"}, {committed_, committed_, "1"});
  await_boxes(Interface::kMbarriers - 1);  // the next group needs a free one
  text_.label(end);
}

void CopyWriter::await(uint32_t pending) {
  if (has_copies_) text_.line({"cp.async.wait_group"}, {text_({.type = u32, .bits = pending})});
  if (!has_boxes_) return;
  const std::string end = skip_unless_leader();
  await_boxes(pending);
  text_.label(end);
}

void CopyWriter::await_boxes(uint32_t pending) {
  const std::string again = fmt::format("$B{}", labels_++), end = fmt::format("$B{}", labels_++);
  const std::string_view number = text_.scratch(u32), holds = text_.scratch(boolean);
  text_.label(again);
  text_.line({"sub.u32"}, {number, committed_, done_});
  text_.line({"setp.le.u32"}, {holds, number, text_({.type = u32, .bits = pending})});
  text_.line({"@", holds, " bra"}, {end});
  const auto phase_bit = static_cast<uint64_t>(std::countr_zero(Interface::kMbarriers));
  text_.line({"bfe.u32"}, {number, done_, text_({.type = u32, .bits = phase_bit}), "1"});
  text_.line({"mbarrier.try_wait.parity.shared::cta.b64"}, {holds, mbarrier_of(done_), number});
  text_.line({"@", holds, " add.u32"}, {done_, done_, "1"});
  text_.line({"bra"}, {again});
  text_.label(end);
}

}  // namespace heddle::ptx
