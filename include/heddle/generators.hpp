// Ready generators: each turns a description of a problem into kernel graphs, through the public builder.
// docs/generators.md is their guide, and lists the parameters of the kernels. A description that makes no
// sense throws an Error. Every field has a default, so name only those that differ.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "heddle/builder.hpp"
#include "heddle/device.hpp"

namespace heddle::generators {

inline constexpr struct AtLaunch {
} kAtLaunch;

/// A number that is compiled in, or else is a parameter of the kernels.
template <class T>
struct Given {
  Given(AtLaunch = {}) {}
  Given(T value) : value(value) {}

  std::optional<T> value;
};
using Size = Given<int64_t>;
using Factor = Given<double>;

/// Kernels that run one after another, and all take the same parameters.
using Kernels = std::vector<Graph>;

struct NamedArgument {
  std::string_view name;
  Argument value;
};
using NamedArguments = std::vector<NamedArgument>;

/// A generator's kernels, compiled and loaded on a device.
class Routine {
 public:
  Routine(const Device& device, Kernels kernels, const CompileOptions& options = {});
  explicit Routine(std::vector<LoadedKernel> kernels);

  /// The size of the argument "workspace": 0 where the kernels need none. It takes the scalars that the size
  /// depends on, and passes over any other argument of a launch.
  uint64_t workspace_bytes(const NamedArguments& scalars = {}) const;
  /// Checks the arguments against each kernel's signature, then queues the kernels, and gives their reports.
  /// Every parameter needs an argument. A workspace of 0 bytes may be given or left out.
  std::vector<LaunchReport> launch(const Stream& stream, const NamedArguments& arguments) const;

  const std::vector<LoadedKernel>& kernels() const { return kernels_; }

 private:
  std::vector<LoadedKernel> kernels_;
};

// GEMM: d = epilogue(alpha * a @ b + beta * c), for a[m, k], b[k, n], c[m, n] and d[m, n] in each batch.

/// How one of the four is stored. Strides count elements, and without them it has no gaps.
struct Matrix {
  Type type = f16;
  bool transposed = false;  // column-major
  std::optional<Size> leading = {};
  std::optional<Size> batch_stride = {};  // 0 shares an input among the batches
  bool scaled = false;                    // a or b, of narrow floats, has an e8m0 scale for each 32 of k
};

struct GemmSizes {
  Value batch, m, n, k;
};

/// A tile of `alpha * a @ b + beta * c`, and its place, which serves as subscripts: `bias[tile.columns]`.
struct GemmTile {
  Value values;
  Value batch;
  Index rows, columns;
};

/// Declares the parameters that an epilogue adds, and gives the function that turns a tile into what is
/// stored. It is called once for each kernel. What it builds runs once for each tile.
using Epilogue = std::function<std::function<Value(const GemmTile&)>(Builder&, const GemmSizes&)>;

enum class Schedule : uint8_t {
  Tiles,    // a workgroup for each tile of d
  SplitK,   // `parts` workgroups for each
  StreamK,  // `parts` workgroups in all, with equal shares of the tiles' steps along k
};

struct GemmTiling {
  uint32_t m = 0, n = 0, k = 0;  // a tile of d, and a step along k
  uint32_t threads = 0;
};

struct Gemm {
  Size m = kAtLaunch, n = kAtLaunch, k = kAtLaunch;
  Size batch = 1;
  Matrix a = {}, b = {};
  std::optional<Matrix> c = {};  // as d, unless given
  Matrix d = {};
  Factor alpha = 1;
  Factor beta = 0;  // where it is 0, c is not read
  Epilogue epilogue = {};
  uint32_t alignment = 0;  // of every tensor's address, in bytes; 0 means the element's

  Schedule schedule = Schedule::Tiles;
  std::optional<Size> parts = {};         // chosen, unless given
  std::optional<GemmTiling> tiling = {};  // chosen, unless given
  uint32_t compute_units = 128;           // that those choices try to fill
};

Kernels gemm(const Gemm& problem, const Target& target);
/// The one that `gemm` uses.
GemmTiling tiling_for(const Gemm& problem, const Target& target);

// Attention: out = softmax(scale * q @ transpose(k)) @ v, for each sequence and head.

/// Of a tensor [sequences or pages, tokens, heads, head_size], in elements.
struct HeadStrides {
  Size outer = kAtLaunch, token = kAtLaunch, head = kAtLaunch;
};

/// Keys and values lie in pages, which a table lists for each sequence.
struct PagedCache {
  uint32_t page_size = 16;  // in tokens
  Size pages = kAtLaunch;
  Size table_width = kAtLaunch;
};

struct Attention {
  Type type = f16;
  Size batch = 1;
  Size queries = kAtLaunch;
  Size keys = kAtLaunch;  // left out with a paged cache, where each sequence has its own length
  Size kv_heads = kAtLaunch;
  uint32_t group = 1;  // query heads that share each of those
  uint32_t head_size = 64;
  bool causal = false;               // the last query sees the last key, and each earlier one a key less
  std::optional<Factor> scale = {};  // 1 / sqrt(head_size), unless given
  std::optional<PagedCache> paged = {};
  /// With no gaps, unless given.
  std::optional<HeadStrides> q_strides = {}, kv_strides = {}, out_strides = {};
  uint32_t alignment = 0;  // of the addresses of q, k, v and out
};

Kernels attention(const Attention& problem, const Target& target);

// Operations on each row of x[rows, length], which give y.

struct Rows {
  Size rows = kAtLaunch, length = kAtLaunch;
  Type type = f32;
  std::optional<Type> result = {};         // of y; `type`, unless given
  std::optional<Size> ldx = {}, ldy = {};  // from one row to the next; no gaps, unless given
  uint32_t alignment = 0;                  // of every tensor's address
  /// The workgroups that share a row, for a few long ones. More than 1 takes more launches and a workspace.
  uint32_t parts = 1;
};

/// y has one element for each row.
Kernels reduce(ReduceOp op, const Rows& rows, const Target& target);

enum class Prefix : uint8_t { Inclusive, Exclusive };
/// Prefix sums.
Kernels scan(Prefix prefix, const Rows& rows, const Target& target);

Kernels softmax(const Rows& rows, const Target& target);

struct LayerNorm {
  Factor epsilon = 1e-5;
  std::optional<Type> weights = {};  // of gain and bias; that of x, unless given
};
Kernels layer_norm(const LayerNorm& norm, const Rows& rows, const Target& target);

}  // namespace heddle::generators
