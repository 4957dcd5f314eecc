// heddle tune, from outside.
#include "lib/cli/desk.hpp"

namespace heddle::test {
namespace {

/// With no padding, the reads of a column all fall in one bank.
constexpr std::string_view kTranspose = R"(
kernel k<PAD = 0>(x: f32[32, 32], y: f32[32, 32]) grid(1) threads(32, 32) {
  shared tile: f32[32, 32 + PAD]
  tile[thread.y, thread.x] = x[thread.y, thread.x]
  y[thread.y, thread.x] = tile[thread.x, thread.y]
})";

/// Only right while one workgroup covers all of x.
constexpr std::string_view kFill = R"(
kernel k<T = 256>(n: i32, x: i32[n]) grid(1) threads(T) {
  if thread.x < n { x[thread.x] = 100 }
})";

}  // namespace

TEST_CASE_METHOD(Desk,
                 "tune prefers the padding that removes bank conflicts, and skips what does not compile") {
  put("k.hed", kTranspose);
  const std::string command =
      fmt::format("tune k.hed -D PAD=0,1,9999 --target {}", GENERATE("gfx942", "sm_90"));
  CHECK_THAT(succeeds(command),
             HEDDLE_CONTAINS("ranked by an estimate") && HEDDLE_CONTAINS("best: -D PAD=1\n") &&
                 HEDDLE_CONTAINS("-D PAD=9999: k.hed:3:") && !HEDDLE_CONTAINS("9999 --stages"));
  CHECK_THAT(succeeds(command + " --json"),
             HEDDLE_CONTAINS(R"("ranked_by": "estimate", "best": ["-D", "PAD=1"])") &&
                 HEDDLE_CONTAINS(R"("bank_conflicts": 992)") && HEDDLE_CONTAINS("the same code as -D PAD=1"));
}

TEST_CASE_METHOD(Desk, "tune skips a value that changes the result") {
  put("k.hed", kFill);
  CHECK_THAT(
      succeeds("tune k.hed n=100 -D T=64,128"),
      HEDDLE_CONTAINS("-D T=64: it computes something else: x[") && HEDDLE_CONTAINS("best: -D T=128\n"));
  CHECK_THAT(succeeds("tune k.hed n=100 -D T=128,64 --verify-at n=10"),
             HEDDLE_CONTAINS("-D T=64: at full size it differs from -D T=128"));
  fails(1, "tune k.hed n=100 -D T=32,64", "no candidate passes");
}

TEST_CASE_METHOD(Desk, "tune ranks by time on a GPU") {
  add_example("transpose");
  CHECK_THAT(succeeds("tune transpose.hed m=20 n=20 -D T=8,16 --json",
                      fmt::format("HEDDLE_HIP_LIBRARY='{}'", HEDDLE_STAND_IN_HIP)),
             HEDDLE_CONTAINS(R"("ranked_by": "time")") && HEDDLE_CONTAINS(R"("T=16"], "seconds": 0.002)"));
}

TEST_CASE_METHOD(Desk, "tune says what is wrong with its lists") {
  put("k.hed", kFill);
  fails(2, "tune k.hed n=1 -D T=64,many", "-D T:");
  fails(2, "tune k.hed n=1 -D T=", "T");
  fails(2, "tune k.hed n=1 -D T=64 -D T=128", "given twice");
  fails(2, "tune k.hed n=1 --stages 1,99", "--stages");
  fails(2, "tune k.hed n=1 --shuffle auto,often", "--shuffle");
  fails(1, "tune k.hed n=1 -D U=1,2", "U");
  fails(1, "tune k.hed -D T=64,128", "n has no value");
  fails(1, "tune k.hed n=1 --on gpu", "there is no GPU");
}

}  // namespace heddle::test
