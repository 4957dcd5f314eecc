// The wave operations, for any wave size.
#include "builder/state.hpp"

namespace heddle {
namespace {

using Kind = ops::Wave::Kind;

}  // namespace

Expr Builder::State::wave_operand(const Arg& arg) {
  const Expr e = typed(take(arg));
  if (pool[e].is_tile()) fail("a wave operation takes a scalar, not the tile {}", describe(e));
  return e;
}

Value Builder::State::wave(ops::Wave operation, Type result) {
  if (operation.kind >= Kind::Reduce) check_number(result, "a wave's sum, minimum and maximum take");
  operation.result = fresh(result);
  emit(operation);
  return wrap(operation.result);
}

Value Builder::lanes(Site site) { return at(site).wave({.kind = Kind::Size}, i32); }

Value Builder::lane(Site site) {
  State& s = at(site);
  if (!s.has_threads) s.fail("'lane' cannot be used before threads(...) is given");
  const Expr last = s.pool.with(Op::Sub, lanes(site).expr_, 1);
  return s.wrap(s.pool.apply(Op::And, s.graph.flat_thread(), last));
}

Value Builder::wave_ballot(const Arg& condition) {
  State& s = at(condition.at);
  return s.wave({.kind = Kind::Ballot, .value = s.condition(condition, "the condition of a ballot")}, u64);
}

Value Builder::wave_shuffle(const Arg& value, const Arg& lane) {
  State& s = at(value.at);
  const Expr e = s.wave_operand(value);
  const Expr source = s.pool.convert(s.integer(lane, "the lane"), u32);
  return s.wave({.kind = Kind::Shuffle, .value = e, .lane = source}, s.pool.type(e));
}

Value Builder::wave_reduce(ReduceOp op, const Arg& value) {
  State& s = at(value.at);
  const Expr e = s.wave_operand(value);
  return s.wave({.kind = Kind::Reduce, .value = e, .op = op}, s.pool.type(e));
}

Value Builder::wave_scan(ReduceOp op, const Arg& value) {
  State& s = at(value.at);
  const Expr e = s.wave_operand(value);
  return s.wave({.kind = Kind::Scan, .value = e, .op = op}, s.pool.type(e));
}

}  // namespace heddle
