// Loads kernel arguments where they are first needed.
#pragma once

#include <vector>

#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// Arguments that are needed close together are loaded together, so that one wait serves them all, and
/// neighbours share a wide load. No load covers a word of arguments that are not needed there.
class ArgumentLoader {
 public:
  ArgumentLoader(const linear::Program& program, Emitter& emitter, const Value& address);

  /// The value of the Argument instruction at `position`. Positions must rise from call to call.
  Value value_at(uint32_t position);

 private:
  enum class Word : uint8_t { Padding, Unwanted, Wanted };

  void load_batch(uint32_t position);
  void mark(const linear::Argument& argument, Word state);
  unsigned widest_load(uint32_t first) const;

  const linear::Program& program_;
  Emitter& e_;
  Value address_;
  std::vector<Word> words_;
  std::vector<Value> loaded_;  // by word
  uint32_t batch_end_ = 0;
};

}  // namespace heddle::amdgpu
