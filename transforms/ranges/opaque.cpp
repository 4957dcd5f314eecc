#include "ranges/opaque.hpp"

#include <charconv>

namespace heddle::ranges {
namespace {

constexpr int kMostChoices = 4;  // one inside another

std::string_view mnemonic_of(const ops::Opaque& op) {
  return std::string_view(op.text).substr(0, op.text.find(' '));
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t[");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t]") + 1 - first);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = std::min(text.find(separator, at), text.size());
    parts.push_back(trimmed(text.substr(at, end - at)));
    at = end + 1;
  }
  return parts;
}

std::optional<int64_t> number_in(std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x");
  if (is_hexadecimal) text.remove_prefix(2);
  if (!is_hexadecimal && text.size() > 1 && text[0] == '0') return std::nullopt;
  int64_t number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, is_hexadecimal ? 16 : 10);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Expr operand_in(const ops::Opaque& op, std::string_view text) {
  const int64_t index =
      text.starts_with('$') ? number_in(text.substr(1)).value_or(-1) - std::ssize(op.results) : -1;
  return index >= 0 && index < std::ssize(op.operands) ? op.operands[index] : Expr{};
}

Expr is_not_zero(ExprPool& pool, Expr integer, int depth) {
  const Expression x = pool[integer];
  if (x.op != Op::Select || depth == 0) return pool.with(Op::Ne, integer, 0);
  const Expr first = is_not_zero(pool, x.operand[1], depth - 1);
  return pool.select(x.operand[0], first, is_not_zero(pool, x.operand[2], depth - 1));
}

/// `cp.async.cg.shared.global [to], [from + offset], bytes, bytes_read`
void describe_copy(ExprPool& pool, const ops::Opaque& op, GlobalEffect& effect) {
  const std::vector<std::string_view> words =
      split(std::string_view(op.text).substr(mnemonic_of(op).size()), ',');
  if (words.size() < 3) return;
  const std::vector<std::string_view> from = split(words[1], '+');
  const Expr base = operand_in(op, from[0]);
  if (!base || !is_integer(pool.type(base)) || size_of(pool.type(base)) != 8 || from.size() > 2) return;
  const std::optional<int64_t> offset = number_in(from.size() == 2 ? from[1] : "0");
  if (!offset) return;
  const Expr address = pool.with(Op::Add, base, *offset);
  const Expr size = operand_in(op, words[2]);
  effect.bytes = (size ? pool.as_integer(size) : number_in(words[2])).value_or(0);
  if (effect.bytes <= 0) return;
  effect.address = address;

  const Expr limit = words.size() > 3 ? operand_in(op, words[3]) : Expr{};
  if (!limit || size_of(pool.type(limit)) == 8) return;  // the wide operand is a cache policy
  effect.guard =
      pool.type(limit) == boolean ? pool.apply(Op::Not, limit) : is_not_zero(pool, limit, kMostChoices);
}

}  // namespace

GlobalEffect global_effect_of(Graph& graph, const ops::Opaque& op) {
  GlobalEffect effect{op.effects.reads, op.effects.writes_global};
  if (effect.writes) return {true, true};
  const std::string_view mnemonic = mnemonic_of(op);
  const bool is_copy = mnemonic.starts_with("cp.async.ca.") || mnemonic.starts_with("cp.async.cg.");
  if (is_copy) {
    describe_copy(graph.exprs, op, effect);
    return effect;
  }
  const bool stays_on_chip =
      (has(mnemonic, ".shared") || has(mnemonic, ".local")) && !has(mnemonic, ".global");
  const bool only_orders = mnemonic.starts_with("bar") || mnemonic.starts_with("cp.async.wait") ||
                           mnemonic.starts_with("cp.async.commit") || mnemonic.starts_with("fence") ||
                           mnemonic.starts_with("wgmma") || mnemonic.starts_with("prefetch");
  effect.reads &= !stays_on_chip && !only_orders;
  return effect;
}

Expr meaning_of(Graph& graph, const ops::Opaque& op) {
  if (op.results.size() != 1 || !op.text.starts_with("mov.") || !op.text.ends_with("%laneid")) return {};
  constexpr int64_t kWarpSize = 32;
  ExprPool& pool = graph.exprs;
  return pool.convert(pool.with(Op::And, graph.flat_thread(), kWarpSize - 1), pool.type(op.results[0]));
}

bool LocalWindows::is_local(Expr address) {
  if (!origins_) origins_.emplace(graph_);
  const recover::Origin origin = origins_->of(address);
  return origin.is_rooted() && origin.is_generic;
}

std::vector<Access> global_accesses(Graph& graph) {
  std::vector<Access> accesses;
  LocalWindows windows(graph);
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Node& node = graph[id];
    if (const auto* op = node.as<ops::Opaque>()) {
      const GlobalEffect effect = global_effect_of(graph, *op);
      if (effect.reads) accesses.push_back({id, {}, effect.writes ? AccessKind::Atomic : AccessKind::Read});
    } else if (node.as<ops::Copy>() || node.as<ops::CopyTile>()) {
      accesses.push_back({id, graph[source_of(node)].buffer, AccessKind::Read});
    } else if (const ViewId view = view_of(node)) {
      const BufferId buffer = graph[view].buffer;
      const Space space = graph[buffer].space;
      if (space != Space::Global &&
          (space != Space::Generic || windows.is_local(element_of(node)->indices[0])))
        return;
      accesses.push_back({id, buffer,
                          is_atomic(node)     ? AccessKind::Atomic
                          : writes_view(node) ? AccessKind::Write
                                              : AccessKind::Read});
    }
  });
  return accesses;
}

}  // namespace heddle::ranges
