// The line between expand_math and the back ends.
#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Whether every back end has `op` from operands of type `from` to a result of type `to`.
bool is_native(Op op, Type from, Type to);

/// For an integer whose values all fit in i32 or in u32, that type.
std::optional<Type> word_type_of(const Expression& e);

/// Whether linearize takes an expression as it is. Beside the above, it takes a conversion to f32 or f64 from
/// any integer that fits in a word, because folding would merge the two steps of that again.
bool is_native(const ExprPool& pool, const Expression& e);

/// Of a conversion that some targets have: the type that Target::converts would list.
std::optional<Type> converted_format(const ExprPool& pool, const Expression& e);

/// Whether `op` is one PTX instruction, though it is not native.
bool ptx_has(Op op, Type from, Type to);

/// expand_math, except that the conversions which the target has stay. A foreign kernel that goes back to PTX
/// also keeps the instructions that it came with.
Remarks expand_math_for(Graph& graph, const Target& target);

/// A rule for a Rewriter, which expands all but the few operations that would need statements.
Expr expand_without_statements(Graph& graph, Expr e);

}  // namespace heddle
