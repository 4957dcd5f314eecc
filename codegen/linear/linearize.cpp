// Walks the control graph in order and writes each node as instructions, asking `Values` for the operands as
// it needs them. Variables are read and assigned by copies, most of which `coalesce` then removes.
#include <algorithm>
#include <array>
#include <utility>

#include "heddle/arguments.hpp"
#include "heddle/views.hpp"
#include "linear.hpp"
#include "linear/passes.hpp"
#include "linear/values.hpp"
#include "ptx/tensor_map.hpp"
#include "rounding.hpp"

namespace heddle::linear {
namespace {

/// The operands or the results of one instruction.
class OperandList {
 public:
  OperandList() = default;
  OperandList(Operand a, Operand b) : items_{a, b}, size_(2) {}
  void add(Operand operand) { items_.at(size_++) = operand; }
  operator std::span<const Operand>() const { return {items_.data(), size_}; }

 private:
  std::array<Operand, 24> items_;
  size_t size_ = 0;
};

/// How the values of one access travel: each on its own, or narrow ones together in words.
struct Packing {
  Packing(Type value, size_t count) : value_bits(8 * size_of(value)), word(stored_type(value)) {
    if (count == 1 || value_bits >= 32) return;
    word = count * value_bits == 16 ? u16 : u32;
    per_word = bits_of(word) / value_bits;
  }

  uint32_t value_bits;
  Type word;
  uint32_t per_word = 1;
};

/// Whether an integer is known to be at most `limit`.
bool is_at_most(const Expression& e, uint64_t limit) {
  if (e.range.high == INT64_MAX) return false;
  return e.range.high < 0 || static_cast<uint64_t>(e.range.high) <= limit;
}

class Linearizer {
 public:
  Linearizer(const Graph& graph, const Usage& usage, Program& program)
      : graph_(graph),
        usage_(usage),
        program_(program),
        writer_(program),
        values_(graph, usage, program, writer_),
        variables_(graph.control.variables.size()) {}

  void run() {
    lower(graph_.control.body);
    writer_.finish();
  }

 private:
  /// An unrolled sum would keep all its loads alive if it were computed at its use. So it is carried forward
  /// as the loads go on, far enough behind them that they still overlap. In a foreign kernel the compiler
  /// that wrote it has seen to that.
  void lower(const Block& block) {
    struct Waiting {
      NodeId node;
      uint32_t due;  // in loaded words
    };
    std::vector<Waiting> waiting;
    const uint32_t lag = graph_.foreign ? 0 : vector_budget(graph_);
    size_t next = 0;
    const Place outer = writer_.place;
    for (size_t at = 0; at < block.size();) {
      const NodeId id = block[at];
      writer_.place = graph_[id].place;
      if (graph_.foreign) {
        for (const Expr e : usage_.gathered_before(id)) values_.prepare(e);
      }
      at += lower_first(std::span(block).subspan(at));
      if (!usage_.gathered_after(id).empty()) waiting.push_back({id, loaded_words_ + lag});
      for (; next < waiting.size() && waiting[next].due <= loaded_words_; ++next) {
        for (const Expr e : usage_.gathered_after(waiting[next].node)) values_.prepare(e);
      }
    }
    writer_.place = outer;
  }

  /// Lowers one node, or a run of loads that share a branch. Gives how many.
  size_t lower_first(std::span<const NodeId> nodes) {
    const Expr guard = usage_.guard_of_all_uses(nodes[0]);
    size_t count = 1;
    while (guard && count < nodes.size() && usage_.guard_of_all_uses(nodes[count]) == guard) ++count;
    if (count > 1) {
      load_in_branch(nodes.first(count), guard);
    } else {
      std::visit([&](const auto& operation) { lower(operation, nodes[0]); }, graph_[nodes[0]].operation);
    }
    return count;
  }

  Type type(Expr e) const { return graph_.exprs.type(e); }

  Operand variable(VariableId id) {
    if (!graph_[id].shape.empty()) refuse_tile();
    Operand& reg = variables_[id.index];
    if (reg.is_constant()) reg = writer_.variable(graph_[id].type);
    return reg;
  }

  void lower(const ops::Read& read, NodeId) {
    if (usage_[read.result].uses == 0) return;
    values_.bind(read.result,
                 writer_.define({.kind = Kind::Copy}, type(read.result), {variable(read.variable)}));
  }

  void lower(const ops::Assign& assign, NodeId) {
    const Operand to = variable(assign.variable);
    writer_.copy(to, values_(assign.value));
  }

  // Memory.

  struct Access {
    Instruction instruction;
    Operand guard;
    Operand address;
  };

  Access access(Kind kind, const Element& element, NodeId id) {
    const Address& address = usage_.address_of(id);
    const Instruction instruction = {.kind = kind,
                                     .space = address.space,
                                     .order = element.order,
                                     .scope = element.scope,
                                     .index = element.hints.empty() ? 0 : add_text(element.hints) + 1,
                                     .offset = address.offset};
    return {instruction, element.guard ? values_(element.guard) : constant(boolean, 1),
            values_(address.base)};
  }

  uint32_t add_text(const std::string& text) {
    program_.texts.push_back(text);
    return static_cast<uint32_t>(program_.texts.size() - 1);
  }

  void lower(const ops::Load& load, NodeId id) {
    const Access from = access(Kind::Load, load.from, id);
    const Packing packing(type(load.results[0]), load.results.size());
    OperandList words;
    Operand word;
    for (uint32_t i = 0; i < load.results.size(); ++i) {
      if (i % packing.per_word == 0) words.add(word = writer_.temporary(packing.word));
      if (packing.word == type(load.results[i]) && packing.per_word == 1) {
        values_.bind(load.results[i], word);
      } else {
        values_.bind_packed(load.results[i], word, i % packing.per_word * packing.value_bits);
      }
    }
    loaded_words_ += (load.results.size() * packing.value_bits + 31) / 32;
    writer_.emit(from.instruction, words, std::array{from.guard, from.address});
  }

  /// Where the guard is false the results stay undefined, which saves clearing them.
  void load_in_branch(std::span<const NodeId> loads, Expr guard) {
    open_branch(values_(guard), true);
    std::vector<std::pair<Expr, Operand>> kept;
    for (const NodeId id : loads) {
      writer_.place = graph_[id].place;
      ops::Load unguarded = *graph_[id].as<ops::Load>();
      unguarded.from.guard = {};
      lower(unguarded, id);
      for (const Expr result : results_of(graph_[id]))
        kept.emplace_back(result, writer_.variable(type(result)));
    }
    for (const auto& [result, variable] : kept) writer_.copy(variable, values_(result));
    writer_.emit({.kind = Kind::EndIf});
    writer_.close_scope();
    for (const auto& [result, variable] : kept)
      values_.bind(result, writer_.define({.kind = Kind::Copy}, variable.type, {variable}));
  }

  void lower(const ops::Store& store, NodeId id) {
    const Packing packing(type(store.values[0]), store.values.size());
    OperandList words;
    for (size_t i = 0; i < store.values.size(); i += packing.per_word) {
      words.add(pack(std::span(store.values).subspan(i, packing.per_word), packing));
    }
    const Access to = access(Kind::Store, store.to, id);
    OperandList operands(to.guard, to.address);
    for (const Operand& word : std::span<const Operand>(words)) operands.add(word);
    writer_.emit(to.instruction, {}, operands);
  }

  Operand pack(std::span<const Expr> parts, const Packing& packing) {
    if (parts.size() == 1) return stored(parts[0]);
    Operand word;
    for (uint32_t i = 0; i < parts.size(); ++i) {
      Operand bits = stored(parts[i]);
      bits = writer_.cast(Op::Convert, writer_.cast(Op::Bitcast, bits, unsigned_of(bits.type)), u32);
      if (i == 0) {
        word = bits;
      } else {
        bits = writer_.compute(Op::Shl, u32, {bits, constant(u32, uint64_t{i} * packing.value_bits)});
        word = writer_.compute(Op::Or, u32, {word, bits});
      }
    }
    return writer_.cast(Op::Convert, word, packing.word);
  }

  Operand stored(Expr e) {
    const Operand value = values_(e);
    if (value.type != boolean) return value;
    return writer_.compute(Op::Select, u8, {value, constant(u8, 1), constant(u8, 0)});
  }

  void lower(const ops::Atomic& atomic, NodeId id) {
    Operand operand = values_(atomic.operand);
    const Type element = operand.type;
    const bool used = usage_[atomic.result].uses != 0;
    Access at = access(Kind::Atomic, atomic.at, id);
    at.instruction.atomic = atomic.op;
    Operand old;
    if (is_float(element) && (atomic.op == AtomicOp::Min || atomic.op == AtomicOp::Max)) {
      old = swap_until_done(at, atomic.op == AtomicOp::Min ? Op::Min : Op::Max, operand);
    } else if (atomic.op == AtomicOp::CompareSwap) {
      const Type bits = unsigned_of(element);
      at.instruction.kind = Kind::CompareSwap;
      old = writer_.define(at.instruction, bits,
                           {at.guard, at.address, writer_.cast(Op::Bitcast, values_(atomic.expected), bits),
                            writer_.cast(Op::Bitcast, operand, bits)});
    } else {
      if (is_float(element) && atomic.op != AtomicOp::Add) {
        operand = writer_.cast(Op::Bitcast, operand, unsigned_of(element));
      }
      if (used) old = writer_.temporary(operand.type);
      writer_.emit(at.instruction, {&old, used ? 1U : 0U}, std::array{at.guard, at.address, operand});
    }
    if (used) values_.bind(atomic.result, writer_.cast(Op::Bitcast, old, element));
  }

  /// Gives the old bits. The first try guesses at them, since a plain load would race with other atomics.
  Operand swap_until_done(Access at, Op op, Operand operand) {
    const Type bits = unsigned_of(operand.type);
    const Operand expected = writer_.variable(bits);
    at.instruction.kind = Kind::CompareSwap;
    writer_.copy(expected, constant(bits, 0));
    const Operand guard = std::exchange(at.guard, constant(boolean, 1));
    const bool guarded = !guard.is_constant() || guard.bits == 0;
    if (guarded) writer_.emit({.kind = Kind::If}, {guard});
    writer_.emit({.kind = Kind::Loop});
    const Operand updated =
        writer_.compute(op, operand.type, {writer_.cast(Op::Bitcast, expected, operand.type), operand});
    const Operand desired = writer_.cast(Op::Bitcast, updated, bits);
    const Operand found = writer_.define(at.instruction, bits, {at.guard, at.address, expected, desired});
    const Operand failed = writer_.compute(Op::Ne, boolean, {found, expected});
    writer_.emit({.kind = Kind::LeaveUnless}, {failed});
    writer_.copy(expected, found);
    writer_.emit({.kind = Kind::EndLoop});
    if (guarded) writer_.emit({.kind = Kind::EndIf});
    return expected;
  }

  void lower(const ops::Copy& copy, NodeId id) {
    Access to = access(Kind::AsyncCopy, copy.to, id);
    const Address& source = usage_.staging_of(id).source;
    to.instruction.index = copy.bytes;
    to.instruction.in_lanes = usage_.staging_of(id).in_lanes;
    to.instruction.source_offset = source.offset;
    const Operand reads = copy.from.guard ? values_(copy.from.guard) : constant(boolean, 1);
    writer_.emit(to.instruction, {to.guard, to.address, reads, values_(source.base)});
  }

  void lower(const ops::CopyTile& copy, NodeId id) {
    const Staging& staging = usage_.staging_of(id);
    std::vector<TensorMapArgument>& maps = program_.tensor_maps;
    const auto map = std::ranges::find(maps, staging.map.fields, &TensorMapArgument::fields) - maps.begin();
    if (map == std::ssize(maps)) maps.push_back(staging.map);

    const Address& to = usage_.address_of(id);
    std::vector operands{copy.guard ? values_(copy.guard) : constant(boolean, 1), values_(to.base)};
    for (const Expr e : staging.corner) operands.push_back(values_(e));
    for (uint32_t box = 0; box < staging.boxes; ++box) {
      if (box > 0)
        operands[2] = writer_.compute(Op::Add, i32, {operands[2], constant(i32, staging.box_width)});
      writer_.emit({.kind = Kind::BulkCopy,
                    .space = Space::Shared,
                    .index = static_cast<uint32_t>(map),
                    .offset = to.offset + static_cast<int32_t>(box * staging.map.box_bytes)},
                   {}, operands);
    }
  }

  void lower(const ops::Commit&, NodeId) { writer_.emit({.kind = Kind::Commit}); }
  void lower(const ops::Await& await, NodeId) { writer_.emit({.kind = Kind::Await, .index = await.pending}); }

  void lower(const ops::LoadMatrices& load, NodeId id) {
    Access row = access(Kind::LoadMatrices, load.row, id);
    row.instruction.index = load.transposed ? 1 : 0;
    OperandList words;
    for (const Expr result : load.results) {
      const Operand word = writer_.temporary(u32);
      words.add(word);
      values_.bind(result, word);
    }
    writer_.emit(row.instruction, words, std::array{row.guard, row.address});
  }

  void lower(const ops::Declare& declare, NodeId) {
    const Buffer& buffer = graph_[declare.buffer];
    const uint64_t end = buffer.offset.value_or(0) + shared_size(graph_, declare.buffer);
    uint32_t& bytes = buffer.space == Space::Shared ? program_.shared_bytes : program_.private_bytes;
    bytes = std::max(bytes, static_cast<uint32_t>(end));
  }

  // Control.

  void open_branch(Operand condition, bool is_guard) {
    writer_.open_scope(false);
    writer_.scope(writer_.depth).is_guard = is_guard && !graph_.foreign;
    writer_.emit({.kind = Kind::If}, {condition});
  }

  void lower(const ops::If& branch, NodeId) {
    open_branch(values_(branch.condition), branch.otherwise.empty());
    lower(branch.then);
    if (!branch.otherwise.empty()) {
      writer_.renew_scope();
      writer_.emit({.kind = Kind::Else});
      lower(branch.otherwise);
    }
    writer_.emit({.kind = Kind::EndIf});
    writer_.close_scope();
  }

  void lower(const ops::For& loop, NodeId) {
    const Type declared = type(loop.counter);
    const Type wide = size_of(declared) < 4 ? i32 : declared;
    const Operand begin = writer_.cast(Op::Convert, values_(loop.begin), wide);
    const Operand end = writer_.cast(Op::Convert, values_(loop.end), wide);
    const Operand step = writer_.cast(Op::Convert, values_(loop.step), wide);
    if (graph_.exprs[loop.step].range.low <= 0) {
      trap_unless(writer_.compute(Op::Lt, boolean, {constant(wide, 0), step}));
    }
    // A counter past this limit would wrap. Held at it, the counter steps to its type's largest value
    // instead.
    const bool may_wrap = wide == declared && !stays_in_range(loop);
    const Operand limit =
        may_wrap ? writer_.compute(Op::Sub, wide, {constant(wide, greatest_of(wide)), step}) : end;

    const Operand counter = writer_.variable(wide);
    writer_.open_scope(true);
    const auto is_inside = [&](Operand at) { return writer_.compute(Op::Lt, boolean, {at, end}); };
    // A foreign kernel's loops came tested at their ends.
    const bool tests_last = graph_.foreign || surely_runs(loop);
    const Operand enters = graph_.foreign ? is_inside(begin) : constant(boolean, 1);
    const bool is_guarded = !enters.is_constant() || enters.bits == 0;
    if (is_guarded) writer_.emit({.kind = Kind::If}, {enters});
    writer_.copy(counter, begin);
    writer_.emit({.kind = Kind::Loop, .index = loop.unroll == 0 ? 1U : 0U});
    if (!tests_last) writer_.emit({.kind = Kind::LeaveUnless}, {is_inside(counter)});
    values_.bind(loop.counter, writer_.cast(Op::Convert, counter, declared));
    lower(loop.body);
    const Operand held = may_wrap ? writer_.compute(Op::Min, wide, {counter, limit}) : counter;
    writer_.copy(counter, writer_.compute(Op::Add, wide, {held, step}));
    if (tests_last) writer_.emit({.kind = Kind::LeaveUnless}, {is_inside(counter)});
    writer_.emit({.kind = Kind::EndLoop});
    if (is_guarded) writer_.emit({.kind = Kind::EndIf});
    writer_.close_scope();
  }

  bool surely_runs(const ops::For& loop) const {
    const int64_t latest_begin = graph_.exprs[loop.begin].range.high;
    return latest_begin < graph_.exprs[loop.end].range.low;
  }

  /// Whether a step from below the end always fits in the counter's type.
  bool stays_in_range(const ops::For& loop) const {
    const Expression& step = graph_.exprs[loop.step];
    if (is_at_most(step, 1)) return true;
    const uint64_t top = greatest_of(step.type);
    return is_at_most(step, top) && is_at_most(graph_.exprs[loop.end], top - step.range.high + 1);
  }

  void lower(const ops::Loop& loop, NodeId) {
    writer_.open_scope(true);
    writer_.emit({.kind = Kind::Loop});
    lower(loop.head);
    writer_.emit({.kind = Kind::LeaveUnless}, {values_(loop.condition)});
    lower(loop.tail);
    writer_.emit({.kind = Kind::EndLoop});
    writer_.close_scope();
  }

  void lower(const ops::Independent& independent, NodeId) { lower(independent.body); }
  void lower(const ops::Assert& assertion, NodeId) { trap_unless(values_(assertion.condition)); }

  void trap_unless(Operand condition) {
    if (!condition.is_constant() || condition.bits == 0)
      writer_.emit({.kind = Kind::TrapUnless}, {condition});
  }

  // Waves.

  void lower(const ops::Barrier& barrier, NodeId) {
    writer_.emit({.kind = Kind::Barrier, .barrier = barrier});
  }

  void lower(const ops::Shuffle& shuffle, NodeId) {
    const Operand value = values_(shuffle.value);
    const Instruction instruction = {.kind = Kind::Shuffle, .shuffle = shuffle.mode};
    values_.bind(shuffle.result, writer_.define(instruction, value.type, {value, values_(shuffle.lane)}));
  }

  void lower(const ops::Ballot& ballot, NodeId) {
    values_.bind(ballot.result,
                 writer_.define({.kind = Kind::Ballot}, type(ballot.result), {values_(ballot.condition)}));
  }

  void lower(const ops::Fence& fence, NodeId) {
    if (fence.collective)
      throw Error(graph_.location(writer_.place), "a fence lacks its barriers; run insert_sync");
    const Order order = fence.sequential ? Order::Plain : Order::AcquireRelease;
    writer_.emit({.kind = Kind::Fence, .order = order, .scope = fence.scope});
  }

  void lower(const ops::Wave&, NodeId) {
    throw Error(graph_.location(writer_.place), "a wave operation is left; run lower_waves");
  }

  void lower(const ops::Opaque& opaque, NodeId) {
    if (std::max(opaque.results.size(), opaque.operands.size()) > UINT8_MAX) {
      throw Error(graph_.location(writer_.place), "an instruction has at most 255 results and 255 operands");
    }
    std::vector<Operand> operands;
    operands.reserve(opaque.operands.size());
    for (const Expr e : opaque.operands) operands.push_back(values_(e));
    std::vector<Operand> results;
    for (const Expr e : opaque.results) values_.bind(e, results.emplace_back(writer_.temporary(type(e))));
    writer_.emit({.kind = Kind::Opaque, .index = add_text(opaque.text)}, results, operands);
  }

  void lower(const ops::Mma& mma, NodeId) {
    OperandList operands;
    for (const auto* list : {&mma.a, &mma.b, &mma.c}) {
      for (const Expr e : *list) operands.add(values_(e));
    }
    OperandList results;
    for (const Expr e : mma.results) {
      const Operand result = writer_.temporary(type(e));
      results.add(result);
      values_.bind(e, result);
    }
    writer_.emit({.kind = Kind::Mma, .matrix = mma.op}, results, operands);
  }

  void lower(const ops::WarpgroupMma& mma, NodeId id) {
    const Staging& staging = usage_.staging_of(id);
    const Address& b = usage_.address_of(id);
    std::vector operands{constant(boolean, 1), values_(b.base)};
    if (mma.a) operands.push_back(values_(staging.source.base));
    for (const auto* list : {&mma.a_words, &mma.c}) {
      for (const Expr e : *list) operands.push_back(values_(e));
    }
    std::vector<Operand> results;
    for (const Expr e : mma.results) values_.bind(e, results.emplace_back(writer_.temporary(f32)));
    writer_.emit({.kind = Kind::WarpgroupMma,
                  .space = Space::Shared,
                  .index = static_cast<uint32_t>(program_.products.size()),
                  .offset = b.offset,
                  .source_offset = staging.source.offset},
                 results, operands);
    program_.products.push_back(staging.product);
  }

  void lower(const ops::LoadTile&, NodeId) { refuse_tile(); }
  void lower(const ops::StoreTile&, NodeId) { refuse_tile(); }
  void lower(const ops::Gather&, NodeId) { refuse_tile(); }
  void lower(const ops::Scatter&, NodeId) { refuse_tile(); }
  void lower(const ops::AtomicTile&, NodeId) { refuse_tile(); }
  void lower(const ops::Collect&, NodeId) { refuse_tile(); }
  void lower(const ops::Take&, NodeId) { refuse_tile(); }
  void lower(const ops::Scan&, NodeId) { refuse_tile(); }
  void lower(const ops::Reduce&, NodeId) { refuse_tile(); }
  void lower(const ops::MatMul&, NodeId) { refuse_tile(); }
  [[noreturn]] void refuse_tile() const {
    throw Error(graph_.location(writer_.place), "a tile is left; run lower_tiles");
  }

  const Graph& graph_;
  const Usage& usage_;
  Program& program_;
  Writer writer_;
  Values values_;
  std::vector<Operand> variables_;
  uint32_t loaded_words_ = 0;
};

void lay_out_arguments(const Graph& graph, const ArgumentTrace& trace, Program& program) {
  for (const ParameterId id : trace.with_use(ArgumentUse::Device)) {
    const Parameter& parameter = graph[id];
    const uint32_t size = size_of(parameter.type);
    const auto offset = graph.foreign ? parameter.offset : round_up(program.argument_bytes, size);
    program.arguments.push_back(
        {id, parameter.name, stored_type(parameter.type), static_cast<bool>(parameter.tensor), offset});
    program.argument_bytes = std::max(program.argument_bytes, offset + size);
  }
  if (!graph.foreign) return;
  for (const Foreign::Declared& declared : graph.foreign->parameters)
    program.argument_bytes = std::max(program.argument_bytes, declared.offset + declared.bytes);
}

void lay_out_tensor_maps(Program& program) {
  for (TensorMapArgument& map : program.tensor_maps) {
    map.offset = round_up(program.argument_bytes, ptx::TensorMap::kAlignment);
    program.argument_bytes = map.offset + sizeof(ptx::TensorMap);
  }
}

/// The shared memory that the launch sizes is one place, whatever its names.
void place_dynamic_shared(Program& program) {
  const auto is_dynamic = [](const Symbol& s) { return s.space == Space::Shared && s.is_external; };
  uint32_t alignment = 1;
  for (const Symbol& symbol : program.symbols) {
    if (is_dynamic(symbol)) alignment = std::max(alignment, symbol.alignment);
  }
  for (Symbol& symbol : program.symbols) {
    if (is_dynamic(symbol)) symbol.offset = round_up(program.shared_bytes, alignment);
  }
}

/// Only a conversion needs to know what a byte stands for.
void forget_narrow_formats(Program& program) {
  const auto is_of_format = [](const Operand& operand) { return is_narrow(operand.type); };
  if (std::ranges::none_of(program.operands, is_of_format)) return;
  for (Register& reg : program.registers) {
    if (is_narrow(reg.type)) reg.type = u8;
  }
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind == Kind::Compute && instruction.op == Op::Convert) continue;
    for (Operand& operand :
         std::span(program.operands).subspan(instruction.first, program.mentions_of(instruction).size())) {
      if (is_of_format(operand)) operand.type = u8;
    }
  }
}

}  // namespace

Program linearize(Graph& graph) { return linearize(graph, ArgumentTrace(graph)); }

Program linearize(Graph& graph, const ArgumentTrace& trace) {
  Program program = {
      .name = graph.name, .file = graph.file, .threads = graph.threads, .foreign = graph.foreign};
  lay_out_arguments(graph, trace, program);
  const Usage usage(graph);
  program.instructions.reserve(size_t{4} * usage.node_count());
  program.registers.reserve(size_t{4} * usage.node_count());
  program.operands.reserve(size_t{12} * usage.node_count());
  Linearizer(graph, usage, program).run();
  lay_out_tensor_maps(program);
  place_dynamic_shared(program);
  coalesce(program);
  mark_uniform(program);
  forget_narrow_formats(program);
  return program;
}

}  // namespace heddle::linear
