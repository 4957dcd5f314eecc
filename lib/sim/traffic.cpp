#include "sim/traffic.hpp"

#include <algorithm>
#include <bit>

namespace heddle::sim {
namespace {

constexpr uint32_t kMostBanks = 64, kWordBytes = 4;
constexpr uint32_t kMostWordsOfALane = 9;  // 32 bytes that are not aligned

template <uint32_t kLanes, uint32_t kWaveSize>
constexpr auto kRunsOf = [] {
  std::array<uint64_t, kWaveSize / kLanes> phases{};
  for (uint32_t i = 0; i < phases.size(); ++i) phases[i] = ((uint64_t{1} << kLanes) - 1) << i * kLanes;
  return phases;
}();

/// ds_read_b96 and ds_read_b128 pair lanes 0-3 with 20-23, 4-7 with 16-19, 8-11 with 28-31 and 12-15 with
/// 24-27, and the same in the upper half of the wave.
constexpr auto kWideReadPhases = [] {
  std::array<uint64_t, 8> phases{};
  for (uint32_t i = 0; i < phases.size(); ++i) {
    const uint32_t first = i / 4 * 32 + i % 4 * 4;
    phases[i] = uint64_t{15} << first | uint64_t{15} << (first ^ 20);
  }
  return phases;
}();

/// With twice the banks, lanes 0-3, 12-15 and 20-27 go together, and so do the rest of each half.
constexpr std::array<uint64_t, 4> kDoubledReadPhases = {0x0ff0f00f, 0xf00f0ff0, uint64_t{0x0ff0f00f} << 32,
                                                        uint64_t{0xf00f0ff0} << 32};

}  // namespace

Banking banking_in_runs(uint32_t bytes) {
  if (bytes <= 4) return {kRunsOf<32, 32>};
  if (bytes <= 8) return {kRunsOf<16, 32>};
  if (bytes <= 16) return {kRunsOf<8, 32>};
  return {kRunsOf<4, 32>};
}

Banking gfx942_banking(uint32_t bytes, bool is_read) {
  if (bytes <= 4) return {kRunsOf<32, 64>};
  if (bytes <= 8) return {kRunsOf<16, 64>};
  return {is_read ? kWideReadPhases : kRunsOf<8, 64>};
}

/// Only reads of 8 and 16 bytes use all 64 banks.
Banking gfx950_banking(uint32_t bytes, bool is_read) {
  if (is_read && bytes == 8) return {kRunsOf<32, 64>, 64};
  if (is_read && bytes == 16) return {kDoubledReadPhases, 64};
  return gfx942_banking(bytes, is_read);
}

uint32_t count_distinct(std::span<uint64_t> numbers) {
  if (!std::ranges::is_sorted(numbers)) std::ranges::sort(numbers);
  return static_cast<uint32_t>(std::unique(numbers.begin(), numbers.end()) - numbers.begin());
}

/// The usual case, decided without sorting.
bool LaneAccesses::takes_one_pass(uint64_t lanes, uint32_t banks) const {
  std::array<uint64_t, kMostBanks> served;  // set only for `busy`
  uint64_t busy = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    for (uint64_t word = first_[lane] / kWordBytes; word <= last_[lane] / kWordBytes; ++word) {
      const uint32_t bank = word & (banks - 1);
      if ((busy >> bank & 1) != 0 && served[bank] != word) return false;
      busy |= uint64_t{1} << bank;
      served[bank] = word;
    }
  }
  return true;
}

uint32_t LaneAccesses::passes(uint64_t lanes, uint32_t banks, bool atomic) const {
  if (!atomic && takes_one_pass(lanes, banks)) return 1;
  std::array<uint64_t, size_t{64} * kMostWordsOfALane> words;
  uint32_t count = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    for (uint64_t word = first_[lane] / kWordBytes; word <= last_[lane] / kWordBytes; ++word)
      words[count++] = word;
  }
  if (!atomic) count = count_distinct(std::span(words).first(count));
  std::array<uint32_t, kMostBanks> waiting{};
  for (const uint64_t word : std::span(words).first(count)) ++waiting[word & (banks - 1)];
  return std::ranges::max(waiting);
}

uint32_t LaneAccesses::bank_conflicts(Banking banking, bool atomic) const {
  uint32_t conflicts = 0;
  for (const uint64_t phase : banking.phases) {
    if ((phase & lanes_) != 0) conflicts += passes(phase & lanes_, banking.banks, atomic) - 1;
  }
  return conflicts;
}

uint32_t LaneAccesses::transactions(uint32_t line_bytes) const {
  const int shift = std::countr_zero(line_bytes);
  std::array<uint64_t, size_t{2} * 64> lines;
  uint32_t count = 0;
  const auto touch = [&](uint64_t line) {
    if (count == 0 || lines[count - 1] != line) lines[count++] = line;
  };
  for (uint64_t lanes = lanes_; lanes != 0; lanes &= lanes - 1) {
    touch(first_[std::countr_zero(lanes)] >> shift);
    touch(last_[std::countr_zero(lanes)] >> shift);
  }
  return count_distinct(std::span(lines).first(count));
}

}  // namespace heddle::sim
