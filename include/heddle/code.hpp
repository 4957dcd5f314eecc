// What a back end makes and an engine runs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace heddle {

/// Sizes along x, y and z.
using Dim3 = std::array<uint32_t, 3>;

/// Where a stretch of emitted code came from. It lasts until the next origin's position.
struct Origin {
  uint32_t position = 0;   // bytes from the entry of AMDGPU code, or a line of PTX, from 1
  uint32_t statement = 0;  // the source statement; 0 for none
  uint32_t line = 0;
  uint32_t column = 0;
};

/// What a kernel takes from the machine.
struct Resources {
  uint32_t vector_registers = 0;  // for PTX, the most 32-bit values alive at once; ptxas has the last word
  uint32_t scalar_registers = 0;
  uint32_t spilled_bytes = 0;  // for each thread
  uint32_t shared_bytes = 0;
};

/// One kernel's machine code.
struct Code {
  std::string bytes;  // an AMDGPU code object, or PTX text
  std::string entry;
  uint32_t dynamic_shared_bytes = 0;  // shared memory that the launch must ask for
  Resources resources;
  std::string source_file;
  std::vector<Origin> origins;  // by position; empty for code that Heddle did not make
  bool is_imported = false;     // its source is another compiler's code, whose liberties the simulators allow
};

/// What a simulated launch did, summed over the launch.
struct Counters {
  uint64_t workgroups = 0;
  uint64_t barriers = 0;             // once a workgroup
  uint64_t instructions = 0;         // once a wave; waits and padding count 0, PTX's div and rem 20
  uint64_t global_load_bytes = 0;    // active lanes; a scalar load once
  uint64_t memory_transactions = 0;  // lines of global memory that each instruction touches
  uint64_t bank_conflicts = 0;       // passes through shared memory beyond the first of each phase
};

}  // namespace heddle
