#pragma once

#include <heddle/heddle.hpp>

/// Moves a load out of its `for` loop, if every trip gives it the same value.
heddle::Remarks hoist_loads(heddle::Graph& graph, const heddle::Target& target);
