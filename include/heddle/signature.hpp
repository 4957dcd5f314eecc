// What a launch must give a kernel, and the conditions that it must meet.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "heddle/graph.hpp"
#include "heddle/transforms.hpp"

namespace heddle {

template <class T>
concept KernelNumber = std::integral<T> || std::same_as<T, float> || std::same_as<T, double>;

/// The kernel type that a C++ number stands for.
template <KernelNumber T>
constexpr Type type_for() {
  if (std::same_as<T, bool>) return boolean;
  if (std::floating_point<T>) return sizeof(T) == sizeof(float) ? f32 : f64;
  constexpr Type kSigned[] = {i8, i16, i32, i64}, kUnsigned[] = {u8, u16, u32, u64};
  return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
}

/// The same for elements of any type; none for those that say nothing, such as void or a class.
template <class T>
constexpr std::optional<Type> element_type_for() {
  if constexpr (KernelNumber<std::remove_cv_t<T>>) return type_for<std::remove_cv_t<T>>();
  return std::nullopt;
}

/// The addresses from `begin` up to, but not including, `end`.
struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// A tensor's address on the device. A launch checks whatever else is known of it.
struct DevicePointer {
  uint64_t address = 0;
  std::optional<Type> element;
  std::optional<AddressRange> allocation;
  /// Whose memory it is, if no GPU's: all simulators hand out the same addresses.
  const void* simulator = nullptr;
};

/// One value of a launch. An integer serves any integer parameter that can hold it, and a float serves any
/// float parameter, rounding once.
struct Argument {
  Argument(Scalar scalar) : value(scalar) {}
  Argument(DevicePointer pointer) : value(pointer) {}
  Argument(std::nullptr_t) : value(DevicePointer{}) {}
  Argument(float number) : value(Scalar{f32, std::bit_cast<uint32_t>(number)}) {}
  Argument(double number) : value(Scalar{f64, std::bit_cast<uint64_t>(number)}) {}
  template <std::integral T>
  Argument(T number) : value(Scalar{type_for<T>(), static_cast<uint64_t>(number) & mask_of(type_for<T>())}) {}
  /// A pointer to device memory that the caller owns.
  template <class T>
  Argument(T* pointer)
      : value(DevicePointer{reinterpret_cast<uintptr_t>(pointer), element_type_for<T>(), {}}) {}

  std::variant<Scalar, DevicePointer> value;
};

using Formula = Id<struct FormulaTag>;

/// Launch-time expressions, copied out of their graph into a list that one sweep evaluates.
class Formulas {
 public:
  /// Derived arguments and `groups` give way to their definitions, so only the caller's parameters remain.
  Formula add(const Graph& graph, Expr e);
  /// The value of every formula, by its index.
  std::vector<Scalar> evaluate(std::span<const Scalar> parameters) const;
  /// The same with no allocation, into `size()` results. A signed integer is extended by its sign.
  void evaluate(std::span<const Scalar> parameters, std::span<int64_t> results) const;
  size_t size() const { return steps_.size(); }
  Type type_of(Formula formula) const { return steps_[formula.index].type; }
  /// The parameters that a formula uses, in order.
  std::vector<uint32_t> inputs_of(Formula formula) const;

 private:
  struct Step {
    Op op = Op::Constant;
    Type type = i32;
    std::array<uint32_t, 3> operands{};
    uint64_t payload = 0;
    // `push` works these out from the rest, to save time at each launch.
    Type operand = i32;
    bool is_plain = false;  // the host's 64-bit integers can do it
    uint64_t mask = 0, sign = 0;
  };
  struct Copier;

  void push(Step step);

  std::vector<Step> steps_;
};

/// A tensor's extents and strides for given scalars, in elements. A negative extent counts as 0.
struct Geometry {
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  int64_t first = 0;  // the lowest offset of an element; negative only with a negative stride
  int64_t end = 0;    // one past the highest; equal to `first` for an empty tensor

  bool empty() const { return first == end; }
  bool is_row_major() const;
};

/// What the launch of a foreign kernel chooses, as CUDA's `<<<grid, threads, shared_bytes>>>` does.
struct LaunchShape {
  Dim3 grid = {1, 1, 1};
  Dim3 threads = {1, 1, 1};
  uint32_t shared_bytes = 0;
};

/// A launch that has passed its checks.
struct Binding {
  std::vector<Scalar> values;  // of each parameter; a tensor's is its address
  std::optional<Dim3> grid;    // none where there is nothing to do
  Dim3 threads = {1, 1, 1};
  uint32_t shared_bytes = 0;  // beyond what the code asks for
};

class Signature {
 public:
  struct Entry {
    std::string name;
    Type type = i32;  // of the scalar, or of the tensor's elements
    Place place;
    bool is_tensor = false;
    std::vector<Formula> extents;
    std::vector<Formula> strides;
    uint32_t alignment = 1;
    bool noalias = false;
    // What the kernel was specialised for.
    std::optional<Scalar> only_value;
    bool multiple_of_16 = false;
    uint32_t offset = 0;  // of a foreign kernel's, in the argument bytes
    /// What a tensor of u8 holds, if that is a packed type. Its extents and strides count bytes.
    std::optional<Type> packed;
  };

  /// The kernel as it is declared, and narrowed to the launches that `known` describes.
  explicit Signature(const Graph& graph, const Specialization& known = {});

  const std::string& name() const { return name_; }
  /// The most along each axis, where the launch chooses.
  const Dim3& threads() const { return threads_; }
  const std::optional<Foreign>& foreign() const { return foreign_; }
  /// The parameters that the caller gives.
  const std::vector<Entry>& parameters() const { return parameters_; }
  const Formulas& formulas() const { return formulas_; }
  Location location() const { return location(place_); }
  Location location(Place at) const { return {file_, at.line, at.column}; }
  /// Throws an Error that lists the choices.
  uint32_t index_of(std::string_view parameter) const;

  /// An argument in its parameter's type. Throws if it cannot serve.
  Scalar value_for(const Entry& parameter, const Argument& argument) const;
  /// For these values of the parameters. Throws for a tensor that no address space could hold.
  Geometry geometry(const Entry& tensor, std::span<const Scalar> values) const;

  /// Checks a launch against all that is declared, and throws an Error for the first condition that it
  /// breaks.
  Binding bind(std::span<const Argument> arguments) const;
  /// For a foreign kernel, which takes the bytes of each parameter that it declares.
  Binding bind(const LaunchShape& shape, std::span<const std::span<const std::byte>> arguments) const;
  /// Throws if the kernel cannot run in workgroups of this size.
  void check_threads(const Dim3& threads) const;

 private:
  friend class LoadedKernel;
  class Checker;
  struct Condition {
    Formula holds;
    Place place;
    std::string otherwise;
  };

  // As `bind`, with no allocation. They fill `values`, and give a grid of zeros if there is nothing to do.
  LaunchShape check(std::span<const Argument> arguments, std::span<Scalar> values) const;
  LaunchShape check(const LaunchShape& shape, std::span<const std::span<const std::byte>> arguments,
                    std::span<Scalar> values) const;

  std::string name_;
  std::string file_;
  Place place_;
  Dim3 threads_;
  std::optional<Foreign> foreign_;
  Formulas formulas_;
  std::vector<Entry> parameters_;
  std::vector<Condition> assumptions_;
  std::array<Formula, 3> grid_;
};

/// The bytes that a kernel's code reads its arguments from. Those that it does not read have no slot.
struct ArgumentLayout {
  struct Slot {
    std::string name;
    Type type = i32;
    uint32_t offset = 0;
    Formula value;
  };

  std::vector<Slot> slots;
  uint32_t bytes = 0;
  Formulas formulas;
  /// Of each parameter that the code declares, which may hold any number of slots.
  std::vector<uint32_t> starts;
  /// The starts of the parameters that are tensor maps. `pack` leaves a description of the tensor in each,
  /// which a device has its driver encode.
  std::vector<uint32_t> tensor_maps;

  std::vector<std::byte> pack(const Binding& binding) const;
  /// The same with no allocation, from a binding's values into `bytes` bytes.
  void pack(std::span<const Scalar> values, std::span<std::byte> packed) const;
};

}  // namespace heddle
