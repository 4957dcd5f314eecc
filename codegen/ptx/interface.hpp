// What a PTX kernel declares: its name, its parameters and its memory.
#pragma once

#include <string>
#include <vector>

#include "heddle/target.hpp"
#include "linear.hpp"

namespace heddle::ptx {

class Interface {
 public:
  /// Throws an Error for a kernel that the target cannot take.
  Interface(const linear::Program& program, const Target& target);

  const std::string& entry() const { return entry_; }
  /// The name of Program::symbols[index].
  const std::string& symbol(uint32_t index) const { return symbols_[index]; }
  /// The one array that holds all the shared memory of a kernel that is not foreign.
  std::string shared_array() const { return entry_ + "_shared"; }
  uint32_t dynamic_shared_bytes() const;
  bool has_async_copies() const { return has_async_copies_; }
  /// The name of a parameter.
  std::string tensor_map(uint32_t index) const;
  /// A kernel with bulk copies has its mbarriers after its buffers.
  static constexpr uint32_t kMbarriers = 8;
  uint32_t mbarriers_offset() const { return (program_.shared_bytes + 7) / 8 * 8; }
  uint32_t shared_bytes() const;
  /// The address of Program::arguments[index], in brackets.
  std::string argument(uint32_t index) const;

  /// The module, up to where the entry declares its registers.
  std::string header(bool uses_shared_array) const;

 private:
  bool needs_hopper() const { return !program_.products.empty() || !program_.tensor_maps.empty(); }
  void name_symbols();
  void write_parameters(std::string& text) const;
  void write_directives(std::string& text) const;
  std::string_view version() const;

  const linear::Program& program_;
  const Target& target_;
  std::string entry_;
  bool has_async_copies_ = false;
  bool has_fp8_products_ = false;
  std::vector<std::string> symbols_;
};

}  // namespace heddle::ptx
