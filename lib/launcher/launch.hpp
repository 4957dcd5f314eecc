// The arguments of a generated launcher, and its checks. They are those of runtime/signature.cpp, word for
// word, and the tests hold the two together.
#pragma once

#include <array>
#include <stdexcept>
#include <vector>

#include "contract/boxes.hpp"
#include "launcher/values.hpp"

namespace heddle::launcher {

/// The kernel, or one of its parameters.
struct Declaration {
  const char* place;  // "FILE:LINE:COLUMN: "
  const char* name;

  [[noreturn]] void refuse(const std::string& why) const { throw std::invalid_argument(place + why); }
};

/// Any integer serves a parameter that can hold it.
template <class T>
class Integer {
 public:
  template <class From, std::enable_if_t<kIsInteger<From> && sizeof(From) <= 8, int> = 0>
  Integer(From value) : value_(value), is_signed_(std::is_signed_v<From>), bits_(8 * sizeof(From)) {}

  T value_for(const Declaration& parameter) const {
    if (wide(static_cast<T>(value_)) == value_) return static_cast<T>(value_);
    parameter.refuse(
        std::string(parameter.name) + " is a scalar of " + (std::is_signed_v<T> ? "i" : "u") +
        text_of(8 * sizeof(T)) + ", but was given the " + (is_signed_ ? "i" : "u") + text_of(bits_) + " " +
        (is_signed_ ? text_of(static_cast<int64_t>(value_)) : text_of(static_cast<uint64_t>(value_))));
  }

 private:
  Wide value_;
  bool is_signed_;
  size_t bits_;
};

/// Void and classes say nothing of the elements. The bits of 16-bit floats travel as uint16_t, and a bool may
/// be a uint8_t.
template <class Stored, class Wanted>
constexpr bool may_hold() {
  if constexpr (!std::is_arithmetic_v<Stored> || std::is_same_v<Stored, Wanted>) {
    return true;
  } else {
    return kIsInteger<Stored> && !std::is_floating_point_v<Wanted> && sizeof(Stored) == sizeof(Wanted) &&
           std::is_signed_v<Stored> == std::is_signed_v<Wanted>;
  }
}

/// A pointer to the device's memory, or a CUdeviceptr. Given as `{pointer, bytes}`, the tensor must fit.
template <class T>
struct Tensor {
  static constexpr uint64_t kUnknown = UINT64_MAX;

  template <class Stored, std::enable_if_t<may_hold<std::remove_cv_t<Stored>, T>(), int> = 0>
  Tensor(Stored* pointer, uint64_t size = kUnknown)
      : address(reinterpret_cast<uintptr_t>(pointer)), bytes(size) {}
  template <class Number, std::enable_if_t<std::is_same_v<Number, unsigned long long>, int> = 0>
  Tensor(Number pointer, uint64_t size = kUnknown) : address(pointer), bytes(size) {}
  Tensor(std::nullptr_t) {}

  uint64_t address = 0;
  uint64_t bytes = kUnknown;
};

/// An argument of an imported kernel: any value with as many bytes as its parameter.
template <size_t kSize>
struct Sized {
  template <class T, std::enable_if_t<sizeof(T) == kSize && std::is_trivially_copyable_v<T>, int> = 0>
  Sized(T value) {
    if constexpr (!std::is_null_pointer_v<T>)
      std::memcpy(bytes.data(), static_cast<const void*>(&value), kSize);
  }

  std::array<unsigned char, kSize> bytes{};
};

struct Dim3 {
  Dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : along{x, y, z} {}

  std::string text() const {
    return text_of(along[0]) + " x " + text_of(along[1]) + " x " + text_of(along[2]);
  }

  std::array<uint32_t, 3> along;
};

/// As CUDA's `<<<grid, threads, shared_bytes>>>`.
struct Shape {
  Dim3 grid;
  Dim3 threads;
  uint32_t shared_bytes = 0;

  bool is_empty() const { return grid.along[0] == 0 || grid.along[1] == 0 || grid.along[2] == 0; }
};

/// Argument bytes. There is one to spare, so that there is an address where there are none.
template <size_t kSize>
struct Packed {
  static constexpr size_t size() { return kSize; }

  template <class T>
  void put(size_t offset, const T& value) {
    std::memcpy(bytes + offset, &value, sizeof value);
  }
  template <class T>
  T get(size_t offset) const {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes + offset, sizeof(T));
    return with_bits<T>(bits);
  }

  alignas(16) unsigned char bytes[kSize + 1] = {};
};

/// What a driver needs to load a kernel.
struct Image {
  const char* name;
  const char* entry;
  const char* target;
  const char* code;
  uint32_t dynamic_shared_bytes;
};

/// A tensor of one launch. The pitches of its axes count elements.
class Placed {
 public:
  template <class T, size_t kRank>
  Placed(const Declaration& parameter, const Tensor<T>& tensor, const std::array<contract::Axis, kRank>& axes,
         uint32_t alignment)
      : parameter_(parameter),
        address_(tensor.address),
        element_bytes_(sizeof(T)),
        axes_(axes.data()),
        rank_(kRank) {
    find_reach();
    const bool is_sized = tensor.bytes != Tensor<T>::kUnknown;
    check_memory(alignment, is_sized ? 0 : address_, is_sized ? tensor.bytes : UINT64_MAX - address_);
  }

  template <size_t kCount>
  void check_noalias(const std::array<const Placed*, kCount>& all) const {
    for (const Placed* other : all) {
      if (other != this && may_overlap(*other))
        parameter_.refuse(std::string(parameter_.name) + " is noalias, but overlaps " +
                          other->parameter_.name);
    }
  }

 private:
  void find_reach() {
    bool wraps = false;
    int64_t first = 0;
    int64_t end = 1;
    for (const contract::Axis* axis = axes_; axis != axes_ + rank_; ++axis) {
      if (axis->count <= 0) return;
      int64_t step = 0;
      wraps |= __builtin_mul_overflow(axis->count - 1, axis->pitch, &step);
      wraps |=
          step < 0 ? __builtin_add_overflow(first, step, &first) : __builtin_add_overflow(end, step, &end);
    }
    if (wraps || end > (int64_t{1} << 57) / element_bytes_ + first)
      parameter_.refuse(spelled() + " is larger than any address space");
    before_ = static_cast<uint64_t>(-first * element_bytes_);
    after_ = static_cast<uint64_t>(end * element_bytes_);
  }

  void check_memory(uint32_t alignment, uint64_t room_before, uint64_t room_after) const {
    if (address_ % alignment != 0) {
      parameter_.refuse(std::string(parameter_.name) + " must be aligned to " + text_of(alignment) +
                        " bytes, but is at " + address_text(address_));
    }
    if (after_ > room_after)
      parameter_.refuse(spelled() + " needs " + text_of(after_) + " bytes, but its buffer has " +
                        text_of(room_after));
    if (before_ > room_before) {
      parameter_.refuse(std::string("the strides of ") + parameter_.name + " reach " + text_of(before_) +
                        " bytes before its address, but its buffer has " + text_of(room_before));
    }
  }

  bool may_overlap(const Placed& other) const {
    const uint64_t begin = address_ - before_;
    const uint64_t other_end = other.address_ + other.after_;
    if (after_ == 0 || other.after_ == 0 || address_ + after_ <= other.address_ - other.before_ ||
        other_end <= begin)
      return false;
    std::vector<contract::Axis> axes{{1, element_bytes_ + other.element_bytes_ - 1}};
    for (const Placed* tensor : {this, &other}) {
      for (const contract::Axis* axis = tensor->axes_; axis != tensor->axes_ + tensor->rank_; ++axis) {
        if (axis->count > 1 && axis->pitch != 0)
          axes.push_back({std::abs(axis->pitch) * tensor->element_bytes_, axis->count});
      }
    }
    std::vector<int64_t> reaches(axes.size());
    return contract::may_reach(static_cast<int64_t>(other_end - 1 - begin), axes.data(),
                               static_cast<int>(axes.size()), reaches.data(), contract::kTensorSearchBudget);
  }

  std::string spelled() const {
    std::string text = std::string(parameter_.name) + "[";
    for (size_t i = 0; i < rank_; ++i)
      text += (i == 0 ? "" : ", ") + text_of(std::max<int64_t>(axes_[i].count, 0));
    return text + "]";
  }

  Declaration parameter_;
  uint64_t address_;
  int64_t element_bytes_;
  const contract::Axis* axes_;
  size_t rank_;
  uint64_t before_ = 0;  // how far it reaches from its address
  uint64_t after_ = 0;
};

[[noreturn]] inline void refuse_value(const Declaration& parameter, const std::string& given,
                                      const char* wanted) {
  parameter.refuse(std::string(parameter.name) + " is " + given + ", but the kernel was specialised for " +
                   wanted);
}

inline Dim3 checked_grid(const Declaration& kernel, const std::array<Wide, 3>& counts) {
  if (counts[0] <= 0 || counts[1] <= 0 || counts[2] <= 0) return {0, 0, 0};
  Dim3 grid;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (counts[axis] > INT32_MAX) {
      kernel.refuse("the grid has " + text_of(static_cast<uint64_t>(counts[axis])) + " workgroups along " +
                    "xyz"[axis] + ", and `group` counts to " + text_of(INT32_MAX));
    }
    grid.along[axis] = static_cast<uint32_t>(counts[axis]);
  }
  return grid;
}

/// Of an imported kernel. `most` is 0 where it needs just these threads.
inline void check_shape(const Declaration& kernel, const Shape& shape, const Dim3& threads, uint32_t most) {
  const auto [x, y, z] = shape.threads.along;
  if (most == 0 && shape.threads.along != threads.along)
    kernel.refuse(kernel.name + (" needs " + threads.text()) + " threads, not " + shape.threads.text());
  if (most != 0 &&
      (x > threads.along[0] || y > threads.along[1] || z > threads.along[2] || x * y * z - 1 >= most)) {
    kernel.refuse(kernel.name + (" takes 1 to " + text_of(most)) + " threads, within " + threads.text() +
                  ", not " + shape.threads.text());
  }
  if (*std::max_element(shape.grid.along.begin(), shape.grid.along.end()) > INT32_MAX)
    kernel.refuse("a grid has at most " + text_of(INT32_MAX) + " workgroups along each axis");
}

/// Refuses a launch that the target's driver would.
inline void check_limits(const Declaration& kernel, const Shape& shape, const char* target, bool is_ptx,
                         uint32_t most_along_y_and_z) {
  for (size_t axis = 0; axis < 3; ++axis) {
    const uint32_t most = std::min<uint32_t>(is_ptx ? INT32_MAX : UINT32_MAX / shape.threads.along[axis],
                                             axis == 0 ? UINT32_MAX : most_along_y_and_z);
    if (shape.grid.along[axis] <= most) continue;
    kernel.refuse("the grid has " + text_of(shape.grid.along[axis]) + " workgroups along " + "xyz"[axis] +
                  ", and " + target + " allows " + text_of(most));
  }
  if (is_ptx && shape.threads.along[2] > 64) {
    kernel.refuse("a workgroup has " + text_of(shape.threads.along[2]) + " threads along z, and " + target +
                  " allows 64");
  }
}

/// Stands in for a launcher where the driver's header is not in reach. The contract still works there.
struct Unavailable {
  template <class Device>
  explicit Unavailable(Device) {
    static_assert(sizeof(Device) == 0,
                  "this launcher needs <hip/hip_runtime_api.h> or <cuda.h> on the include path");
  }
};

}  // namespace heddle::launcher
