#pragma once

#include "heddle/control.hpp"

namespace heddle {

template <class... Kinds>
bool is_any_of(const Node& node) {
  return (std::holds_alternative<Kinds>(node.operation) || ...);
}

}  // namespace heddle
