#include "amdgpu/machine.hpp"

#include <algorithm>
#include <cstdlib>

#include "amdgpu/code_object.hpp"
#include "amdgpu/isa/encoding.hpp"

namespace heddle::amdgpu {
namespace {

bool is_branch(const Line& line) { return isa::info(line.instruction.opcode).has(isa::kBranch); }

Line jump_to(uint32_t block, uint32_t origin) {
  return {.instruction = {.opcode = isa::Opcode::s_branch}, .origin = origin, .target = block};
}

/// Makes the branch at `far` hop through a new block before the line `at`; code that runs into that block
/// jumps over it. Paths only get longer, so waits and padding stay right.
void add_hop(Program& program, uint32_t far, uint32_t at) {
  const auto after = std::upper_bound(program.starts.begin(), program.starts.end(), at);
  const auto hop = static_cast<uint32_t>(after - program.starts.begin());
  for (auto start = after; start != program.starts.end(); ++start) *start += 2;
  program.starts.insert(after, {at + 1, at + 2});
  for (Line& line : program.lines) {
    if (is_branch(line) && line.target >= hop) line.target += 2;
  }
  const Line branch = program.lines[far];
  program.lines[far].target = hop;
  program.lines.insert(program.lines.begin() + at,
                       {jump_to(hop + 1, branch.origin), jump_to(branch.target, branch.origin)});
}

/// Sets the distances, or adds a hop for the first that does not fit and returns false.
bool try_to_resolve(Program& program) {
  constexpr int32_t kReach = 32767, kHop = 24000;
  std::vector<int32_t> positions(program.lines.size() + 1);
  for (size_t i = 0; i < program.lines.size(); ++i) {
    positions[i + 1] = positions[i] + static_cast<int32_t>(isa::size_in_words(program.lines[i].instruction,
                                                                              program.generation()));
  }
  for (uint32_t block = 0; block < program.blocks(); ++block) {
    if (program.starts[block] == program.starts[block + 1]) continue;
    const uint32_t last = program.starts[block + 1] - 1;
    Line& line = program.lines[last];
    if (!is_branch(line)) continue;
    const int32_t distance = positions[program.starts[line.target]] - positions[last + 1];
    if (std::abs(distance) > kReach) {
      const int32_t midway = positions[last] + (distance > 0 ? kHop : -kHop);
      add_hop(program, last,
              std::lower_bound(positions.begin(), positions.end(), midway) - positions.begin());
      return false;
    }
    line.instruction.immediate = distance;
  }
  return true;
}

}  // namespace

void insert_lines(Program& program, std::span<const Insertion> insertions) {
  std::vector<Line>& lines = program.lines;
  auto unmoved_end = static_cast<ptrdiff_t>(lines.size());
  lines.resize(lines.size() + insertions.size());
  for (auto shift = static_cast<ptrdiff_t>(insertions.size()); shift > 0; --shift) {
    const Insertion& insertion = insertions[shift - 1];
    const auto first = lines.begin() + insertion.before;
    std::move_backward(first, lines.begin() + unmoved_end, lines.begin() + unmoved_end + shift);
    first[shift - 1] = insertion.line;
    unmoved_end = insertion.before;
  }
  uint32_t earlier = 0;
  for (uint32_t block = 0; block < program.starts.size(); ++block) {
    uint32_t& start = program.starts[block];
    while (earlier < insertions.size() &&
           (insertions[earlier].before < start || insertions[earlier].ends_block < block))
      ++earlier;
    start += earlier;
  }
}

void resolve_branches(Program& program) {
  while (!try_to_resolve(program)) {
  }
}

void resolve_variables(Program& program, const KernelInfo& kernel) {
  uint64_t words = 0;
  for (const Line& line : program.lines) words += isa::size_in_words(line.instruction, program.generation());
  const VariableLayout layout = lay_out_variables(kernel, *program.chip, words);
  uint64_t position = 0, pc = 0;
  for (Line& line : program.lines) {
    if (line.adds_variable) {
      line.instruction.literal = layout.offsets[line.target] - pc;
      line.bytes_after_pc = position - pc;
    }
    position += 4 * uint64_t{isa::size_in_words(line.instruction, program.generation())};
    if (line.instruction.opcode == isa::Opcode::s_getpc_b64) pc = position;
  }
}

Encoded encode(const Program& program) {
  Encoded encoded;
  encoded.words.reserve(2 * program.lines.size());
  uint32_t current = UINT32_MAX;
  for (const Line& line : program.lines) {
    if (line.origin != current) {
      current = line.origin;
      encoded.origins.push_back(program.origins[current]);
      encoded.origins.back().position = 4 * encoded.words.size();
    }
    isa::encode(line.instruction, encoded.words, program.generation());
  }
  return encoded;
}

}  // namespace heddle::amdgpu
