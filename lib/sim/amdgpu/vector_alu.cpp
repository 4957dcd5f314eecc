// A vector ALU instruction runs in three stages: fetch the sources with their modifiers, run the lane kernel
// over all the lanes, and store the result in the active ones. A packed instruction runs the kernel twice.
// gfx12's scalar floats go the same way, and keep the first lane.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/cross_lane.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/amdgpu/lane_kernel.hpp"
#include "sim/amdgpu/narrow_floats.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Opcode;
using isa::Type;

/// Masks go to lanes and back through this table, so that those loops become vector code.
constexpr auto kBitOfLane = [] {
  std::array<uint32_t, 32> bits{};
  for (unsigned i = 0; i < bits.size(); ++i) bits[i] = 1U << i;
  return bits;
}();

void spread_mask(uint64_t mask, uint32_t* flags) {
  for (unsigned half = 0; half < kLanes; half += 32) {
    const auto bits = static_cast<uint32_t>(mask >> half);
    for (unsigned i = 0; i < 32; ++i) flags[half + i] = (bits & kBitOfLane[i]) != 0 ? 1 : 0;
  }
}

uint64_t gather_mask(const std::array<uint32_t, kLanes>& flags) {
  uint32_t low = 0, high = 0;
  for (unsigned i = 0; i < 32; ++i) {
    low |= -flags[i] & kBitOfLane[i];
    high |= -flags[32 + i] & kBitOfLane[i];
  }
  return low | uint64_t{high} << 32;
}

void store_lanes(uint32_t* __restrict to, const uint32_t* __restrict from, uint64_t lanes) {
  for (; lanes != 0; lanes >>= 32, to += 32, from += 32) {
    const auto bits = static_cast<uint32_t>(lanes);
    if (bits == UINT32_MAX) {
      std::memcpy(to, from, 32 * sizeof *to);
      continue;
    }
    for (unsigned i = 0; i < 32; ++i)
      to[i] ^= (to[i] ^ from[i]) & ((bits & kBitOfLane[i]) != 0 ? UINT32_MAX : 0);
  }
}

template <typename Change>
void change_lanes(uint32_t* words, Change change) {
  for (unsigned lane = 0; lane < kLanes; ++lane) words[lane] = change(words[lane]);
}

bool has_bit(unsigned mask, unsigned which) { return (mask >> which & 1) != 0; }
bool is_packed_16(Type type) { return type == Type::PkF16 || type == Type::PkBf16; }

Type half_of(Type type) {
  return type == Type::PkF32   ? Type::F32
         : type == Type::PkF16 ? Type::F16
         : type == Type::PkB16 ? Type::B16
                               : type;
}

void flush_denormals(LaneWords& words, Type type) {
  if (type == Type::Bf16) return;
  const uint32_t exponent = type == Type::F16 ? 0x7c00 : type == Type::F32 ? 0x7f800000 : 0x7ff00000;
  const uint32_t sign = type == Type::F16 ? 0x8000 : 0x80000000;
  uint32_t* top = &words[type == Type::F64 ? kLanes : 0];
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if ((top[lane] & exponent) != 0) continue;
    top[lane] &= sign;
    if (type == Type::F64) words[lane] = 0;
  }
}

struct BitRange {
  unsigned shift, width;
};

BitRange range_of(isa::Sdwa::Select select) {
  const auto index = static_cast<unsigned>(select);
  return index < 4 ? BitRange{8 * index, 8} : index < 6 ? BitRange{16 * (index - 4), 16} : BitRange{0, 32};
}

/// The fields of the MODE register.
struct Mode {
  uint32_t bits;
  unsigned rounding(Type type) const { return bits >> (type == Type::F32 ? 0 : 2) & 3; }
  unsigned denormals(Type type) const { return bits >> (type == Type::F32 ? 4 : 6) & 3; }
  bool flushes_input(Type type) const { return (denormals(type) & 1) == 0; }
  bool flushes_output(Type type) const { return (denormals(type) & 2) == 0; }
  bool clamps_nan() const { return has_bit(bits, 8); }
  bool ieee() const { return has_bit(bits, 9); }
  bool saturates() const { return has_bit(bits, 23); }
  /// Rounds to nearest and keeps denormals.
  bool is_plain() const { return (bits & 0xff) == 0xf0; }
};

class Execution {
 public:
  Execution(Wave& wave, const Step& step)
      : wave_(wave), step_(step), in_(step.in), row_(*step.row), mode_{wave.mode}, active_(wave.exec()) {
    // The low bits of a comparison's opcode are the relations for which it holds.
    frame_.relations = row_.number & (isa::is_float(row_.src[0]) ? 15 : 7);
    frame_.variant = row_.has(isa::kChoosesSigns) ? in_.neg : in_.immediate;
    frame_.lanes = wave.lanes;
    constexpr std::array kRoundings = {Rounding::NearestEven, Rounding::Up, Rounding::Down,
                                       Rounding::TowardZero};
    frame_.half_rounding = kRoundings[mode_.rounding(Type::F16)];
    frame_.ieee = mode_.ieee();
    frame_.saturates = mode_.saturates();
  }

  [[gnu::always_inline]] void fetch_and_compute() {
    const bool modified = (in_.neg | in_.abs | in_.op_sel) != 0 || in_.encoding >= isa::Encoding::Dpp ||
                          row_.has(isa::kMix) || !mode_.is_plain();
    for (unsigned i = 0; i < 3 && row_.src[i] != Type::None; ++i) {
      frame_.sources[i] = fetch(i);
      if (modified && row_.src[i] != Type::Mask) modify_source(i);
    }
    if (row_.has(isa::kReadsDst) && row_.src[2] == Type::None) {
      frame_.sources[2] = fetch_result();
      if (isa::is_half(row_.dst) && has_bit(in_.op_sel, 3)) take_high_half(2);
      if (modified) apply_float_modifiers(2, row_.dst, false);
    }
    if (row_.has(isa::kReadsVcc)) {
      spread_mask(wave_.mask(isa::kVcc), buffers_[3].data());
      frame_.sources[3] = buffers_[3].data();
    }
    compute(row_.dst);
  }

  void run_scalar() {
    fetch_and_compute();
    if (row_.has(isa::kWritesScc)) {
      *wave_.values[isa::kScc] = frame_.flags[0];
    } else {
      wave_.set_scalar(in_.dst, isa::is_half(row_.dst) ? frame_.result[0] & 0xffff : frame_.result[0], 1);
    }
  }

  void run_ordinary() {
    fetch_and_compute();
    if (row_.dst != Type::Mask) store_result();
    if (row_.dst == Type::Mask || row_.has(isa::kCarryOut)) {
      const uint64_t mask = gather_mask(frame_.flags) & active_;
      wave_.set_mask(row_.dst == Type::Mask ? in_.dst : in_.carry, mask);
      if (row_.has(isa::kWritesExec)) wave_.set_mask(isa::kExec, mask);
    }
  }

  void run_packed() {
    const Type type = half_of(row_.dst);
    LaneWords halves;
    for (unsigned half = 0; half < 2; ++half) {
      if (in_.opcode == Opcode::v_pk_mov_b32) {
        frame_.sources[0] = fetch(half) + (has_bit(in_.op_sel, half) ? kLanes : 0);
      } else {
        fetch_halves(type, half == 0 ? in_.op_sel : in_.op_sel_hi, half == 0 ? in_.neg : in_.neg_hi);
      }
      compute(type);
      std::copy_n(frame_.result.data(), kLanes, &halves[half * kLanes]);
    }
    if (type == Type::F32) {
      store_lanes(wave_.values[in_.dst + 1], &halves[kLanes], active_);
    } else {
      for (unsigned lane = 0; lane < kLanes; ++lane)
        halves[lane] = (halves[lane] & 0xffff) | halves[kLanes + lane] << 16;
    }
    store_lanes(wave_.values[in_.dst], halves.data(), active_);
  }

 private:
  const uint32_t* fetch(unsigned i) {
    if (in_.src[i].is_vector()) return wave_.values[in_.src[i]];
    const uint64_t bits = wave_.uniform(step_, i);
    LaneWords& words = buffers_[i];
    if (row_.src[i] == Type::Mask) {
      spread_mask(bits, words.data());
    } else {
      std::fill_n(words.data(), kLanes, static_cast<uint32_t>(bits));
      if (isa::registers(row_.src[i]) == 2)
        std::fill_n(&words[kLanes], kLanes, static_cast<uint32_t>(bits >> 32));
    }
    return words.data();
  }

  /// What an accumulating instruction adds to.
  const uint32_t* fetch_result() {
    if (in_.dst.is_vector()) return wave_.values[in_.dst];
    std::fill_n(buffers_[2].data(), kLanes, in_.dst == isa::kNull ? 0 : *wave_.values[in_.dst]);
    return buffers_[2].data();
  }

  /// Moves a source to where it may be changed.
  LaneWords& own(unsigned i, Type type) {
    if (frame_.sources[i] != buffers_[i].data()) {
      std::memmove(buffers_[i].data(), frame_.sources[i], isa::registers(type) * kLanes * sizeof(uint32_t));
      frame_.sources[i] = buffers_[i].data();
    }
    return buffers_[i];
  }

  void take_high_half(unsigned i) {
    change_lanes(own(i, Type::B32).data(), [](uint32_t word) { return word >> 16; });
  }

  void fetch_halves(Type type, unsigned high, unsigned negated) {
    for (unsigned i = 0; i < 3 && (row_.src[i] != Type::None || row_.has(isa::kReadsDst)); ++i) {
      frame_.sources[i] = row_.src[i] != Type::None ? fetch(i) : fetch_result();
      if (has_bit(high, i) && type == Type::F32) frame_.sources[i] += kLanes;
      if (has_bit(high, i) && type != Type::F32) take_high_half(i);
      apply_float_modifiers(i, type, has_bit(negated, i));
    }
  }

  void modify_source(unsigned i) {
    const Type type = row_.has(isa::kMix) && !has_bit(in_.op_sel_hi, i) ? Type::F32 : row_.src[i];
    if (i == 0 && in_.encoding == isa::Encoding::Dpp) {
      active_ = move_lanes(in_, active_, frame_.sources[0], isa::registers(type), buffers_[0].data());
      frame_.sources[0] = buffers_[0].data();
    }
    if (in_.encoding == isa::Encoding::Sdwa) {
      const BitRange range = range_of(in_.sdwa.src[i]);
      const bool extends = has_bit(in_.sdwa.sign_extend, i);
      change_lanes(own(i, type).data(), [&](uint32_t word) {
        const uint32_t top = word << (32 - range.shift - range.width);
        return extends ? static_cast<int32_t>(top) >> (32 - range.width) : top >> (32 - range.width);
      });
    }
    if (has_bit(in_.op_sel, i) && isa::is_half(type)) take_high_half(i);
    if (is_packed_16(type)) {
      const uint32_t keep = has_bit(in_.abs, i) ? 0x7fff7fff : UINT32_MAX;
      const bool negates_high = has_bit(row_.format == isa::Format::Vop3p ? in_.neg_hi : in_.neg, i);
      const uint32_t flip = (has_bit(in_.neg, i) ? 0x8000 : 0) | (negates_high ? 0x80000000 : 0);
      change_lanes(own(i, type).data(), [&](uint32_t word) { return (word & keep) ^ flip; });
      return;
    }
    apply_float_modifiers(i, type, has_bit(in_.neg, i));
    if (row_.has(isa::kMix) && type == Type::F16) {
      change_lanes(own(i, type).data(),
                   [](uint32_t word) { return std::bit_cast<uint32_t>(from_f16(word)); });
    }
  }

  /// Selections, moves and class tests look only at bits, so the denormal mode does not touch them.
  bool is_arithmetic() const {
    const bool is_class = row_.dst == Type::Mask && !isa::is_float(row_.src[1]);
    return in_.opcode != Opcode::v_cndmask_b32 && in_.opcode != Opcode::v_cndmask_b16 &&
           in_.opcode != Opcode::v_pk_mov_b32 && !is_class;
  }

  void apply_float_modifiers(unsigned i, Type type, bool negate) {
    if (!isa::is_float(type)) return;
    if (negate || has_bit(in_.abs, i)) {
      const uint32_t sign = isa::is_half(type) ? 0x8000 : 0x80000000;
      const uint32_t keep = has_bit(in_.abs, i) ? ~sign : UINT32_MAX, flip = negate ? sign : 0;
      change_lanes(&own(i, type)[type == Type::F64 ? kLanes : 0],
                   [&](uint32_t word) { return (word & keep) ^ flip; });
    }
    if (mode_.flushes_input(type) && is_arithmetic()) flush_denormals(own(i, type), type);
  }

  void compute(Type type) {
    const bool rounds_on_host = (type == Type::F32 || type == Type::F64) && mode_.rounding(type) != 0;
    if (rounds_on_host)
      std::fesetround(std::array{FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode_.rounding(type)]);
    step_.kernel(frame_);
    if (rounds_on_host) std::fesetround(FE_TONEAREST);
    if (!isa::is_float(type) || !is_arithmetic()) return;
    if (is_packed_16(type)) {
      if (in_.clamp || in_.omod != 0) wave_.refuse("output modifiers on a pack are not modelled");
      return;
    }
    if (in_.clamp || in_.omod != 0) scale_and_clamp(type);
    if (mode_.flushes_output(type)) flush_denormals(frame_.result, type);
  }

  void scale_and_clamp(Type type) {
    // The hardware ignores omod in IEEE mode, and where it keeps denormals.
    const double factor =
        mode_.ieee() || !mode_.flushes_output(type) ? 1 : std::array{1.0, 2.0, 4.0, 0.5}[in_.omod];
    const bool clamps_nan = mode_.clamps_nan() || !wave_.machine.chip.has_ieee_mode;
    const auto finish = [&](double value) {
      value *= factor;
      if (!in_.clamp || (std::isnan(value) && !clamps_nan)) return value;
      return value > 0 ? std::min(value, 1.0) : 0.0;
    };
    const uint32_t* words = frame_.result.data();
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      if (type == Type::F16) write_lane(frame_, lane, ToHalf{finish(read_lane<Half>(words, lane).value())});
      if (type == Type::F32)
        write_lane(frame_, lane, static_cast<float>(finish(read_lane<float>(words, lane))));
      if (type == Type::F64) write_lane(frame_, lane, finish(read_lane<double>(words, lane)));
    }
  }

  /// Puts the result into some bits of its register.
  void place_result(BitRange range, isa::Sdwa::Unused unused) {
    const uint32_t* old = wave_.values[in_.dst];
    const auto mask = static_cast<uint32_t>(low_bits(range.width) << range.shift);
    const uint32_t kept = unused == isa::Sdwa::Unused::Preserve ? ~mask : 0;
    const uint32_t written = unused == isa::Sdwa::Unused::SignExtend ? UINT32_MAX : mask;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const auto extended =
          static_cast<int32_t>(frame_.result[lane] << (32 - range.width)) >> (32 - range.width);
      frame_.result[lane] = (static_cast<uint32_t>(extended) << range.shift & written) | (old[lane] & kept);
    }
  }

  void store_result() {
    if (isa::is_half(row_.dst)) {
      const bool high = has_bit(in_.op_sel, 3) || in_.opcode == Opcode::v_fma_mixhi_f16;
      place_result({high ? 16U : 0U, 16},
                   keeps_other_half(step_) ? isa::Sdwa::Unused::Preserve : isa::Sdwa::Unused::Pad);
    }
    if (in_.encoding == isa::Encoding::Sdwa) place_result(range_of(in_.sdwa.dst), in_.sdwa.unused);
    for (unsigned i = 0; i < isa::registers(row_.dst); ++i)
      store_lanes(wave_.values[in_.dst + i], &frame_.result[i * kLanes], active_);
  }

  Wave& wave_;
  const Step& step_;
  const isa::Instruction& in_;
  const isa::OpcodeInfo& row_;
  Mode mode_;
  uint64_t active_;
  // Left uninitialised: clearing them would cost as much as the instruction.
  LaneFrame frame_;
  alignas(64) std::array<LaneWords, 4> buffers_;
};

void run_ordinary(Wave& wave, const Step& step) { Execution(wave, step).run_ordinary(); }
void run_packed(Wave& wave, const Step& step) { Execution(wave, step).run_packed(); }
void run_scalar(Wave& wave, const Step& step) { Execution(wave, step).run_scalar(); }

/// The second operation must see the first one's register as it was.
void run_dual(Wave& wave, const Step& step) {
  constexpr size_t kWaveLanes = 32;
  uint32_t* first = wave.values[step.in.dst];
  std::array<uint32_t, kWaveLanes> aside;
  std::copy_n(first, kWaveLanes, aside.begin());
  run_ordinary(wave, step.operations[0]);
  std::swap_ranges(aside.begin(), aside.end(), first);
  run_ordinary(wave, step.operations[1]);
  std::ranges::copy(aside, first);
}

}  // namespace

bool keeps_other_half(const Step& step) {
  return isa::is_half(step.row->dst) &&
         (isa::is_rdna(step.generation) || step.row->has(isa::kOpSel | isa::kReadsDst | isa::kOneEncoding));
}

bool is_scalar_float(const isa::OpcodeInfo& row) {
  return isa::is_float(row.dst) || isa::is_float(row.src[0]);
}

void choose_vector_alu(Step& step) {
  const isa::OpcodeInfo& row = *step.row;
  const Opcode opcode = step.in.opcode;
  if (step.in.encoding == isa::Encoding::Dual) {
    for (const isa::Instruction& operation : isa::operations_of(step.in))
      step.operations.push_back(prepare(operation, step.generation));
    step.run = run_dual;
    step.flow = Flow::Lanewise;
    return;
  }
  if (row.has(isa::kScaled)) {
    step.run = run_scaled_conversion;
    step.flow = Flow::Lanewise;
    return;
  }
  step.kernel =
      step.in.clamp && row.has(isa::kSaturates) ? saturating_kernel(opcode) : integer_kernel(opcode);
  if (step.kernel == nullptr) step.kernel = float_kernel(opcode);
  if (step.kernel == nullptr) step.kernel = byte_float_kernel(step);
  if (step.kernel == nullptr) step.kernel = comparison_kernel(row);
  if (step.kernel == nullptr) throw InternalError("the simulator lacks " + std::string(row.name));
  if (row.is_salu() || (row.has(isa::kScalarDst) && row.dst != Type::Mask)) {
    step.run = run_scalar;
    return;
  }
  const bool is_packed = row.format == isa::Format::Vop3p || opcode == Opcode::v_pk_fmac_f16;
  step.run = is_packed && half_of(row.dst) != row.dst ? run_packed : run_ordinary;
  step.flow = step.in.encoding == isa::Encoding::Dpp ? Flow::Whole : Flow::Lanewise;
}

}  // namespace heddle::sim::amdgpu
