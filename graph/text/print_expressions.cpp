#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "heddle/text.hpp"
#include "heddle/views.hpp"
#include "spelling.hpp"
#include "text/printer.hpp"

namespace heddle::text {
namespace {

/// A longer operand gets a line of its own, which also keeps the text's nesting shallow.
constexpr size_t kLongestOperand = 60;

void append(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

}  // namespace

std::string Printer::spell(Expr e, Context context, Level loosest) {
  Phrase whole = phrase(e, context);
  return whole.level < loosest ? fmt::format("({})", whole.text) : std::move(whole.text);
}

std::string Printer::spell(std::span<const Expr> list, Context context) {
  std::string text;
  for (const Expr e : list) append(text, spell(e, context));
  return text;
}

std::string Printer::name(Expr e, std::string_view text) {
  const std::string& name = bind(exprs_[e.index], new_temporary());
  line("let {} = {}", name, text);
  return name;
}

Printer::Phrase Printer::phrase(Expr e, Context context) {
  if (!exprs_[e.index].empty()) return {exprs_[e.index]};
  if (const std::optional<Scalar> value = pool_.as_constant(e)) return constant(*value, context);
  if (arity_of(pool_[e].op) == 0) return leaf(e);
  Phrase whole = operation(e);
  if (whole.text.size() > kMaxSourceBytes)
    throw Error(graph_.location(graph_.place), "the kernel's header is too large to print");
  return !in_header_ && usage_.uses(e) > 1 ? Phrase{name(e, whole.text)} : whole;
}

Printer::Phrase Printer::constant(Scalar value, Context context) const {
  const auto by_bits = [&] {
    return Phrase{fmt::format("reinterpret(0x{:X}, {})", value.bits, name_of(value.type))};
  };
  if (is_narrow(value.type)) return by_bits();
  std::string text = to_string(value);
  if (value.type == boolean) return {text};
  if (is_float(value.type) && !std::isfinite(value.as_float())) {
    const bool is_nan = std::isnan(value.as_float());
    const bool hidden = std::ranges::find(parameters_, is_nan ? "nan" : "inf") != parameters_.end();
    if (hidden || (is_nan && value != Scalar::of_float(value.type, NAN))) return by_bits();
    if (is_nan) text = "nan";
  } else if (is_float(value.type) && text.find_first_of(".e") == text.npos) {
    text += ".0";
  }
  if (context == Context::None) return {fmt::format("{}({})", name_of(value.type), text)};
  return {text, text[0] == '-' ? Level::Unary : Level::Atom};
}

Printer::Phrase Printer::leaf(Expr e) {
  const Expression& x = pool_[e];
  if (x.op == Op::Iota) return {fmt::format("iota({})", pool_.shape(e)[0])};
  if (x.op == Op::Parameter) {
    const ParameterId id{static_cast<uint32_t>(x.payload)};
    return {graph_[id].tensor ? fmt::format("address({})", parameters_[id.index]) : parameters_[id.index]};
  }
  if (x.op == Op::Address) return {fmt::format("address({})", buffers_[x.payload])};
  if (x.op != Op::Value) return {fmt::format("{}.{}", name_of(x.op), kAxes[x.payload])};
  // Only a broken graph has such a value, and printing one helps to find out why.
  return {inline_reads_[e.index] ? variable(inline_reads_[e.index]) : fmt::format("<undefined {}>", e.index)};
}

std::string Printer::operand(const Expression& x, uint32_t index, Level loosest) {
  // A literal takes its type from an operand that has one, and else the first must say it.
  const std::span<const Expr> peers = x.operands().subspan(x.op == Op::Select);
  const auto is_constant = [&](Expr e) { return pool_[e].op == Op::Constant; };
  const bool decides = &x.operand[index] == peers.data() &&
                       (x.op == Op::Shl || x.op == Op::Shr || std::ranges::all_of(peers, is_constant));
  const Expr e = x.operand[index];
  const Phrase part = phrase(e, decides ? Context::None : Context::Typed);
  if (!in_header_ && arity_of(pool_[e].op) > 0 && exprs_[e.index].empty() &&
      part.text.size() > kLongestOperand) {
    return name(e, part.text);
  }
  return part.level < loosest ? fmt::format("({})", part.text) : part.text;
}

Printer::Phrase Printer::infix(const Expression& x) {
  using Form = BinaryOperator::Form;
  const Form form = x.type == boolean && (x.op == Op::And || x.op == Op::Or) ? Form::Lazy : Form::Plain;
  const BinaryOperator& binary = *std::ranges::find_if(
      kBinaryOperators,
      [&](const BinaryOperator& candidate) { return candidate.op == x.op && candidate.form == form; });
  // Few remember how shifts and bit operations bind, so their operands get brackets that they could do
  // without.
  const bool on_bits = binary.level >= Level::Or && binary.level <= Level::Shift;
  const Level right = on_bits                          ? Level::Unary
                      : binary.level == Level::Compare ? Level::Sum
                                                       : tighter(binary.level);
  const bool chains = pool_[x.operand[0]].op == x.op || !on_bits;
  const std::string a = operand(x, 0, chains && binary.level != Level::Compare ? binary.level : right);
  if (const int64_t addend = pool_.as_integer(x.operand[1]).value_or(0);
      x.op == Op::Add && is_signed(x.type) && addend < 0 &&
      addend >= -static_cast<int64_t>(mask_of(x.type) / 2)) {
    return {fmt::format("{} - {}", a, -addend), Level::Sum};
  }
  return {fmt::format("{} {} {}", a, binary.symbol, operand(x, 1, right)), binary.level};
}

Printer::Phrase Printer::operation(Expr e) {
  const Expression& x = pool_[e];
  if (is_function(x.op)) {
    std::string operands;
    for (uint32_t i = 0; i < arity_of(x.op); ++i) append(operands, operand(x, i, Level::Choice));
    return {fmt::format("{}({})", name_of(x.op), operands)};
  }
  const auto first = [&](Level loosest = Level::Choice) { return operand(x, 0, loosest); };
  switch (x.op) {
    case Op::Neg: return {"-" + first(Level::Atom), Level::Unary};
    case Op::Not: return {(x.type == boolean ? "!" : "~") + first(Level::Atom), Level::Unary};
    case Op::Convert: return {fmt::format("{}({})", name_of(x.type), first())};
    case Op::Bitcast: return {fmt::format("reinterpret({}, {})", first(), name_of(x.type))};
    case Op::Pack: return {fmt::format("pack({})", first())};
    case Op::Unpack: return {fmt::format("unpack({}, {})", first(), name_of(x.type))};
    case Op::Broadcast:
    case Op::Reshape:
      if (pool_.as_constant(x.operand[0]) == Scalar{x.type, 0}) {
        return {fmt::format("zeros({}, {})", name_of(x.type), fmt::join(pool_.shape(e), ", "))};
      }
      return {fmt::format("{}({}, {})", name_of(x.op), first(), fmt::join(pool_.shape(e), ", "))};
    case Op::Select: {
      const std::string condition = first(Level::Either);
      const std::string yes = operand(x, 1, Level::Either);
      return {fmt::format("{} ? {} : {}", condition, yes, operand(x, 2, Level::Either)), Level::Choice};
    }
    default: return infix(x);
  }
}

std::string Printer::index(Expr e) { return spell(e, pool_.type(e) == i32 ? Context::Typed : Context::None); }

std::string Printer::indices(std::span<const Expr> list) {
  std::string text;
  for (const Expr e : list) append(text, index(e));
  return text;
}

std::string Printer::view(ViewId id) {
  const View& view = graph_[id];
  if (!view.parent) return buffers_[view.buffer.index];
  if (views_[id.index].empty()) {
    const std::string step = view_step(id);
    line("view {} = {}", bind(views_[id.index], new_name(view.name.empty() ? "v" : view.name)), step);
  }
  return views_[id.index];
}

std::string Printer::view_step(ViewId id) {
  const std::string parent = view(graph_[id].parent);
  const std::vector<Expr> extents = extents_of(graph_, id);
  const IndexMap& map = graph_[graph_[id].map];
  if (const auto* slice = std::get_if<maps::Slice>(&map.how)) {
    std::string subscripts;
    auto extent = extents.begin();
    for (size_t axis = 0; axis < slice->starts.size(); ++axis) {
      append(subscripts, index(slice->starts[axis]));
      if (slice->kept[axis]) subscripts += " +: " + index(*extent++);
    }
    return fmt::format("{}[{}]", parent, subscripts);
  }
  if (std::holds_alternative<maps::Reshape>(map.how))
    return fmt::format("reshape({}, {})", parent, indices(extents));
  if (std::holds_alternative<maps::Transpose>(map.how)) return fmt::format("transpose({})", parent);
  return fmt::format("reinterpret({}, {})", parent, name_of(graph_[id].element));
}

std::string Printer::element(const Element& element) {
  const std::string array = view(element.view);
  return fmt::format("{}[{}]", array, indices(element.indices));
}

std::string Printer::qualifiers(const Element& element) {
  std::string text;
  const bool has_scope = element.scope != Scope::Device;
  if (element.order != Order::Plain || has_scope)
    text += fmt::format(" {}", word_for(kOrders, element.order));
  if (has_scope) text += fmt::format("({})", word_for(kScopes, element.scope));
  if (!element.hints.empty()) text += fmt::format(" hints({})", in_quotes(element.hints));
  return element.guard ? text + " when " + spell(element.guard) : text;
}

std::string Printer::tile(const Selection& selection) {
  const maps::Slice* slice = own_slice(graph_, selection);
  const std::string array = view(slice != nullptr ? graph_[selection.view].parent : selection.view);
  const std::vector<Expr> extents = extents_of(graph_, selection.view);
  std::string subscripts;
  auto next = selection.indices.begin();
  for (uint32_t outer = 0, axis = 0; outer < (slice != nullptr ? slice->starts : extents).size(); ++outer) {
    if (slice != nullptr && !slice->kept[outer]) {
      append(subscripts, index(slice->starts[outer]));
      continue;
    }
    if (std::ranges::binary_search(selection.axes, axis)) {
      append(subscripts, index(*next++));
    } else {
      append(subscripts, slice != nullptr ? index(slice->starts[outer]) : "0");
      subscripts += " +: " + spell(extents[axis], Context::Typed);
    }
    ++axis;
  }
  return fmt::format("{}[{}]", array, subscripts);
}

}  // namespace heddle::text
