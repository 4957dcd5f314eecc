#include "math/term.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "math/expansions.hpp"
#include "math/native.hpp"

namespace heddle::math {

const Expression& Term::operator*() const { return expander_->pool()[expr_]; }

Term Term::integer(int64_t value) const { return {*expander_, expander_->pool().integer(type(), value)}; }
Term Term::real(double value) const { return {*expander_, expander_->pool().real(type(), value)}; }
Term Term::to(Type type) const { return expander_->expand(expander_->pool().convert(expr_, type)); }
Term Term::as(Type type) const { return expander_->expand(expander_->pool().bitcast(expr_, type)); }

Term apply(Op op, Term a) { return a.expander().expand(a.expander().pool().apply(op, a.expr())); }

Term apply(Op op, Term a, Term b) {
  if (op == Op::Shl || op == Op::Shr) b = b.to(a.type());
  return a.expander().expand(a.expander().pool().apply(op, a.expr(), b.expr()));
}

Term apply(Op op, Term a, Term b, Term c) {
  return a.expander().expand(a.expander().pool().apply(op, a.expr(), b.expr(), c.expr()));
}

bool Expander::keeps(const Expression& e) const {
  if (is_native(pool_, e)) return true;
  const std::optional<Type> format = converted_format(pool_, e);
  return format && std::ranges::count(converts_, *format) != 0;
}

Term Expander::expand(Expr e) {
  if (pool_[e].is_tile() || keeps(pool_[e])) return {*this, e};
  const Expression x = pool_[e];
  const Term a(*this, x.operand[0]);
  const Term b(*this, x.operand[arity_of(x.op) > 1 ? 1 : 0]);
  if (x.op == Op::Convert) return convert(a, x.type);
  if (x.op == Op::Magic) return magic(a);
  if (x.op == Op::Fma) return fma_bf16(a, b, {*this, x.operand[2]});
  if (is_integer(a.type())) return size_of(a.type()) < 4 ? narrow_integer(x.op, a, b) : divide(x.op, a, b);
  if (size_of(a.type()) == 2) return narrow_float(x.op, a, b);
  switch (x.op) {
    case Op::Rsqrt: return rsqrt(a);
    case Op::Exp:
    case Op::Exp2: return exponential(x.op, a);
    case Op::Log:
    case Op::Log2: return logarithm(x.op, a);
    case Op::Log1p: return log1p(a);
    case Op::Tanh: return tanh(a);
    case Op::Erf: return erf(a);
    case Op::Sin:
    case Op::Cos: return sinusoid(x.op, a);
    case Op::Rem: return fmod(a, b);
    default: throw InternalError(fmt::format("{} of {} has no expansion", name_of(x.op), name_of(a.type())));
  }
}

void Expander::when(Term condition, const std::function<void()>& body) {
  writer.emit(ops::If{condition.expr(), writer.nested(body)});
}

void Expander::repeat_while(const std::function<Term()>& condition, const std::function<void()>& body) {
  ops::Loop loop;
  loop.head = writer.nested([&] { loop.condition = condition().expr(); });
  loop.tail = writer.nested(body);
  writer.emit(std::move(loop));
}

}  // namespace heddle::math
