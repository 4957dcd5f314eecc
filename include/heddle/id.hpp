// Typed indices, and the tables that they index.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <utility>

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
 public:
  Key add(Item item) {
    items_.push_back(std::move(item));
    return {size() - 1};
  }
  Item& operator[](Key key) { return items_[key.index]; }
  const Item& operator[](Key key) const { return items_[key.index]; }
  uint32_t size() const { return static_cast<uint32_t>(items_.size()); }
  bool contains(Key key) const { return key.index < size(); }

  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::deque<Item> items_;
};

}  // namespace heddle
