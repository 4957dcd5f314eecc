#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "builder/names.hpp"
#include "heddle/text.hpp"
#include "heddle/views.hpp"
#include "spelling.hpp"
#include "text/printer.hpp"

namespace heddle {
namespace text {
namespace {

constexpr size_t kIndent = 2;
constexpr size_t kHeaderWidth = 100;
constexpr size_t kLongestForeignName = 24;

std::string as_identifier(std::string_view wanted) {
  std::string name(wanted);
  std::ranges::replace_if(name, [](char c) { return !builder::continues_name(c); }, '_');
  return builder::is_identifier(name) ? name : "_" + name;
}

}  // namespace

Printer::Printer(const Graph& graph)
    : graph_(graph),
      pool_(graph.exprs),
      usage_(graph),
      variables_(graph.control.variables.size()),
      buffers_(graph.coordinates.buffers.size()),
      views_(graph.coordinates.views.size()),
      exprs_(pool_.size()),
      inline_reads_(pool_.size()) {}

void Printer::write_line(std::string_view text) { out_.append(indent_, ' ').append(text).push_back('\n'); }

std::string Printer::new_name(std::string_view wanted) {
  std::string base = as_identifier(wanted);
  const auto [entry, is_new] = taken_.try_emplace(base);
  if (is_new && !builder::is_reserved(base)) return base;
  for (uint32_t& suffix = entry->second;;) {
    std::string name = fmt::format("{}_{}", base, ++suffix);
    if (taken_.try_emplace(name).second) return name;
  }
}

/// Mangled names run to hundreds of letters, and it is their ends that tell them apart.
std::string Printer::new_short_name(std::string_view wanted) {
  if (!graph_.foreign) return new_name(wanted);
  // The room is for what makes it an identifier and unique, so that a name that is read back stays.
  const bool is_long = wanted.size() > 2 * kLongestForeignName;
  return new_name(is_long ? wanted.substr(wanted.size() - kLongestForeignName) : wanted);
}

std::string Printer::new_temporary() {
  for (;;) {
    std::string name = fmt::format("t{}", temporaries_++);
    if (taken_.try_emplace(name).second) return name;
  }
}

const std::string& Printer::bind(std::string& slot, std::string name) {
  bound_.push_back(&slot);
  return slot = std::move(name);
}

void Printer::unbind_to(size_t count) {
  for (; bound_.size() > count; bound_.pop_back()) bound_.back()->clear();
}

const std::string& Printer::variable(VariableId id) {
  std::string& name = variables_[id.index];
  if (!name.empty()) return name;
  const Variable& variable = graph_[id];
  name = new_name(variable.name);
  const std::string shape =
      variable.shape.empty() ? "" : fmt::format("[{}]", fmt::join(variable.shape, ", "));
  line("var {}: {}{}", name, name_of(variable.type), shape);
  return name;
}

std::string Printer::run() {
  for (const Parameter& parameter : graph_.parameters) {
    parameters_.push_back(new_short_name(parameter.name));
    if (parameter.tensor) buffers_[parameter.tensor.index] = parameters_.back();
  }
  taken_.insert({{"inf", 0}, {"nan", 0}});
  line("heddle {}", kTextVersion);
  header();
  in_header_ = false;
  indent_ = kIndent;
  for (ParameterId id{0}; graph_.parameters.contains(id); ++id.index) {
    const Expr definition = graph_[id].definition;
    if (!definition) continue;
    line("derive {}: {} = {}", parameters_[id.index], name_of(graph_[id].type),
         spell(definition, Context::Typed));
  }
  for (const Assumption& assumption : graph_.assumptions) {
    line("assume {}{}", spell(assumption.condition),
         assumption.otherwise.empty() ? "" : ", " + in_quotes(assumption.otherwise));
  }
  for (const BufferId id : usage_.memories()) memory(id);
  for (const NodeId id : graph_.control.body) node(id);
  return out_ + "}\n";
}

void Printer::header() {
  Graph scratch;
  scratch.exprs = pool_;
  std::string text = fmt::format("kernel {}(", as_identifier(graph_.name));
  const auto add = [&](const std::string& item) {
    if (text.size() + item.size() >= kHeaderWidth && text.back() != '(') {
      write_line(std::exchange(text, "    "));
    } else if (text.back() != '(') {
      text += ' ';
    }
    text += item;
  };
  for (ParameterId id{0}; graph_.parameters.contains(id) && !graph_[id].definition; ++id.index) {
    if (id.index > 0) text += ',';
    add(parameter(id, scratch) + (graph_.foreign ? fmt::format(" at({})", graph_[id].offset) : ""));
  }
  text += ')';
  if (graph_.foreign) {
    write_line(std::exchange(text, "    )") + " foreign(");
    foreign_clause();
  }

  std::span<const Expr> grid = graph_.grid;
  while (grid.size() > 1 && (!grid.back() || pool_.as_constant(grid.back()) == Scalar{i32, 1}))
    grid = grid.first(grid.size() - 1);
  std::span<const uint32_t> threads = graph_.threads;
  while (threads.size() > 1 && threads.back() == 1) threads = threads.first(threads.size() - 1);
  const std::string groups = graph_.foreign ? "" : fmt::format("grid({}) ", grid[0] ? indices(grid) : "");
  add(fmt::format("{}threads({})", groups, fmt::join(threads, ", ")));
  if (graph_.sync != Sync::Lockstep) add(fmt::format("sync({})", word_for(kSyncs, graph_.sync)));
  if (graph_.wave_size != 0) add(fmt::format("wave({})", graph_.wave_size));
  write_line(text + " {");
}

void Printer::foreign_clause() {
  const Foreign& foreign = graph_.foreign.value();
  indent_ = 3 * kIndent;
  if (!builder::is_identifier(graph_.name)) line("symbol({}),", in_quotes(graph_.name));
  if (foreign.most_threads) line("most_threads({}),", *foreign.most_threads);
  for (const Foreign::Declared& declared : foreign.parameters) {
    line("parameter({}, {}, {}, {}{}),", in_quotes(declared.name), in_quotes(declared.type), declared.offset,
         declared.bytes, declared.is_array ? ", array" : "");
  }
  for (const std::string& directive : foreign.directives) line("directive({}),", in_quotes(directive));
  indent_ = 0;
}

void Printer::memory(BufferId id) {
  const Buffer& buffer = graph_[id];
  const bool is_whole = buffer.extent == Buffer::Extent::WholeSpace;
  const std::string& name = buffers_[id.index] = new_short_name(buffer.name);
  const std::string extent = buffer.extent == Buffer::Extent::Declared
                                 ? std::to_string(shared_size(graph_, id))
                             : is_whole ? "*"
                                        : "?";
  std::string text = fmt::format("{} {}: u8[{}]", word_for(kSpaces, buffer.space), name, extent);
  if (buffer.alignment > 1) text += fmt::format(" align({})", buffer.alignment);
  if (name != buffer.name && !is_whole) text += fmt::format(" symbol({})", in_quotes(buffer.name));
  if (buffer.is_external) text += " external";
  if (!buffer.contents.empty()) text += fmt::format(" contents({})", in_quotes(to_hex(buffer.contents)));
  write_line(text);
}

/// `scratch` has a copy of the pool, in which to work out what the strides would be by default.
std::string Printer::parameter(ParameterId id, Graph& scratch) {
  const std::string& name = parameters_[id.index];
  if (!graph_[id].tensor) return fmt::format("{}: {}", name, name_of(graph_[id].type));
  const Buffer& buffer = graph_[graph_[id].tensor];
  const Type element = graph_[buffer.view].element;
  const std::vector<Expr> extents = extents_of(graph_, buffer.view);
  const bool is_pointer = buffer.extent == Buffer::Extent::Unknown;
  std::string text = fmt::format("{}: {}[{}]", name, name_of(element), is_pointer ? "?" : indices(extents));
  if (buffer.space != Space::Global) text += fmt::format(" {}", word_for(kSpaces, buffer.space));

  const auto strides_in = [](const Graph& graph, BufferId tensor) {
    return std::get<maps::Strided>(graph[graph[graph[tensor].view].map].how).strides;
  };
  const std::vector<Expr> strides = strides_in(graph_, graph_[id].tensor);
  if (strides != strides_in(scratch, add_tensor(scratch, name, element, extents))) {
    text += fmt::format(" strides({})", spell(strides, Context::Typed));
  }
  if (buffer.alignment > size_of(element)) text += fmt::format(" align({})", buffer.alignment);
  if (buffer.noalias) text += " noalias";
  if (buffer.packed) text += fmt::format(" packed({})", name_of(*buffer.packed));
  std::vector<std::string_view> others;
  others.reserve(buffer.ordered_with.size());
  for (const BufferId other : buffer.ordered_with) others.emplace_back(buffers_[other.index]);
  if (!others.empty()) text += fmt::format(" ordered_with({})", fmt::join(others, ", "));
  return text;
}

void Printer::block(const Block& nodes) {
  const size_t outer = bound_.size();
  indent_ += kIndent;
  for (const NodeId id : nodes) node(id);
  indent_ -= kIndent;
  unbind_to(outer);
}

void Printer::node(NodeId id) {
  const Node& node = graph_[id];
  const NodeId outer = stretches_.back().node;
  stretches_.push_back({out_.size(), id});
  // A Read or an Assign declares its own variable.
  if (!node.as<ops::Read>() && !node.as<ops::Assign>()) {
    for (const VariableId declared : usage_.declared_at(id)) variable(declared);
  }
  std::visit([&](const auto& operation) { print(operation); }, node.operation);
  stretches_.push_back({out_.size(), outer});
}

void Printer::define(std::span<const Expr> results, std::string_view text) {
  std::vector<std::string_view> names;
  names.reserve(results.size());
  for (const Expr result : results) names.emplace_back(bind(exprs_[result.index], new_temporary()));
  line("let {} = {}", fmt::join(names, ", "), text);
}

void Printer::print(const ops::Read& read) {
  if (usage_.is_inline(read.result)) {
    inline_reads_[read.result.index] = read.variable;
  } else {
    define({&read.result, 1}, variable(read.variable));
  }
}

void Printer::print(const ops::Assign& assign) {
  const std::string value = spell(assign.value, Context::Typed);
  std::string& name = variables_[assign.variable.index];
  if (!name.empty()) return line("{} = {}", name, value);
  name = new_name(graph_[assign.variable].name);
  if (!pool_.as_constant(assign.value)) return line("var {} = {}", name, value);
  line("var {}: {} = {}", name, name_of(graph_[assign.variable].type), value);
}

void Printer::print(const ops::Load& load) {
  const std::string from = element(load.from);
  const Type type = pool_.type(load.results[0]);
  const std::string after = qualifiers(load.from);
  const bool plain = load.results.size() == 1 && type == graph_[load.from.view].element && after.empty();
  define(load.results, plain ? from : fmt::format("load({}, {}){}", from, name_of(type), after));
}

void Printer::print(const ops::Store& store) {
  const bool own_type = pool_.type(store.values[0]) == graph_[store.to.view].element;
  const std::string values = spell(store.values, own_type ? Context::Typed : Context::None);
  const std::string to = element(store.to);
  const std::string after = qualifiers(store.to);
  if (own_type && store.values.size() == 1 && after.empty()) return line("{} = {}", to, values);
  line("store({}, {}){}", to, values, after);
}

void Printer::print(const ops::Atomic& atomic) {
  const std::string at = element(atomic.at);
  const bool own_type = pool_.type(atomic.operand) == graph_[atomic.at.view].element;
  std::string operands = atomic.expected ? spell(atomic.expected, Context::Typed) + ", " : "";
  operands += spell(atomic.operand, own_type ? Context::Typed : Context::None);
  const std::string text =
      fmt::format("{}({}, {}){}", word_for(kAtomics, atomic.op), at, operands, qualifiers(atomic.at));
  if (usage_.uses(atomic.result) == 0) return write_line(text);
  define({&atomic.result, 1}, text);
}

void Printer::print(const ops::Declare& declare) {
  const Buffer& buffer = graph_[declare.buffer];
  const Type element = graph_[buffer.view].element;
  const std::string& name = buffers_[declare.buffer.index] = new_short_name(buffer.name);
  std::string text = fmt::format("{} {}: {}[{}]", word_for(kSpaces, buffer.space), name, name_of(element),
                                 indices(extents_of(graph_, buffer.view)));
  if (buffer.alignment > size_of(element)) text += fmt::format(" align({})", buffer.alignment);
  if (buffer.offset) text += fmt::format(" offset({})", *buffer.offset);
  if (const Swizzle& swizzle = buffer.swizzle) {
    text += fmt::format(" swizzle({})", fmt::join(swizzle.flips, ", "));
    if (swizzle.block() != Swizzle::kLine)
      text += fmt::format(" panels({}, {})", swizzle.panel_bits, swizzle.row_bits);
  }
  write_line(buffer.staging ? text + " staging" : text);
}

void Printer::print(const ops::LoadTile& load) { define({&load.result, 1}, tile({load.view})); }

void Printer::print(const ops::StoreTile& store) {
  const std::string value = spell(store.value);
  line("{} = {}", tile({store.view}), value);
}

void Printer::print(const ops::Gather& gather) {
  std::string text = tile(gather.from);
  if (pool_.as_constant(gather.otherwise) != Scalar{pool_.type(gather.result), 0})
    text += " else " + spell(gather.otherwise, Context::Typed, Level::Unary);
  define({&gather.result, 1}, text);
}

void Printer::print(const ops::Scatter& scatter) {
  const std::string value = spell(scatter.value);
  line("{} = {}", tile(scatter.to), value);
}

void Printer::print(const ops::AtomicTile& atomic) {
  const std::string at = tile(atomic.at);
  const std::string text =
      fmt::format("{}({}, {})", word_for(kAtomics, atomic.op), at, spell(atomic.operand));
  if (usage_.uses(atomic.result) == 0) return write_line(text);
  define({&atomic.result, 1}, text);
}

void Printer::print(const ops::Collect& collect) {
  define({&collect.result, 1}, fmt::format("tile({})", spell(collect.value)));
}

void Printer::print(const ops::Take& take) {
  const std::string source = spell(take.tile, Context::None, Level::Atom);
  define({&take.result, 1}, fmt::format("{}[{}]", source, indices(take.indices)));
}

void Printer::print(const ops::Scan& scan) {
  define({&scan.result, 1}, fmt::format("scan_sum({}, {})", spell(scan.tile), scan.axis));
}

void Printer::print(const ops::Reduce& reduce) {
  const std::string axis = reduce.axis == ops::Reduce::kAllAxes ? "" : fmt::format(", {}", reduce.axis);
  define({&reduce.result, 1},
         fmt::format("{}({}{})", word_for(kReductions, reduce.op), spell(reduce.tile), axis));
}

void Printer::print(const ops::MatMul& product) {
  const auto factor = [&](Expr tile, std::optional<Type> packed, Expr scales, bool down) {
    std::string text = spell(tile, Context::None, Level::Unary);
    if (packed && down) text = fmt::format("transpose(unpack(transpose({}), {}))", text, name_of(*packed));
    if (packed && !down) text = fmt::format("unpack({}, {})", text, name_of(*packed));
    return scales ? fmt::format("scaled({}, {})", text, spell(scales)) : text;
  };
  const std::string a = factor(product.a, product.a_packed, product.a_scale, false);
  define({&product.result, 1},
         fmt::format("{} @ {}", a, factor(product.b, product.b_packed, product.b_scale, true)));
}

void Printer::print(const ops::If& branch) {
  line("if {} {{", spell(branch.condition));
  block(branch.then);
  if (!branch.otherwise.empty()) {
    write_line("} else {");
    block(branch.otherwise);
  }
  write_line("}");
}

void Printer::print(const ops::For& loop) {
  const std::string begin = index(loop.begin);
  std::string range = fmt::format("{}..{}", begin, spell(loop.end, Context::Typed));
  if (!pool_.is(loop.step, 1)) range += " step " + spell(loop.step, Context::Typed);
  if (loop.unroll != 1) range += fmt::format(" unroll {}", loop.unroll);
  line("for {} in {} {{", exprs_[loop.counter.index] = new_name("i"), range);
  block(loop.body);
  write_line("}");
}

void Printer::print(const ops::Loop& loop) {
  const size_t outer = bound_.size();
  const size_t start = out_.size();
  write_line("loop {");
  const size_t head = out_.size();
  indent_ += kIndent;
  for (const NodeId id : loop.head) node(id);
  const std::string condition = spell(loop.condition);
  const bool plain = out_.size() == head;
  if (!plain) line("exit unless {}", condition);
  indent_ -= kIndent;
  if (plain) {
    out_.resize(start);
    line("while {} {{", condition);
  }
  block(loop.tail);
  write_line("}");
  unbind_to(outer);
}

void Printer::print(const ops::Independent& independent) {
  write_line("independent {");
  block(independent.body);
  write_line("}");
}

void Printer::print(const ops::Assert& assertion) { line("assert {}", spell(assertion.condition)); }

void Printer::print(const ops::Barrier& barrier) {
  if (barrier.scope == Scope::Workgroup && barrier.orders_global) return write_line("barrier");
  line("barrier({}{})", word_for(kScopes, barrier.scope), barrier.orders_global ? "" : ", shared");
}

void Printer::print(const ops::Shuffle& shuffle) {
  const std::string value = spell(shuffle.value);
  define({&shuffle.result, 1}, fmt::format("{}({}, {})", word_for(kShuffles, shuffle.mode), value,
                                           spell(shuffle.lane, Context::Typed)));
}

void Printer::print(const ops::Ballot& ballot) {
  define({&ballot.result, 1}, fmt::format("ballot({})", spell(ballot.condition)));
}

void Printer::print(const ops::Fence& fence) {
  if (fence.collective) return write_line("fence");
  line("thread_fence({}{})", word_for(kScopes, fence.scope), fence.sequential ? ", sequential" : "");
}

void Printer::print(const ops::Wave& wave) {
  const std::array<std::string_view, 5> names = {"lanes", "wave_ballot", "wave_shuffle",
                                                 word_for(kWaveReductions, wave.op),
                                                 word_for(kWaveScans, wave.op)};
  std::string operands = wave.value ? spell(wave.value) : "";
  if (wave.lane) operands += ", " + spell(wave.lane);
  define({&wave.result, 1}, fmt::format("{}({})", word_for(names, wave.kind), operands));
}

void Printer::print(const ops::Opaque& opaque) {
  const std::string operands = spell(opaque.operands, Context::None);
  std::string text =
      fmt::format("opaque({}{}{})", in_quotes(opaque.text), operands.empty() ? "" : ", ", operands);
  std::vector<std::string_view> types;
  types.reserve(opaque.results.size());
  for (const Expr result : opaque.results) types.push_back(name_of(pool_.type(result)));
  if (!types.empty()) text += fmt::format(" gives({})", fmt::join(types, ", "));
  for (const auto& [word, flag] : kEffects) {
    if (opaque.effects.*flag) text += fmt::format(" {}", word);
  }
  if (types.empty()) return write_line(text);
  define(opaque.results, text);
}

void Printer::print(const ops::Mma& mma) {
  const std::string a = spell(mma.a, Context::Typed);
  const std::string b = spell(mma.b, Context::Typed);
  define(mma.results,
         fmt::format("{}([{}], [{}], [{}])", name_of(mma.op), a, b, spell(mma.c, Context::Typed)));
}

void Printer::print(const ops::Copy& copy) {
  std::string to = element(copy.to);
  to += qualifiers(copy.to);
  std::string from = element(copy.from);
  from += qualifiers(copy.from);
  line("copy({}, {}, {})", to, from, copy.bytes);
}

void Printer::print(const ops::CopyTile& copy) {
  const std::string from = view(copy.from);
  const std::string to = view(copy.to);
  static constexpr std::array<std::string_view, 3> kRoutes = {"", " async", " bulk"};
  line("copy_tile({}, {}){}{}", to, from, kRoutes[static_cast<size_t>(copy.route)],
       copy.guard ? " when " + spell(copy.guard) : "");
}

void Printer::print(const ops::Commit&) { write_line("commit"); }

void Printer::print(const ops::Await& await) { line("await({})", await.pending); }

void Printer::print(const ops::LoadMatrices& load) {
  define(load.results,
         fmt::format("load_matrices({}){}", element(load.row), load.transposed ? " transposed" : ""));
}

void Printer::print(const ops::WarpgroupMma& product) {
  const std::string a =
      product.a ? view(product.a) : fmt::format("[{}]", spell(product.a_words, Context::Typed));
  const std::string b = view(product.b);
  define(product.results, fmt::format("warpgroup_mma({}, {}, [{}])", a, b, spell(product.c, Context::Typed)));
}

}  // namespace text

std::string to_text(const Graph& graph) { return text::Printer(graph).run(); }

}  // namespace heddle
