// An expression is computed at its first use, and is known until the scope that holds it closes. A cheap one
// goes to the scope of that use, so each arm of a branch works out its own guards and addresses and none
// stays alive for another's sake. A costly one goes to the innermost scope around all its uses, and is
// computed once. From there an invariant moves out of the loops around it for as long as each has registers
// to spare. Only the value that the loop uses is charged, not the steps that led to it.
//
// A branch with no `else` is taken to be a bounds test, which nearly always holds. Even a cheap expression
// leaves it, to leave a loop or to serve other uses too. In a foreign kernel a cheap one leaves any branch to
// leave a loop, if it is also used outside that.
#include "linear/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "heddle/views.hpp"
#include "math/native.hpp"

namespace heddle::linear {
namespace {

constexpr uint32_t kScalarBudget = 32;

}  // namespace

Values::Values(const Graph& graph, const Usage& usage, Program& program, Writer& writer)
    : graph_(graph),
      usage_(usage),
      program_(program),
      writer_(writer),
      slots_(graph.exprs.size()),
      symbols_(graph.coordinates.buffers.size()) {}

void Values::bind(Expr value, Operand operand) {
  slots_[value.index] = {operand, writer_.scope(writer_.depth).serial, static_cast<uint16_t>(writer_.depth)};
}

void Values::bind_packed(Expr value, Operand word, uint32_t shift) {
  bind(value, word);
  slots_[value.index].shift = static_cast<uint8_t>(shift);
  slots_[value.index].packed = true;
}

Operand Values::operator()(Expr e) {
  const Expression& expression = graph_.exprs[e];
  if (expression.op == Op::Constant) return constant(expression.type, expression.payload);
  const Slot& slot = slots_[e.index];
  const bool known = slot.depth <= writer_.depth && writer_.scope(slot.depth).serial == slot.serial;
  if (known && !slot.packed) return slot.operand;

  const uint32_t depth_of_use = std::exchange(writer_.depth, known ? slot.depth : choose_depth(e));
  bind(e, known ? unpack(slot.operand, slot.shift, expression.type) : compute(expression));
  writer_.depth = depth_of_use;
  return slot.operand;
}

void Values::prepare(Expr e) {
  if (!may_fuse(e)) (*this)(e);
}

uint32_t Values::choose_depth(Expr e) {
  const Expression& expression = graph_.exprs[e];
  const ExprUsage& usage = usage_[e];
  const uint32_t start = usage.cheap ? writer_.depth : std::min<uint32_t>(writer_.depth, usage.home);
  const bool is_used_outside = usage.home < writer_.depth;
  const bool leaves_branches =
      !usage.cheap || expression.op == Op::Parameter || (graph_.foreign && is_used_outside);

  uint32_t chosen = start;
  uint32_t depth = start;
  for (; depth > usage.floor; --depth) {
    const Writer::OpenScope& scope = writer_.scope(depth);
    if (scope.is_loop) {
      if (!takes_registers(expression, depth)) break;
      chosen = depth - 1;
    } else if (!leaves_branches && !scope.is_guard) {
      break;
    }
  }
  const uint32_t common = std::max<uint32_t>(depth, usage.home);
  return !graph_.foreign && common < chosen && takes_registers(expression, common) ? common : chosen;
}

/// Charges a value that lives through a scope to that scope's budget, if there is room.
bool Values::takes_registers(const Expression& expression, uint32_t depth) {
  const bool scalar = expression.type == boolean || expression.stage <= Stage::Workgroup;
  const uint32_t words = expression.type == boolean || size_of(expression.type) == 8 ? 2 : 1;
  Writer::OpenScope& scope = writer_.scope(depth);
  uint32_t& taken = scalar ? scope.hoisted_scalars : scope.hoisted_vectors;
  const uint32_t budget = scalar ? kScalarBudget : vector_budget(graph_);
  if (taken + words > (scope.is_loop ? budget : budget / 2)) return false;
  taken += words;
  return true;
}

Operand Values::compute(const Expression& expression) {
  const auto axis = static_cast<uint32_t>(expression.payload);
  switch (expression.op) {
    case Op::Parameter: return load_argument(expression);
    case Op::Thread: return writer_.define({.kind = Kind::ThreadId, .index = axis}, i32);
    case Op::Group: return writer_.define({.kind = Kind::GroupId, .index = axis}, i32);
    case Op::Threads: return writer_.define({.kind = Kind::ThreadCount, .index = axis}, i32);
    case Op::Address: return address_of({axis});
    case Op::Groups:
      if (graph_.foreign) return writer_.define({.kind = Kind::GroupCount, .index = axis}, i32);
      throw Error(graph_.location(writer_.place), "`groups` is not an argument yet; run derive_arguments");
    case Op::Value:
      throw InternalError(graph_.location(writer_.place),
                          "a value is used outside the block that defines it");
    default: break;
  }
  if (expression.is_tile()) throw Error(graph_.location(writer_.place), "a tile is left; run lower_tiles");
  if (const auto fused = compute_fused(expression)) return *fused;
  const Type type = graph_.exprs.type(expression.operand[0]);
  if (!is_native(graph_.exprs, expression) && !converted_format(graph_.exprs, expression) &&
      !(graph_.foreign && ptx_has(expression.op, type, expression.type))) {
    throw Error(graph_.location(writer_.place), fmt::format("no back end has {} of {}; run expand_math",
                                                            name_of(expression.op), name_of(type)));
  }
  if (expression.op == Op::Convert && is_float(expression.type)) {
    const Expr from = expression.operand[0];
    if (const auto word = word_type_of(graph_.exprs[from])) {
      return writer_.compute(Op::Convert, expression.type, {writer_.cast(Op::Convert, (*this)(from), *word)});
    }
  }
  return compute_operation(expression.op, expression.type, expression.operands());
}

Operand Values::compute_operation(Op op, Type type, std::span<const Expr> operands) {
  // The deepest operand goes first, so that no other waits in a register while it is computed.
  (*this)(*std::ranges::max_element(operands, {}, [&](Expr e) { return graph_.exprs[e].depth; }));
  std::array<Operand, 3> values;
  for (size_t i = 0; i < operands.size(); ++i) values[i] = (*this)(operands[i]);
  return writer_.compute(op, type, std::span(values.data(), operands.size()));
}

bool Values::may_fuse(Expr product) const {
  if (graph_.foreign) return false;
  const Expression& x = graph_.exprs[product];
  return x.op == Op::Mul && (x.type == f32 || x.type == f64) && usage_[product].uses == 1;
}

std::optional<Operand> Values::compute_fused(const Expression& sum) {
  if (sum.op != Op::Add && sum.op != Op::Sub) return std::nullopt;
  for (const int side : {1, 0}) {
    if (!may_fuse(sum.operand[side])) continue;
    const Expression& product = graph_.exprs[sum.operand[side]];
    const Expr addend = sum.operand[1 - side];
    if (sum.op == Op::Add) {
      return compute_operation(Op::Fma, sum.type, std::array{product.operand[0], product.operand[1], addend});
    }
    Operand c = (*this)(addend);
    Operand a = (*this)(product.operand[0]);
    Operand b = (*this)(product.operand[1]);
    if (a.is_constant()) std::swap(a, b);
    Operand& negated = side == 0 ? c : b;
    negated = writer_.compute(Op::Neg, sum.type, {negated});
    return writer_.compute(Op::Fma, sum.type, {a, b, c});
  }
  return std::nullopt;
}

Operand Values::load_argument(const Expression& parameter) {
  const ParameterId id = {static_cast<uint32_t>(parameter.payload)};
  const auto found = std::ranges::lower_bound(program_.arguments, id, {}, &Argument::parameter);
  if (found == program_.arguments.end() || found->parameter != id) {
    throw InternalError(graph_.location(writer_.place),
                        fmt::format("the argument tracer missed a read of {}", graph_[id].name));
  }
  const auto index = static_cast<uint32_t>(found - program_.arguments.begin());
  const Operand argument = writer_.define({.kind = Kind::Argument, .index = index}, found->type);
  return parameter.type == boolean ? unpack(argument, 0, boolean) : argument;
}

Operand Values::address_of(BufferId id) {
  const Buffer& buffer = graph_[id];
  if (counts_from_zero(graph_, buffer)) return constant(u32, placed_offset(graph_, buffer, writer_.place));
  uint32_t& number = symbols_[id.index];
  if (number == 0) {
    Symbol symbol = {buffer.name, buffer.space, buffer.alignment, 0, buffer.contents, true};
    if (buffer.extent == Buffer::Extent::Declared) {
      symbol.bytes = shared_size(graph_, id);
      symbol.is_external = buffer.is_external;
      if (address_type(buffer.space) == u32) symbol.offset = placed_offset(graph_, buffer, writer_.place);
    }
    program_.symbols.push_back(std::move(symbol));
    number = static_cast<uint32_t>(program_.symbols.size());
  }
  return writer_.define({.kind = Kind::Address, .index = number - 1}, address_type(buffer.space));
}

Operand Values::unpack(Operand word, uint32_t shift, Type type) {
  Operand bits = writer_.cast(Op::Convert, word, u32);
  if (shift != 0) bits = writer_.compute(Op::Shr, u32, {bits, constant(u32, shift)});
  if (type == boolean) {
    if (word.type != u8) bits = writer_.compute(Op::And, u32, {bits, constant(u32, 0xFF)});
    return writer_.compute(Op::Ne, boolean, {bits, constant(u32, 0)});
  }
  if (is_integer(type)) return writer_.cast(Op::Convert, bits, type);
  return writer_.cast(Op::Bitcast, writer_.cast(Op::Convert, bits, unsigned_of(type)), type);
}

}  // namespace heddle::linear
