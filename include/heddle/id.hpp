// Typed indices, and the tables that they index.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace heddle {

/// A 32-bit index that cannot be mixed up with one of another kind. The default is "none".
template <class Tag>
struct Id {
  uint32_t index = UINT32_MAX;

  explicit operator bool() const { return index != UINT32_MAX; }
  auto operator<=>(const Id&) const = default;
};

using Expr = Id<struct ExprTag>;
using NodeId = Id<struct NodeTag>;
using VariableId = Id<struct VariableTag>;
using ParameterId = Id<struct ParameterTag>;
using BufferId = Id<struct BufferTag>;
using ViewId = Id<struct ViewTag>;
using DimensionId = Id<struct DimensionTag>;
using MapId = Id<struct MapTag>;

/// Items by id. References to them stay valid while others are added.
template <class Key, class Item>
class Table {
  template <class Owner, class Visited>
  struct Iterator {
    using difference_type = std::ptrdiff_t;
    using value_type = Item;

    Visited& operator*() const { return (*table)[Key{index}]; }
    Visited* operator->() const { return &**this; }
    Iterator& operator++() {
      ++index;
      return *this;
    }
    Iterator operator++(int) { return {table, index++}; }
    bool operator==(const Iterator&) const = default;

    Owner* table = nullptr;
    uint32_t index = 0;
  };

 public:
  Table() = default;
  Table(const Table& other) {
    for (const Item& item : other) add(item);
  }
  Table(Table&& other) noexcept : chunks_(std::move(other.chunks_)), size_(std::exchange(other.size_, 0)) {}
  Table& operator=(Table other) noexcept {
    chunks_.swap(other.chunks_);
    size_ = other.size_;
    return *this;
  }

  Key add(Item item) {
    if (size_ == chunks_.size() * kChunk) {
      std::vector<Item> chunk;
      chunk.reserve(kChunk);
      chunks_.push_back(std::move(chunk));
    }
    chunks_.back().push_back(std::move(item));
    return {size_++};
  }
  Item& operator[](Key key) { return chunks_[key.index / kChunk][key.index % kChunk]; }
  const Item& operator[](Key key) const { return chunks_[key.index / kChunk][key.index % kChunk]; }
  uint32_t size() const { return size_; }
  bool contains(Key key) const { return key.index < size(); }

  auto begin() { return Iterator<Table, Item>{this, 0}; }
  auto end() { return Iterator<Table, Item>{this, size_}; }
  auto begin() const { return Iterator<const Table, const Item>{this, 0}; }
  auto end() const { return Iterator<const Table, const Item>{this, size_}; }

 private:
  // A deque would do, but its chunks hold only a few nodes, and its index takes several times the work.
  static constexpr uint32_t kChunk = 32;
  std::vector<std::vector<Item>> chunks_;  // none outgrows what it has reserved
  uint32_t size_ = 0;
};

}  // namespace heddle
