#include "runtime/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace heddle::runtime {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;

struct Dtype {
  std::string_view code;
  Type type;
  bool is_narrow = false;
};
// The last three are how the ml_dtypes package saves its floats.
constexpr std::array<Dtype, 15> kDtypes{{{"b1", boolean},
                                         {"i1", i8},
                                         {"u1", u8},
                                         {"i2", i16},
                                         {"u2", u16},
                                         {"i4", i32},
                                         {"u4", u32},
                                         {"i8", i64},
                                         {"u8", u64},
                                         {"f2", f16},
                                         {"f4", f32},
                                         {"f8", f64},
                                         {"f1", u8, true},
                                         {"V1", u8, true},
                                         {"V2", bf16}}};

struct Header {
  Type element = f32;
  bool is_narrow = false;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<uint64_t> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderReader {
 public:
  HeaderReader(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  Header read() {
    Header header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      if (std::erase(missing, key) == 0)
        fail("has a key other than one each of descr, fortran_order and shape");
      expect(":");
      if (key == "descr") dtype(header);
      if (key == "fortran_order") header.fortran_order = truth();
      if (key == "shape") header.shape = shape();
      if (!accept(",") && !at("}")) fail("lacks a comma");
    }
    if (!missing.empty()) fail(fmt::format("lacks '{}'", missing.front()));
    return header;
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    throw Error({file_}, fmt::format("the .npy header {}, at its character {}", why, position_ + 1));
  }

  bool at(std::string_view token) {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return text_.substr(position_).starts_with(token);
  }
  bool accept(std::string_view token) {
    if (!at(token)) return false;
    position_ += token.size();
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("lacks '{}'", token));
  }

  std::string_view string() {
    const std::string_view quote = at("\"") ? "\"" : "'";
    if (!accept(quote)) fail("lacks a quoted name");
    const size_t end = text_.find(quote, position_);
    if (end == std::string_view::npos) fail("has a string with no end");
    const std::string_view inside = text_.substr(position_, end - position_);
    position_ = end + 1;
    return inside;
  }

  bool truth() {
    if (accept("True")) return true;
    if (!accept("False")) fail("lacks True or False");
    return false;
  }

  void dtype(Header& header) {
    if (at("[")) throw Error({file_}, "the array holds records, and a tensor holds plain numbers");
    const std::string_view name = string();
    const bool has_order = name.find_first_of("<>|=") == 0;
    const auto* found = std::ranges::find(kDtypes, name.substr(has_order ? 1 : 0), &Dtype::code);
    if (found == kDtypes.end()) {
      throw Error(
          {file_},
          fmt::format("the dtype '{:.20}' is none of bool, the integers, float16, float32 and float64",
                      name));
    }
    header.element = found->type;
    header.is_narrow = found->is_narrow;
    header.big_endian = name.starts_with('>');
  }

  std::vector<uint64_t> shape() {
    std::vector<uint64_t> extents;
    expect("(");
    while (!accept(")")) {
      if (extents.size() == kMaxRank) fail(fmt::format("has more than {} axes", kMaxRank));
      const auto [end, error] =
          std::from_chars(text_.data() + position_, text_.data() + text_.size(), extents.emplace_back());
      if (error != std::errc()) fail("lacks an extent from 0 to 2^64 - 1");
      position_ = end - text_.data();
      accept("L");  // as Python 2 wrote a long
      if (!accept(",") && !at(")")) fail("lacks a comma");
    }
    return extents;
  }

  std::string_view text_;
  const std::string& file_;
  size_t position_ = 0;
};

/// Takes the preamble and the header off the front of the file.
std::string_view take_header(std::string_view& bytes, const std::string& file) {
  const auto take = [&](size_t count) {
    if (bytes.size() < count) throw Error({file}, "the .npy file ends inside its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (bytes.starts_with("PK"))
    throw Error({file}, "this is a .npz archive; save the one array with numpy.save");
  if (!bytes.starts_with(kMagic)) throw Error({file}, "this is not a .npy file: it does not begin as one");
  take(kMagic.size());
  const auto version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) {
    throw Error({file}, fmt::format("the .npy file has version {}, and Heddle reads 1 to 3", version));
  }
  uint32_t length = 0;
  const std::string_view field = take(version == 1 ? 2 : 4);
  std::memcpy(&length, field.data(), field.size());
  return take(length);
}

/// Copies elements whose first axis varies fastest into an array, in which the last does.
void copy_from_fortran_order(std::string_view data, Array& array) {
  const size_t size = size_of(array.element);
  const size_t rank = array.shape.size();
  std::vector<uint64_t> strides(rank, size);
  for (size_t axis = rank; axis-- > 1;) strides[axis - 1] = strides[axis] * array.shape[axis];
  std::vector<uint64_t> index(rank);
  uint64_t to = 0;
  for (uint64_t from = 0; from < data.size(); from += size) {
    std::memcpy(array.bytes.data() + to, data.data() + from, size);
    for (size_t axis = 0; axis < rank; ++axis) {
      to += strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      to -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

Array from_npy(std::string_view bytes, const std::string& file) {
  const Header header = HeaderReader(take_header(bytes, file), file).read();
  if (bytes_for(header.element, header.shape) != bytes.size()) {
    throw Error({file}, fmt::format("the header says {}[{}], but {} bytes of data follow it",
                                    name_of(header.element), fmt::join(header.shape, ", "), bytes.size()));
  }
  Array array{header.element, header.shape, std::vector<std::byte>(bytes.size())};
  array.is_unpacked = header.is_narrow;
  if (header.fortran_order) {
    copy_from_fortran_order(bytes, array);
  } else if (!bytes.empty()) {
    std::memcpy(array.bytes.data(), bytes.data(), bytes.size());
  }
  if (header.big_endian) {
    const uint32_t size = size_of(array.element);
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += size) std::reverse(at, at + size);
  }
  if (array.element == boolean) {
    for (std::byte& truth : array.bytes) truth = std::byte{truth != std::byte{}};
  }
  return array;
}

std::string to_npy(const Array& array) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;
  const Type stored = carrier_of(array.element);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(stored) == 1 ? '|' : '<', std::ranges::find(kDtypes, stored, &Dtype::type)->code,
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ');
  header += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
  return file;
}

}  // namespace heddle::runtime
