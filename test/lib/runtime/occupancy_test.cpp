#include "runtime/occupancy.hpp"

#include "support/catch.hpp"

using namespace heddle;

TEST_CASE("registers and shared memory are dealt out in each target's granules") {
  const auto workgroups = [](std::string_view target, const Resources& used) {
    return runtime::occupancy_of(Target::named(target), used, 64).workgroups;
  };
  CHECK(workgroups("gfx942", {.vector_registers = 104}) == 16);
  CHECK(workgroups("gfx1100", {.vector_registers = 104}) == 12);
  CHECK(workgroups("gfx1201", {.vector_registers = 256}) == 5);
  CHECK(workgroups("gfx942", {.shared_bytes = 21504}) == 3);
  CHECK(workgroups("gfx950", {.shared_bytes = 32768}) == 4);
  CHECK(workgroups("gfx1100", {.shared_bytes = 4608}) == 12);
}

TEST_CASE("a small workgroup fills every target's wave slots") {
  for (const Target& target : Target::all()) {
    const runtime::Occupancy occupancy = runtime::occupancy_of(target, {.vector_registers = 8}, 256);
    CHECK(occupancy.waves == occupancy.most_waves);
  }
}
