// Adding and removing barrier statements in a kernel's text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "heddle/control.hpp"

namespace heddle::sync {

struct BarrierEdit {
  enum class Kind : uint8_t {
    Insert,  // before the statement that holds `place`
    Replace,
    Remove,
  };
  Kind kind = Kind::Insert;
  Place place;
  Scope scope = Scope::Workgroup;  // of the new barrier, which orders all memory
};

/// Whether -D can make other kernels of this one's text, which must parse.
bool has_compile_time_integers(std::string_view text, std::string_view kernel);

/// None where a place is not what its edit expects. The result may still fail to parse.
std::optional<std::string> edit_barriers(std::string_view text, std::span<const BarrierEdit> edits);

}  // namespace heddle::sync
