// A kernel's code line by line, for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace heddle {

struct ListedLine {
  std::string text;
  uint32_t source_line = 0;  // 0 for none
  // The 32-bit registers that hold a value still to be read, once the line has run.
  uint32_t vector_registers = 0;
  uint32_t scalar_registers = 0;
};
using Listing = std::vector<ListedLine>;

}  // namespace heddle
