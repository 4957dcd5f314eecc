// What the generators' tests share: drawn cases, and strided tensors whose gaps would spoil a result.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <functional>
#include <string>

#include "fuzz/random.hpp"
#include "heddle/generators.hpp"
#include "runtime/array.hpp"
#include "support/catch.hpp"

namespace heddle::test {

using namespace generators;
using Indices = std::vector<int64_t>;

inline void for_each_index(const Indices& extents, const std::function<void(const Indices&)>& visit) {
  if (std::ranges::count(extents, 0) != 0) return;
  for (Indices at(extents.size());;) {
    visit(at);
    size_t axis = at.size();
    for (; axis > 0 && ++at[axis - 1] == extents[axis - 1]; --axis) at[axis - 1] = 0;
    if (axis == 0) return;
  }
}

/// All is NaN at first, or 77 in integers. With no strides it is packed.
struct Tensor {
  Tensor(Type type, const Indices& extents, const Indices& given_strides = {})
      : type(type), extents(extents), strides(given_strides) {
    for (size_t axis = extents.size(), packed = 1; given_strides.empty() && axis-- > 0;
         packed *= extents[axis])
      strides.insert(strides.begin(), packed);
    int64_t last = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis)
      last += std::max<int64_t>(extents[axis] - 1, 0) * strides[axis];
    // Whole bytes, in any type.
    memory.assign(is_packed(type) ? (last + 4) / 4 * 4 : last + 1, is_float(type) ? NAN : 77);
  }

  size_t offset(const Indices& at) const {
    size_t sum = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) sum += at[axis] * strides[axis];
    return sum;
  }
  double operator[](const Indices& at) const { return memory[offset(at)]; }
  void set(const Indices& at, double value) {
    const Scalar held = Scalar::of_float(type, is_float(type) ? value : std::nearbyint(value));
    memory[offset(at)] = held.as_float();
  }
  Tensor& fill(const std::function<double(const Indices&)>& value) {
    for_each_index(extents, [&](const Indices& at) { set(at, value(at)); });
    return *this;
  }
  runtime::Array array() const {
    const size_t bits = stored_bits_of(type);
    runtime::Array all = is_packed(type) ? runtime::Array::zeros(u8, {memory.size() * bits / 8})
                                         : runtime::Array::zeros(type, {memory.size()});
    for (size_t i = 0; i < memory.size(); ++i) {
      const Scalar value = Scalar::of_float(type, memory[i]);
      if (!is_packed(type)) all.set(i, value);
      for (size_t bit = 0, at = i * bits; is_packed(type) && bit < bits; ++bit, ++at)
        all.bytes[at / 8] |= static_cast<std::byte>((value.bits >> bit & 1) << at % 8);
    }
    return all;
  }

  Type type;
  Indices extents, strides;
  std::vector<double> memory;
};

/// One drawn case on one device. It gathers the launch's arguments as the problem is drawn.
class Trial {
 public:
  Trial(uint64_t seed, const Target& target, Device device)
      : random(seed),
        target(target),
        device(std::move(device)),
        launch_percent_(random.one_of({0, 50, 100})) {}

  /// 0, 1, a prime or a round number.
  int64_t extent(int64_t most) {
    if (random.percent(4)) return 0;
    if (random.percent(10)) return 1;
    for (const bool is_prime = random.percent(55);;) {
      const int64_t drawn =
          is_prime ? random.one_of({2, 3, 5, 7, 13, 17, 31, 61, 67, 127, 131, 257, 521, 1031, 2053, 8209})
                   : random.one_of({2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 2048, 10240});
      if (drawn <= most) return drawn;
    }
  }

  /// Compiled in, or else an argument.
  template <class T>
  Given<T> given(const std::string& name, T value, bool is_integer = std::is_integral_v<T>) {
    const bool at_launch = random.percent(launch_percent_);
    story += fmt::format(" {}{}{}", name, at_launch ? "=" : ":=", value);
    if (!at_launch) return value;
    pass(name, is_integer ? Argument(static_cast<int64_t>(value)) : Argument(value));
    return kAtLaunch;
  }
  Size size(const std::string& name, int64_t value) { return given(name, value); }

  void pass(const std::string& name, const Argument& value) {
    arguments_.push_back({names_.emplace_back(name), value});
  }

  /// Unless `alignment` forbids it, some tensors begin one element into their buffers.
  DevicePointer pass(const std::string& name, const Tensor& tensor, uint32_t alignment = 0) {
    const runtime::Array array = tensor.array();
    const uint64_t offset = alignment == 0 && random.percent(25) ? size_of(tensor.type) : 0;
    DeviceBuffer& buffer = buffers_.emplace_back(device.allocate_bytes(offset + array.bytes.size()));
    buffer.write(array.bytes, offset);
    pass(name, buffer.at(offset));
    return buffer.at(offset);
  }

  void run(Kernels kernels) {
    const Routine routine(device, std::move(kernels), {.verify_each = true});
    pass("workspace", buffers_.emplace_back(device.allocate_bytes(routine.workspace_bytes(arguments_))));
    routine.launch({}, arguments_);
  }

  /// The gaps count too. `tolerance` is a share of the largest value.
  void check(const DevicePointer& pointer, const Tensor& want, double tolerance) const {
    const auto buffer = std::ranges::find(buffers_, pointer.allocation.value().begin, &DeviceBuffer::address);
    const runtime::Array wanted = want.array();
    runtime::Array got = runtime::Array::zeros(wanted.element, wanted.shape);
    buffer->read(got.bytes, pointer.address - buffer->address());
    CHECK(runtime::compare(got, wanted, tolerance).mismatch == "");
  }

  fuzz::Random random;
  const Target& target;
  Device device;
  std::string story;

 private:
  uint32_t launch_percent_;
  std::deque<std::string> names_;
  std::deque<DeviceBuffer> buffers_;
  NamedArguments arguments_;
};

/// Runs each case in every target's simulator, and in the reference, which reports what the language forbids.
/// HEDDLE_DRAWN_CASES changes the count, and HEDDLE_FIRST_CASE the first seed.
inline void for_each_trial(int usual_count, const std::function<void(Trial&)>& run) {
  const auto setting = [](const char* name, int usual) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoi(text) : usual;
  };
  const int first = setting("HEDDLE_FIRST_CASE", 0);
  const std::span<const Target> targets = Target::all();
  for (int seed = first; seed < first + setting("HEDDLE_DRAWN_CASES", usual_count); ++seed) {
    for (size_t i = 0; i <= targets.size(); ++i) {
      const Target& target = targets[i < targets.size() ? i : seed % targets.size()];
      Trial trial(seed, target, i < targets.size() ? Device::simulator(target) : Device::reference());
      INFO("case " << seed << " for " << target.name << " on " << trial.device.name());
      try {
        run(trial);
      } catch (const Error& error) {
        FAIL_CHECK(error.what() << "\nwith" << trial.story);
      }
    }
  }
}

inline double tolerance_for(Type type) {
  return type == bf16 ? 1.2e-2 : type == f16 ? 1.5e-3 : type == f32 ? 2e-5 : 1e-12;
}

}  // namespace heddle::test
