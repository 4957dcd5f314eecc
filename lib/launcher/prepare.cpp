// Writes what Signature::check and ArgumentLayout::pack do for one kernel as straight C++, in the same order.
// Parameter i has the value `pi`. Each formula becomes one constant: `s` and its position for those of the
// signature, and `d` for those of the layout, which only a launch with something to do works out.
#include "launcher/prepare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "contract/cpp_text.hpp"
#include "runtime/parts.hpp"

namespace heddle::launcher {
namespace {

using runtime::FormulaStep;
using runtime::FormulaSteps;

// In these patterns {a}, {b} and {c} are the operands, and {width} is the first one's bits.

std::string_view on_integers(Op op) {
  switch (op) {
    case Op::Neg: return "-wide({a})";
    case Op::Not: return "~wide({a})";
    case Op::Abs: return "std::max(wide({a}), -wide({a}))";
    case Op::Popcount: return "__builtin_popcountll(bits_of({a}))";
    case Op::Clz: return "{width} - bits_needed(bits_of({a}))";
    case Op::Magic: return "magic(bits_of({a}), {width})";
    case Op::Add: return "bits_of({a}) + bits_of({b})";
    case Op::Sub: return "bits_of({a}) - bits_of({b})";
    case Op::Mul: return "bits_of({a}) * bits_of({b})";
    case Op::Fma: return "bits_of({a}) * bits_of({b}) + bits_of({c})";
    case Op::MulHi: return "UnsignedWide(wide({a})) * UnsignedWide(wide({b})) >> {width}";
    case Op::Div: return "quotient(wide({a}), wide({b}))";
    case Op::Rem: return "left_over(wide({a}), wide({b}))";
    case Op::CeilDiv: return "ceiling(wide({a}), wide({b}))";
    case Op::Min: return "std::min({a}, {b})";
    case Op::Max: return "std::max({a}, {b})";
    case Op::And: return "bits_of({a}) & bits_of({b})";
    case Op::Or: return "bits_of({a}) | bits_of({b})";
    case Op::Xor: return "bits_of({a}) ^ bits_of({b})";
    case Op::Shl: return "bits_of({a}) << bits_of({b}) % {width}";
    case Op::Shr: return "wide({a}) >> bits_of({b}) % {width}";
    case Op::Eq: return "wide({a}) == wide({b})";
    case Op::Ne: return "wide({a}) != wide({b})";
    case Op::Lt: return "wide({a}) < wide({b})";
    case Op::Le: return "wide({a}) <= wide({b})";
    default: return {};
  }
}

std::string_view on_floats(Op op) {
  switch (op) {
    case Op::Add: return "real({a}) + real({b})";
    case Op::Sub: return "real({a}) - real({b})";
    case Op::Mul: return "real({a}) * real({b})";
    case Op::Div: return "real({a}) / real({b})";
    case Op::Rem: return "std::fmod(real({a}), real({b}))";
    case Op::Min: return "extreme(false, real({a}), real({b}))";
    case Op::Max: return "extreme(true, real({a}), real({b}))";
    case Op::Fma: return "fused(real({a}), real({b}), real({c}), {width} != 64)";
    case Op::Floor: return "std::floor(real({a}))";
    case Op::Ceil: return "std::ceil(real({a}))";
    case Op::Round: return "std::nearbyint(real({a}))";
    case Op::Sqrt: return "std::sqrt(real({a}))";
    case Op::Rsqrt:
    case Op::NativeRsqrt: return "1 / std::sqrt(real({a}))";
    case Op::Exp: return "std::exp(real({a}))";
    case Op::Exp2:
    case Op::NativeExp2: return "std::exp2(real({a}))";
    case Op::Log: return "std::log(real({a}))";
    case Op::Log2:
    case Op::NativeLog2: return "std::log2(real({a}))";
    case Op::Log1p: return "std::log1p(real({a}))";
    case Op::Erf: return "std::erf(real({a}))";
    case Op::Sin: return "std::sin(real({a}))";
    case Op::Cos: return "std::cos(real({a}))";
    case Op::Tanh: return "std::tanh(real({a}))";
    case Op::Eq: return "real({a}) == real({b})";
    case Op::Ne: return "real({a}) != real({b})";
    case Op::Lt: return "real({a}) < real({b})";
    case Op::Le: return "real({a}) <= real({b})";
    default: return {};
  }
}

/// It also uses {type}, which is the result's.
std::string pattern_for(Op op, Type operand) {
  if (op == Op::Select) return "{a} ? {b} : {c}";
  if (op == Op::Convert) return "converted<{type}>({a})";
  if (op == Op::Bitcast) return "with_bits<{type}>(bits_of({a}))";
  const bool are_floats = is_float(operand);
  if (are_floats && op == Op::Neg) return "with_bits<{type}>(bits_of({a}) ^ uint64_t(1) << ({width} - 1))";
  if (are_floats && op == Op::Abs) return "with_bits<{type}>(bits_of({a}) & UINT64_MAX >> (65 - {width}))";
  const std::string_view value = are_floats ? on_floats(op) : on_integers(op);
  if (value.empty())
    throw InternalError(fmt::format("a header cannot work out {} of {}", name_of(op), name_of(operand)));
  if (is_comparison(op)) return std::string(value);
  return fmt::format("{}<{{type}}>({})", are_floats ? "rounded" : "with_bits", value);
}

std::string value_of(const FormulaStep& step, const FormulaSteps& all, char prefix) {
  const std::string type = cpp::type_of(step.type);
  if (step.op == Op::Parameter) return fmt::format("p{}", step.payload);
  if (step.op == Op::Constant) return fmt::format("with_bits<{}>({:#x}U)", type, step.payload);
  const auto operand = [&](size_t i) { return fmt::format("{}{}", prefix, step.operands[i]); };
  const Type first = all[step.operands[0]].type;
  return fmt::format(fmt::runtime(pattern_for(step.op, first)), fmt::arg("a", operand(0)),
                     fmt::arg("b", operand(1)), fmt::arg("c", operand(2)), fmt::arg("type", type),
                     fmt::arg("width", bits_of(first)));
}

class Writer {
 public:
  explicit Writer(const Kernel& kernel)
      : kernel_(kernel),
        signature_(runtime::parts_of(kernel.signature)),
        given_(parameters_of(kernel.signature)) {}

  std::string write() && {
    line("const Declaration kernel{};", declaration({}, signature_.name));
    signature_.foreign ? check_foreign() : check_own();
    line("if (shape.is_empty()) return shape;");
    line("check_limits(kernel, shape, {}, {}, {}U);", cpp::quoted(kernel_.target.name),
         kernel_.target.family == Target::Family::Ptx, kernel_.target.most_groups_along_y_and_z);
    evaluate(runtime::steps_of(kernel_.layout.formulas), 'd');
    for (const ArgumentLayout::Slot& slot : kernel_.layout.slots)
      line("packed.put({}, d{});  // {}", slot.offset, slot.value.index, cpp::quoted(slot.name));
    line("return shape;");
    return std::move(text_);
  }

 private:
  template <class... Parts>
  void line(fmt::format_string<Parts...> pattern, Parts&&... parts) {
    text_ += fmt::format("  {}\n", fmt::format(pattern, std::forward<Parts>(parts)...));
  }

  std::string declaration(Place at, std::string_view name) const {
    const Error nothing(at.line != 0 ? kernel_.signature.location(at) : kernel_.signature.location(), "");
    return fmt::format("{{{}, {}}}", cpp::quoted(nothing.what()), cpp::quoted(name));
  }

  void evaluate(const FormulaSteps& steps, char prefix) {
    for (size_t i = 0; i < steps.size(); ++i) {
      line("[[maybe_unused]] const {} {}{} = {};", cpp::type_of(steps[i].type), prefix, i,
           value_of(steps[i], steps, prefix));
    }
  }

  /// `value` is an expression of its type.
  void take_parameter(size_t i, const std::string& value) {
    const Signature::Entry& parameter = signature_.parameters[i];
    line("[[maybe_unused]] const Declaration declared{}{};", i, declaration(parameter.place, parameter.name));
    line("[[maybe_unused]] const auto p{} = {};", i, value);
    const std::string given =
        fmt::format(fmt::runtime(parameter.is_tensor ? "\"at \" + address_text(p{})" : "text_of(p{})"), i);
    if (const std::optional<Scalar>& only = parameter.only_value) {
      line("if (bits_of(p{0}) != {1:#x}U) refuse_value(declared{0}, {2}, \"{3}\");", i, only->bits, given,
           to_string(*only));
    }
    if (parameter.multiple_of_16)
      line("if (bits_of(p{0}) % 16 != 0) refuse_value(declared{0}, {1}, \"a multiple of 16\");", i, given);
  }

  void check_own() {
    for (size_t i = 0; i < signature_.parameters.size(); ++i) {
      const Signature::Entry& parameter = signature_.parameters[i];
      const std::string& name = given_[i].name;
      take_parameter(i, parameter.is_tensor          ? name + ".address"
                        : is_integer(parameter.type) ? fmt::format("{}.value_for(declared{})", name, i)
                                                     : name);
    }
    evaluate(signature_.formulas, 's');
    for (const auto& [holds, place, otherwise] : signature_.assumptions)
      check_assumption(holds, place, otherwise);
    check_tensors();
    std::vector<std::string> counts;
    counts.reserve(signature_.grid.size());
    for (const Formula count : signature_.grid)
      counts.push_back(count ? fmt::format("wide(s{})", count.index) : "1");
    line("const Shape shape{{checked_grid(kernel, {{{}}}), {{{}}}}};", fmt::join(counts, ", "),
         fmt::join(signature_.threads, ", "));
  }

  void check_assumption(Formula holds, Place place, const std::string& otherwise) {
    std::string values;
    for (const uint32_t input : kernel_.signature.formulas().inputs_of(holds)) {
      const std::string words =
          fmt::format("{} {} = ", values.empty() ? ", with" : ",", signature_.parameters[input].name);
      values += fmt::format(" + {} + text_of(p{})", cpp::quoted(words), input);
    }
    if (!otherwise.empty()) values += " + " + cpp::quoted(": " + otherwise);
    line("if (!s{}) Declaration{}.refuse(std::string(\"the launch breaks this assumption\"){});", holds.index,
         declaration(place, ""), values);
  }

  void check_tensors() {
    std::vector<std::string> all;
    for (size_t i = 0; i < signature_.parameters.size(); ++i) {
      const Signature::Entry& tensor = signature_.parameters[i];
      if (!tensor.is_tensor) continue;
      std::string axes;
      for (size_t axis = 0; axis < tensor.extents.size(); ++axis) {
        axes += fmt::format("{}contract::Axis{{int64_t(s{}), int64_t(s{})}}", axis == 0 ? "" : ", ",
                            tensor.strides[axis].index, tensor.extents[axis].index);
      }
      line("const std::array<contract::Axis, {}> axes{}{{{}}};", tensor.extents.size(), i, axes);
      line("const Placed tensor{0}(declared{0}, {1}, axes{0}, {2});", i, given_[i].name, tensor.alignment);
      all.push_back(fmt::format("&tensor{}", i));
    }
    if (std::ranges::none_of(signature_.parameters, &Signature::Entry::noalias)) return;
    line("const std::array<const Placed*, {}> tensors{{{}}};", all.size(), fmt::join(all, ", "));
    for (size_t i = 0; i < signature_.parameters.size(); ++i) {
      const Signature::Entry& tensor = signature_.parameters[i];
      if (tensor.is_tensor && tensor.noalias) line("tensor{}.check_noalias(tensors);", i);
    }
  }

  void check_foreign() {
    const Foreign& foreign = signature_.foreign.value();
    line("[[maybe_unused]] Layout given;");
    for (size_t i = 0; i < foreign.parameters.size(); ++i)
      if (foreign.parameters[i].bytes != 0) line("given.put({}, arg{});", foreign.parameters[i].offset, i);
    line("check_shape(kernel, shape, {{{}}}, {});", fmt::join(signature_.threads, ", "),
         foreign.most_threads.value_or(0));
    for (size_t i = 0; i < signature_.parameters.size(); ++i) {
      const Signature::Entry& field = signature_.parameters[i];
      take_parameter(i, fmt::format("given.get<{}>({})", cpp::type_of(field.is_tensor ? u64 : field.type),
                                    field.offset));
    }
  }

  const Kernel& kernel_;
  runtime::SignatureParts signature_;
  std::vector<CppParameter> given_;
  std::string text_;
};

}  // namespace

std::vector<CppParameter> parameters_of(const Signature& signature) {
  std::vector<CppParameter> all;
  if (const std::optional<Foreign>& foreign = signature.foreign()) {
    all.push_back({"const Shape&", "shape"});
    for (const Foreign::Declared& declared : foreign->parameters)
      all.push_back({fmt::format("const Sized<{}>&", declared.bytes), fmt::format("arg{}", all.size() - 1)});
    return all;
  }
  for (const Signature::Entry& parameter : signature.parameters()) {
    const char* form = parameter.is_tensor ? "Tensor<{}>" : is_integer(parameter.type) ? "Integer<{}>" : "{}";
    all.push_back({fmt::format(fmt::runtime(form), cpp::type_of(parameter.type)),
                   cpp::name_of_parameter(parameter.name, all.size())});
  }
  return all;
}

std::string body_of_prepare(const Kernel& kernel) { return Writer(kernel).write(); }

}  // namespace heddle::launcher
