// A sparse map from the bytes of an address space to cells of bookkeeping.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace heddle::sim {

/// Pages come into being when first touched. One cell stands for a granule of bytes: as wide as the
/// narrowest access that its page has seen, so that wide accesses cost one cell and narrow ones stay exact.
template <typename Cell>
class Shadow {
 public:
  static constexpr uint32_t kPageBytes = 256;

  /// Calls `action(cell, address)` for the cells that cover exactly this range.
  template <typename Action>
  void visit(uint64_t address, uint32_t size, Action&& action) {
    while (size != 0) {
      const uint32_t offset = address % kPageBytes;
      const uint32_t part = std::min(size, kPageBytes - offset);
      const uint32_t shift = std::countr_zero(offset | part | kWidestGranule);
      Page& page = page_at(address / kPageBytes);
      if (shift < page.shift) refine(page, shift);
      const uint32_t granule = 1U << page.shift;
      Cell* cell = &page.cells[offset >> page.shift];
      for (uint32_t done = 0; done < part; done += granule) action(*cell++, address + done);
      address += part;
      size -= part;
    }
  }

  /// Calls `action(cell, address, size)` for every cell, page by page in the order of first touch.
  template <typename Action>
  void visit_all(Action&& action) const {
    for (size_t index = 0; index < used_; ++index) {
      const Page& page = pages_[index];
      const uint32_t granule = 1U << page.shift;
      for (size_t i = 0; i < page.cells.size(); ++i) {
        action(page.cells[i], page.number * kPageBytes + i * granule, granule);
      }
    }
  }

  /// Forgets everything but keeps the storage.
  void clear() {
    std::ranges::fill(table_, 0);
    used_ = 0;
  }

 private:
  static constexpr uint32_t kWidestGranule = 16;
  static constexpr uint32_t kNoCells = 32;

  struct Page {
    uint64_t number = 0;
    uint32_t shift = kNoCells;  // log2 of the granule
    std::vector<Cell> cells;
  };

  uint32_t& slot_for(uint64_t number) {
    const size_t mask = table_.size() - 1;
    size_t at = (number * 0x9E3779B97F4A7C15U >> 32) & mask;
    while (table_[at] != 0 && pages_[table_[at] - 1].number != number) at = (at + 1) & mask;
    return table_[at];
  }

  Page& page_at(uint64_t number) {
    const uint32_t slot = slot_for(number);
    return slot != 0 ? pages_[slot - 1] : add_page(number);
  }

  [[gnu::noinline]] Page& add_page(uint64_t number) {
    if (used_ == pages_.size()) pages_.emplace_back();
    if (2 * used_ >= table_.size()) {
      table_.assign(2 * table_.size(), 0);
      for (size_t i = 0; i < used_; ++i) slot_for(pages_[i].number) = i + 1;
    }
    Page& page = pages_[used_];
    page.number = number;
    page.shift = kNoCells;
    slot_for(number) = ++used_;
    return page;
  }

  [[gnu::noinline]] static void refine(Page& page, uint32_t shift) {
    const size_t count = kPageBytes >> shift;
    if (page.shift == kNoCells) {
      page.cells.assign(count, Cell{});
    } else {
      page.cells.resize(count);
      for (size_t i = count - 1; i > 0; --i) page.cells[i] = page.cells[i >> (page.shift - shift)];
    }
    page.shift = shift;
  }

  std::vector<Page> pages_;
  size_t used_ = 0;
  std::vector<uint32_t> table_ = std::vector<uint32_t>(64);  // open addressing; a page's index plus 1
};

}  // namespace heddle::sim
