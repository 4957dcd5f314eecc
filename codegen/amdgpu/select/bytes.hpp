// Words that are put together from the bytes of others.
#pragma once

#include <optional>

#include "amdgpu/select/emitter.hpp"

namespace heddle::amdgpu {

/// `a | b` in one instruction at most, where masks and shifts have cut both from the bytes of two words.
std::optional<Value> permute_bytes(Emitter& e, const Value& a, const Value& b);

}  // namespace heddle::amdgpu
