#include "runtime/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "narrow.hpp"
#include "runtime/files.hpp"
#include "runtime/npy.hpp"

namespace heddle::runtime {
namespace {

using Entry = Signature::Entry;

template <class Number, class... Format>
std::errc read_whole(std::string_view text, Number& number, Format... format) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, format...);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

std::optional<uint64_t> parse_unsigned(std::string_view text) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  uint64_t number = 0;
  if (read_whole(text.substr(hexadecimal ? 2 : 0), number, hexadecimal ? 16 : 10) != std::errc())
    return std::nullopt;
  return number;
}

std::optional<Scalar> parse_integer(std::string_view text, Type type) {
  const bool negative = text.starts_with('-');
  const std::optional<uint64_t> magnitude = parse_unsigned(text.substr(negative ? 1 : 0));
  const bool is_pattern = text.find_first_of("xX") != std::string_view::npos;
  const uint64_t highest = is_signed(type) && !is_pattern ? mask_of(type) / 2 : mask_of(type);
  const uint64_t lowest = is_signed(type) ? mask_of(type) / 2 + 1 : 0;
  if (!magnitude || *magnitude > (negative ? lowest : highest)) return std::nullopt;
  return Scalar{type, (negative ? -*magnitude : *magnitude) & mask_of(type)};
}

std::optional<Scalar> parse_float(std::string_view text, Type type) {
  // Through a double, a decimal would be rounded twice.
  if (float single = 0; type == f32 && read_whole(text, single) == std::errc())
    return Scalar::of_float(f32, single);
  double number = 0;
  if (read_whole(text, number) != std::errc()) return std::nullopt;
  const Scalar value = Scalar::of_float(type, number);
  if (std::isfinite(number) && !std::isfinite(value.as_float())) return std::nullopt;
  return value;
}

std::optional<Scalar> parse_bool(std::string_view text) {
  if (text == "true" || text == "True" || text == "1") return Scalar{boolean, 1};
  if (text == "false" || text == "False" || text == "0") return Scalar{boolean, 0};
  return std::nullopt;
}

std::string not_packed(const Entry& tensor) {
  return fmt::format("the array of {} has a byte for each element, but {} is packed", tensor.name,
                     name_of(tensor.packed.value_or(tensor.type)));
}

void check_kinds(const Signature& signature, Inputs& inputs) {
  for (auto& [name, input] : inputs) {
    const Entry& parameter = signature.parameters()[signature.index_of(name)];
    const auto refuse = [&](const std::string& why) {
      throw Error(signature.location(parameter.place), why);
    };
    if (parameter.is_tensor == std::holds_alternative<Scalar>(input)) {
      refuse(fmt::format("{} is {}", name,
                         parameter.is_tensor ? "a tensor, not a scalar" : "a scalar, not a tensor"));
    }
    if (auto* scalar = std::get_if<Scalar>(&input)) *scalar = signature.value_for(parameter, *scalar);
    if (auto* array = std::get_if<Array>(&input)) {
      const Type held = parameter.packed.value_or(parameter.type), carrier = carrier_of(held);
      if (parameter.packed && array->is_unpacked) refuse(not_packed(parameter) + ", and travels as uint8");
      if (array->element == carrier) array->element = parameter.type;
      if (array->element == parameter.type) continue;
      refuse(fmt::format("{} is a tensor of {}{}, but its array holds {}", name, name_of(held),
                         carrier != held ? fmt::format(", which travels as uint{}", bits_of(carrier)) : "",
                         name_of(array->element)));
    }
    if (const auto* overlay = std::get_if<Overlay>(&input)) {
      if (!signature.parameters()[signature.index_of(overlay->base)].is_tensor) {
        refuse(fmt::format("{} cannot lie over {}, which is a scalar", name, overlay->base));
      }
      root_of(inputs, name);
    }
  }
}

/// The scalars that are given, and 0 for every other parameter.
std::vector<Scalar> values_of(const Signature& signature, const Inputs& inputs) {
  std::vector<Scalar> values(signature.parameters().size());
  for (const auto& [name, input] : inputs) {
    if (const auto* scalar = std::get_if<Scalar>(&input)) values[signature.index_of(name)] = *scalar;
  }
  return values;
}

/// An extent or a stride of a tensor, and what its array says that it is.
struct Equation {
  Formula formula;
  uint64_t value = 0;
  const Entry* tensor = nullptr;
};

void add_equations(const Signature& signature, const Entry& tensor, const Array& array,
                   std::vector<Equation>& equations) {
  const size_t rank = tensor.extents.size();
  const std::vector<uint64_t> shape = rank == 1 ? std::vector{array.size()} : array.shape;
  if (rank == 0 || shape.size() != rank) return;
  // A shape says nothing about a tensor whose rows are not runs of memory.
  const Formulas& formulas = signature.formulas();
  const Formula last = tensor.strides.back();
  if (!formulas.inputs_of(last).empty() || formulas.evaluate(values_of(signature, {}))[last.index].bits != 1)
    return;

  std::vector<uint32_t> in_extents;
  for (size_t axis = 0; axis < rank; ++axis) {
    equations.push_back({tensor.extents[axis], shape[axis], &tensor});
    std::ranges::copy(formulas.inputs_of(tensor.extents[axis]), std::back_inserter(in_extents));
  }
  uint64_t stride = 1;
  for (size_t axis = rank - 1; axis-- > 0;) {
    stride *= shape[axis + 1];
    const auto is_pitch = [&](uint32_t input) { return std::ranges::count(in_extents, input) == 0; };
    if (std::ranges::any_of(formulas.inputs_of(tensor.strides[axis]), is_pitch)) {
      equations.push_back({tensor.strides[axis], stride, &tensor});
    }
  }
}

/// Solves for one parameter, where the formula is a straight line in it. Only then is the answer the only
/// one. It looks among the multiples of `step`.
std::optional<Scalar> solve(const Signature& signature, const Equation& equation, uint32_t unknown,
                            int64_t step, std::vector<Scalar> values) {
  const Type type = signature.parameters()[unknown].type;
  if (!is_integer(type) || equation.value > INT64_MAX / 32) return std::nullopt;
  const auto at = [&](int64_t x) {
    values[unknown] = Scalar::of_integer(type, x * step);
    return std::clamp(signature.formulas().evaluate(values)[equation.formula.index].as_integer(),
                      INT64_MIN / 32, INT64_MAX / 32);
  };
  const auto wanted = static_cast<int64_t>(equation.value);
  const int64_t slope = at(1) - at(0);
  if (slope == 0) return std::nullopt;
  const int64_t x = (wanted - at(0)) / slope;
  if (at(x) != wanted || at(x - 1) == wanted || at(x + 1) == wanted) return std::nullopt;
  return Scalar::of_integer(type, x * step);
}

/// Adds the scalars that follow from those already known, and says whether there were any.
bool imply_once(const Signature& signature, const std::vector<Equation>& equations, Inputs& inputs) {
  struct Answer {
    Scalar value;
    const Entry* tensor;
  };
  std::map<std::string, Answer> answers;
  const std::vector<Scalar> values = values_of(signature, inputs);
  for (const Equation& equation : equations) {
    std::vector<uint32_t> unknowns = signature.formulas().inputs_of(equation.formula);
    std::erase_if(unknowns, [&](uint32_t i) { return inputs.contains(signature.parameters()[i].name); });
    if (unknowns.size() != 1) continue;
    std::optional<Scalar> value = solve(signature, equation, unknowns.front(), 1, values);
    if (const std::optional<Type> packed = equation.tensor->packed; packed && !value)
      value = solve(signature, equation, unknowns.front(), group_of(*packed).elements, values);
    if (!value) continue;
    const Entry& scalar = signature.parameters()[unknowns.front()];
    const Answer& first = answers.try_emplace(scalar.name, Answer{*value, equation.tensor}).first->second;
    if (first.value == *value) continue;
    throw Error(signature.location(scalar.place),
                fmt::format("the shape of {} implies {} = {}, but that of {} implies {}; say which is meant",
                            first.tensor->name, scalar.name, to_string(first.value), equation.tensor->name,
                            to_string(*value)));
  }
  for (const auto& [name, answer] : answers) inputs.emplace(name, answer.value);
  return !answers.empty();
}

/// A dense tensor's own shape, and else one axis that covers it.
std::vector<uint64_t> shape_to_cover(const Geometry& geometry) {
  if (!geometry.is_row_major()) return {static_cast<uint64_t>(geometry.end)};
  return {geometry.extents.begin(), geometry.extents.end()};
}

/// An array may be larger than its tensor, but not by having the shape of a packed one's elements.
void check_packed(const Signature& signature, const Entry& tensor, const Array& array,
                  const std::vector<Scalar>& values) {
  if (!tensor.packed || array.bytes.empty() || array.shape.empty()) return;
  std::vector<uint64_t> shape = shape_to_cover(signature.geometry(tensor, values));
  if (shape.size() != tensor.extents.size() || shape.empty()) return;
  const uint64_t bytes = shape.back();
  shape.back() = elements_along(*tensor.packed, bytes);
  if (array.shape != shape || shape.back() == bytes) return;
  throw Error(signature.location(tensor.place),
              fmt::format("{}: a row of {} takes {} bytes, with the first element in the lowest bits",
                          not_packed(tensor), shape.back(), bytes));
}

}  // namespace

Scalar parse_scalar(std::string_view text, Type type) {
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  const std::optional<Scalar> value = type == boolean  ? parse_bool(text)
                                      : is_float(type) ? parse_float(digits, type)
                                                       : parse_integer(digits, type);
  if (!value) throw Error(fmt::format("'{}' is not a value of {}", text, name_of(type)));
  return *value;
}

Input parse_tensor(const std::string& text) {
  if (text == "zeros") return Zeros{};
  if (!text.starts_with('@')) return from_npy(read_file(text, max_array_bytes()), text);
  const size_t plus = std::min(text.find('+'), text.size());
  const std::optional<uint64_t> offset = plus == text.size() ? 0 : parse_unsigned(text.substr(plus + 1));
  if (plus < 2 || !offset) throw Error(fmt::format("'{}' is neither @NAME nor @NAME+BYTES", text));
  return Overlay{text.substr(1, plus - 1), *offset};
}

std::pair<std::string, std::string> split_assignment(std::string_view word) {
  const size_t equals = word.find('=');
  if (equals == 0 || equals >= word.size() - 1)
    throw Error(fmt::format("'{}' is not of the form NAME=VALUE", word));
  return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

Inputs parse_inputs(const Signature& signature, std::span<const std::string> words) {
  Inputs inputs;
  for (const std::string& word : words) {
    const auto [name, text] = split_assignment(word);
    const Entry& parameter = signature.parameters()[signature.index_of(name)];
    try {
      if (inputs.contains(name)) throw Error("it is given twice");
      inputs.emplace(name, parameter.is_tensor ? parse_tensor(text) : parse_scalar(text, parameter.type));
    } catch (const Error& error) {
      if (!error.location().file.empty()) throw;
      throw Error(signature.location(parameter.place), fmt::format("for {}, {}", name, error.message()));
    }
  }
  return inputs;
}

Overlay root_of(const Inputs& inputs, const std::string& tensor) {
  Overlay root{tensor};
  for (size_t hops = 0; hops <= inputs.size(); ++hops) {
    const auto input = inputs.find(root.base);
    const auto* overlay = input == inputs.end() ? nullptr : std::get_if<Overlay>(&input->second);
    if (overlay == nullptr) return root;
    root.base = overlay->base;
    if (__builtin_add_overflow(root.offset, overlay->offset, &root.offset)) root.offset = UINT64_MAX;
  }
  throw Error(fmt::format("{} has no memory: the tensors that it lies over go round in a circle", tensor));
}

void imply_scalars(const Signature& signature, Inputs& inputs) {
  check_kinds(signature, inputs);
  std::vector<Equation> equations;
  for (const Entry& parameter : signature.parameters()) {
    const auto input = inputs.find(parameter.name);
    if (input == inputs.end()) continue;
    if (const auto* array = std::get_if<Array>(&input->second))
      add_equations(signature, parameter, *array, equations);
  }
  while (imply_once(signature, equations, inputs)) {
  }
}

void complete(const Signature& signature, Inputs& inputs, uint64_t seed) {
  imply_scalars(signature, inputs);
  for (const Entry& parameter : signature.parameters()) {
    if (parameter.is_tensor || inputs.contains(parameter.name)) continue;
    throw Error(
        signature.location(parameter.place),
        fmt::format("{0} has no value, and no array's shape implies one; add {0}=VALUE", parameter.name));
  }
  const std::vector<Scalar> values = values_of(signature, inputs);
  struct Missing {
    size_t index;
    std::vector<uint64_t> shape;
    uint64_t bytes;
  };
  std::vector<Missing> missing;
  for (size_t i = 0; i < signature.parameters().size(); ++i) {
    const Entry& tensor = signature.parameters()[i];
    const auto given = inputs.find(tensor.name);
    if (given != inputs.end() && !std::holds_alternative<Zeros>(given->second)) {
      if (const auto* array = std::get_if<Array>(&given->second))
        check_packed(signature, tensor, *array, values);
      continue;
    }
    const std::vector<uint64_t> shape = shape_to_cover(signature.geometry(tensor, values));
    missing.push_back({i, shape, bytes_for(tensor.type, shape).value_or(UINT64_MAX)});
  }
  // The largest comes first, so that one which is too large is refused before gigabytes have been filled.
  std::ranges::stable_sort(missing, std::greater{}, &Missing::bytes);
  for (const Missing& each : missing) {
    const Entry& tensor = signature.parameters()[each.index];
    try {
      const uint64_t own_seed = std::rotl(seed, 16) ^ each.index;
      Array array = inputs.contains(tensor.name) ? Array::zeros(tensor.type, each.shape)
                    : tensor.packed              ? Array::random_bytes(each.shape, own_seed)
                                                 : Array::random(tensor.type, each.shape, own_seed);
      inputs[tensor.name] = std::move(array);
    } catch (const Error& error) {
      throw Error(signature.location(tensor.place), error.message());
    }
  }
}

std::string_view name_of(Specialize level) {
  return level == Specialize::None ? "none" : level == Specialize::Alignment ? "alignment" : "values";
}

Specialize specialize_named(std::string_view name) {
  for (const Specialize level : {Specialize::Alignment, Specialize::Values}) {
    if (name == name_of(level)) return level;
  }
  return Specialize::None;
}

Specialization specialization_for(const Inputs& inputs, Specialize level) {
  Specialization known;
  if (level == Specialize::None) return known;
  for (const auto& [name, input] : inputs) {
    const auto* scalar = std::get_if<Scalar>(&input);
    if (scalar != nullptr && level == Specialize::Values) {
      known.values.emplace(name, *scalar);
    } else if (scalar != nullptr ? is_integer(scalar->type) && scalar->bits % 16 == 0
                                 : root_of(inputs, name).offset % 16 == 0) {
      known.multiples_of_16.insert(name);
    }
  }
  return known;
}

}  // namespace heddle::runtime
