// Guards become predicates. A workgroup's shared memory need not begin at 0, so where the addresses count
// from there, its base is added once, where an address is made.
#include "ptx/memory.hpp"

#include <algorithm>

namespace heddle::ptx {
namespace {

using linear::Instruction;
using linear::Kind;
using linear::Operand;

bool always(const Operand& guard) { return guard.is_constant() && guard.bits != 0; }

std::string_view vector_of(size_t count) { return count == 1 ? "" : count == 2 ? ".v2" : ".v4"; }

std::string_view scope_of(const Instruction& i) {
  return i.scope == Scope::System ? ".sys" : i.scope == Scope::Device ? ".gpu" : ".cta";
}

bool acquires(const Instruction& i) {
  return i.kind != Kind::Store && (i.order == Order::Acquire || i.order == Order::AcquireRelease);
}
bool releases(const Instruction& i) {
  return i.kind != Kind::Load && (i.order == Order::Release || i.order == Order::AcquireRelease);
}

/// The order and the scope of an access, as far as they differ from what PTX assumes.
std::string semantics(const Instruction& i) {
  if (i.space == Space::Private || i.space == Space::Constant) return "";  // no other thread writes there
  if (i.order == Order::Plain || i.order == Order::Volatile) {
    if (i.kind == Kind::Load || i.kind == Kind::Store) return i.order == Order::Plain ? "" : ".volatile";
    return std::string(i.scope == Scope::Device ? "" : scope_of(i));
  }
  const std::string order =
      acquires(i) ? (releases(i) ? ".acq_rel" : ".acquire") : (releases(i) ? ".release" : ".relaxed");
  return order + std::string(scope_of(i));
}

std::string_view name_of(AtomicOp op) {
  static constexpr std::array<std::string_view, 10> kNames = {".add", ".min",  ".max", ".and", ".or",
                                                              ".xor", ".exch", ".cas", ".inc", ".dec"};
  return kNames[static_cast<size_t>(op)];
}

std::string_view suffix_for(AtomicOp op, Type type) {
  if (op >= AtomicOp::And && op <= AtomicOp::CompareSwap) return untyped(type);
  return typed(op == AtomicOp::Min || op == AtomicOp::Max || is_float(type) ? type : unsigned_of(type));
}

}  // namespace

std::string_view bracketed(Text& text, std::string_view base, int32_t offset) {
  if (offset == 0) return text.joined({"[", base, "]"});
  const fmt::format_int digits(offset);
  return text.joined({"[", base, "+", {digits.data(), digits.size()}, "]"});
}

std::string_view state_space(Space space) {
  static constexpr std::array<std::string_view, 5> kNames = {".global", ".shared", ".local", ".const", ""};
  return kNames[static_cast<size_t>(space)];
}

MemoryWriter::MemoryWriter(Text& text, const linear::Program& program, const std::string& shared_array)
    : text_(text), program_(program) {
  if (program.foreign) return;
  for (const Instruction& i : program.instructions) {
    if (i.space != Space::Shared) continue;
    if (shared_base_.empty()) {
      shared_base_ = text_.scratch(u32);
      shared_addresses_.resize(program.registers.size());
      text_.line({"mov.u32"}, {shared_base_, shared_array});
    }
    const Operand& address = program.operands_of(i)[1];
    if (address.is_constant() || program.registers[address.reg].variable) continue;
    if (shared_addresses_[address.reg].empty()) shared_addresses_[address.reg] = text_.scratch(u32);
  }
}

void MemoryWriter::note_results(const Instruction& i) {
  if (!uses_shared_array()) return;
  for (const Operand& result : program_.results_of(i)) {
    const std::string_view address = shared_addresses_[result.reg];
    if (!address.empty()) text_.line({"add.u32"}, {address, text_(result), shared_base_});
  }
}

std::string_view MemoryWriter::predicate(const Instruction& i) {
  const Operand& guard = program_.operands_of(i)[0];
  return always(guard) ? "" : text_.joined({"@", text_(guard), " "});
}

std::string_view MemoryWriter::address_of(const Instruction& i) {
  const Operand& address = program_.operands_of(i)[1];
  if (i.space != Space::Shared || !uses_shared_array())
    return bracketed(text_, text_.in_register(address), i.offset);
  if (address.is_constant())
    return bracketed(text_, shared_base_, static_cast<int32_t>(address.bits + i.offset));
  return bracketed(text_, shared_base_plus(address), i.offset);
}

std::string_view MemoryWriter::shared_base_plus(const Operand& address) {
  if (!shared_addresses_[address.reg].empty()) return shared_addresses_[address.reg];
  const std::string_view sum = text_.scratch(u32);
  text_.line({"add.u32"}, {sum, text_(address), shared_base_});
  return sum;
}

std::string_view MemoryWriter::shared_address(const Operand& address, int32_t offset) {
  const std::string_view base = address.is_constant() ? shared_base_ : shared_base_plus(address);
  const uint32_t rest = (address.is_constant() ? address.bits : 0) + offset;
  if (rest == 0) return base;
  const std::string_view sum = text_.scratch(u32);
  text_.line({"add.u32"}, {sum, base, text_({.type = u32, .bits = rest})});
  return sum;
}

std::string_view MemoryWriter::hints(const Instruction& i) const {
  return i.index == 0 ? std::string_view() : program_.texts[i.index - 1];
}

void MemoryWriter::clear_if_guarded(const Instruction& i) {
  if (always(program_.operands_of(i)[0])) return;
  for (const Operand& result : program_.results_of(i)) {
    text_.line({"mov", moved(result.type)}, {text_(result), text_({.type = result.type})});
  }
}

void MemoryWriter::load(const Instruction& i) {
  const auto out = program_.results_of(i);
  clear_if_guarded(i);
  text_.line({predicate(i), "ld", semantics(i), state_space(i.space), hints(i), vector_of(out.size()),
              in_memory(out[0].type)},
             {text_.list(out), address_of(i)});
}

void MemoryWriter::store(const Instruction& i) {
  const auto values = program_.operands_of(i).subspan(2);
  text_.line({predicate(i), "st", semantics(i), state_space(i.space), hints(i), vector_of(values.size()),
              in_memory(values[0].type)},
             {address_of(i), text_.list(values)});
}

/// A foreign kernel's fence may be in an opaque instruction.
bool MemoryWriter::may_fence() {
  if (!may_fence_)
    may_fence_ =
        program_.foreign || std::ranges::count(program_.instructions, Kind::Fence, &Instruction::kind) != 0;
  return *may_fence_;
}

void MemoryWriter::atomic(const Instruction& i) {
  const auto in = program_.operands_of(i);
  const Type type = in[2].type;
  const AtomicOp op = i.kind == Kind::CompareSwap ? AtomicOp::CompareSwap : i.atomic;
  clear_if_guarded(i);
  // A fence after `atom` acquires what it read, and one after `red` does not.
  const bool reads = i.result_count != 0 || op == AtomicOp::Exchange || acquires(i) || may_fence();
  const std::string opcode = fmt::format("{}{}{}{}{}{}", predicate(i), reads ? "atom" : "red", semantics(i),
                                         state_space(i.space), name_of(op), suffix_for(op, type));
  const std::string_view value = text_(in[2]);
  if (!reads) return text_.line({opcode}, {address_of(i), value});
  const std::string_view old = i.result_count == 0 ? text_.scratch(type) : text_(program_.results_of(i)[0]);
  if (op == AtomicOp::CompareSwap) return text_.line({opcode}, {old, address_of(i), value, text_(in[3])});
  text_.line({opcode}, {old, address_of(i), value});
}

void MemoryWriter::load_matrices(const Instruction& i) {
  const auto out = program_.results_of(i);
  const std::string_view results =
      out.size() == 1 ? text_.joined({"{", text_(out[0]), "}"}) : text_.list(out);
  text_.line({"ldmatrix.sync.aligned.m8n8",
              out.size() == 1   ? ".x1"
              : out.size() == 2 ? ".x2"
                                : ".x4",
              i.index != 0 ? ".trans" : "", ".shared.b16"},
             {results, address_of(i)});
}

/// membar is fence.sc under the name that every version of the ISA knows.
void MemoryWriter::fence(const Instruction& i) {
  if (i.order != Order::Plain) return text_.line({"fence.acq_rel", scope_of(i)});
  text_.line({"membar", i.scope == Scope::Device ? ".gl" : scope_of(i)});
}

}  // namespace heddle::ptx
