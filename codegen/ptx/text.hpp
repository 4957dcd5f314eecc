// The body of a PTX kernel as it is written: its lines, and the names of its registers.
#pragma once

#include <fmt/format.h>

#include <array>
#include <initializer_list>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "linear.hpp"

namespace heddle::ptx {

/// The suffix for arithmetic on a type: ".s32", ".f64".
std::string_view typed(Type type);
/// The suffix for its bits alone: ".b32", or ".pred".
std::string_view untyped(Type type);
/// The suffix for moving it between registers. An 8-bit value lies in a 16-bit register, under bits that mean
/// nothing.
std::string_view moved(Type type);
/// The suffix for it in memory and among the arguments, which hold a value in its own size.
std::string_view in_memory(Type type);
/// One axis of a special register: "%tid.y".
std::string special(std::string_view name, uint32_t axis);

/// The names that it gives last as long as it does.
class Text {
 public:
  using Parts = std::initializer_list<std::string_view>;

  explicit Text(const linear::Program& program) : names_(program.registers.size()) {
    body_.reserve(48 * program.instructions.size());
  }

  /// A register's name, or a constant's digits.
  std::string_view operator()(const linear::Operand& operand) {
    const bool is_named = !operand.is_constant() && !names_[operand.reg].empty();
    return is_named ? names_[operand.reg] : name(operand);
  }
  /// The same where PTX takes no constant; one is moved into a register first.
  std::string_view in_register(const linear::Operand& operand);
  enum class Constants : uint8_t { InRegisters, InPlace };
  /// One register, or several in braces.
  std::string_view list(std::span<const linear::Operand> operands,
                        Constants constants = Constants::InRegisters);
  /// The parts as one name.
  std::string_view joined(Parts parts);
  /// A register that nothing else uses.
  std::string_view scratch(Type type);
  /// Gives `result` the register of `source`, and no instruction.
  void alias(const linear::Operand& result, const linear::Operand& source);

  /// One instruction. The parts of the opcode are joined as they are.
  void line(Parts opcode, Parts operands = {});
  /// Text that is whole already, of any number of lines.
  void verbatim(std::string_view text);
  void label(std::string_view name);
  uint32_t line_count() const { return lines_; }

  std::string declarations() const;
  std::string_view body() const { return {body_.data(), body_.size()}; }

 private:
  std::string_view name(const linear::Operand& operand);
  char* make_room(size_t size);
  std::string_view keep_up_to(char* end);
  std::string_view spell_constant(Type type, uint64_t bits);

  std::pmr::monotonic_buffer_resource pages_;
  std::span<char> room_;  // for more names, in the latest page
  std::vector<std::string_view> names_;
  std::array<uint32_t, 4> counts_ = {};  // of each class of registers
  fmt::memory_buffer body_;
  uint32_t lines_ = 0;
};

}  // namespace heddle::ptx
