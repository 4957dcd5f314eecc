// The transforms that users reach by name, through run_transforms, in the order of the pipeline. Each keeps
// the kernel's meaning and can be called alone.
#pragma once

#include "heddle/transforms.hpp"
#include "heddle/tuning.hpp"

namespace heddle {

/// Ties a kernel that has wave operations to the target's wave size, and leaves shuffles and ballots.
Remarks lower_waves(Graph& graph, const Target& target);

/// Makes assumptions of what is known, and puts all assumptions to use.
Remarks specialize(Graph& graph, const Specialization& known);

/// For imported PTX: replaces each Opaque node by nodes that the graph models, and each generic access by
/// accesses to the spaces that it may reach. Warps of 32 lanes become aligned parts of the target's waves.
/// Throws an Error that gives the name and line of the first instruction that has no equal. It does nothing
/// for a PTX target.
Remarks carry_over(Graph& graph, const Target& target);

/// Has the workgroups sweep the grid in bands of `tuning.band` rows, so that those which run together share
/// tiles in the L2 cache. Needs a graph whose tiles are whole, to choose by itself.
Remarks order_workgroups(Graph& graph, const Target& target, const Tuning& tuning);

/// Unrolls the loops that ask for it. Throws past kMaxUnrolledNodes.
Remarks unroll(Graph& graph);
inline constexpr uint32_t kMaxUnrolledNodes = 200'000;

/// Turns each loop with a few, small trips into straight code, though it does not ask. In lockstep, it
/// leaves those that write shared or global memory, unless they use a private array.
Remarks unroll_small(Graph& graph);

/// Makes variables of the elements of each private buffer whose indices are all constant.
Remarks promote_private(Graph& graph);

/// Removes each load of an element that the thread has loaded already, where nothing can have changed it.
Remarks reuse_loads(Graph& graph);

/// Makes a product of bf16 or i8 of each narrow one that the target has no instruction for.
Remarks widen_products(Graph& graph, const Target& target);

/// In each loop of products, copies the tiles that later trips will multiply to rings of staging buffers,
/// while this trip multiplies its own.
Remarks pipeline_loops(Graph& graph, const Target& target, const Tuning& tuning);

/// Spreads each tile over threads and registers, and leaves scalar operations, shuffles, matrix instructions
/// and shared staging buffers. It makes no barrier.
Remarks lower_tiles(Graph& graph, const Target& target);

/// Makes each `for` loop whose later trips would do nothing, as after a `break`, into a loop that ends there.
Remarks stop_loops(Graph& graph);

/// Gives each shared buffer its offset. Buffers that are never alive together may share storage.
Remarks place_shared(Graph& graph, const Target& target);

/// Places the barriers that lockstep needs, and leaves a sync(manual) kernel. Needs a graph with no tiles.
Remarks insert_sync(Graph& graph, const Target& target);

/// Makes several trips at a time of each short innermost loop, so that they share a test and their addresses,
/// and their loads overlap. It changes only a sync(manual) kernel.
Remarks group_trips(Graph& graph);

/// Turns costly launch-time expressions into derived arguments, and division by an integer that is known at
/// launch, or sooner, into a multiplication.
Remarks derive_arguments(Graph& graph);

/// Replaces the operations that no back end has by those that all have.
Remarks expand_math(Graph& graph);

}  // namespace heddle
