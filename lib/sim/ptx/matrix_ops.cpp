// The matrix instructions. All of mma's fragments follow one pattern: lane 4g + t holds part t of row g of an
// 8-row block of A or C, or of column g of B, where a part is as many elements as fill a register (two, for
// C).
#include <cstring>

#include "sim/ptx/access.hpp"
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/matrix.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

constexpr uint32_t kColumns = 8, kMostRows = 16, kMostDepth = 64;

/// The elements of one register of every lane, in order. T is float, double or int32_t.
template <typename T>
void unpack(const Warp& warp, const Fragment& fragment, Slot slot, T* out) {
  const u64* values = warp.values(slot);
  if constexpr (std::is_same_v<T, float>) {
    if (fragment.bits == 16) {
      std::array<uint16_t, 2 * kLanes> halves;
      for (uint32_t lane = 0; lane < kLanes; ++lane) std::memcpy(&halves[2 * lane], &values[lane], 4);
      return (fragment.type == F16 ? widen_f16 : widen_bf16)(halves.data(), out, halves.size());
    }
    if (fragment.type == F32) {
      for (uint32_t lane = 0; lane < kLanes; ++lane)
        out[lane] = std::bit_cast<float>(static_cast<uint32_t>(values[lane]));
      return;
    }
  }
  const IntegerType integer(fragment.type);
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    for (uint32_t i = 0; i < fragment.per_register; ++i) {
      const u64 bits = values[lane] >> i * fragment.bits;
      *out++ = std::is_integral_v<T> ? static_cast<T>(integer.extend(bits))
                                     : static_cast<T>(decode_float(fragment.type, bits));
    }
  }
}

/// One bit for each g whose lanes hold an undefined value.
uint32_t undefined_groups(const Warp& warp, Slot slot) {
  uint32_t groups = 0;
  for (uint32_t lane : EachLane{warp.undefined_lanes(slot)}) groups |= 1U << lane / 4;
  return groups;
}

/// Where element `index` of a lane's part of C or D lies in the row-major tile.
uint32_t accumulator_place(uint32_t lane, uint32_t index) {
  return index / 2 * 8 * kColumns + 2 * lane + index % 2;
}

template <typename T>
u64 to_bits(const Product& product, T value) {
  if constexpr (std::is_same_v<T, float>) {
    if (product.d.type == F32 && !std::isnan(value)) return std::bit_cast<uint32_t>(value);
  }
  return std::is_integral_v<T> ? static_cast<u64>(static_cast<int64_t>(value))
                               : encode(product.d.type, value);
}

template <typename T>
void multiply(Warp& warp, const Product& product) {
  const uint32_t blocks = product.rows / 8, depth = product.depth;
  std::array<T, kMostRows * kMostDepth> a;
  std::array<T, kMostDepth * kColumns> b;
  std::array<T, kMostRows * kColumns> c;
  std::array<T, 8 * kLanes> elements;
  uint32_t bad_rows = 0, bad_columns = 0;
  std::array<LaneMask, 4> bad_sums{};

  const uint32_t span = 4 * product.a.per_register;  // of one register, along the depth
  for (uint32_t r = 0; r < product.a.registers.size(); ++r) {
    unpack(warp, product.a, product.a.registers[r], elements.data());
    bad_rows |= undefined_groups(warp, product.a.registers[r]) << r % blocks * 8;
    for (uint32_t g = 0; g < 8; ++g) {
      std::copy_n(&elements[g * span], span, &a[(r % blocks * 8 + g) * depth + r / blocks * span]);
    }
  }
  for (uint32_t r = 0; r < product.b.registers.size(); ++r) {
    unpack(warp, product.b, product.b.registers[r], elements.data());
    bad_columns |= undefined_groups(warp, product.b.registers[r]);
    for (uint32_t g = 0; g < 8; ++g) {
      for (uint32_t i = 0; i < span; ++i) b[(r * span + i) * kColumns + g] = elements[g * span + i];
    }
  }
  for (uint32_t r = 0, index = 0; r < product.c.registers.size(); ++r) {
    unpack(warp, product.c, product.c.registers[r], elements.data());
    for (uint32_t i = 0; i < product.c.per_register; ++i, ++index) {
      bad_sums[index] = warp.undefined_lanes(product.c.registers[r]);
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        c[accumulator_place(lane, index)] = elements[lane * product.c.per_register + i];
      }
    }
  }

  if (product.saturates) {  // the products alone cannot overflow
    std::array<T, kMostRows * kColumns> sums{};
    multiply_add(product.rows, kColumns, depth, a.data(), b.data(), sums.data());
    for (uint32_t i = 0; i < product.rows * kColumns; ++i) {
      c[i] = std::clamp<double>(static_cast<double>(c[i]) + sums[i], INT32_MIN, INT32_MAX);
    }
  } else {
    multiply_add(product.rows, kColumns, depth, a.data(), b.data(), c.data());
  }

  const Fragment& d = product.d;
  const bool any_bad = (bad_rows | bad_columns | bad_sums[0] | bad_sums[1] | bad_sums[2] | bad_sums[3]) != 0;
  for (uint32_t r = 0; r < d.registers.size(); ++r) {
    std::array<u64, kLanes> bits{};
    for (uint32_t i = 0; i < d.per_register; ++i) {
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        bits[lane] |=
            (to_bits(product, c[accumulator_place(lane, r * d.per_register + i)]) & low_bits(d.bits))
            << i * d.bits;
      }
    }
    warp.set_all(d.registers[r], bits);
    for (uint32_t lane = 0; any_bad && lane < kLanes; ++lane) {
      u64 undefined = 0;
      for (uint32_t i = 0; i < d.per_register; ++i) {
        const uint32_t index = r * d.per_register + i, place = accumulator_place(lane, index);
        const uint32_t bad =
            bad_rows >> place / kColumns | bad_columns >> place % kColumns | bad_sums[index] >> lane;
        if ((bad & 1) != 0) undefined |= low_bits(d.bits) << i * d.bits;
      }
      warp.set(d.registers[r], lane, {bits[lane], undefined});
    }
  }
}

Fragment take_fragment(Decoder& d, size_t operand, uint32_t elements, std::initializer_list<Type> types) {
  const Type type = d.take_type(types);
  const uint32_t bits = bits_of(type), per_register = std::max(32 / bits, 1U);
  const uint32_t count = elements / kLanes / per_register;
  if (count == 0) d.refuse("the shape does not suit the type");
  const Type held = bits == 64 ? F64 : type == F32 ? F32 : B32;
  return {type, operand == 0 ? d.destinations(0, held, count) : d.sources(operand, held, count)};
}

void matrix_multiply(Decoder& d) {
  d.expect_operands(4);
  constexpr std::pair<uint32_t, uint32_t> kShapes[] = {{8, 4},  {8, 16},  {8, 32},  {16, 4},
                                                       {16, 8}, {16, 16}, {16, 32}, {16, 64}};
  const auto [rows, depth] = kShapes[d.need_one_of(
      {"m8n8k4", "m8n8k16", "m8n8k32", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})];
  if (d.need_one_of({"row", "col"}) != 0 || d.need_one_of({"row", "col"}) != 1) d.refuse("it needs .row.col");
  const auto factors = {F16, Bf16, Tf32, F64, E4m3, E5m2, S8, U8, S4, U4};
  const auto sums = {F16, F32, F64, S32};
  Product product{rows,
                  depth,
                  take_fragment(d, 0, rows * kColumns, sums),
                  take_fragment(d, 1, rows * depth, factors),
                  take_fragment(d, 2, depth * kColumns, factors),
                  take_fragment(d, 3, rows * kColumns, sums),
                  false};
  const auto family = [](const Fragment& f) { return f.type == F64 ? 0 : is_float(f.type) ? 1 : 2; };
  const int own = family(product.d);
  const size_t most_registers = own == 0 ? 4 : rows / 8;
  if (family(product.a) != own || family(product.b) != own || family(product.c) != own ||
      product.a.bits != product.b.bits || product.b.registers.size() > most_registers ||
      (own == 1 && rows == 8)) {
    d.refuse("the shape and the types do not go together");
  }
  product.saturates = own == 2 && d.take("satfinite");
  d.whole_warp([=](Warp& warp) { product.run(warp); });
}

/// ldmatrix and stmatrix. Lane 8m + r gives the address of row r of matrix m, and counts as the one that
/// touches it.
void move_matrices(Decoder& d) {
  d.expect_operands(2);
  d.need("m8n8");
  d.take_type({B16});
  const bool loads = d.opcode() == "ldmatrix", transposes = d.take("trans");
  const uint32_t count = 1U << d.need_one_of({"x1", "x2", "x4"});
  const StateSpace space = d.take_space();
  const Address address = d.address(loads ? 1 : 0, space);
  const std::vector<Slot> registers = loads ? d.destinations(0, B32, count) : d.sources(1, B32, count);
  d.whole_warp([=](Warp& warp) {
    warp.need_defined(address.base, low_bits(8 * count), "an address");
    std::array<Square, 4> squares;
    for (uint32_t m = 0; m < count && !loads; ++m) {
      squares[m] =
          transposes ? Square::from(warp, registers[m]).transposed() : Square::from(warp, registers[m]);
    }
    Traffic traffic(Square::kRowBytes);
    for (uint32_t lane = 0; lane < 8 * count; ++lane) {
      const Pointer pointer = resolve(warp, lane, space, address.in(warp, lane), 16);
      if (pointer.space != StateSpace::Shared)
        warp.fault(lane, "gives a matrix address outside shared memory");
      traffic.add(lane, pointer);
      Square& square = squares[lane / 8];
      const uint32_t first = lane % 8 * 8;
      if (loads) {
        square.load_row(warp, lane, lane % 8, pointer.address);
      } else {
        ByteMask bytes = 0;
        for (uint32_t i = 0; i < 16; ++i) bytes |= (square.undefined >> (first + i / 2) & 1) << i;
        write_memory(warp, lane, pointer, &square.elements[first], 16, bytes);
      }
    }
    traffic.count(warp);
    for (uint32_t m = 0; m < count && loads; ++m)
      (transposes ? squares[m].transposed() : squares[m]).to(warp, registers[m]);
  });
}

void transpose_matrix(Decoder& d) {
  d.expect_operands(2);
  d.need("m8n8");
  d.need("trans");
  d.take_type({B16});
  const Slot result = d.destination(0, B32), source = d.source(1, B32);
  d.whole_warp([=](Warp& warp) { Square::from(warp, source).transposed().to(warp, result); });
}

constexpr Opcode kOpcodes[] = {{"mma", matrix_multiply},
                               {"ldmatrix", move_matrices},
                               {"stmatrix", move_matrices},
                               {"movmatrix", transpose_matrix}};

}  // namespace

void Product::run(Warp& warp) const {
  (d.type == F64 ? multiply<double> : d.type == S32 ? multiply<int32_t> : multiply<float>)(warp, *this);
}

Square Square::from(const Warp& warp, Slot slot) {
  Square square;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const Value value = warp.get(slot, lane);
    std::memcpy(&square.elements[2 * lane], &value.bits, 4);
    square.undefined |=
        u64{((value.undefined & 0xFFFF) != 0 ? 1U : 0U) | (value.undefined >> 16 != 0 ? 2U : 0U)} << 2 * lane;
  }
  return square;
}

void Square::to(Warp& warp, Slot slot) const {
  std::array<u64, kLanes> bits;
  for (uint32_t lane = 0; lane < kLanes; ++lane)
    bits[lane] = elements[2 * lane] | u64{elements[2 * lane + 1]} << 16;
  warp.set_all(slot, bits);
  for (uint32_t lane = 0; undefined != 0 && lane < kLanes; ++lane) {
    const u64 pair = undefined >> 2 * lane;
    warp.set(slot, lane, {bits[lane], (pair & 1) * 0xFFFF | (pair >> 1 & 1) * 0xFFFF0000});
  }
}

Square Square::transposed() const {
  Square result;
  for (uint32_t i = 0; i < 64; ++i) result.elements[i % 8 * 8 + i / 8] = elements[i];
  for (uint32_t i = 0; undefined != 0 && i < 64; ++i)
    result.undefined |= (undefined >> i & 1) << (i % 8 * 8 + i / 8);
  return result;
}

void Square::load_row(Warp& warp, uint32_t lane, uint32_t row, uint64_t address) {
  const ByteMask bytes =
      warp.group().load(Space::Shared, address, &elements[row * 8], kRowBytes, warp.actor(lane));
  for (uint32_t i = 0; bytes != 0 && i < kRowBytes; ++i) undefined |= (bytes >> i & 1) << (row * 8 + i / 2);
}

std::span<const Opcode> matrix_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
