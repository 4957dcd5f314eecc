// Walks the coordinate graph with numbers, from an element of a view down to its buffer. The compiler walks
// it with expressions and shares no code with this, so each checks the other.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/reference/expressions.hpp"

namespace heddle::sim::reference {

class Path {
 public:
  explicit Path(const Graph& graph) : graph_(graph) {}

  /// Evaluates the indices, which a tile has none of, and the starts, extents and strides below the view.
  void prepare(ViewId view, std::span<const Expr> indices, Expressions& expressions);
  /// Whether all threads have the same of these.
  bool is_uniform() const { return varying_.empty(); }
  /// Takes one thread's numbers, and gives the first of them that was never written, if any.
  Unwritten choose(uint32_t thread);

  std::span<const int64_t> indices() const { return {numbers_.data(), index_count_}; }
  struct Found {
    int64_t offset = 0;  // bytes into the buffer
    bool inside = true;
  };
  Found find(std::span<const int64_t> indices);
  /// Says which extent an element that is not inside has left.
  std::string explain(std::span<const int64_t> indices);
  /// "v[3, 7]"
  std::string name(std::span<const int64_t> indices) const { return name(steps_[0], indices); }

 private:
  struct Step {
    ViewId view;
    const IndexMap* map = nullptr;
    uint32_t rank = 0;
    uint32_t extents = 0;  // an index into numbers_, where the starts or strides follow them
    uint32_t size = 0;     // of an element
  };
  struct Varying {
    uint32_t slot = 0;
    Type type = i32;
    const Values* values = nullptr;
  };

  void add_number(Expr e, Expressions& expressions);
  std::string name(const Step& step, std::span<const int64_t> indices) const;
  template <class OnOutside>
  int64_t descend(std::span<const int64_t> indices, uint32_t byte, OnOutside&& on_outside);

  const Graph& graph_;
  std::vector<Step> steps_;
  std::vector<int64_t> numbers_;
  std::vector<Varying> varying_;
  Unwritten unwritten_;  // among the numbers that do not vary
  size_t index_count_ = 0;
  uint32_t finest_ = 0;  // the smallest element on the path
  std::vector<int64_t> scratch_;
};

}  // namespace heddle::sim::reference
