#include "heddle/signature.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "heddle/views.hpp"
#include "runtime/overlap.hpp"
#include "runtime/scratch.hpp"

namespace heddle {
namespace {

/// More than any GPU addresses, and little enough that sums of spans cannot overflow.
constexpr int64_t kMaxTensorBytes = int64_t{1} << 57;

bool is_negative(Scalar value) { return is_signed(value.type) && value.as_integer() < 0; }

/// The same number in another type of its kind, if that can hold it.
std::optional<Scalar> exactly_as(Type type, Scalar value) {
  if (is_float(type) && is_float(value.type)) return Scalar::of_float(type, value.as_float());
  if (!is_integer(type) || !is_integer(value.type)) return std::nullopt;
  const Scalar converted = Scalar::of_integer(type, value.as_integer());
  const bool same =
      converted.as_integer() == value.as_integer() && is_negative(converted) == is_negative(value);
  return same ? std::optional(converted) : std::nullopt;
}

/// C++ has no portable 16-bit floats, so their bits travel as u16. A bool or a narrow format may be a u8.
bool may_hold(Type stored, Type wanted) {
  return stored == wanted || (stored == u16 && (wanted == f16 || wanted == bf16)) ||
         (stored == u8 && (wanted == boolean || is_narrow(wanted)));
}

/// Formats only once it is called, and out of line, so that a launch that passes pays nothing for it.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Signature& signature, Place at,
                                                   fmt::format_string<const Parts&...> why,
                                                   const Parts&... parts) {
  throw Error(at.line != 0 ? signature.location(at) : signature.location(), fmt::format(why, parts...));
}

std::string names_of(const std::vector<Signature::Entry>& parameters) {
  std::string names;
  for (const Signature::Entry& parameter : parameters) names += (names.empty() ? "" : ", ") + parameter.name;
  return names;
}

Signature::Entry entry_for(const Graph& graph, const Parameter& parameter, Formulas& formulas) {
  Signature::Entry entry{
      .name = parameter.name, .type = parameter.type, .place = parameter.place, .offset = parameter.offset};
  if (!parameter.tensor) return entry;
  const Buffer& buffer = graph[parameter.tensor];
  const View& whole = graph[buffer.view];
  entry.type = whole.element;
  entry.is_tensor = true;
  entry.alignment = std::max(buffer.alignment, size_of(whole.element));
  entry.noalias = buffer.noalias;
  entry.packed = buffer.packed;
  if (buffer.extent != Buffer::Extent::Declared) return entry;
  for (const Expr extent : extents_of(graph, buffer.view))
    entry.extents.push_back(formulas.add(graph, extent));
  for (const Expr stride : std::get<maps::Strided>(graph[whole.map].how).strides) {
    entry.strides.push_back(formulas.add(graph, stride));
  }
  return entry;
}

[[noreturn, gnu::cold]] void refuse_argument(const Signature& signature, const Signature::Entry& parameter,
                                             const Argument& argument) {
  const auto wanted =
      fmt::format("{} is a {} of {}", parameter.name, parameter.is_tensor ? "tensor" : "scalar",
                  name_of(parameter.packed.value_or(parameter.type)));
  if (const auto* given = std::get_if<Scalar>(&argument.value)) {
    refuse(signature, parameter.place, "{}, but was given the {} {}", wanted, name_of(given->type),
           to_string(*given));
  }
  const std::optional<Type> element = std::get<DevicePointer>(argument.value).element;
  if (parameter.is_tensor && element)
    refuse(signature, parameter.place, "{}, but was given elements of {}", wanted, name_of(*element));
  refuse(signature, parameter.place, "{}, but was given a pointer", wanted);
}

[[gnu::always_inline]] inline Scalar value_for(const Signature& signature, const Signature::Entry& parameter,
                                               const Argument& argument) {
  if (const auto* pointer = std::get_if<DevicePointer>(&argument.value)) {
    if (parameter.is_tensor && (!pointer->element || may_hold(*pointer->element, parameter.type)))
      return {u64, pointer->address};
  } else if (!parameter.is_tensor) {
    const auto& given = std::get<Scalar>(argument.value);
    if (given.type == parameter.type) return {given.type, given.bits};
    if (const std::optional<Scalar> value = exactly_as(parameter.type, given)) return *value;
  }
  refuse_argument(signature, parameter, argument);
}

[[noreturn, gnu::cold]] void refuse_value(const Signature& signature, const Signature::Entry& parameter,
                                          const Scalar& value) {
  const std::string given = parameter.is_tensor ? fmt::format("at {:#x}", value.bits) : to_string(value);
  const bool differs = parameter.only_value && *parameter.only_value != value;
  refuse(signature, parameter.place, "{} is {}, but the kernel was specialised for {}", parameter.name, given,
         differs ? to_string(*parameter.only_value) : "a multiple of 16");
}

/// By reference, because to copy a Scalar whose type has just been stored stalls the processor.
inline void check_specialization(const Signature& signature, const Signature::Entry& parameter,
                                 const Scalar& value) {
  if ((parameter.only_value && parameter.only_value->bits != value.bits) ||
      (parameter.multiple_of_16 && value.bits % 16 != 0))
    refuse_value(signature, parameter, value);
}

Binding binding_of(std::vector<Scalar> values, const LaunchShape& shape) {
  return {std::move(values), shape.grid[0] != 0 ? std::optional(shape.grid) : std::nullopt, shape.threads,
          shape.shared_bytes};
}

}  // namespace

/// The checks of one launch that need its formulas.
class Signature::Checker {
 public:
  Checker(const Signature& signature, std::span<const Scalar> values)
      : signature_(signature), values_(values), results_(signature.formulas_.size()) {
    signature.formulas_.evaluate(values, *results_);
  }

  void check_assumptions() const {
    for (const Condition& assumption : signature_.assumptions_) {
      if (result(assumption.holds) == 0) refuse_assumption(assumption);
    }
  }

  void check_memory(const Entry& tensor, const DevicePointer& pointer) const {
    const auto [first, end] = reach_of(tensor);
    if ((pointer.address & (tensor.alignment - 1)) != 0) {
      refuse(signature_, tensor.place, "{} must be aligned to {} bytes, but is at {:#x}", tensor.name,
             tensor.alignment, pointer.address);
    }
    const AddressRange room = pointer.allocation.value_or(AddressRange{0, UINT64_MAX});
    const uint64_t before = pointer.address > room.begin ? pointer.address - room.begin : 0;
    const uint64_t after =
        pointer.address >= room.begin && pointer.address < room.end ? room.end - pointer.address : 0;
    if (static_cast<uint64_t>(end) > after)
      refuse(signature_, tensor.place, "{} needs {} bytes, but its buffer has {}", spell(tensor),
             int64_t{end}, uint64_t{after});
    if (static_cast<uint64_t>(-first) > before) {
      refuse(signature_, tensor.place,
             "the strides of {} reach {} bytes before its address, but its buffer has {}", tensor.name,
             -first, uint64_t{before});
    }
  }

  void check_noalias(size_t tensor) const {
    const std::vector<Entry>& all = signature_.parameters_;
    const AddressRange own = bounds_of(tensor);
    for (size_t other = 0; other < all.size(); ++other) {
      if (other == tensor || !all[other].is_tensor) continue;
      const AddressRange theirs = bounds_of(other);
      if (own.end <= theirs.begin || theirs.end <= own.begin || !may_overlap(tensor, other)) continue;
      refuse(signature_, all[tensor].place, "{} is noalias, but overlaps {}", all[tensor].name,
             all[other].name);
    }
  }

  Dim3 grid() const {
    std::array<uint64_t, 3> counts{1, 1, 1};
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      const Formula formula = signature_.grid_[axis];
      if (!formula) continue;
      const int64_t count = result(formula);
      if (count == 0 || (count < 0 && is_signed(signature_.formulas_.type_of(formula)))) return {};
      counts[axis] = count;
    }
    Dim3 grid{};
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      if (counts[axis] > INT32_MAX) {
        refuse(signature_, {}, "the grid has {} workgroups along {}, and `group` counts to {}",
               uint64_t{counts[axis]}, char{"xyz"[axis]}, INT32_MAX);
      }
      grid[axis] = static_cast<uint32_t>(counts[axis]);
    }
    return grid;
  }

  Geometry geometry(const Entry& tensor) const {
    const auto [first, end] = reach_of(tensor);
    Geometry geometry{extents_of(tensor), {}, first / size_of(tensor.type), end / size_of(tensor.type)};
    for (const Formula stride : tensor.strides) geometry.strides.push_back(result(stride));
    return geometry;
  }

 private:
  /// In bytes from a tensor's address.
  struct Reach {
    int64_t first, end;
  };

  int64_t result(Formula formula) const { return (*results_)[formula.index]; }

  [[gnu::always_inline]] Reach reach_of(const Entry& tensor) const {
    const int shift = std::countr_zero(size_of(tensor.type));
    const int64_t limit = kMaxTensorBytes >> shift;
    Reach reach{0, 1};
    bool wraps = false;
    for (size_t axis = 0; axis < tensor.extents.size(); ++axis) {
      const int64_t extent = result(tensor.extents[axis]);
      if (extent <= 0) return {0, 0};
      int64_t step = 0;
      wraps |= __builtin_mul_overflow(extent - 1, result(tensor.strides[axis]), &step);
      wraps |= step < 0 ? __builtin_add_overflow(reach.first, step, &reach.first)
                        : __builtin_add_overflow(reach.end, step, &reach.end);
    }
    if (wraps || reach.end > limit + reach.first)
      refuse(signature_, tensor.place, "{} is larger than any address space", spell(tensor));
    return {reach.first * (1 << shift), reach.end << shift};
  }

  AddressRange bounds_of(size_t tensor) const {
    const auto [first, end] = reach_of(signature_.parameters_[tensor]);
    return {values_[tensor].bits + first, values_[tensor].bits + end};
  }

  bool may_overlap(size_t a, size_t b) const {
    const Entry &left = signature_.parameters_[a], &right = signature_.parameters_[b];
    return runtime::may_overlap({values_[a].bits, size_of(left.type), geometry(left)},
                                {values_[b].bits, size_of(right.type), geometry(right)});
  }

  std::vector<int64_t> extents_of(const Entry& tensor) const {
    std::vector<int64_t> extents;
    extents.reserve(tensor.extents.size());
    for (const Formula extent : tensor.extents) extents.push_back(std::max<int64_t>(result(extent), 0));
    return extents;
  }

  [[gnu::cold]] std::string spell(const Entry& tensor) const {
    return fmt::format("{}[{}]{}", tensor.name, fmt::join(extents_of(tensor), ", "),
                       tensor.packed ? " (whose packed axis counts bytes)" : "");
  }

  [[noreturn, gnu::cold]] void refuse_assumption(const Condition& assumption) const {
    std::string values;
    for (const uint32_t input : signature_.formulas_.inputs_of(assumption.holds)) {
      values += fmt::format("{} {} = {}", values.empty() ? ", with" : ",", signature_.parameters_[input].name,
                            to_string(values_[input]));
    }
    if (!assumption.otherwise.empty()) values += ": " + assumption.otherwise;
    refuse(signature_, assumption.place, "the launch breaks this assumption{}", values);
  }

  const Signature& signature_;
  std::span<const Scalar> values_;
  runtime::Scratch<int64_t, runtime::kUsualFormulas> results_;
};

bool Geometry::is_row_major() const {
  if (empty()) return true;
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (extents[axis] != 1 && strides[axis] != stride) return false;
    stride *= extents[axis];
  }
  return true;
}

Signature::Signature(const Graph& graph, const Specialization& known)
    : name_(graph.name),
      file_(graph.file),
      place_(graph.place),
      threads_(graph.threads),
      foreign_(graph.foreign) {
  for (const Parameter& parameter : graph.parameters) {
    if (!parameter.definition) parameters_.push_back(entry_for(graph, parameter, formulas_));
  }
  for (const auto& [name, value] : known.values) {
    Entry& parameter = parameters_[index_of(name)];
    parameter.only_value = value_for(parameter, value);
  }
  for (const std::string& name : known.multiples_of_16) parameters_[index_of(name)].multiple_of_16 = true;
  for (const Assumption& assumption : graph.assumptions) {
    assumptions_.push_back(
        {formulas_.add(graph, assumption.condition), assumption.place, assumption.otherwise});
  }
  for (size_t axis = 0; axis < grid_.size(); ++axis) {
    if (graph.grid[axis] && !foreign_) grid_[axis] = formulas_.add(graph, graph.grid[axis]);
  }
}

uint32_t Signature::index_of(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters_, parameter, &Entry::name);
  if (found == parameters_.end())
    refuse(*this, {}, "{} has no parameter '{}'; it takes ({})", name_, parameter, names_of(parameters_));
  return static_cast<uint32_t>(found - parameters_.begin());
}

Geometry Signature::geometry(const Entry& tensor, std::span<const Scalar> values) const {
  return Checker(*this, values).geometry(tensor);
}

Scalar Signature::value_for(const Entry& parameter, const Argument& argument) const {
  return heddle::value_for(*this, parameter, argument);
}

LaunchShape Signature::check(std::span<const Argument> arguments, std::span<Scalar> values) const {
  if (foreign_) refuse(*this, {}, "the launch of {} must give its grid and its threads", name_);
  if (arguments.size() != parameters_.size()) {
    refuse(*this, {}, "{} takes {} arguments ({}), but was given {}", name_, parameters_.size(),
           names_of(parameters_), arguments.size());
  }
  bool any_noalias = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Entry& parameter = parameters_[i];
    values[i] = heddle::value_for(*this, parameter, arguments[i]);
    check_specialization(*this, parameter, values[i]);
    any_noalias |= parameter.noalias;
  }
  const Checker checker(*this, values);
  checker.check_assumptions();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* pointer = std::get_if<DevicePointer>(&arguments[i].value))
      checker.check_memory(parameters_[i], *pointer);
  }
  for (size_t i = 0; any_noalias && i < arguments.size(); ++i) {
    if (parameters_[i].noalias) checker.check_noalias(i);
  }
  return {checker.grid(), threads_};
}

LaunchShape Signature::check(const LaunchShape& shape, std::span<const std::span<const std::byte>> arguments,
                             std::span<Scalar> values) const {
  if (!foreign_) refuse(*this, {}, "{} states its own grid and threads", name_);
  const std::vector<Foreign::Declared>& declared = foreign_->parameters;
  if (arguments.size() != declared.size())
    refuse(*this, {}, "{} takes {} arguments, but was given {}", name_, declared.size(), arguments.size());
  size_t size = 0;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (arguments[i].size() != declared[i].bytes) {
      refuse(*this, {}, "arg{} of {} takes {} bytes, but was given {}", size_t{i}, name_, declared[i].bytes,
             arguments[i].size());
    }
    size = std::max(size, size_t{declared[i].offset} + declared[i].bytes);
  }
  const runtime::Scratch<std::byte, runtime::kUsualArgumentBytes> bytes(size);
  std::ranges::fill(*bytes, std::byte{0});
  for (size_t i = 0; i < declared.size(); ++i)
    std::ranges::copy(arguments[i], bytes->data() + declared[i].offset);
  check_threads(shape.threads);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Entry& parameter = parameters_[i];
    values[i] = {parameter.is_tensor ? u64 : parameter.type};
    if (uint64_t{parameter.offset} + size_of(values[i].type) > size)
      refuse(*this, parameter.place, "{} lies past the declared parameters", parameter.name);
    std::memcpy(&values[i].bits, bytes->data() + parameter.offset, size_of(values[i].type));
    check_specialization(*this, parameter, values[i]);
  }
  if (std::ranges::max(shape.grid) > INT32_MAX)
    refuse(*this, {}, "a grid has at most {} workgroups along each axis", INT32_MAX);
  return {std::ranges::min(shape.grid) != 0 ? shape.grid : Dim3{}, shape.threads, shape.shared_bytes};
}

Binding Signature::bind(std::span<const Argument> arguments) const {
  std::vector<Scalar> values(parameters_.size());
  const LaunchShape shape = check(arguments, values);
  return binding_of(std::move(values), shape);
}

Binding Signature::bind(const LaunchShape& shape,
                        std::span<const std::span<const std::byte>> arguments) const {
  std::vector<Scalar> values(parameters_.size());
  const LaunchShape checked = check(shape, arguments, values);
  return binding_of(std::move(values), checked);
}

void Signature::check_threads(const Dim3& threads) const {
  const std::optional<uint32_t> most = foreign_ ? foreign_->most_threads : std::nullopt;
  const auto spell = [](const Dim3& sizes) { return fmt::to_string(fmt::join(sizes, " x ")); };
  if (!most && threads != threads_)
    refuse(*this, {}, "{} needs {} threads, not {}", name_, spell(threads_), spell(threads));
  if (most && (std::ranges::min(threads) == 0 || !std::ranges::equal(threads, threads_, std::less_equal{}) ||
               threads[0] * threads[1] * threads[2] > *most)) {
    refuse(*this, {}, "{} takes 1 to {} threads, within {}, not {}", name_, *most, spell(threads_),
           spell(threads));
  }
}

}  // namespace heddle
