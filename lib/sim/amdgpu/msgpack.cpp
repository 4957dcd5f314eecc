#include "sim/amdgpu/msgpack.hpp"

namespace heddle::sim::amdgpu {
namespace {

constexpr int kMaxDepth = 32;

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  bool failed() const { return failed_; }

  Packed value(int depth) {
    const auto tag = static_cast<unsigned>(number(1));
    if (tag < 0x80) return {Packed::Kind::Number, tag};
    if (tag < 0x90) return items(Packed::Kind::Map, 2 * (tag & 15), depth);
    if (tag < 0xa0) return items(Packed::Kind::List, tag & 15, depth);
    if (tag < 0xc0) return text(tag & 31);
    if (tag >= 0xe0 || tag == 0xc0) return {};
    if (tag == 0xc2 || tag == 0xc3) return {Packed::Kind::Number, tag & 1};
    if (tag >= 0xc4 && tag <= 0xc6) return text(number(1U << (tag - 0xc4)));
    if (tag >= 0xd9 && tag <= 0xdb) return text(number(1U << (tag - 0xd9)));
    if (tag == 0xca || tag == 0xcb) return {Packed::Kind::Other, number(4U << (tag & 1))};
    if (tag >= 0xcc && tag <= 0xd3) {
      const unsigned size = 1U << (tag & 3);
      const uint64_t bits = number(size);
      const bool negative = tag >= 0xd0 && bits >> (8 * size - 1) != 0;
      return {negative ? Packed::Kind::Other : Packed::Kind::Number, bits};
    }
    if (tag == 0xdc || tag == 0xdd) return items(Packed::Kind::List, number(2U << (tag & 1)), depth);
    if (tag == 0xde || tag == 0xdf) return items(Packed::Kind::Map, 2 * number(2U << (tag & 1)), depth);
    failed_ = true;
    return {};
  }

 private:
  std::string_view take(uint64_t size) {
    failed_ = failed_ || size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  uint64_t number(unsigned size) {
    uint64_t bits = 0;
    for (const char byte : take(size)) bits = bits << 8 | static_cast<uint8_t>(byte);
    return bits;
  }
  Packed text(uint64_t size) { return {Packed::Kind::Text, 0, take(size)}; }
  Packed items(Packed::Kind kind, uint64_t count, int depth) {
    failed_ = failed_ || depth == kMaxDepth;
    Packed result{kind};
    for (uint64_t i = 0; i < count && !failed_; ++i) result.items.push_back(value(depth + 1));
    return result;
  }

  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

const Packed* Packed::find(std::string_view key) const {
  for (size_t i = 0; kind == Kind::Map && i + 1 < items.size(); i += 2) {
    if (items[i].text == key) return &items[i + 1];
  }
  return nullptr;
}

std::optional<Packed> unpack(std::string_view bytes) {
  Reader reader(bytes);
  Packed value = reader.value(0);
  if (reader.failed()) return std::nullopt;
  return value;
}

}  // namespace heddle::sim::amdgpu
