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

TEST_CASE_METHOD(Desk, "tune refuses an argument that is given twice") {
  put("k.hed", kFill);
  fails(1, "tune k.hed n=64 n=32", "given twice");
  fails(1, "tune k.hed n=64 n=32 --verify-at n=8", "given twice");
  fails(1, "tune k.hed n=64 --verify-at n=8,n=4", "given twice");
}

TEST_CASE_METHOD(Desk, "tune refuses an empty launch") {
  add_example("transpose");
  fails(1, "tune transpose.hed m=0 n=64", "the launch is empty: its grid has no workgroups");
  fails(1, "tune transpose.hed m=0 n=64 --verify-at m=8", "the launch is empty");
  fails(1, "tune transpose.hed m=64 n=64 --verify-at m=0 -D T=8,16", "the launch of --verify-at is empty");
  put("k.hed", kFill);
  fails(1, "tune k.hed n=0", "its tensors have no elements");
}

TEST_CASE_METHOD(Desk, "tune says how to give a candidate the larger tensor that it needs") {
  put("k.hed", "kernel k<B = 2>(x: f32[B], y: f32[1]) grid(1) threads(1) { y[0] = x[0] }");
  CHECK_THAT(succeeds("tune k.hed -D B=1,2,4"),
             HEDDLE_CONTAINS("-D B=4: it needs 4 elements of x, but all candidates share one x of 2"));
  CHECK_THAT(succeeds("tune k.hed x=x.npy -D B=1,2,4"), HEDDLE_CONTAINS("3 match the reference"));
}

}  // namespace heddle::test
