// Counts the workgroup barriers that random kernels execute, against the fewest that the same run needs and
// against those of an analysis that knows only root buffers and constant ranges.
//
// Usage: bench_barriers [KERNELS [SEED [TARGET [apart] [values]]]]
//   apart   draws kernels with no tiles, whose loads steer nothing. Few of the fuzzer's usual ones are such.
//   values  compiles the scalar arguments in, as `--specialize values` does.
// With HEDDLE_BENCH_LIST set, it prints each kernel and its counts as well.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "fuzz/generator/generator.hpp"
#include "heddle/compile.hpp"
#include "heddle/text.hpp"
#include "heddle/views.hpp"
#include "passes.hpp"
#include "sim/reference/reference.hpp"
#include "sync/insert_sync.hpp"

namespace heddle {
namespace {

/// A run in lockstep is a sequence of steps, and each dependence between waves is an interval of it. A
/// barrier just before each step that depends on one since the last barrier cuts them all, and nothing fewer
/// does. An `independent` block needs none inside, though the stores of a scatter there may collide.
class Floor final : public sim::Observer {
 public:
  Floor(Graph& graph, uint32_t wave_size)
      : trace_(graph), wave_size_(wave_size), blocks_(graph.control.nodes.size()) {
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (const auto* block = graph[id].as<ops::Independent>())
        for_each_node(graph, block->body, [&](NodeId inner) { blocks_[inner.index] = id; });
    });
  }

  uint64_t barriers() const { return barriers_; }

  void begin_workgroup() override { pending_.clear(); }

  void access(NodeId node, uint32_t thread, int64_t offset, uint32_t size) override {
    constexpr int kOffsetBits = 44;
    const Access& access = *trace_.access_of(node);
    const Touch touch{use_of(access), 1U << (thread / wave_size_), blocks_[node.index]};
    const uint64_t first = (uint64_t{access.buffer.index} << kOffsetBits) + offset;
    for (uint32_t i = 0; i < size; ++i) step_.emplace_back(first + i, touch);
  }

  void end_step() override {
    if (std::ranges::any_of(step_, [&](const auto& made) { return depends(made.first, made.second); })) {
      ++barriers_;
      pending_ = {};
    }
    for (const auto& [byte, touch] : step_) {
      std::vector<Touch>& touches = pending_[byte];
      const auto same = std::ranges::find_if(touches, [&, &made = touch](const Touch& other) {
        return other.use == made.use && other.block == made.block;
      });
      (same != touches.end() ? *same : touches.emplace_back(touch)).waves |= touch.waves;
    }
    step_.clear();
  }

 private:
  static constexpr uint32_t kRead = 0;
  static constexpr uint32_t kWrite = 1;
  struct Touch {
    uint32_t use = kRead;  // above kWrite, one number for each kind of atomic that commutes
    uint32_t waves = 0;
    NodeId block;  // the `independent` around it
  };

  uint32_t use_of(const Access& access) {
    const auto* atomic = trace_.graph()[access.node].as<ops::Atomic>();
    if (atomic == nullptr) return access.writes() ? kWrite : kRead;
    if (atomic->op == AtomicOp::Exchange || trace_.is_used(atomic->result)) return kWrite;
    const Type type = trace_.graph()[atomic->at.view].element;
    return ((static_cast<uint32_t>(atomic->op) + 1) << 8) + static_cast<uint32_t>(type);
  }

  bool depends(uint64_t byte, Touch later) const {
    const auto found = pending_.find(byte);
    return found != pending_.end() && std::ranges::any_of(found->second, [&](Touch earlier) {
             if (later.block && earlier.block == later.block) return false;
             return (earlier.waves & ~later.waves) != 0 && (earlier.use != later.use || later.use == kWrite);
           });
  }

  AccessTrace trace_;
  uint32_t wave_size_;
  std::vector<NodeId> blocks_;  // by node
  uint64_t barriers_ = 0;
  std::vector<std::pair<uint64_t, Touch>> step_;
  std::unordered_map<uint64_t, std::vector<Touch>> pending_;
};

/// Follows what comes from memory through values, variables and control, until nothing more is reached.
class DataFlow {
 public:
  explicit DataFlow(const Graph& graph)
      : graph_(graph), exprs_(graph.exprs.size()), variables_(graph.control.variables.size()) {
    while (std::exchange(changed_, false)) {
      // Operands have lower ids than their users.
      for (uint32_t i = 0; i < exprs_.size(); ++i) {
        const Expression e = graph.exprs[Expr{i}];
        if (std::ranges::any_of(e.operands(), [&](Expr operand) { return has_data(operand); }))
          mark(exprs_, i);
      }
      walk(graph.control.body, false);
    }
  }

  bool steers_accesses() const { return steers_accesses_; }

 private:
  bool has_data(Expr e) const { return e && exprs_[e.index]; }
  void mark(std::vector<bool>& marks, uint32_t index) {
    changed_ |= !marks[index];
    marks[index] = true;
  }

  bool is_steered(const Element& element) const {
    bool steered = has_data(element.guard);
    for (const Expr index : element.indices) steered |= has_data(index);
    for_each_expr(graph_, element.view, [&](Expr e) { steered |= has_data(e); });
    return steered;
  }

  void walk(const Block& block, bool steered) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      bool from_data = false;
      for_each_operand(node, [&](Expr operand) { from_data |= has_data(operand); });
      if (const auto* read = node.as<ops::Read>()) from_data = variables_[read->variable.index];
      if (const Element* element = element_of(node)) {
        steers_accesses_ |= steered || is_steered(*element);
        from_data = true;
      }
      if (const auto* assign = node.as<ops::Assign>(); assign != nullptr && (from_data || steered))
        mark(variables_, assign->variable.index);
      for (const Expr result : results_of(node)) {
        if (from_data) mark(exprs_, result.index);
      }
      for (const Block* inner : blocks_of(node)) walk(*inner, steered || from_data);
    }
  }

  const Graph& graph_;
  std::vector<bool> exprs_;
  std::vector<bool> variables_;
  bool changed_ = true;
  bool steers_accesses_ = false;
};

/// Gives the barriers that the run executes. A race throws.
uint64_t run(const Graph& graph, const runtime::Inputs& inputs, sim::Observer* observer = nullptr) {
  sim::Memory memory;
  std::map<std::string, uint64_t> addresses;
  for (const auto& [name, input] : inputs) {
    if (const auto* array = std::get_if<runtime::Array>(&input)) {
      addresses[name] = memory.allocate(array->bytes.size());
      memory.write(addresses[name], array->bytes.data(), array->bytes.size());
    }
  }
  std::vector<uint64_t> arguments;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.tensor) {
      const runtime::Overlay root = runtime::root_of(inputs, parameter.name);
      arguments.push_back(addresses.at(root.base) + root.offset);
    } else {
      arguments.push_back(std::get<Scalar>(inputs.at(parameter.name)).bits);
    }
  }
  return sim::run_reference(graph, memory, arguments, {.host_threads = 1, .observer = observer})
      .counters.barriers;
}

struct Tally {
  uint64_t kernels = 0;
  uint64_t floor = 0;
  uint64_t heddle = 0;
  uint64_t by_range = 0;
  uint64_t near_floor = 0;  // kernels

  void add(uint64_t its_floor, uint64_t its_heddle, uint64_t its_by_range) {
    ++kernels;
    floor += its_floor;
    heddle += its_heddle;
    by_range += its_by_range;
    near_floor += 5 * its_heddle <= 6 * its_floor ? 1 : 0;
  }

  void print(std::string_view name) const {
    if (kernels == 0) return;
    const auto ratio = [&](uint64_t count) {
      return static_cast<double>(count) / static_cast<double>(floor);
    };
    fmt::print("| {} | {} | {} | {} ({:.2f}) | {} ({:.2f}) | {} |\n", name, kernels, floor, heddle,
               ratio(heddle), by_range, ratio(by_range), near_floor);
  }
};

bool has_tiles(const Graph& graph) {
  for (uint32_t i = 0; i < graph.exprs.size(); ++i) {
    if (graph.exprs[Expr{i}].is_tile()) return true;
  }
  return false;
}

class Bench {
 public:
  Bench(const Target& target, bool knows_values) : target_(target), knows_values_(knows_values) {}

  void add(const std::string& name, const fuzz::Generated& kernel) {
    Graph graph = parse(kernel.text, {.file = name});
    if (graph.sync == Sync::Manual || graph.thread_count() <= target_.wave_size) {
      ++left_out_;
      return;
    }
    const bool tiled = has_tiles(graph);
    const std::vector<std::string> steps{"specialize",     "simplify",    "unroll",   "simplify",
                                         "widen_products", "lower_tiles", "simplify", "place_shared"};
    CompileOptions options;
    for (const auto& [parameter, input] : kernel.inputs) {
      const auto* value = std::get_if<Scalar>(&input);
      if (knows_values_ && value != nullptr) options.known.values[parameter] = *value;
    }
    run_transforms(graph, steps, target_, options);
    const bool is_plain = !tiled && !DataFlow(graph).steers_accesses();

    const auto executed = [&](bool by_range) {
      Graph synced = graph;
      insert_sync(synced, target_, {.by_range = by_range});
      return run(synced, kernel.inputs);
    };
    const uint64_t heddle = executed(false);
    const uint64_t by_range = executed(true);
    Floor floor(graph, target_.wave_size);
    run(graph, kernel.inputs, &floor);
    if (heddle < floor.barriers())
      throw Error(fmt::format("{} executes fewer barriers than its floor", name));
    (is_plain ? plain_ : rest_).add(floor.barriers(), heddle, by_range);
    if (lists_)
      fmt::print("# {}: {}, floor {}, Heddle {}, by range {}\n{}", name, is_plain ? "plain" : "rest",
                 floor.barriers(), heddle, by_range, kernel.text);
  }

  void print() const {
    fmt::print("| kernels | count | floor | Heddle | root and range | kernels within 1.2 |\n");
    fmt::print("| --- | --- | --- | --- | --- | --- |\n");
    plain_.print("no tiles, and no address or guard from data");
    rest_.print("the rest");
    fmt::print("{} left out, which are sync(manual) or have one wave\n", left_out_);
  }

 private:
  const Target& target_;
  bool knows_values_;
  bool lists_ = std::getenv("HEDDLE_BENCH_LIST") != nullptr;
  Tally plain_;
  Tally rest_;
  uint64_t left_out_ = 0;
};

void measure(std::span<const std::string> words) {
  const uint64_t count = words.empty() ? 1000 : std::stoull(words[0]);
  const uint64_t seed = words.size() > 1 ? std::stoull(words[1]) : 0;
  const std::span<const std::string> flags = words.subspan(std::min<size_t>(3, words.size()));
  const bool apart = std::ranges::count(flags, "apart") != 0;
  const bool values = std::ranges::count(flags, "values") != 0;
  if (flags.size() != (apart ? 1U : 0U) + (values ? 1U : 0U))
    throw Error("usage: bench_barriers [KERNELS [SEED [TARGET [apart] [values]]]]");
  Bench bench(Target::named(words.size() > 2 ? words[2] : "sm_90"), values);
  using enum fuzz::Mode;
  const fuzz::Modes modes{AtomicReductions, Divergence, GroupDivergence, InterThreadComm, Views, Stencils};
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t own = fuzz::kernel_seed(seed, i);
    bench.add(fmt::format("{}-{}", seed, i),
              apart ? fuzz::Generator(own, modes, fuzz::Loads::Apart).run() : fuzz::generate(own));
  }
  bench.print();
}

}  // namespace
}  // namespace heddle

int main(int argc, char** argv) {
  try {
    heddle::measure(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputs("\n", stderr);
    return 1;
  }
}
