#include <algorithm>
#include <numeric>
#include <vector>

#include "heddle/id.hpp"
#include "support/catch.hpp"

namespace heddle {
namespace {

TEST_CASE("a table's items stay where they are while it grows, and so do a copy's") {
  const int copied = GENERATE(0, 1, 31, 32, 33);
  Table<NodeId, int> original;
  for (int i = 0; i < copied; ++i) original.add(i);
  Table<NodeId, int> table;
  table = original;

  std::vector<const int*> places;
  for (const int& item : table) places.push_back(&item);
  for (int i = copied; i < 200; ++i) places.push_back(&table[table.add(i)]);

  for (uint32_t i = 0; i < places.size(); ++i) REQUIRE(&table[{i}] == places[i]);
  std::vector<int> expected(200);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(std::ranges::equal(table, expected));
  CHECK(original.size() == static_cast<uint32_t>(copied));
}

}  // namespace
}  // namespace heddle
