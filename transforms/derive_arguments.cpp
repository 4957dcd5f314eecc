// Derived arguments. Each largest integer expression that is known at launch and is costly on the device
// (a division, a product of parameters, the size of the grid) becomes an argument that the launcher works
// out. Then division by a constant or a launch value becomes a multiplication by its magic number, after
// Granlund and Montgomery, with signed operands going through their magnitudes. A foreign kernel gets no
// argument, so only its divisions by constants change.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"
#include "passes.hpp"

namespace heddle {
namespace {

// Argument space is 4 KiB on the smallest target. Past this many, the device does the work itself.
constexpr size_t kMostDerived = 96;

bool is_division(const Expression& x) {
  return is_integer(x.type) && (x.op == Op::Div || x.op == Op::Rem || x.op == Op::CeilDiv);
}

class Deriver {
 public:
  explicit Deriver(Graph& graph)
      : graph_(graph),
        pool_(graph.exprs),
        rewriter_(graph, [this](Expr e) { return lower(e); }),
        seen_(pool_.size()),
        seen_views_(graph.coordinates.views.size()) {}

  Remarks run() {
    find_costly();
    if (!any_work_) return {};
    for_each_node(graph_, graph_.control.body, [this](NodeId id) {
      place_ = graph_[id].place;
      for_each_operand(std::as_const(graph_[id]), [this](Expr e) {
        // Only a costly expression can change, so the rewriter need not look inside any other.
        costly_[e.index] ? visit(e) : rewriter_.replace(e, e);
      });
      for (const ViewId view : views_of(graph_[id])) visit_path(view);
    });
    place_ = graph_.place;
    rewriter_.rewrite_kernel();
    return std::move(remarks_);
  }

 private:
  void find_costly() {
    costly_.resize(pool_.size());
    for (uint32_t i = 0; i < costly_.size(); ++i) {
      const Expression& x = pool_[Expr{i}];
      const bool is_product = x.stage == Stage::Launch && x.op == Op::Mul && is_integer(x.type) &&
                              !pool_.as_constant(x.operand[1]);
      bool is_costly = is_product || is_division(x) || x.op == Op::Groups || x.op == Op::Magic;
      for (const Expr operand : x.operand) is_costly |= operand && costly_[operand.index] != 0;
      costly_[i] = is_costly ? 1 : 0;
      any_work_ |= is_costly;
    }
  }

  void visit(Expr e) {
    if (!costly_[e.index] || seen_[e.index]) return;
    seen_[e.index] = true;
    const Expression x = pool_[e];
    if (x.stage == Stage::Launch && !x.is_tile() && is_integer(x.type) && x.op != Op::Groups && has_room()) {
      rewriter_.replace(e, derive(e));
    } else {
      for (const Expr operand : x.operands()) visit(operand);
    }
  }

  // Only what an address is made of: an extent that just bounds an index costs the device nothing.
  void visit_path(ViewId view) {
    for (; view && !seen_views_[view.index]; view = graph_[view].parent) {
      seen_views_[view.index] = true;
      const auto& how = graph_[graph_[view].map].how;
      std::vector<Expr> parts;
      if (const auto* slice = std::get_if<maps::Slice>(&how)) parts = slice->starts;
      if (const auto* strided = std::get_if<maps::Strided>(&how)) parts = strided->strides;
      if (std::holds_alternative<maps::Reshape>(how)) parts = extents_of(graph_, view);
      for (const Expr part : parts) visit(part);
    }
  }

  bool has_room() const { return !graph_.foreign && derived_.size() < kMostDerived; }

  Expr derive(Expr definition) {
    if (pool_[definition].depth == 0 && pool_[definition].op != Op::Groups) return definition;
    Expr& known = derived_[definition.index];
    if (known) return known;
    const std::string name = unused_name();
    remarks_.push_back({"derive_arguments", place_, fmt::format("{} is worked out at launch", name)});
    return known =
               graph_.value_of(graph_.parameters.add({name, pool_.type(definition), place_, {}, definition}));
  }

  std::string unused_name() {
    while (true) {
      std::string name = fmt::format("derived{}", names_++);
      if (std::ranges::none_of(graph_.parameters, [&](const Parameter& p) { return p.name == name; }))
        return name;
    }
  }

  Expr lower(Expr e) {
    const Expression x = pool_[e];
    if (x.op == Op::Groups && !graph_.foreign) {
      const Expr size = graph_.grid[x.payload];
      return size && pool_.as_constant(size) ? pool_.convert(size, i32) : derive(e);
    }
    if (!is_division(x) || (x.stage <= Stage::Launch && !x.is_tile())) return e;
    const Expression divisor = pool_[x.operand[1]];
    if (divisor.is_tile() || divisor.stage > Stage::Launch || (divisor.stage == Stage::Launch && !has_room()))
      return e;

    const Type type = size_of(x.type) < 4 ? i32 : x.type;
    const Expr a = pool_.convert(x.operand[0], type);
    return pool_.convert(divide(x.op, a, pool_.convert(x.operand[1], type)), x.type);
  }

  Expr divide(Op op, Expr a, Expr d) {
    const Type type = pool_.type(a);
    const Expr quotient = is_signed(type) ? signed_quotient(a, d) : unsigned_quotient(a, d, false);
    if (op == Op::Div) return quotient;
    const Expr rest = pool_.sub(a, pool_.mul(quotient, d));
    if (op == Op::Rem) return rest;
    const Expr same_sign = pool_.apply(Op::Le, pool_.integer(type, 0), pool_.apply(Op::Xor, rest, d));
    return pool_.add(quotient, pool_.convert(pool_.both(pool_.with(Op::Ne, rest, 0), same_sign), type));
  }

  Expr signed_quotient(Expr a, Expr d) {
    const Type type = pool_.type(a);
    if (const auto by = pool_.as_integer(d);
        by && *by > 1 && std::has_single_bit(static_cast<uint64_t>(*by))) {
      // A shift rounds down, so a negative dividend first gets d - 1 more.
      const int count = std::countr_zero(static_cast<uint64_t>(*by));
      const Expr sign = count == 1 ? a : pool_.with(Op::Shr, a, bits_of(type) - 1);
      const Expr bias = pool_.with(Op::Shr, pool_.convert(sign, unsigned_of(type)), bits_of(type) - count);
      return pool_.with(Op::Shr, pool_.add(a, pool_.convert(bias, type)), count);
    }
    const auto magnitude = [&](Expr e) { return pool_.convert(pool_.apply(Op::Abs, e), unsigned_of(type)); };
    const Expr dividend = magnitude(a);
    const Expr quotient = pool_.convert(unsigned_quotient(dividend, magnitude(d), true), type);
    const Expr sign = pool_.with(Op::Shr, pool_.apply(Op::Xor, a, d), bits_of(type) - 1);
    return pool_.sub(pool_.apply(Op::Xor, quotient, sign), sign);
  }

  // 2^32 / d, rounded up, where the dividend is so small that its excess never reaches the quotient.
  std::optional<int64_t> exact_reciprocal(Expr a, Expr d) const {
    constexpr int64_t kOne = int64_t{1} << 32;
    const int64_t divisor = pool_.as_integer(d).value_or(0);
    if (pool_.type(a) != u32 || divisor < 2 || divisor > INT32_MAX) return std::nullopt;
    const int64_t factor = kOne / divisor + 1;
    return pool_[a].range.high * (factor * divisor - kOne) < kOne ? std::optional(factor) : std::nullopt;
  }

  // With both operands at most half the type's range, the sum below cannot overflow, which saves two steps.
  Expr unsigned_quotient(Expr a, Expr d, bool in_lower_half) {
    const Type type = pool_.type(a);
    const Expr zeros = pool_.apply(Op::Clz, pool_.with(Op::Sub, d, 1));
    const Expr log = pool_.sub(pool_.integer(type, bits_of(type)), zeros);
    if (pool_.as_constant(d) && std::has_single_bit(pool_[d].payload)) return pool_.apply(Op::Shr, a, log);
    if (const auto factor = exact_reciprocal(a, d)) return pool_.with(Op::MulHi, a, *factor);

    const Expr high = pool_.apply(Op::MulHi, a, derive(pool_.apply(Op::Magic, d)));
    if (in_lower_half) {
      const Expr sum = pool_.add(high, a);
      return pool_.apply(Op::Shr, sum, derive(log));
    }
    const Expr first = pool_.with(Op::Min, log, 1);
    const Expr gap = pool_.sub(a, high);
    const Expr sum = pool_.add(high, pool_.apply(Op::Shr, gap, derive(first)));
    return pool_.apply(Op::Shr, sum, derive(pool_.sub(log, first)));
  }

  Graph& graph_;
  ExprPool& pool_;
  Rewriter rewriter_;
  std::vector<bool> seen_;
  std::vector<bool> seen_views_;
  std::vector<uint8_t> costly_;
  std::unordered_map<uint32_t, Expr> derived_;
  Remarks remarks_;
  Place place_;
  uint32_t names_ = 0;
  bool any_work_ = false;
};

}  // namespace

Remarks derive_arguments(Graph& graph) { return Deriver(graph).run(); }

}  // namespace heddle
