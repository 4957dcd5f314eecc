// What `heddle explain` says both in words and on its web page.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "heddle/accesses.hpp"
#include "heddle/compile.hpp"

namespace heddle::cli {

inline constexpr std::string_view kShuffleStep = "substitute_shuffles";

/// Where the launch chooses, the size that the kernel is tuned for, or else a usual one.
uint32_t threads_of(const Kernel& kernel);

/// The graph as the pipeline hands it to a step.
Graph graph_before(std::string_view step, Graph graph, const Target& target, CompileOptions how);

std::string_view verb_for(AccessKind kind);
/// An expression and all that it is made of, each once.
std::vector<Expr> parts_of(const ExprPool& pool, Expr e);
/// Of a leaf that is no constant.
std::string leaf_name(AccessTrace& trace, Expr leaf);
/// Says which bytes an offset can be, where that is known, and what it is a function of.
std::string describe_offset(AccessTrace& trace, const Access& access);

}  // namespace heddle::cli
