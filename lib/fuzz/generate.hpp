// Random kernels, with arguments. A seed gives the same ones on every machine.
//
// They are valid by construction: they end, stay in bounds, read nothing unwritten, and give one result
// whatever the order of threads and workgroups. That result is exact, but for the tensors that have a
// tolerance.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "runtime/inputs.hpp"

namespace heddle::fuzz {

enum class Mode : uint8_t {
  Atomics,           // on a workgroup's memory, with results that are used
  AtomicReductions,  // on tensors that all workgroups share
  Barriers,          // sync(manual), with the author's barriers
  Divergence,
  FakeDivergence,  // branches that all threads take alike, though the compiler cannot know it
  GroupDivergence,
  InterThreadComm,
  Vectors,  // wide loads and stores
  Tiles,
  Views,
  Stencils,
  Gathers,  // and the other forms that index tiles or memory by tiles; it brings Tiles with it
  Jumps,
  Waves,
  Fences,
  Private,
  Narrow,  // the formats of 8 bits and fewer
};
using Modes = std::set<Mode>;

/// As `--modes` spells them, in the order of Mode.
std::span<const std::string_view> mode_names();

/// None for no names. An unknown name throws an Error that lists the choices.
std::optional<Modes> modes_named(std::span<const std::string> names);

struct Generated {
  std::string text;
  runtime::Inputs inputs;                    // complete
  std::map<std::string, double> tolerances;  // by tensor, as a share of its largest value
  Modes modes;
  uint32_t statements = 0;
};

/// The seed of one kernel of a campaign.
uint64_t kernel_seed(uint64_t campaign_seed, uint64_t index);

/// How often threads load what their neighbours do. `Many` is for trying shuffles.
enum class Neighbours : uint8_t { Few, Many };

/// With no modes, the seed draws them too.
Generated generate(uint64_t seed, const std::optional<Modes>& modes = {},
                   Neighbours neighbours = Neighbours::Few);

}  // namespace heddle::fuzz
