// NumPy's file format for one array.
#pragma once

#include <string>
#include <string_view>

#include "runtime/array.hpp"

namespace heddle::runtime {

/// Reads versions 1 to 3, in either byte order and either axis order. `file` names the bytes in messages.
Array from_npy(std::string_view bytes, const std::string& file);

/// NumPy has no bf16 and no narrow format, so those are written as uint16 and uint8.
std::string to_npy(const Array& array);

}  // namespace heddle::runtime
