#include "amdgpu/select/arguments.hpp"

#include <algorithm>
#include <bit>

#include "amdgpu/select/arithmetic.hpp"

namespace heddle::amdgpu {

ArgumentLoader::ArgumentLoader(const linear::Program& program, Emitter& emitter, const Value& address)
    : program_(program),
      e_(emitter),
      address_(address),
      words_((program.argument_bytes + 3) / 4),
      loaded_(words_.size()) {
  for (const linear::Argument& argument : program.arguments) mark(argument, Word::Unwanted);
}

void ArgumentLoader::mark(const linear::Argument& argument, Word state) {
  words_[argument.offset / 4] = words_[(argument.offset + size_of(argument.type) - 1) / 4] = state;
}

/// A wide load starts at an even word, which leaves 64-bit arguments in aligned registers.
unsigned ArgumentLoader::widest_load(uint32_t first) const {
  constexpr unsigned kWidest = 8;
  unsigned count = 1;
  while (first % 2 == 0 && count < kWidest && first + count < words_.size() &&
         words_[first + count] != Word::Unwanted) {
    ++count;
  }
  return std::bit_floor(count);
}

void ArgumentLoader::load_batch(uint32_t position) {
  constexpr uint32_t kLookAhead = 64, kMostArguments = 16;
  constexpr isa::Opcode kLoads[] = {isa::Opcode::s_load_dword, isa::Opcode::s_load_dwordx2,
                                    isa::Opcode::s_load_dwordx4, isa::Opcode::s_load_dwordx8};
  const auto end = std::min<uint32_t>(position + kLookAhead, program_.instructions.size());
  uint32_t arguments = 0;
  for (batch_end_ = position; batch_end_ < end && arguments < kMostArguments; ++batch_end_) {
    const linear::Instruction& instruction = program_.instructions[batch_end_];
    if (instruction.kind >= linear::Kind::If) break;
    if (instruction.kind != linear::Kind::Argument) continue;
    mark(program_.arguments[instruction.index], Word::Wanted);
    ++arguments;
  }
  for (uint32_t first = 0; first < words_.size(); ++first) {
    if (words_[first] != Word::Wanted) continue;
    const unsigned count = widest_load(first);
    const Value tuple = e_.fresh(Storage::Scalar, count);
    e_.emit({.opcode = kLoads[std::countr_zero(count)],
             .immediate = static_cast<int32_t>(4 * first),
             .dst = tuple,
             .src = {address_}});
    for (unsigned i = 0; i < count; ++i) {
      loaded_[first + i] = tuple.slice(i, 1);
      if (words_[first + i] == Word::Wanted) words_[first + i] = Word::Unwanted;
    }
  }
}

Value ArgumentLoader::value_at(uint32_t position) {
  if (position >= batch_end_) load_batch(position);
  const linear::Instruction& instruction = program_.instructions[position];
  const linear::Argument& argument = program_.arguments[instruction.index];
  const Value words = with_bits(loaded_[argument.offset / 4].slice(0, (size_of(argument.type) + 3) / 4), 64);
  const Value value = shift_right(e_, words, constant32(argument.offset % 4 * 8), false);
  if (program_.results_of(instruction)[0].type != boolean) return value;
  return compare(e_, Op::Ne, false, convert_integer(e_, value, u8, u32), constant32(0));
}

}  // namespace heddle::amdgpu
