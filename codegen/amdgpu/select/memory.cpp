#include "amdgpu/select/memory.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "amdgpu/select/arithmetic.hpp"
#include "amdgpu/select/ordering.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using enum isa::Opcode;

constexpr int32_t kGlobalOffsetLimit = isa::offset_limit(isa::Format::Global);
constexpr int32_t kSharedOffsetLimit = isa::offset_limit(isa::Format::Ds);
constexpr int32_t kScalarOffsetLimit = isa::offset_limit(isa::Format::Smem);

/// The one of three that serves a space. Constant memory is read as global memory is.
template <class T>
T by_space(Space space, T global, T shared, T scratch) {
  if (space == Space::Generic) throw InternalError("a generic access has not been carried over");
  return space == Space::Shared ? shared : space == Space::Private ? scratch : global;
}

/// Scratch instructions take the register as unsigned, so an offset folds only into a base that cannot be
/// negative.
void address_scratch(Emitter& e, Step& step, const MemoryOperand& at) {
  const bool folds = at.offset >= 0 && at.offset < kGlobalOffsetLimit && at.address.bits < 32;
  step.immediate = folds ? at.offset : 0;
  const Value base = add(e, at.address, constant32(at.offset - step.immediate));
  if (base.is_constant() && base.payload + step.immediate < kGlobalOffsetLimit) {
    step.immediate += static_cast<int32_t>(base.payload);
    if (!e.chip().sets_up_scratch) step.src[2] = e.in_scalar(constant32(0));
  } else {
    step.src[0] = e.in_vector(base);
  }
}

/// A memory instruction with its address, offset and guard filled in.
Step access(Emitter& e, Opcode opcode, const MemoryOperand& at) {
  Step step = {.opcode = opcode, .immediate = at.offset};
  if (!at.guard.is_all_ones()) step.src[Step::kGuard] = e.in_scalar(at.guard);
  step.lanes = e.lanes_in(at.guard);
  if (at.space == Space::Private) {
    address_scratch(e, step, at);
    return step;
  }
  if (at.space == Space::Shared) {
    if (at.offset < 0 || at.offset >= kSharedOffsetLimit) step.immediate = 0;
    step.src[0] = e.in_vector(add(e, at.address, constant32(at.offset - step.immediate)));
    return step;
  }
  step.immediate = at.offset % kGlobalOffsetLimit;
  const Value excess = constant64(at.offset - step.immediate);
  const auto parts =
      at.address.is_vector() ? e.parts_of(at.address) : BaseAndOffset{at.address, constant32(0)};
  if (parts) {
    step.src[2] = e.in_scalar(add(e, parts->base, excess));
    step.src[0] = e.in_vector(e.low(parts->offset));
  } else {
    step.src[0] = add(e, at.address, excess);
  }
  return step;
}

/// Emits an access that gives `size` words.
Value emit_with_result(Emitter& e, Step step, const MemoryOperand& at, unsigned size) {
  step.dst = e.fresh(Storage::Vector, size);
  emit_in_order(e, step, at);
  return step.dst;
}

struct AtomicOpcodes {
  Opcode global, shared, shared_returning;
};

AtomicOpcodes atomic_opcodes(AtomicOp op, Type type) {
  const auto by_width = [&](AtomicOpcodes narrow, AtomicOpcodes wide) {
    return size_of(type) == 4 ? narrow : wide;
  };
  if (size_of(type) < 4 || (is_float(type) && op != AtomicOp::Add && op != AtomicOp::Exchange)) {
    not_selectable(op == AtomicOp::Min ? Op::Min : op == AtomicOp::Max ? Op::Max : Op::Add, type);
  }
  switch (op) {
    case AtomicOp::Add:
      if (is_float(type)) {
        return by_width({global_atomic_add_f32, ds_add_f32, ds_add_rtn_f32},
                        {global_atomic_add_f64, ds_add_f64, ds_add_rtn_f64});
      }
      return by_width({global_atomic_add, ds_add_u32, ds_add_rtn_u32},
                      {global_atomic_add_x2, ds_add_u64, ds_add_rtn_u64});
    case AtomicOp::Min:
      if (is_signed(type)) {
        return by_width({global_atomic_smin, ds_min_i32, ds_min_rtn_i32},
                        {global_atomic_smin_x2, ds_min_i64, ds_min_rtn_i64});
      }
      return by_width({global_atomic_umin, ds_min_u32, ds_min_rtn_u32},
                      {global_atomic_umin_x2, ds_min_u64, ds_min_rtn_u64});
    case AtomicOp::Max:
      if (is_signed(type)) {
        return by_width({global_atomic_smax, ds_max_i32, ds_max_rtn_i32},
                        {global_atomic_smax_x2, ds_max_i64, ds_max_rtn_i64});
      }
      return by_width({global_atomic_umax, ds_max_u32, ds_max_rtn_u32},
                      {global_atomic_umax_x2, ds_max_u64, ds_max_rtn_u64});
    case AtomicOp::And:
      return by_width({global_atomic_and, ds_and_b32, ds_and_rtn_b32},
                      {global_atomic_and_x2, ds_and_b64, ds_and_rtn_b64});
    case AtomicOp::Or:
      return by_width({global_atomic_or, ds_or_b32, ds_or_rtn_b32},
                      {global_atomic_or_x2, ds_or_b64, ds_or_rtn_b64});
    case AtomicOp::Xor:
      return by_width({global_atomic_xor, ds_xor_b32, ds_xor_rtn_b32},
                      {global_atomic_xor_x2, ds_xor_b64, ds_xor_rtn_b64});
    case AtomicOp::Increment: return {global_atomic_inc, ds_inc_u32, ds_inc_rtn_u32};
    case AtomicOp::Decrement: return {global_atomic_dec, ds_dec_u32, ds_dec_rtn_u32};
    case AtomicOp::CompareSwap: throw InternalError("a compare-and-swap lacks its expected value");
    case AtomicOp::Exchange: break;
  }
  return by_width({global_atomic_swap, ds_wrxchg_rtn_b32, ds_wrxchg_rtn_b32},
                  {global_atomic_swap_x2, ds_wrxchg_rtn_b64, ds_wrxchg_rtn_b64});
}

/// Each lane guesses the old value, at first 0, until its compare-and-swap finds what it guessed.
Value add_by_swapping(Emitter& e, const MemoryOperand& at, Type type, const Value& addend) {
  const Value old = e.add({.size = addend.size, .variable = true});
  e.copy(old, addend.size == 2 ? constant64(0) : constant32(0));
  const Value active = e.alu(e.masks().and_saveexec, at.guard);
  const bool whole_wave = e.whole_wave();
  e.set_whole_wave(false);
  e.control(Step::Kind::Loop);
  MemoryOperand unguarded = at;
  unguarded.guard = e.mask(true);
  const Value found = compare_and_swap(e, unguarded, old, float_operation(e, Op::Add, type, old, addend, {}));
  const Value missed = compare(e, Op::Ne, false, found, old);
  e.copy(old, found);
  e.alu_to(kExec, e.masks().and_, {kExec, missed});
  e.control(Step::Kind::Leave, s_cbranch_execz);
  e.control(Step::Kind::EndLoop);
  e.alu_to(kExec, e.masks().mov, {active});
  e.set_whole_wave(whole_wave);
  return old;
}

}  // namespace

Value load(Emitter& e, const MemoryOperand& from, Type type, unsigned count) {
  constexpr Opcode kGlobal[] = {global_load_ubyte, global_load_ushort, global_load_dword, global_load_dwordx2,
                                global_load_dwordx4};
  constexpr Opcode kShared[] = {ds_read_u8, ds_read_u16, ds_read_b32, ds_read_b64, ds_read_b128};
  constexpr Opcode kScratch[] = {scratch_load_ubyte, scratch_load_ushort, scratch_load_dword,
                                 scratch_load_dwordx2, scratch_load_dwordx4};
  const unsigned bytes = size_of(type) * count;
  Opcode opcode = by_space(from.space, kGlobal, kShared, kScratch)[std::countr_zero(bytes)];
  if (type == i8) opcode = by_space(from.space, global_load_sbyte, ds_read_i8, scratch_load_sbyte);
  if (type == i16) opcode = by_space(from.space, global_load_sshort, ds_read_i16, scratch_load_sshort);
  Value result = emit_with_result(e, access(e, opcode, from), from, (bytes + 3) / 4);
  if (bytes >= 4) return result;
  if (!is_signed(type)) return with_bits(result, 8 * bytes);
  result.signed_bits = 8 * bytes;
  return result;
}

Value load_uniform(Emitter& e, const MemoryOperand& from, unsigned words) {
  constexpr Opcode kLoads[] = {s_load_dword, s_load_dwordx2, s_load_dwordx4};
  const int32_t offset = from.offset >= 0 && from.offset < kScalarOffsetLimit ? from.offset : 0;
  const Value base = e.in_scalar(add(e, from.address, constant64(int64_t{from.offset} - offset)));
  const Value result = e.fresh(Storage::Scalar, words);
  e.emit({.opcode = kLoads[std::countr_zero(words)], .immediate = offset, .dst = result, .src = {base}});
  return result;
}

void store(Emitter& e, const MemoryOperand& to, Type type, std::span<const Value> values) {
  constexpr Opcode kGlobal[] = {global_store_byte, global_store_short, global_store_dword,
                                global_store_dwordx2, global_store_dwordx4};
  constexpr Opcode kShared[] = {ds_write_b8, ds_write_b16, ds_write_b32, ds_write_b64, ds_write_b128};
  constexpr Opcode kScratch[] = {scratch_store_byte, scratch_store_short, scratch_store_dword,
                                 scratch_store_dwordx2, scratch_store_dwordx4};
  const size_t bytes = size_of(type) * values.size();
  Step step = access(e, by_space(to.space, kGlobal, kShared, kScratch)[std::countr_zero(bytes)], to);
  step.src[1] = e.gather(values);
  emit_in_order(e, step, to);
}

Value load_transposed(Emitter& e, const MemoryOperand& from) {
  return emit_with_result(e, access(e, ds_read_b64_tr_b16, from), from, 2);
}

bool has_load_to_lds(const Emitter& e, unsigned words) {
  return words == 1 ? e.has(global_load_lds_dword) : words == 4 && e.has(global_load_lds_dwordx4);
}

/// An offset in the instruction would move both addresses, so it has none. Both steps are ordered, which
/// keeps them together.
void load_to_lds(Emitter& e, const MemoryOperand& to, MemoryOperand from, unsigned words) {
  from.address = add(e, from.address, constant64(int64_t{std::exchange(from.offset, 0)}));
  from.guard = to.guard;
  Step step = access(e, words == 1 ? global_load_lds_dword : global_load_lds_dwordx4, from);
  step.ordered = true;
  const Value start = e.in_scalar(add(e, to.address, constant32(to.offset)));
  e.emit({.opcode = s_mov_b32, .ordered = true, .dst = fixed(isa::kM0), .src = {start}});
  e.emit(step);
}

void await_loads_to_lds(Emitter& e) { drain(e, {kLoads}); }

Value atomic(Emitter& e, const MemoryOperand& at, AtomicOp op, Type type, const Value& operand,
             bool returns) {
  const AtomicOpcodes opcodes = atomic_opcodes(op, type);
  const Opcode opcode = at.space == Space::Global ? opcodes.global
                        : returns                 ? opcodes.shared_returning
                                                  : opcodes.shared;
  if (!e.has(opcode)) return add_by_swapping(e, at, type, operand);
  Step step = access(e, opcode, at);
  step.src[1] = e.in_vector(operand);
  if (returns || isa::info(opcode).has(isa::kReturns)) return emit_with_result(e, step, at, operand.size);
  emit_in_order(e, step, at);
  return {};
}

Value compare_and_swap(Emitter& e, const MemoryOperand& at, const Value& expected, const Value& desired) {
  const bool wide = expected.size == 2;
  Step step;
  if (at.space == Space::Global) {
    step = access(e, wide ? global_atomic_cmpswap_x2 : global_atomic_cmpswap, at);
    step.src[1] = e.gather(std::array{desired, expected});
  } else {
    step = access(e, wide ? ds_cmpst_rtn_b64 : ds_cmpst_rtn_b32, at);
    step.src[1] = e.in_vector(expected);
    step.src[2] = e.in_vector(desired);
  }
  return emit_with_result(e, step, at, expected.size);
}

}  // namespace heddle::amdgpu
