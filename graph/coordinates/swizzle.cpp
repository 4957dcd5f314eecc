#include <algorithm>

#include "heddle/coordinates.hpp"

namespace heddle {

uint32_t Swizzle::period() const { return std::max(block(), kLine << flips.size()); }

uint32_t Swizzle::in_panels(uint32_t offset) const {
  const uint32_t line = offset % block() / kLine;
  const uint32_t panel = line % (1U << panel_bits);
  const uint32_t row = line >> panel_bits;
  return offset - line * kLine + (panel << row_bits | row) * kLine;
}

uint32_t Swizzle::operator()(uint32_t offset) const {
  offset = in_panels(offset);
  for (size_t bit = 0; bit < flips.size(); ++bit) {
    if ((offset & kLine << bit) != 0) offset ^= flips[bit] * kPiece;
  }
  return offset;
}

}  // namespace heddle
