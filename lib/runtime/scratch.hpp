#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

namespace heddle::runtime {

/// Room for some values, which start out unset. It is on the stack, unless they are more than `kUsual`.
template <class T, size_t kUsual>
class Scratch {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit Scratch(size_t count)
      : values_(count <= kUsual ? reinterpret_cast<T*>(usual_) : std::allocator<T>().allocate(count), count) {
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (values_.size() > kUsual) std::allocator<T>().deallocate(values_.data(), values_.size());
  }

  std::span<T> operator*() const { return values_; }
  const std::span<T>* operator->() const { return &values_; }

 private:
  alignas(T) std::byte usual_[kUsual * sizeof(T)];
  std::span<T> values_;
};

/// What a launch holds without allocating.
constexpr size_t kUsualParameters = 128, kUsualFormulas = 1024, kUsualArgumentBytes = 4096;

}  // namespace heddle::runtime
