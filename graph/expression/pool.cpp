// Type checking and hash-consing of expressions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "expression/bounds.hpp"
#include "expression/fold.hpp"
#include "heddle/error.hpp"
#include "heddle/expression.hpp"
#include "narrow.hpp"

namespace heddle {
namespace {

constexpr uint32_t kEmpty = Expr{}.index;
constexpr uint32_t kLargePool = 4096;  // a smaller one grows fourfold at a time
constexpr int kAnswerBits = 9;

constexpr auto kOpNames = std::to_array<std::string_view>(
    {"constant", "parameter", "thread", "group",  "groups",      "threads",     "address",      "value",
     "iota",     "neg",       "not",    "abs",    "popcount",    "clz",         "floor",        "ceil",
     "round",    "sqrt",      "rsqrt",  "exp",    "exp2",        "log",         "log2",         "log1p",
     "sin",      "cos",       "erf",    "tanh",   "native_exp2", "native_log2", "native_rsqrt", "magic",
     "convert",  "bitcast",   "pack",   "unpack", "broadcast",   "reshape",     "transpose",    "add",
     "sub",      "mul",       "mulhi",  "div",    "rem",         "cdiv",        "min",          "max",
     "and",      "or",        "xor",    "shl",    "shr",         "eq",          "ne",           "lt",
     "le",       "fma",       "select"});
static_assert(kOpNames.size() == static_cast<size_t>(Op::Select) + 1);

std::string spell(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

// What tells one expression from another. Most that are asked for exist already, so they are looked up by
// this, which fits in registers, before a whole Expression is made.
struct Key {
  uint32_t kind;
  Expr a, b, c;
  uint64_t payload;

  static uint32_t kind_of(Op op, Type type, uint16_t shape) {
    return static_cast<uint32_t>(op) | static_cast<uint32_t>(type) << 8 | uint32_t{shape} << 16;
  }

  static Key of(const Expression& e) {
    return {kind_of(e.op, e.type, e.shape), e.operand[0], e.operand[1], e.operand[2], e.payload};
  }

  // Its high bits are the good ones.
  uint64_t hash() const {
    return (uint64_t{kind} << 32 | a.index) * 0x9E3779B97F4A7C15 +
           (uint64_t{c.index} << 32 | b.index) * 0xD6E8FEB86659FD93 + payload * 0xC2B2AE3D27D4EB4F;
  }

  bool names(const Expression& e) const {
    return e.operand[0] == a && e.operand[1] == b && e.payload == payload && e.operand[2] == c &&
           kind_of(e.op, e.type, e.shape) == kind;
  }
};

// The slot that holds the expression, or the empty one where it belongs.
[[gnu::always_inline]] inline uint32_t& slot_for(const Key& key, std::vector<uint32_t>& slots,
                                                 const std::vector<Expression>& expressions) {
  const size_t mask = slots.size() - 1;
  size_t at = key.hash() >> std::countl_zero(uint64_t{mask});
  while (slots[at] != kEmpty && !key.names(expressions[slots[at]])) at = (at + 1) & mask;
  return slots[at];
}

// What the operation needs, where the type is not that; else nothing.
constexpr std::string_view unmet_need(Op op, Type type) {
  if (op >= Op::Floor && op <= Op::Tanh) return is_float(type) ? "" : "a float";
  if (op >= Op::NativeExp2 && op <= Op::NativeRsqrt) return type == f32 ? "" : "f32";
  switch (op) {
    case Op::Eq:
    case Op::Ne:
    case Op::Select:
    case Op::Transpose: return "";
    case Op::Not:
    case Op::And:
    case Op::Or:
    case Op::Xor: return is_float(type) ? "an integer or a bool" : "";
    case Op::Popcount:
    case Op::Clz:
    case Op::MulHi:
    case Op::CeilDiv:
    case Op::Shl:
    case Op::Shr: return is_integer(type) ? "" : "an integer";
    case Op::Magic: return is_integer(type) && !is_signed(type) ? "" : "an unsigned integer";
    default: return type == boolean ? "a number" : "";
  }
}

// For each operation, a bit for each type that it takes.
constexpr auto kTypesTaken = [] {
  std::array<uint16_t, kOpNames.size()> taken{};
  for (size_t op = 0; op < taken.size(); ++op) {
    for (int type = 0; type <= static_cast<int>(f64); ++type) {
      if (unmet_need(static_cast<Op>(op), static_cast<Type>(type)).empty()) taken[op] |= 1 << type;
    }
  }
  return taken;
}();

// Two scalars that suit a binary operation as they are, as nearly all operands do.
bool is_plain_pair(const ExprPool& pool, Op op, Expr a, Expr b, Expr c) {
  if (arity_of(op) != 2 || !a || !b || c) return false;
  const Expression& x = pool[a];
  const Expression& y = pool[b];
  return x.type == y.type && (x.shape | y.shape) == 0 &&
         (kTypesTaken[static_cast<size_t>(op)] >> static_cast<int>(x.type) & 1) != 0;
}

// Gives the type that the operation works in.
[[gnu::noinline]] Type check_operands(const ExprPool& pool, Op op, Expr a, Expr b, Expr c) {
  const uint32_t arity = arity_of(op);
  const bool needs_more = op >= Op::Convert && op <= Op::Reshape;
  if (arity == 0 || needs_more || !a || bool{b} != (arity > 1) || bool{c} != (arity > 2)) {
    throw Error(fmt::format("{} cannot be applied to these operands", name_of(op)));
  }
  const Type operand = pool.type(op == Op::Select ? b : a);
  if (is_narrow(operand) && op != Op::Select && op != Op::Transpose) {
    throw Error(fmt::format("{} takes no arithmetic and no comparison; convert it first, as with {}(...)",
                            name_of(operand), is_float(operand) ? "f32" : "i32"));
  }
  if (const std::string_view need = unmet_need(op, operand); !need.empty()) {
    throw Error(fmt::format("{} needs {}, not {}", name_of(op), need, name_of(operand)));
  }
  if (op == Op::Select && pool.type(a) != boolean)
    throw Error(fmt::format("a condition must be a bool, not {}", name_of(pool.type(a))));
  if (op == Op::Shl || op == Op::Shr) {
    if (is_integer(pool.type(b))) return operand;
    throw Error(not_an_integer("a shift count", pool.type(b)));
  }
  for (const Expr other : {b, c}) {
    if (!other || pool.type(other) == operand) continue;
    throw Error(fmt::format("the operands of {} must have one type, but are {} and {}", name_of(op),
                            name_of(operand), name_of(pool.type(other))));
  }
  return operand;
}

[[gnu::noinline]] Shape transposed(Shape shape) {
  if (shape.size() < 2) throw Error("transpose needs a tile of two axes or more");
  std::swap(shape.back(), shape[shape.size() - 2]);
  return shape;
}

}  // namespace

std::string_view name_of(Op op) { return kOpNames[static_cast<size_t>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  const auto* found = std::find(kOpNames.begin(), kOpNames.end(), name);
  if (found == kOpNames.end()) return std::nullopt;
  return static_cast<Op>(found - kOpNames.begin());
}

uint64_t element_count(const Shape& shape) {
  uint64_t count = 1;
  for (const uint32_t extent : shape) {
    if (__builtin_mul_overflow(count, uint64_t{extent}, &count)) return UINT64_MAX;
  }
  return count;
}

ExprPool::ExprPool() : slots_(256, kEmpty), answers_(1 << kAnswerBits), shapes_(1) {
  expressions_.reserve(128);
}

Expr ExprPool::intern(Expression e) {
  uint32_t& slot = slot_for(Key::of(e), slots_, expressions_);
  if (slot != kEmpty) return {slot};

  for (const Expr operand : e.operands()) {
    const Expression& x = (*this)[operand];
    e.stage = std::max(e.stage, x.stage);
    e.depth = std::max<uint16_t>(e.depth, x.depth + 1);
    e.has_values |= x.has_values;
  }
  // No launcher works in the narrow formats.
  if (is_narrow(e.type) && e.op != Op::Constant) e.stage = std::max(e.stage, Stage::Workgroup);
  if (e.depth > kMaxExpressionDepth) {
    throw Error(fmt::format("an expression nests more than {} operations deep", kMaxExpressionDepth));
  }
  derive_bounds(*this, e);
  if (e.op != Op::Constant && !e.is_tile() && e.range.low == e.range.high)
    return integer(e.type, e.range.low);

  const uint32_t index = slot = size();
  expressions_.push_back(e);
  if (2 * size_t{index} >= slots_.size()) {
    slots_.assign(std::bit_ceil(8 * size_t{index}), kEmpty);
    if (index < kLargePool) expressions_.reserve(slots_.size() / 2);
    for (uint32_t i = 0; i <= index; ++i) {
      if (expressions_[i].op != Op::Value) slot_for(Key::of(expressions_[i]), slots_, expressions_) = i;
    }
  }
  return {index};
}

uint16_t ExprPool::intern(const Shape& shape) {
  const auto found = std::find(shapes_.begin(), shapes_.end(), shape);
  if (found != shapes_.end()) return static_cast<uint16_t>(found - shapes_.begin());
  if (shape.size() > kMaxTileRank) throw Error(fmt::format("a tile has at most {} axes", kMaxTileRank));
  const uint64_t count = element_count(shape);
  if (count == 0 || count > kMaxTileElements) {
    throw Error(
        fmt::format("a tile holds 1 to {} elements, so it cannot be {}", kMaxTileElements, spell(shape)));
  }
  if (shapes_.size() > UINT16_MAX)
    throw Error(fmt::format("a kernel has at most {} tile shapes", UINT16_MAX));
  shapes_.push_back(shape);
  return static_cast<uint16_t>(shapes_.size() - 1);
}

uint16_t ExprPool::common_shape(uint16_t a, uint16_t b) {
  if (a == b || b == 0) return a;
  if (a == 0) return b;
  if (shapes_[a].size() < shapes_[b].size()) std::swap(a, b);
  Shape common = shapes_[a];
  auto into = common.end() - static_cast<ptrdiff_t>(shapes_[b].size());
  for (const uint32_t extent : shapes_[b]) {
    if (extent != 1 && *into != 1 && extent != *into) {
      throw Error(fmt::format("tiles of shapes {} and {} do not broadcast together", spell(shapes_[a]),
                              spell(shapes_[b])));
    }
    *into = std::max(*into, extent);
    ++into;
  }
  return intern(common);
}

// Inlined, so that the operands stay in registers.
[[gnu::always_inline]] inline Expr ExprPool::make(Op op, Type type, uint16_t shape,
                                                  std::array<Expr, 3> operands) {
  const auto [a, b, c] = operands;
  if (const Expr folded = fold(*this, op, type, a, b, c))
    return (*this)[folded].shape == shape ? folded : broadcast(folded, shapes_[shape]);
  const Expr known{slot_for({Key::kind_of(op, type, shape), a, b, c, 0}, slots_, expressions_)};
  return known ? known : intern({.op = op, .type = type, .shape = shape, .operand = {a, b, c}});
}

Expr ExprPool::constant(Scalar value) {
  const uint64_t bits = value.bits & mask_of(value.type);
  const Expr known{
      slot_for({Key::kind_of(Op::Constant, value.type, 0), {}, {}, {}, bits}, slots_, expressions_)};
  return known ? known : intern({.type = value.type, .payload = bits});
}

Expr ExprPool::parameter(ParameterId id, Type type) {
  return intern({.op = Op::Parameter, .type = type, .stage = Stage::Launch, .payload = id.index});
}

Expr ExprPool::thread(uint32_t axis, uint32_t count) {
  return intern(
      {.op = Op::Thread, .stage = Stage::Thread, .payload = axis, .range = {0, int64_t{count} - 1}});
}

Expr ExprPool::group(uint32_t axis) {
  return intern({.op = Op::Group, .stage = Stage::Workgroup, .payload = axis});
}

Expr ExprPool::groups(uint32_t axis) {
  return intern({.op = Op::Groups, .stage = Stage::Launch, .payload = axis});
}

Expr ExprPool::threads(uint32_t axis, uint32_t most) {
  return intern({.op = Op::Threads, .stage = Stage::Launch, .payload = axis, .range = {1, most}});
}

Expr ExprPool::address(BufferId buffer, Type type, uint32_t alignment) {
  // No launcher knows it, though every workgroup agrees on it.
  return intern({.op = Op::Address,
                 .type = type,
                 .stage = Stage::Workgroup,
                 .trailing_zeros = static_cast<uint8_t>(std::countr_zero(alignment)),
                 .payload = buffer.index});
}

Expr ExprPool::fresh(Type type, const Shape& shape) {
  // Nothing can ask for it again, so it takes no slot.
  const uint16_t shape_index = shape.empty() ? uint16_t{0} : intern(shape);
  Expression& value = expressions_.emplace_back();
  value.op = Op::Value;
  value.type = type;
  value.stage = Stage::Thread;
  value.shape = shape_index;
  value.has_values = true;
  value.payload = values_++;
  derive_bounds(*this, value);
  return {size() - 1};
}

Expr ExprPool::fresh(Type type, Interval range, uint32_t trailing_zeros) {
  const Expr value = fresh(type);
  expressions_[value.index].range = range;
  expressions_[value.index].trailing_zeros = trailing_zeros;
  return value;
}

Expr ExprPool::iota(uint32_t length) {
  return intern({.op = Op::Iota, .shape = intern(Shape{length}), .payload = length});
}

Expr ExprPool::apply(Op op, Expr a, Expr b, Expr c) {
  if (c || !b) return work_out(op, a, b, c);
  const uint32_t hash = a.index * 0x9E3779B1 + (b.index << 6 | static_cast<uint32_t>(op)) * 0x85EBCA6B;
  Answer& known = answers_[hash >> (32 - kAnswerBits)];
  if (known.a != a || known.b != b || known.op != op) known = {op, a, b, work_out(op, a, b, c)};
  return known.result;
}

[[gnu::noinline]] Expr ExprPool::work_out(Op op, Expr a, Expr b, Expr c) {
  if (is_plain_pair(*this, op, a, b, c)) return make(op, is_comparison(op) ? boolean : type(a), 0, {a, b});

  const Type operand = check_operands(*this, op, a, b, c);
  if (op == Op::Shl || op == Op::Shr) b = convert(b, operand);
  uint16_t common = (*this)[a].shape;
  if (b) common = common_shape(common, (*this)[b].shape);
  if (c) common = common_shape(common, (*this)[c].shape);
  if (op == Op::Transpose) common = intern(transposed(shape(a)));
  return make(op, is_comparison(op) ? boolean : operand, common, {a, b, c});
}

// Conversions of i4 and u4 are spelled out on their bytes, so that to every analysis such a value is a u8.
Expr ExprPool::make_conversion(Expr a, Type to) {
  const Type from = type(a);
  if (from == i4 || from == u4) {
    const Expr code = with(Op::And, convert(bitcast(a, u8), i32), 0xF);
    return convert(from == u4 ? code : with(Op::Sub, with(Op::Xor, code, 8), 8), to);
  }
  if (to == i4 || to == u4) {
    Expr whole = convert(a, i32);
    if (is_float(from)) whole = with(Op::Max, with(Op::Min, whole, to == i4 ? 7 : 15), to == i4 ? -8 : 0);
    return bitcast(convert(with(Op::And, whole, 0xF), u8), to);
  }
  if (is_narrow(from) && to == boolean) a = convert(a, f32);
  return make(Op::Convert, to, (*this)[a].shape, {a});
}

Expr ExprPool::bitcast(Expr a, Type to) {
  if (bits_of(type(a)) != bits_of(to)) {
    throw Error(
        fmt::format("cannot reinterpret {} as {}: their widths differ", name_of(type(a)), name_of(to)));
  }
  return make(Op::Bitcast, to, (*this)[a].shape, {a});
}

Expr ExprPool::pack(Expr tile) {
  const Expression x = (*this)[tile];
  if (x.op == Op::Unpack) return x.operand[0];
  Shape bytes = shape(tile);
  if (!is_packed(x.type) || bytes.empty() || bytes.back() * stored_bits_of(x.type) % 8 != 0) {
    throw Error(
        fmt::format("pack takes a tile of a 4- or 6-bit type whose last axis is whole bytes, not {}{}",
                    name_of(x.type), bytes.empty() ? "" : spell(bytes)));
  }
  bytes.back() = tile_length(x.type, bytes.back());
  return intern({.op = Op::Pack, .type = u8, .shape = intern(bytes), .operand = {tile}});
}

Expr ExprPool::unpack(Expr bytes, Type to) {
  Shape elements = shape(bytes);
  if (!is_packed(to)) throw Error(fmt::format("unpack gives a 4- or 6-bit type, not {}", name_of(to)));
  if (type(bytes) != u8 || elements.empty() || elements.back() * 8 % stored_bits_of(to) != 0) {
    throw Error(fmt::format("unpack takes a tile of u8 whose last axis is whole elements of {}, not {}{}",
                            name_of(to), name_of(type(bytes)), elements.empty() ? "" : spell(elements)));
  }
  elements.back() = elements_along(to, elements.back());
  return intern({.op = Op::Unpack, .type = to, .shape = intern(elements), .operand = {bytes}});
}

Expr ExprPool::broadcast(Expr a, const Shape& to) {
  const uint16_t wanted = intern(to);
  if ((*this)[a].shape == wanted) return a;
  if (common_shape((*this)[a].shape, wanted) != wanted) {
    throw Error(fmt::format("a tile of shape {} does not broadcast to {}", spell(shape(a)), spell(to)));
  }
  if ((*this)[a].op == Op::Broadcast) a = (*this)[a].operand[0];
  return intern({.op = Op::Broadcast, .type = type(a), .shape = wanted, .operand = {a}});
}

Expr ExprPool::reshape(Expr a, const Shape& to) {
  if (shape(a) == to) return a;
  if (to.empty() || element_count(to) != element_count(shape(a))) {
    throw Error(fmt::format("cannot reshape a tile of shape {} to {}", spell(shape(a)), spell(to)));
  }
  const Expression x = (*this)[a];
  if (!x.is_tile()) return broadcast(a, to);
  if (x.op == Op::Reshape || (x.op == Op::Broadcast && !(*this)[x.operand[0]].is_tile())) {
    return x.op == Op::Reshape ? reshape(x.operand[0], to) : broadcast(x.operand[0], to);
  }
  return intern({.op = Op::Reshape, .type = x.type, .shape = intern(to), .operand = {a}});
}

Expr ExprPool::rebuild(Expr like, Expr a, Expr b, Expr c) {
  const Expression& x = (*this)[like];
  if (x.operand[0] == a && x.operand[1] == b && x.operand[2] == c) return like;
  switch (x.op) {
    case Op::Convert: return convert(a, x.type);
    case Op::Bitcast: return bitcast(a, x.type);
    case Op::Pack: return pack(a);
    case Op::Unpack: return unpack(a, x.type);
    case Op::Broadcast: return broadcast(a, shapes_[x.shape]);
    case Op::Reshape: return reshape(a, shapes_[x.shape]);
    default: return apply(x.op, a, b, c);
  }
}

}  // namespace heddle
