// The notation that expansions are written in. Whatever is built from terms is itself expanded, so one
// expansion may use any operation that is simpler than its own.
#pragma once

#include <concepts>
#include <functional>
#include <optional>

#include "heddle/rewrite.hpp"

namespace heddle::math {

class Expander;

class Term {
 public:
  Term(Expander& expander, Expr e) : expander_(&expander), expr_(e) {}

  Expr expr() const { return expr_; }
  Expander& expander() const { return *expander_; }
  const Expression& operator*() const;
  Type type() const { return (**this).type; }

  /// Constants of this term's type.
  Term integer(int64_t value) const;
  Term real(double value) const;

  Term to(Type type) const;  // converts
  Term as(Type type) const;  // keeps the bits
  Term bits() const { return as(unsigned_of(type())); }

 private:
  Expander* expander_;
  Expr expr_;
};

Term apply(Op op, Term a);
Term apply(Op op, Term a, Term b);
Term apply(Op op, Term a, Term b, Term c);

/// The second operand of an operation: a term, or a number that takes the type of the first.
class Other {
 public:
  Other(Term term) : term_(term) {}
  Other(double value) : real_(value) {}
  template <std::integral Integer>
  Other(Integer value) : integer_(static_cast<int64_t>(value)) {}

  Term like(Term model) const {
    return term_ ? *term_ : real_ ? model.real(*real_) : model.integer(integer_);
  }

 private:
  std::optional<Term> term_;
  std::optional<double> real_;
  int64_t integer_ = 0;
};

inline Term operator-(Term a) { return apply(Op::Neg, a); }
inline Term operator+(Term a, const Other& b) { return apply(Op::Add, a, b.like(a)); }
inline Term operator-(Term a, const Other& b) { return apply(Op::Sub, a, b.like(a)); }
inline Term operator*(Term a, const Other& b) { return apply(Op::Mul, a, b.like(a)); }
inline Term operator/(Term a, const Other& b) { return apply(Op::Div, a, b.like(a)); }
inline Term operator&(Term a, const Other& b) { return apply(Op::And, a, b.like(a)); }
inline Term operator|(Term a, const Other& b) { return apply(Op::Or, a, b.like(a)); }
inline Term operator^(Term a, const Other& b) { return apply(Op::Xor, a, b.like(a)); }
inline Term operator<<(Term a, const Other& b) { return apply(Op::Shl, a, b.like(a)); }
inline Term operator>>(Term a, const Other& b) { return apply(Op::Shr, a, b.like(a)); }
inline Term operator<(Term a, const Other& b) { return apply(Op::Lt, a, b.like(a)); }
inline Term operator>(Term a, const Other& b) { return apply(Op::Lt, b.like(a), a); }
inline Term operator>=(Term a, const Other& b) { return apply(Op::Le, b.like(a), a); }
inline Term equal(Term a, const Other& b) { return apply(Op::Eq, a, b.like(a)); }
inline Term differ(Term a, const Other& b) { return apply(Op::Ne, a, b.like(a)); }
inline Term abs(Term a) { return apply(Op::Abs, a); }
inline Term min(Term a, const Other& b) { return apply(Op::Min, a, b.like(a)); }
inline Term max(Term a, const Other& b) { return apply(Op::Max, a, b.like(a)); }
inline Term fma(Term a, const Other& b, const Other& c) { return apply(Op::Fma, a, b.like(a), c.like(a)); }
inline Term select(Term condition, Term a, const Other& b) {
  return apply(Op::Select, condition, a, b.like(a));
}

/// Expands expressions, and writes the statements that some of them need.
class Expander {
 public:
  /// The conversions that `converts` lists, as Target's does, are left to the back end.
  explicit Expander(Graph& graph, std::span<const Type> converts = {})
      : writer(graph), pool_(graph.exprs), converts_(converts) {}

  bool keeps(const Expression& e) const;

  /// For an expression whose operands are expanded already, one that is expanded all through.
  Term expand(Expr e);
  ExprPool& pool() { return pool_; }

  BlockWriter writer;  // its nodes come before the node whose operands are being expanded

  VariableId variable(std::string name, Term value) { return writer.variable(std::move(name), value.expr()); }
  Term read(VariableId variable) { return {*this, writer.read(variable)}; }
  void assign(VariableId variable, Term value) { writer.assign(variable, value.expr()); }
  void when(Term condition, const std::function<void()>& body);
  void repeat_while(const std::function<Term()>& condition, const std::function<void()>& body);

 private:
  ExprPool& pool_;
  std::span<const Type> converts_;
};

}  // namespace heddle::math
