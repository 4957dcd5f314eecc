// What an expression holds while the reference runs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "heddle/expression.hpp"

namespace heddle::sim::reference {

/// The bytes of a value that were never written, and where they came from. Lowered code packs several
/// elements into a word and takes them out again, so one flag for the whole value would raise false alarms.
struct Unwritten {
  uint64_t bytes : 8 = 0;    // a bit for each
  uint64_t node : 21 = 0;    // that read them
  uint64_t offset : 35 = 0;  // into that node's buffer, if it has one

  static constexpr uint32_t all_of(Type type) { return (1U << size_of(type)) - 1; }
  Unwritten with(uint32_t mask) const { return {mask, node, offset}; }
  explicit operator bool() const { return bytes != 0; }
};

/// One value for each thread, or for each element of a tile in row-major order. A single value stands for
/// all of them. The values of inactive threads mean nothing.
class Values {
 public:
  /// Keeps the storage, and marks everything as written.
  void reset(size_t size) {
    bits_.resize(size);
    unwritten_.clear();
    index_mask_ = size == 1 ? 0 : ~size_t{0};
  }
  void set_all(uint64_t bits, Unwritten unwritten = {}) {
    reset(1);
    set(0, bits, unwritten);
  }
  /// Gives each of `size` places its own copy of a single value.
  void expand(size_t size) {
    if (!is_single()) return;
    bits_.resize(size, bits_[0]);
    if (!unwritten_.empty()) unwritten_.resize(size, unwritten_[0]);
    index_mask_ = size == 1 ? 0 : ~size_t{0};
  }

  size_t size() const { return bits_.size(); }
  bool is_single() const { return index_mask_ == 0; }
  bool all_written() const { return unwritten_.empty(); }
  uint64_t operator[](size_t i) const { return bits_[i & index_mask_]; }
  Unwritten unwritten(size_t i) const { return all_written() ? Unwritten{} : unwritten_[i & index_mask_]; }

  void set(size_t i, uint64_t bits) { bits_[i] = bits; }
  void set(size_t i, uint64_t bits, Unwritten unwritten) {
    bits_[i] = bits;
    mark(i, unwritten);
  }
  void mark(size_t i, Unwritten unwritten) {
    if (unwritten && all_written()) unwritten_.resize(size());
    if (!all_written()) unwritten_[i] = unwritten;
  }
  void copy(size_t i, const Values& from, size_t j) { set(i, from[j], from.unwritten(j)); }

 private:
  std::vector<uint64_t> bits_ = {0};
  std::vector<Unwritten> unwritten_;  // empty while all are written
  size_t index_mask_ = 0;
};

/// Threads by their flat numbers, ascending.
using Threads = std::vector<uint32_t>;

}  // namespace heddle::sim::reference
