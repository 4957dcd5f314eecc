// Saved kernels, saved contracts and headers, from the command line.
#include "heddle/saved.hpp"

#include "lib/cli/desk.hpp"

namespace heddle::test {
namespace {

TEST_CASE_METHOD(Desk, "a saved kernel runs as it was compiled") {
  const std::string target = GENERATE("gfx942", "sm_90");
  succeeds("compile saxpy.hed --emit kernel -o k.yaml n=4 --specialize values --target " + target);
  CHECK(saxpy_result("k.yaml a=2 x=x.npy y=y.npy --audit") == std::vector<float>{12, 24, 36, 48});
  fails(1, "run k.yaml n=5 a=2", "specialised for 4");
  fails(2, "run k.yaml n=4 a=2 --target sm_80", "compiled already, for " + target);
  fails(2, "run k.yaml n=4 a=2 --verify", "no compiled kernel");
  fails(1, "opt k.yaml", "k.yaml:1:1: this is a compiled kernel, and not a graph");
  put("cut.yaml", get("k.yaml").substr(0, get("k.yaml").size() - 9));
  fails(1, "run cut.yaml n=4 a=2", "cut.yaml:");
}

TEST_CASE_METHOD(Desk, "compile writes contracts and headers") {
  const std::string compile = "compile saxpy.hed --target sm_80 ";
  CHECK(contract_from_yaml(succeeds(compile + "--emit contract -o -")).idempotence() ==
        Idempotence::NonIdempotent);
  CHECK_THAT(succeeds(compile + "--emit header --name axpy -o -"),
             HEDDLE_CONTAINS("namespace axpy_kernel {") && HEDDLE_CONTAINS("namespace axpy_contract {"));
  fails(1, compile + "--emit header --name a.b -o out", "'a.b' cannot name");
  fails(2, compile + "--name axpy -o out", "--name is for --emit header");
}

TEST_CASE_METHOD(Desk, "every command's help has examples") {
  for (const std::string command :
       {"", "compile", "run", "tune", "check", "explain", "opt", "lint", "fuzz", "reduce"})
    CHECK_THAT(succeeds(command + " --help"), HEDDLE_CONTAINS("Examples:\n  heddle " + command));
}

}  // namespace
}  // namespace heddle::test
