// One packed instruction does the work of two additions, products or fused multiply-adds, if their operands
// lie in pairs: two f32 in an aligned pair of registers, or two f16 in one register. A forward walk knows
// where each value lies. At an instruction with an operand in a pair, it looks a little ahead for a twin that
// takes the other half, and otherwise the same operands. The packed result is a pair in its turn, so whole
// chains follow, from wide loads and matrix instructions to wide stores. The two old results are taken out of
// it by steps that dead code removal or the allocator mostly removes.
#include <algorithm>
#include <optional>

#include "amdgpu/select/emitter.hpp"
#include "amdgpu/select/select.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using enum isa::Opcode;

struct Packable {
  Opcode single;
  Opcode packed;
  uint8_t negates = 0;  // a bit for each source
};
constexpr Packable kPackables[] = {
    {v_add_f32, v_pk_add_f32},       {v_sub_f32, v_pk_add_f32, 2},     {v_subrev_f32, v_pk_add_f32, 1},
    {v_mul_f32, v_pk_mul_f32},       {v_fma_f32, v_pk_fma_f32},        {v_fmamk_f32, v_pk_fma_f32},
    {v_fmaak_f32, v_pk_fma_f32},     {v_add_f16, v_pk_add_f16},        {v_sub_f16, v_pk_add_f16, 2},
    {v_subrev_f16, v_pk_add_f16, 1}, {v_mul_f16, v_pk_mul_f16},        {v_min_f16, v_pk_min_f16},
    {v_max_f16, v_pk_max_f16},       {v_fma_legacy_f16, v_pk_fma_f16}, {v_fma_f16, v_pk_fma_f16}};

const Packable* packable(const Step& step, const Chip& chip) {
  if (step.kind != Step::Kind::Machine || step.dpp || !isa::is_float(isa::info(step.opcode).dst))
    return nullptr;
  const auto* found = std::ranges::find(kPackables, step.opcode, &Packable::single);
  return found != std::end(kPackables) && chip.has(found->packed) ? found : nullptr;
}

/// Whether the low result of a packed f32 step may take the high half of a source. A lone register does so if
/// it turns out odd.
bool may_cross_halves(const Step& step) {
  const auto is_lone = [](const Value& source) {
    return !source.is_none() && source.size == 1 && !is_inline(source, isa::Type::PkF32);
  };
  return step.halves[0] != 0 || std::ranges::any_of(step.src, is_lone);
}

class Packer {
 public:
  explicit Packer(VirtualProgram& program)
      : program_(program), steps_(program.steps), places_(program.slots()) {}

  bool run() {
    for (uint32_t at = 0; at < steps_.size(); ++at) {
      if (steps_[at].is_boundary()) literals_.clear();
      if (const Packable* row = packable(steps_[at], *program_.chip)) try_to_pack(at, *row);
      note(steps_[at]);
    }
    insert_steps(program_, added_);
    return !added_.empty();
  }

 private:
  /// The slot that a value was taken from, and for an f16 which half of it.
  struct Place {
    Slot slot = UINT32_MAX;
    bool is_high = false;
    bool is_whole = true;  // else only the low 16 bits of the value are the same
  };
  /// One source of a packed instruction, and the halves that its two results take.
  struct Operand {
    Value value;
    std::array<bool, 2> halves = {};
  };

  bool is_variable(const Value& value) const { return program_.temporary_of(value.slot()).variable; }

  Place place_of(Slot slot, bool of_half) const {
    const bool is_known = slot < places_.size() && places_[slot].slot != UINT32_MAX;
    return is_known && (of_half || places_[slot].is_whole) ? places_[slot] : Place{slot};
  }

  void note(Step& step) {
    if (!step.dst.is_virtual() || step.dst.size != 1 || is_variable(step.dst)) return;
    const bool copies = step.kind == Step::Kind::Copy;
    const Value& from = step.src[copies ? 0 : 1];
    const bool takes_high = step.opcode == v_lshrrev_b32 && step.src[0].is(16);
    const bool takes_low = step.opcode == v_and_b32 && step.src[0].is(0xffff);
    if (step.opcode == v_lshl_or_b32 && step.src[1].is(16)) return undo_split(step);
    // A matrix instruction writes over the copy that it accumulates into.
    if (from.storage != step.dst.storage || is_variable(from) ||
        program_.temporary_of(step.dst.slot()).size > 1)
      return;
    if (copies) places_[step.dst.slot()] = place_of(from.slot(), false);
    if (takes_high || takes_low)
      places_[step.dst.slot()] = {place_of(from.slot(), false).slot, takes_high, false};
  }

  /// `high << 16 | low`, of the halves of one word.
  void undo_split(Step& step) {
    if (!step.src[0].is_vector() || !step.src[2].is_vector()) return;
    const Place high = place_of(step.src[0].slot(), true), low = place_of(step.src[2].slot(), true);
    if (high.slot != low.slot || !high.is_high || low.is_high) return;
    step = {.kind = Step::Kind::Copy, .origin = step.origin, .dst = step.dst, .src = {value_at(low.slot, 1)}};
    note(step);
  }

  Value value_at(Slot slot, uint8_t size) const {
    return {.payload = slot, .storage = program_.temporary_of(slot).bank, .size = size};
  }

  /// The other slot of an aligned pair, or the slot itself.
  Slot mate_of(Slot slot) const {
    const Temporary& temporary = program_.temporary_of(slot);
    const unsigned other = (slot - temporary.first) ^ 1U;
    return other < temporary.size ? temporary.first + other : slot;
  }

  std::optional<Operand> pair_up(const Value& a, const Value& b, bool of_halves) const {
    if (a.absolute || b.absolute || a.negated != b.negated) return std::nullopt;
    if (!a.is_virtual() || !b.is_virtual()) return a.same(b) ? std::optional(Operand{a}) : std::nullopt;
    const Place x = place_of(a.slot(), of_halves), y = place_of(b.slot(), of_halves);
    Operand operand = {value_at(x.slot, 1), {x.is_high, y.is_high}};
    if (x.slot != y.slot) {
      if (of_halves || mate_of(x.slot) != y.slot) return std::nullopt;
      operand = {value_at(std::min(x.slot, y.slot), 2), {x.slot > y.slot, y.slot > x.slot}};
    }
    operand.value.negated = a.negated;
    return operand;
  }

  /// Its result is in the order of its first paired operand; `is_reversed` says whether `a` has the high
  /// half.
  std::optional<Step> packed(const Step& a, const Step& b, const Packable& row, bool& is_reversed) const {
    const isa::OpcodeInfo& info = isa::info(row.packed);
    std::array<Operand, 3> operands;
    const Operand* leader = nullptr;
    const Value* scalar = nullptr;
    for (unsigned i = 0; i < 3 && !a.src[i].is_none(); ++i) {
      const std::optional<Operand> operand = pair_up(a.src[i], b.src[i], info.dst == isa::Type::PkF16);
      if (!operand) return std::nullopt;
      operands[i] = *operand;
      if (leader == nullptr && operand->halves[0] != operand->halves[1]) leader = &operands[i];
      if (a.src[i].is_vector() || is_inline(a.src[i], info.src[i])) continue;
      if (scalar != nullptr && !scalar->same(operand->value)) return std::nullopt;
      scalar = &operands[i].value;
    }
    if (leader == nullptr) return std::nullopt;
    is_reversed = leader->halves[0];
    Step step = {.opcode = row.packed, .origin = a.origin};
    for (unsigned i = 0; i < 3; ++i) {
      step.src[i] = operands[i].value;
      step.src[i].negated ^= (row.negates >> i & 1) != 0;
      step.halves[0] |= static_cast<unsigned>(operands[i].halves[is_reversed ? 1 : 0]) << i;
      step.halves[1] |= static_cast<unsigned>(operands[i].halves[is_reversed ? 0 : 1]) << i;
    }
    if (program_.chip->errata.packed_f32_loses_high_source && info.dst == isa::Type::PkF32 &&
        may_cross_halves(step))
      return std::nullopt;
    return step;
  }

  bool may_have_twin(const Step& step, const Packable& row) const {
    return isa::info(row.packed).dst == isa::Type::PkF16 ||
           std::ranges::any_of(step.src, [&](const Value& source) {
             const Slot slot = source.is_vector() ? place_of(source.slot(), false).slot : 0;
             return source.is_vector() && mate_of(slot) != slot;
           });
  }

  void try_to_pack(uint32_t at, const Packable& row) {
    constexpr uint32_t kFarthestTwin = 64;
    if (!may_have_twin(steps_[at], row)) return;
    for (uint32_t twin = at + 1; twin <= at + kFarthestTwin && !steps_[twin].is_boundary(); ++twin) {
      if (steps_[twin].opcode != row.single || steps_[twin].dpp) {
        if (twin > noted_until_) note(steps_[twin]);
        noted_until_ = std::max(noted_until_, twin);
        continue;
      }
      bool is_reversed = false;
      const std::optional<Step> step = packed(steps_[at], steps_[twin], row, is_reversed);
      if (!step || changes_between(at, twin, *step)) continue;
      const Value result = add(at, *step);
      take_half(steps_[at], result, is_reversed);
      take_half(steps_[twin], result, !is_reversed);
      return note(steps_[twin]);
    }
  }

  bool changes_between(uint32_t first, uint32_t end, const Step& step) const {
    return std::any_of(steps_.begin() + first, steps_.begin() + end, [&](const Step& between) {
      return std::ranges::any_of(
          step.src, [&](const Value& source) { return source.is_virtual() && source.overlaps(between.dst); });
    });
  }

  /// A packed instruction has no room for a literal.
  Value add(uint32_t at, Step step) {
    const isa::OpcodeInfo& info = isa::info(step.opcode);
    for (unsigned i = 0; i < 3; ++i) {
      Value& source = step.src[i];
      if (!source.is_constant() || is_inline(source, info.src[i])) continue;
      source.payload = scalar_for(source.payload, at).payload;
      source.storage = Storage::Scalar;
    }
    step.dst = program_.add({.size = static_cast<uint8_t>(isa::registers(info.dst))});
    added_.push_back({at, step});
    return step.dst;
  }

  Value scalar_for(uint32_t bits, uint32_t at) {
    constexpr size_t kMostLiterals = 8;
    const auto known = std::ranges::find(literals_, bits, &std::pair<uint32_t, Value>::first);
    if (known != literals_.end()) return known->second;
    if (literals_.size() == kMostLiterals) literals_.erase(literals_.begin());
    const Value scalar = program_.add({.size = 1, .bank = Storage::Scalar});
    added_.push_back(
        {at,
         {.kind = Step::Kind::Copy, .origin = steps_[at].origin, .dst = scalar, .src = {constant32(bits)}}});
    return literals_.emplace_back(bits, scalar).second;
  }

  static void take_half(Step& step, const Value& pair, bool is_high) {
    step = {.origin = step.origin, .dst = step.dst};
    if (pair.size == 2) {
      step.kind = Step::Kind::Copy;
      step.src = {pair.slice(is_high ? 1 : 0, 1)};
    } else {
      step.opcode = is_high ? v_lshrrev_b32 : v_and_b32;
      step.src = {constant32(is_high ? 16 : 0xffff), pair};
    }
  }

  VirtualProgram& program_;
  std::vector<Step>& steps_;
  std::vector<Place> places_;  // by slot
  std::vector<NewStep> added_;
  std::vector<std::pair<uint32_t, Value>> literals_;  // the latest of this stretch, with their registers
  uint32_t noted_until_ = 0;
};

}  // namespace

void pack_pairs(VirtualProgram& program) {
  if (Packer(program).run()) remove_dead_code(program);
}

}  // namespace heddle::amdgpu
