#include "amdgpu/select/emitter.hpp"

#include <algorithm>

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

constexpr uint32_t kNever = UINT32_MAX;
constexpr uint32_t kRecentSteps = 48;
constexpr uint32_t kMoveReuseSteps = 96;

/// A vector instruction reads only one or two scalar registers and literals, over the constant bus. It has
/// one literal, which on older chips must be the first source of a short form.
class ConstantBus {
 public:
  ConstantBus(Opcode opcode, const Chip& chip)
      : room_(isa::constant_bus_width(opcode, chip.generation)), has_long_literals_(chip.has_long_literals) {
    const isa::OpcodeInfo& info = isa::info(opcode);
    if (info.has(isa::kReadsVcc) || info.src[2] == isa::Type::Mask) --room_;
  }

  bool is_needed_by(const Value& source, isa::Type type) const {
    return !source.is_none() && !source.is_vector() && type != isa::Type::Mask && !is_inline(source, type) &&
           !source.same(values_[0]) && !source.same(values_[1]);
  }
  bool is_full() const { return count_ == room_; }
  bool takes_literal(const Value& source, bool leads_short_form) const {
    return source.size == 1 && !values_[0].is_constant() && (has_long_literals_ || leads_short_form);
  }
  void add(const Value& source) { values_[count_++] = source; }

 private:
  std::array<Value, 2> values_;
  unsigned count_ = 0;
  unsigned room_;
  bool has_long_literals_;
};

}  // namespace

bool is_inline(const Value& value, isa::Type type) {
  return value.is_constant() && isa::inline_constant(value.payload, type).has_value();
}

Opcode swapped(Opcode opcode) {
  switch (opcode) {
    case Opcode::v_sub_u32: return Opcode::v_subrev_u32;
    case Opcode::v_sub_f32: return Opcode::v_subrev_f32;
    case Opcode::v_sub_co_u32: return Opcode::v_subrev_co_u32;
    case Opcode::v_sub_f16: return Opcode::v_subrev_f16;
    case Opcode::v_add_f16:
    case Opcode::v_mul_f16:
    case Opcode::v_min_f16:
    case Opcode::v_max_f16:
    case Opcode::v_add_u32:
    case Opcode::v_add_co_u32:
    case Opcode::v_add_f32:
    case Opcode::v_mul_f32:
    case Opcode::v_mul_u32_u24:
    case Opcode::v_min_f32:
    case Opcode::v_max_f32:
    case Opcode::v_min_i32:
    case Opcode::v_max_i32:
    case Opcode::v_min_u32:
    case Opcode::v_max_u32:
    case Opcode::v_and_b32:
    case Opcode::v_or_b32:
    case Opcode::v_xor_b32: return opcode;
    default: return Opcode::s_nop;
  }
}

Value Emitter::add(const Temporary& temporary) {
  for (unsigned i = 0; i < temporary.size; ++i) written_by_.push_back(kNever);
  return with_bits(program_.add(temporary), 64);
}

Value Emitter::fresh(Storage bank, unsigned size) {
  return add({.size = static_cast<uint8_t>(size), .bank = bank});
}

void Emitter::emit(Step step) {
  step.origin = origin_;
  step.whole_wave = whole_wave_;
  if (step.dst.is_virtual()) std::fill_n(&written_by_[step.dst.slot()], step.dst.size, program_.steps.size());
  program_.steps.push_back(step);
}

void Emitter::control(Step::Kind kind, Opcode branch, Lanes lanes) {
  emit({.kind = kind, .opcode = branch, .lanes = lanes});
  straight_from_ = program_.steps.size();
}

void Emitter::copy(const Value& to, const Value& from) {
  if (to.storage == Storage::Scalar && from.is_vector()) {
    for (unsigned i = 0; i < to.size; ++i) {
      emit({.opcode = Opcode::v_readfirstlane_b32, .dst = to.slice(i, 1), .src = {from.slice(i, 1)}});
    }
  } else if (!to.same(from)) {
    emit({.kind = Step::Kind::Copy, .dst = to, .src = {from}});
  }
}

Value Emitter::snapshot(const Value& value) {
  Value result = value;
  result.payload = fresh(value.storage, value.size).payload;
  copy(result, value);
  return result;
}

Value Emitter::moved(const Value& value, Storage bank) {
  const auto like_value = [&](const Value& home) {
    Value result = value;
    result.payload = home.payload;
    result.storage = bank;
    return result;
  };
  for (const Move& move : moves_) {
    if (move.from.same(value) && move.to.storage == bank && move.step >= straight_from_ &&
        move.step + kMoveReuseSteps > program_.steps.size() && sources_intact(move.step)) {
      return like_value(move.to);
    }
  }
  const Value to = fresh(bank, value.size);
  moves_[move_count_++ % moves_.size()] = {value, to, static_cast<uint32_t>(program_.steps.size())};
  Value plain = value;
  plain.negated = plain.absolute = false;
  copy(to, plain);
  return like_value(to);
}

/// A scalar instruction has room for one literal of 32 bits.
void Emitter::legalize_scalar(const isa::OpcodeInfo& info, Sources& sources) {
  bool has_literal = false;
  for (unsigned i = 0; i < 2; ++i) {
    if (!sources[i].is_constant() || is_inline(sources[i], info.src[i])) continue;
    if (has_literal || isa::registers(info.src[i]) > 1) {
      sources[i] = in_scalar(sources[i]);
    } else {
      has_literal = true;
    }
  }
}

void Emitter::legalize_vector(Opcode opcode, Sources& sources) {
  const isa::OpcodeInfo& info = isa::info(opcode);
  const bool modified =
      sources[0].negated || sources[0].absolute || sources[1].negated || sources[1].absolute;
  const bool is_short = !modified && (info.format == isa::Format::Vop1 ||
                                      (info.format == isa::Format::Vop2 && sources[1].is_vector()));
  ConstantBus bus(opcode, chip());
  for (unsigned i = 0; i < sources.size(); ++i) {
    Value& source = sources[i];
    if (!bus.is_needed_by(source, info.src[i])) continue;
    if (bus.is_full()) {
      source = in_vector(source);
      continue;
    }
    if (!bus.takes_literal(source, i == 0 && is_short)) source = in_scalar(source);
    bus.add(source);
  }
}

bool Emitter::fit_together(Opcode opcode, const Sources& sources) const {
  ConstantBus bus(opcode, chip());
  for (unsigned i = 0; i < sources.size(); ++i) {
    const Value& source = sources[i];
    if (!bus.is_needed_by(source, isa::info(opcode).src[i])) continue;
    if (bus.is_full() || (source.is_constant() && !bus.takes_literal(source, false))) return false;
    bus.add(source);
  }
  return true;
}

void Emitter::alu_to(const Value& dst, Opcode opcode, Sources sources) {
  if (isa::info(opcode).is_salu()) {
    legalize_scalar(isa::info(opcode), sources);
  } else {
    if (sources[0].is_vector() && !sources[1].is_vector() && swapped(opcode) != Opcode::s_nop) {
      opcode = swapped(opcode);
      std::swap(sources[0], sources[1]);
    }
    legalize_vector(opcode, sources);
  }
  emit({.opcode = opcode, .dst = dst, .src = {sources[0], sources[1], sources[2]}});
}

Value Emitter::alu(Opcode opcode, const Value& a, const Value& b, const Value& c) {
  const isa::OpcodeInfo& info = isa::info(opcode);
  const bool scalar = info.is_salu() || info.has(isa::kScalarDst);
  const Value dst =
      fresh(scalar ? Storage::Scalar : Storage::Vector, isa::registers(info.dst, chip().generation));
  alu_to(dst, opcode, {a, b, c});
  return dst;
}

Value Emitter::half(const Value& value, unsigned index) const {
  if (value.is_constant()) return constant32(value.payload >> 32 * index);
  if (index == 1 && value.bits <= 32) return constant32(0);
  Value part = value.slice(index, 1);
  const Step* step = definition(part);
  if (step != nullptr && step->kind == Step::Kind::Copy && !is_variable(step->src[0])) part = step->src[0];
  if (index == 0) part.signed_bits = std::min(part.signed_bits, value.signed_bits);
  return with_bits(part, value.bits - 32 * index);
}

Value Emitter::low(const Value& value) const { return value.size == 1 ? value : half(value, 0); }
Value Emitter::high(const Value& value) const { return half(value, 1); }

Value Emitter::pair(const Value& low, const Value& high) {
  if (low.is_constant() && high.is_constant()) return constant64(low.payload | high.payload << 32);
  const Value both = fresh(low.is_vector() || high.is_vector() ? Storage::Vector : Storage::Scalar, 2);
  copy(both.slice(0, 1), low);
  copy(both.slice(1, 1), high);
  return with_bits(both, high.is(0) ? std::min<unsigned>(low.bits, 32) : 32 + high.bits);
}

Value Emitter::gather(std::span<const Value> values) {
  const Value& first = values.front();
  if (values.size() == 1) return in_vector(first);
  unsigned size = 0;
  bool in_place = first.is_vector() && (first.slot() - program_.temporary_of(first.slot()).first) % 2 == 0;
  for (const Value& value : values) {
    in_place = in_place && value.is_vector() && value.slot() == first.slot() + size &&
               program_.temporary_index[value.slot()] == program_.temporary_index[first.slot()];
    size += value.size;
  }
  if (in_place) return first.slice(0, size);
  const Value tuple = fresh(Storage::Vector, size);
  size = 0;
  for (const Value& value : values) {
    copy(tuple.slice(size, value.size), value);
    size += value.size;
  }
  return tuple;
}

bool Emitter::is_intact(const Value& source, uint32_t step) const {
  if (!is_variable(source)) return source.storage != Storage::Fixed;
  if (step < straight_from_) return false;
  for (unsigned i = 0; i < source.size; ++i) {
    const uint32_t written = written_by_[source.slot() + i];
    if (written != kNever && written >= step) return false;
  }
  return true;
}

bool Emitter::sources_intact(uint32_t step) const {
  return std::ranges::all_of(program_.steps[step].src,
                             [&](const Value& source) { return is_intact(source, step); });
}

void Emitter::note_parts(const Value& sum, const BaseAndOffset& parts) {
  sums_.push_back({sum.slot(), static_cast<uint32_t>(program_.steps.size() - 1), parts});
}

std::optional<BaseAndOffset> Emitter::parts_of(const Value& sum) const {
  if (!sum.is_vector()) return std::nullopt;
  const auto found = std::ranges::lower_bound(sums_, sum.slot(), {}, &Sum::slot);
  if (found == sums_.end() || found->slot != sum.slot() || !is_intact(found->parts.base, found->step) ||
      !is_intact(found->parts.offset, found->step)) {
    return std::nullopt;
  }
  return found->parts;
}

const Step* Emitter::definition(const Value& value) const {
  if (!value.is_virtual() || is_variable(value)) return nullptr;
  const uint32_t step = written_by_[value.slot()];
  if (step == kNever || !program_.steps[step].dst.same(value) || !sources_intact(step)) return nullptr;
  return &program_.steps[step];
}

const Step* Emitter::recent_definition(const Value& value) const {
  if (!value.is_virtual()) return nullptr;
  const uint32_t step = written_by_[value.slot()];
  return step >= straight_from_ && step + kRecentSteps >= program_.steps.size() ? definition(value) : nullptr;
}

bool Emitter::set_scc(const Value& mask) {
  if (const Step* step = definition(mask)) {
    if (is_complement(step->opcode)) return !set_scc(Value(step->src[0]));
    const uint32_t before = written_by_[mask.slot()] - 1;
    const bool of_scc = step->opcode == masks().cselect && step->src[0].is_all_ones() && step->src[1].is(0);
    if (of_scc && isa::info(program_.steps[before].opcode).format == isa::Format::Sopc &&
        sources_intact(before)) {
      emit(program_.steps[before]);
      return true;
    }
  }
  alu_to(kVcc, masks().and_, {mask, kExec});
  return true;
}

}  // namespace heddle::amdgpu
