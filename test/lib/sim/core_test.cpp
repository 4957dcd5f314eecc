// The memory, race checker, scheduler and arithmetic that the engines share.
#include <algorithm>
#include <cmath>
#include <random>

#include "sim/arithmetic.hpp"
#include "sim/workgroup.hpp"
#include "support/catch.hpp"

namespace heddle::sim {
namespace {

/// A launch with one tensor x: u32[16, 64] that nothing has written. Site i is at line i; sites 4 and 5 are
/// one statement, and site 6 has a channel of its own.
struct Bench {
  Memory memory;
  uint64_t x = memory.allocate(4096);
  Launch launch{.threads = {128, 1, 1}, .tensors = {{"x", x, 4096, 4, {16, 64}}}};
  ProgramFacts facts{.file = "k.hed",
                     .sites = {{}, {1, 1}, {2, 1}, {3, 1}, {4, 1, 9}, {5, 1, 9}, {6, 1, 0, 1}},
                     .shared_bytes = 512};

  /// The fault's message, or "".
  std::string run(const Executor& executor) const {
    try {
      run_workgroups(memory, launch, facts, [&] { return executor; });
    } catch (const Fault& fault) {
      return fault.what();
    }
    return "";
  }
};

void touch(Workgroup& group, Space space, uint64_t address, uint32_t size, Actor actor, bool write) {
  std::array<std::byte, 64> data{};
  if (write) return group.store(space, address, data.data(), size, actor);
  group.load(space, address, data.data(), size, actor);
}

}  // namespace

TEST_CASE("allocations are apart, aligned, and gone when released") {
  Memory memory;
  const uint64_t a = memory.allocate(10), empty = memory.allocate(0),
                 huge = memory.allocate(uint64_t{5} << 30);
  CHECK((a | empty | huge) % 256 == 0);
  uint32_t word = 7;
  memory.write(huge + (uint64_t{9} << 29), &word, 4);
  memory.read(huge + (uint64_t{1} << 29), &word, 4);
  CHECK(word == 0);
  memory.read(huge + (uint64_t{9} << 29), &word, 4);
  CHECK(word == 7);
  CHECK_THROWS_AS(memory.read(a + 7, &word, 4), Error);
  CHECK_THROWS_AS(memory.read(a - 1, &word, 4), Error);
  memory.release(a);
  CHECK(memory.allocate(10) != a);
  CHECK_THROWS_AS(memory.read(a, &word, 4), Error);
  CHECK_THROWS_AS(memory.release(a), Error);
}

TEST_CASE("bytes are undefined until written") {
  const Bench bench;
  ByteMask global = 0, shared = 0, forgotten = 0;
  CHECK(bench
            .run([&](Workgroup& group) {
              uint64_t data = 0;
              group.store(Space::Global, bench.x + 2, &data, 2, {});
              global = group.load(Space::Global, bench.x, &data, 8, {});
              group.store(Space::Shared, 0, &data, 4, {}, 0b0100);
              shared = group.load(Space::Shared, 0, &data, 8, {});
              group.forget_shared(0, 8);
              forgotten = group.load(Space::Shared, 0, &data, 8, {.thread = 99});
            })
            .empty());
  CHECK(global == 0b11110011);
  CHECK(shared == 0b11110100);
  CHECK(forgotten == 0xFF);
}

TEST_CASE("the race checker agrees with a comparison of every pair of accesses") {
  struct Event {
    uint32_t thread, offset, size, epoch, wave_epoch;
    bool write;
  };
  std::mt19937 random(1);
  int races = 0;
  for (int round = 0; round < 3000; ++round) {
    Bench bench;
    bench.facts.waves_in_step = round % 3 == 0;
    const Space space = round % 2 == 0 ? Space::Shared : Space::Global;
    std::vector<Event> events;
    bool expected = false;
    const std::string fault = bench.run([&](Workgroup& group) {
      uint32_t epoch = 0, wave_epochs[2] = {};
      while (events.size() < 12 && !expected) {
        const uint32_t wave = random() % 2, choice = random() % 10, size = 1U << random() % 5;
        if (choice == 0) group.barrier(), ++epoch;
        if (choice == 1 || choice == 2) group.sync_lanes(wave, ~0U), ++wave_epochs[wave];
        const uint32_t lane = random() % 3, offset = 232 + random() % 48;  // across two pages
        const Event next{wave * 32 + lane, offset, size, epoch, wave_epochs[wave], random() % 5 == 0};
        expected = std::ranges::any_of(events, [&](const Event& e) {
          const bool in_wave =
              e.thread / 32 == wave && (bench.facts.waves_in_step || e.wave_epoch != next.wave_epoch);
          return (e.write || next.write) && e.offset < offset + size && offset < e.offset + e.size &&
                 e.epoch == epoch && e.thread != next.thread && !in_wave;
        });
        events.push_back(next);
        // Each thread has a site of its own, so no two stores are one statement.
        touch(group, space, offset + (space == Space::Global ? bench.x : 0), size,
              {next.thread, wave == 0   ? lane
                            : lane == 2 ? 6
                                        : 3 + lane},
              next.write);
      }
    });
    races += expected ? 1 : 0;
    if (fault.empty() == expected) FAIL("round " << round << ": " << fault);
  }
  CHECK(races > 500);
  CHECK(races < 2500);
}

TEST_CASE("some unordered accesses are no race") {
  const Bench bench;
  const auto pair = [&](Actor first, bool first_writes, Actor second, bool second_writes,
                        bool lockstep = false) {
    return bench
        .run([&](Workgroup& group) {
          touch(group, Space::Global, bench.x, 4, first, first_writes);
          if (lockstep) group.lockstep();
          touch(group, Space::Global, bench.x, 4, second, second_writes);
        })
        .empty();
  };
  CHECK(pair({0, 1}, true, {70, 1}, true));
  CHECK(pair({0, 4}, true, {70, 5}, true));
  CHECK_FALSE(pair({0, 1}, true, {70, 2}, true));
  CHECK_FALSE(pair({0, 4}, true, {70, 5}, false));
  CHECK(pair({0, 1, true}, true, {70, 2, true}, false));
  CHECK_FALSE(pair({0, 1, true}, true, {70, 2}, false));
  CHECK(pair({0, 1}, true, {70, 2}, false, true));
  CHECK_FALSE(pair({0, 1}, true, {70, 6}, false, true));
}

TEST_CASE("workgroups may store to one byte, but not read what another stores") {
  Bench bench;
  bench.launch.grid = {10, 10, 1};
  CHECK(bench
            .run([&](Workgroup& group) {
              touch(group, Space::Global, bench.x, 4, {0, 1 + group.index() % 3}, true);
            })
            .empty());
  for (unsigned host_threads : {1, 2, 7}) {
    bench.launch.host_threads = host_threads;
    CHECK(bench.run([&](Workgroup& group) {
      if (group.index() % 20 == 12) touch(group, Space::Global, bench.x + 256, 16, {3, 1}, false);
      if (group.index() >= 41) touch(group, Space::Global, bench.x + 264, 1, {5, 2}, true);
      if (group.index() >= 43) group.fault({}, "fails later");
    }) == "k.hed:2:1: thread (5, 0, 0) of workgroup (1, 4, 0) writes x[1, 2] in a race with thread (3, 0, 0) "
          "of "
          "workgroup (2, 1, 0), which reads it at line 1");
  }
}

TEST_CASE("fences around atomics order workgroups") {
  for (int fences = 0; fences < 4; ++fences) {
    Bench bench;
    bench.launch.grid = {2, 1, 1};
    bench.launch.host_threads = 1;
    const std::string fault = bench.run([&](Workgroup& group) {
      const bool writer = group.index() == 0;
      if (writer) touch(group, Space::Global, bench.x, 4, {0, 1}, true);
      if (writer && (fences & 1) != 0) group.fence(0, {.releases = true});
      group.update(Space::Global, bench.x + 4, 4, {0, 2}, [](uint64_t old) { return old + 1; });
      if (!writer && (fences & 2) != 0) group.fence(0, {.acquires = true});
      if (!writer) touch(group, Space::Global, bench.x, 4, {0, 3}, false);
    });
    CHECK(fault.empty() == (fences == 3));
  }
}

TEST_CASE("no atomic update is lost between host threads") {
  Bench bench;
  bench.launch.grid = {500, 1, 1};
  bench.launch.host_threads = 4;
  const auto count_up = [&](Workgroup& group) {
    for (uint32_t t = 0; t < 100; ++t)
      group.update(Space::Global, bench.x, 4, {t}, [](uint64_t old) { return old + 1; });
  };
  CHECK(bench.run(count_up).empty());
  uint32_t total = 0;
  bench.memory.read(bench.x, &total, 4);
  CHECK(total == 50000);
}

TEST_CASE("every f16 converts exactly, and values between two round as asked") {
  for (uint32_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = static_cast<int>(bits >> 10);
    const double value = std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    const double middle = value + std::ldexp(1, std::max(exponent, 1) - 26);
    const bool right =
        from_f16(bits) == value && from_f16(bits | 0x8000) == -value && to_f16(value) == bits &&
        to_f16(middle) == bits + bits % 2 && to_f16(std::nextafter(middle, 0)) == bits &&
        to_f16(middle, Rounding::TowardZero) == bits && to_f16(middle, Rounding::Up) == bits + 1 &&
        to_f16(-middle, Rounding::Up) == (bits | 0x8000) && to_f16(middle, Rounding::NearestAway) == bits + 1;
    if (!right) FAIL("f16 " << bits);
  }
  CHECK(std::isinf(from_f16(0x7C00)));
  CHECK(std::isnan(from_f16(to_f16(NAN))));
}

TEST_CASE("rounding once agrees with the host's floats") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 20000; ++round) {
    const auto pick = [&] {
      return std::ldexp(static_cast<float>(static_cast<int32_t>(random())),
                        static_cast<int>(random() % 160) - 120);
    };
    const float a = pick(), b = pick(), c = pick();
    const uint64_t whole = random() >> random() % 40;
    if (encode_float(odd_fma(a, b, c), kF32) != std::bit_cast<uint32_t>(std::fma(a, b, c))) FAIL(a << b << c);
    if (encode_float(odd_from_integer(whole, false), kF32) !=
        std::bit_cast<uint32_t>(static_cast<float>(whole)))
      FAIL(whole);
  }
  CHECK(to_bf16(odd_from_integer(0x8080000000000001, true)) == 0xDF01);
}

}  // namespace heddle::sim
