// Whole units of sizes and counts, which are never negative.
#pragma once

#include <concepts>

namespace heddle {

constexpr auto divide_up(std::integral auto count, std::integral auto unit) {
  return (count + unit - 1) / unit;
}
constexpr auto round_up(std::integral auto count, std::integral auto unit) {
  return divide_up(count, unit) * unit;
}

}  // namespace heddle
