// Runs a few instructions on vector registers that a test fills and reads bit by bit.
#pragma once

#include "assembly.hpp"

namespace heddle::test {

/// v8 to v71 of one wave, which start as zero.
class Registers {
 public:
  static constexpr unsigned kFirst = 8, kEnd = 72;

  /// `bit` counts from the start of register `first`.
  void set(unsigned first, unsigned lane, unsigned bit, unsigned width, uint64_t value) {
    for (unsigned i = 0; i < width; ++i) {
      uint32_t& word = words_[index(first + (bit + i) / 32, lane)];
      word = (word & ~(1U << (bit + i) % 32)) | (value >> i & 1) << (bit + i) % 32;
    }
  }
  uint64_t get(unsigned first, unsigned lane, unsigned bit = 0, unsigned width = 32) const {
    uint64_t value = 0;
    for (unsigned i = 0; i < width; ++i)
      value |= uint64_t{words_[index(first + (bit + i) / 32, lane)] >> (bit + i) % 32 & 1} << i;
    return value;
  }

  void run(const Chip& chip, const std::string& code) {
    std::string loads, stores;
    for (unsigned i = kFirst; i < kEnd; i += 4) {
      loads += fmt::format("global_load_dwordx4 v[{}:{}], v1, s[2:3] offset:{};", i, i + 3, 4 * index(i, 0));
      stores +=
          fmt::format(";global_store_dwordx4 v1, v[{}:{}], s[2:3] offset:{}", i, i + 3, 4 * index(i, 0));
    }
    const std::string body = "v_lshlrev_b32 v1, 8, v0;" + loads + "s_waitcnt vmcnt(0);" + code + stores;
    kernel_of(assemble(chip, body, ".amdhsa_float_denorm_mode_32 3", kEnd), "k", {1, 1, 1},
              {chip.lanes(), 1, 1})(words_);
  }

 private:
  static size_t index(unsigned reg, unsigned lane) { return lane * (kEnd - kFirst) + reg - kFirst; }
  std::vector<uint32_t> words_ = std::vector<uint32_t>(size_t{64} * (kEnd - kFirst));
};

}  // namespace heddle::test
