#include "passes.hpp"

#include <fmt/format.h>

#include <set>

#include "heddle/compile.hpp"
#include "heddle/text.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

using Cell = std::pair<uint64_t, uint64_t>;  // x, y

constexpr const char* kCounter =
    "kernel k(w: i32, h: i32, y: i32[h, w]) grid(w, h) threads(1) { y[group.y, group.x] += 1 }";

/// Which cell of the grid each of the hardware's workgroups works on.
class Sweep {
 public:
  Sweep(std::string_view target, uint32_t band) : graph_(parse(kCounter)) {
    order_workgroups(graph_, Target::named(target), {.band = band});
  }

  Cell at(Cell group, Cell grid) const {
    const std::vector<Expr>& indices = element_of(graph_[graph_.control.body.back()])->indices;
    return {value_of(indices[1], group, grid), value_of(indices[0], group, grid)};
  }

  /// The cells of every `stride`th workgroup, as they start.
  std::set<Cell> first(uint64_t count, Cell grid, uint64_t stride = 1) const {
    std::set<Cell> cells;
    for (uint64_t i = 0; i < count * stride; i += stride)
      cells.insert(at({i % grid.first, i / grid.first}, grid));
    return cells;
  }

 private:
  uint64_t value_of(Expr e, Cell group, Cell grid) const {
    const auto leaf = [&](const Expression& x) {
      if (x.op == Op::Parameter)
        return value_of(graph_[ParameterId{static_cast<uint32_t>(x.payload)}].definition, group, grid);
      const Cell& cell = x.op == Op::Group ? group : grid;
      return x.payload == 0 ? cell.first : cell.second;
    };
    return evaluate(graph_.exprs, e, leaf).bits;
  }

  Graph graph_;
};

std::set<Cell> rectangle(uint64_t width, uint64_t height) {
  std::set<Cell> cells;
  for (uint64_t i = 0; i < width * height; ++i) cells.emplace(i % width, i / width);
  return cells;
}

bool is_reordered(Graph graph, uint32_t band) {
  const std::string before = to_text(graph);
  order_workgroups(graph, Target::named("gfx942"), {.band = band});
  return to_text(graph) != before;
}

}  // namespace

TEST_CASE("bands give each cell of any grid to one workgroup") {
  const char* target = GENERATE("gfx942", "sm_90");
  const uint32_t band = GENERATE(2, 7, 8, 1024);
  const Sweep sweep(target, band);
  for (const uint64_t width : {1, 2, 7, 8, 9, 33}) {
    for (const uint64_t height : {1, 3, 7, 8, 9, 23}) {
      INFO(target << ": " << width << " x " << height << " in bands of " << band);
      CHECK(sweep.first(width * height, {width, height}) == rectangle(width, height));
    }
  }
}

TEST_CASE("the widest grids stay whole") {
  const Sweep sweep("sm_90", 8);
  constexpr uint64_t kWidest = (uint64_t{1} << 31) / 64;
  for (const uint64_t height : {7, 8}) {
    for (uint64_t back = 1; back <= height; ++back)
      CHECK(sweep.at({kWidest - back, height - 1}, {kWidest, height}) == Cell{kWidest - 1, height - back});
  }
  for (const uint64_t width : {kWidest + 1, uint64_t{INT32_MAX}})
    CHECK(sweep.at({width - 2, 5}, {width, 20}) == Cell{width - 2, 5});
}

TEST_CASE("workgroups that share a cache cover a square") {
  CHECK(Sweep("sm_90", 8).first(64, {64, 64}) == rectangle(8, 8));
  CHECK(Sweep("sm_90", 8).first(30, {64, 6}) == rectangle(5, 6));
  CHECK(Sweep("gfx942", 8).first(32, {64, 64}, 8) == rectangle(4, 8));
}

TEST_CASE("a kernel in bands computes the same on each target") {
  const Graph graph = parse(kCounter);
  for (const char* name : {"gfx942", "sm_90"}) {
    const Device device = Device::simulator(Target::named(name));
    const auto loaded = device.load(graph, {.tuning = {.band = 4}});
    for (const char* words : {"w=11 h=6", "w=1 h=9", "w=0 h=3"}) {
      const Inputs inputs = inputs_for(graph, words);
      check_same(runtime::run(device, loaded, inputs), run_reference(graph, inputs));
    }
  }
}

TEST_CASE("only products that share tiles both ways get bands unasked") {
  CHECK(is_reordered(example("gemm"), Tuning::kAuto));
  CHECK_FALSE(is_reordered(example("gemm"), 1));
  CHECK_FALSE(is_reordered(example("attention"), Tuning::kAuto));
  CHECK_FALSE(is_reordered(parse(kCounter), Tuning::kAuto));
}

TEST_CASE("workgroups that may wait for each other keep their order") {
  const auto with = [](std::string_view statement) {
    return parse(fmt::format("kernel k(y: i32[9]) grid(3, 3) threads(1) sync(manual) {{ {} }}", statement));
  };
  CHECK(is_reordered(with("y[group.x] = 1"), 2));
  CHECK_FALSE(is_reordered(with("atomic_add(y[group.x], 1)"), 2));
  CHECK_FALSE(is_reordered(with("y[group.x] = 1; thread_fence(device)"), 2));
}
