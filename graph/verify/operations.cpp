// Checks the shape of the control graph, and each operation alone. verify.cpp lists the invariants.
#include <algorithm>
#include <bit>

#include "heddle/effects.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "narrow.hpp"
#include "verify/rules.hpp"
#include "verify/violation.hpp"

namespace heddle {
namespace {

class OperationChecker : Checker {
 public:
  explicit OperationChecker(const Graph& graph) : Checker(graph), seen_(graph.control.nodes.size()) {}

  void check_block(const Block& block, uint32_t depth, bool independent) {
    const Violation::Subject owner = subject_;
    need(depth <= kMaxBlockDepth, "blocks nest more than {} deep", kMaxBlockDepth);
    for (const NodeId id : block) {
      need(graph_.control.nodes.contains(id), "it holds a node that does not exist");
      subject_ = id;
      need(!seen_[id.index], "it is in more than one place");
      seen_[id.index] = true;
      const Node& node = graph_[id];
      check_expressions(node);
      need(!independent || !(rules::is_tile_statement(graph_, node) || node.as<ops::Barrier>() ||
                             node.as<ops::WarpgroupMma>() || is_collective_fence(node)),
           "it cannot be in an independent block");
      std::visit([&](const auto& op) { check(op); }, node.operation);
      for (const Block* inner : blocks_of(node)) {
        check_block(*inner, depth + 1, independent || node.as<ops::Independent>());
      }
      subject_ = owner;
    }
  }

 private:
  void check_expressions(const Node& node) const {
    for_each_operand(node, [&](Expr operand) { need(exists(operand), "an operand is missing"); });
    for (const Expr result : results_of(node))
      need(exists(result) && pool_[result].op == Op::Value, "a result must be a value");
  }

  void expect(std::string_view what, Expr e, Type type, const Shape& shape = {}) const {
    need(pool_.type(e) == type, "{} must be {}, not {}", what, name_of(type), name_of(pool_.type(e)));
    need(pool_.shape(e) == shape, "{} {}", what, shape.empty() ? "cannot be a tile" : "has the wrong shape");
  }
  void expect(std::string_view what, const std::vector<Expr>& exprs, size_t count, Type type) const {
    need(exprs.size() == count, "it takes {} words for {}, not {}", count, what, exprs.size());
    for (const Expr e : exprs) expect(what, e, type);
  }

  const Variable& variable(VariableId id) const {
    need(graph_.control.variables.contains(id), "its variable does not exist");
    return graph_[id];
  }
  const View& view(ViewId id) const {
    need(graph_.coordinates.views.contains(id), "its view does not exist");
    return graph_[id];
  }

  void follows(const std::string& broken_rule) const { need(broken_rule.empty(), "{}", broken_rule); }

  void check(const Element& element) const {
    const size_t rank = graph_[view(element.view).map].from.size();
    need(element.indices.size() == rank, "it has {} indices for {} axes", element.indices.size(), rank);
    for (const Expr index : element.indices) need(is_scalar_integer(index), "an index must be an integer");
    if (element.guard) expect("its guard", element.guard, boolean);
  }
  void check_moved(const std::vector<Expr>& values) const {
    need(std::has_single_bit(values.size()) && values.size() <= 4, "it moves 1, 2 or 4 values, not {}",
         values.size());
    const Type type = pool_.type(values[0]);
    for (const Expr value : values) expect("each value", value, type);
    need(values.size() * size_of(type) <= 16, "it moves more than 16 bytes");
  }
  void check_indices(const std::vector<Expr>& indices, const Shape& shape) const {
    for (const Expr index : indices) {
      need(is_integer(pool_.type(index)), "an index must be an integer");
      need(pool_.shape(index) == shape, "an index has the wrong shape");
    }
  }
  void check_tile(const Selection& selection, Expr tile) const {
    const auto& [id, axes, indices] = selection;
    const Type type = view(id).element;
    need(axes.size() == indices.size(), "it has {} indices for {} axes", indices.size(), axes.size());
    if (!axes.empty()) {
      need(std::ranges::adjacent_find(axes, std::greater_equal{}) == axes.end() &&
               axes.back() < graph_[graph_[id].map].from.size(),
           "its axes must rise, and be those of its view");
      need(pool_[indices[0]].is_tile(), "its indices must be tiles");
      check_indices(indices, pool_.shape(indices[0]));
    }
    const Shape shape = shape_of(graph_, selection).value_or(Shape{});
    need(!shape.empty(), "its view needs one or more constant extents");
    expect("its tile", tile, type, shape);
    const Buffer& buffer = graph_[graph_[id].buffer];
    need(buffer.extent == Buffer::Extent::Declared &&
             (buffer.space == Space::Global || buffer.space == Space::Shared),
         "a tile needs global or shared memory of declared extent");
  }
  void need_waves() const { need(graph_.wave_size != 0, "it needs the kernel to have a wave size"); }

  void check(const ops::Read& op) const {
    const Variable& from = variable(op.variable);
    expect("its result", op.result, from.type, from.shape);
  }
  void check(const ops::Assign& op) const {
    const Variable& to = variable(op.variable);
    expect("its value", op.value, to.type, to.shape);
  }
  void check(const ops::Load& op) const {
    check(op.from);
    check_moved(op.results);
    follows(rules::for_load(op.from));
  }
  void check(const ops::Store& op) const {
    check(op.to);
    check_moved(op.values);
    follows(rules::for_store(graph_, op.to));
  }
  void check(const ops::Atomic& op) const {
    check(op.at);
    const Type type =
        rules::holds_raw_bytes(graph_, op.at.view) ? pool_.type(op.operand) : graph_[op.at.view].element;
    follows(rules::for_atomic(graph_, op.at, op.op, type));
    need(bool{op.expected} == (op.op == AtomicOp::CompareSwap),
         "a compare and swap alone has an expected value");
    if (op.expected) expect("its expected value", op.expected, type);
    expect("its operand", op.operand, type);
    expect("its result", op.result, type);
  }
  void check(const ops::Declare& op) const {
    need(graph_.coordinates.buffers.contains(op.buffer) && needs_declare(graph_[op.buffer]),
         "it needs a shared buffer or a private one, of declared extent");
  }
  void check(const ops::LoadTile& op) const { check_tile({op.view}, op.result); }
  void check(const ops::StoreTile& op) const { check_tile({op.view}, op.value); }
  void check(const ops::Gather& op) const {
    check_tile(op.from, op.result);
    expect("its value for elements outside", op.otherwise, pool_.type(op.result));
  }
  void check(const ops::Scatter& op) const { check_tile(op.to, op.value); }
  void check(const ops::AtomicTile& op) const {
    check_tile(op.at, op.operand);
    follows(rules::for_atomic(graph_, op.at, op.op));
    expect("its result", op.result, pool_.type(op.operand), pool_.shape(op.operand));
  }
  void check(const ops::Collect& op) const {
    need(graph_.has_fixed_threads(), "it needs a workgroup of a fixed size");
    expect("its value", op.value, pool_.type(op.result));
    expect("its result", op.result, pool_.type(op.value), {graph_.thread_count()});
  }
  void check(const ops::Take& op) const {
    const size_t rank = pool_.shape(op.tile).size();
    need(rank != 0 && op.indices.size() == rank, "it needs a tile, and an index for each of its axes");
    check_indices(op.indices, pool_.shape(op.result));
    expect("its result", op.result, pool_.type(op.tile), pool_.shape(op.result));
  }
  void check(const ops::Scan& op) const {
    const Shape& shape = pool_.shape(op.tile);
    need(!shape.empty() && takes_arithmetic(pool_.type(op.tile)), "it needs a tile of numbers");
    need(op.axis >= 0 && op.axis < std::ssize(shape), "its tile has no axis {}", op.axis);
    expect("its result", op.result, pool_.type(op.tile), shape);
  }
  void check(const ops::Reduce& op) const {
    Shape shape = pool_.shape(op.tile);
    need(!shape.empty() && takes_arithmetic(pool_.type(op.tile)), "it needs a tile of numbers");
    need(op.axis >= ops::Reduce::kAllAxes && op.axis < std::ssize(shape), "its tile has no axis {}", op.axis);
    if (op.axis == ops::Reduce::kAllAxes) {
      shape.clear();
    } else {
      shape[op.axis] = 1;
    }
    expect("its result", op.result, pool_.type(op.tile), shape);
  }
  void check(const ops::MatMul& op) const {
    const Shape &a = pool_.shape(op.a), &b = pool_.shape(op.b);
    const auto [left, right] = operand_types(pool_, op);
    need(a.size() == 2 && b.size() == 2, "it needs matrices of shapes [m, k] and [k, n]");
    const uint32_t k = depth_of(pool_, op);
    for (const auto& [tile, packed, extent] :
         {std::tuple{op.a, op.a_packed, a[1]}, {op.b, op.b_packed, b[0]}}) {
      need(packed ? is_packed(*packed) && pool_.type(tile) == u8 : !is_packed(pool_.type(tile)),
           "an operand of a packed type, and no other, must come as bytes");
      need(packed ? 8 * extent == k * stored_bits_of(*packed) : extent == k,
           "it needs matrices of shapes [m, k] and [k, n]");
    }
    need(can_multiply(left, right), "it needs numbers of one type, or narrow ones of one kind");
    const uint32_t blocks = k / ops::MatMul::kScaleBlock;
    if (op.a_scale || op.b_scale) {
      need(is_narrow(left) && is_float(left) && k % ops::MatMul::kScaleBlock == 0,
           "only whole blocks of narrow floats have scales");
    }
    if (op.a_scale) expect("the scales of a", op.a_scale, e8m0, {a[0], blocks});
    if (op.b_scale) expect("the scales of b", op.b_scale, e8m0, {blocks, b[1]});
    expect("its result", op.result, product_type(left), {a[0], b[1]});
  }
  void check(const ops::If& op) const { expect("its condition", op.condition, boolean); }
  void check(const ops::For& op) const {
    need(is_scalar_integer(op.counter), "its counter must be an integer");
    for (const Expr e : {op.begin, op.end, op.step}) expect("a bound or the step", e, pool_.type(op.counter));
  }
  void check(const ops::Loop& op) const { expect("its condition", op.condition, boolean); }
  void check(const ops::Independent&) const {}
  void check(const ops::Assert& op) const { expect("its condition", op.condition, boolean); }
  void check(const ops::Barrier& op) const {
    need(op.scope <= Scope::Workgroup, "its scope is a wave or the workgroup");
    if (op.scope == Scope::Wave) need_waves();
  }
  void check(const ops::Shuffle& op) const {
    need_waves();
    const Type type = pool_.type(op.value);
    need(size_of(type) == 4 && !pool_[op.value].is_tile(), "its value must be a scalar of 32 bits");
    expect("its lane", op.lane, u32);
    const auto lane = pool_.as_integer(op.lane);
    need(lane || op.mode == ops::Shuffle::Mode::Index, "its distance must be a constant");
    need(lane.value_or(0) < graph_.wave_size, "a wave has no lane {}", lane.value_or(0));
    expect("its result", op.result, type);
  }
  void check(const ops::Ballot& op) const {
    need_waves();
    expect("its condition", op.condition, boolean);
    expect("its result", op.result, graph_.wave_size == 64 ? u64 : u32);
  }
  void check(const ops::Fence& op) const {
    need(!op.collective || (op.scope == Scope::Device && !op.sequential && !graph_.foreign),
         "a collective one is for the device, is not sequential, and is in no foreign kernel");
  }
  void check(const ops::Wave& op) const {
    using Kind = ops::Wave::Kind;
    need(bool{op.value} == (op.kind != Kind::Size), "all but a wave's size have a value");
    need(bool{op.lane} == (op.kind == Kind::Shuffle), "a shuffle alone has a lane");
    if (op.kind == Kind::Size) return expect("its result", op.result, i32);
    const Type type = op.kind == Kind::Ballot ? boolean : pool_.type(op.value);
    need(op.kind < Kind::Reduce || takes_arithmetic(type), "it needs a number");
    expect("its value", op.value, type);
    if (op.lane) expect("its lane", op.lane, u32);
    expect("its result", op.result, op.kind == Kind::Ballot ? u64 : type);
  }
  void check(const ops::Opaque& op) const { follows(rules::for_opaque(graph_, op)); }
  void check(const ops::Mma& op) const {
    const MatrixInstruction& instruction = describe(op.op);
    const uint64_t lanes = count_of(instruction.c.threads);
    need(graph_.wave_size == lanes && graph_.thread_count() % lanes == 0, "{} needs whole waves of {} lanes",
         instruction.name, lanes);
    expect("a", op.a, instruction.a.words(), instruction.a.word());
    expect("b", op.b, instruction.b.words(), instruction.b.word());
    expect("c", op.c, count_of(instruction.c.registers), instruction.accumulator);
    expect("the result", op.results, op.c.size(), instruction.accumulator);
  }
  void check(const ops::Copy& op) const {
    check(op.to);
    check(op.from);
    follows(rules::for_copy(graph_, op));
  }
  void check(const ops::CopyTile& op) const {
    view(op.to);
    view(op.from);
    if (op.guard) expect("its guard", op.guard, boolean);
    follows(rules::for_copy(graph_, op));
  }
  void check(const ops::Commit&) const {}
  void check(const ops::Await&) const {}
  void check(const ops::LoadMatrices& op) const {
    check(op.row);
    follows(rules::for_matrix_load(graph_, op));
    expect("the result", op.results, op.results.size(), u32);
  }
  void check(const ops::WarpgroupMma& op) const {
    if (op.a) view(op.a);
    view(op.b);
    follows(rules::for_warpgroup_product(graph_, op));
    expect("a", op.a_words, op.a_words.size(), u32);
    expect("c", op.c, op.c.size(), f32);
    expect("the result", op.results, shape_of(graph_, op.b).value()[1] / 2, f32);
  }

  std::vector<bool> seen_;
};

}  // namespace

void verify_operations(const Graph& graph) {
  OperationChecker(graph).check_block(graph.control.body, 0, false);
}

}  // namespace heddle
