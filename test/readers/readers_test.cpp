// The fuzzers' entry points, on their seeds, on damaged copies of those, and on what fuzzing has found.
#include "readers.hpp"

#include <random>

#include "heddle/compile.hpp"
#include "heddle/saved.hpp"
#include "runtime/npy.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

void check_seed(Reader reader, const std::string& seed) {
  CHECK(refusal(reader, seed).empty());
  std::mt19937 random(seed.size());
  for (int round = 0; round < 50; ++round) {
    std::string damaged = seed;
    damaged[random() % seed.size()] = seed[random() % seed.size()];
    if (round % 5 == 0) damaged.resize(random() % seed.size());
    CHECK_NOTHROW(refusal(reader, damaged));
  }
}

TEST_CASE("each reader takes its seeds, and takes or refuses them once damaged") {
  for (const char* folder : {"examples/kernels", "test/readers/seeds"}) {
    for (const auto& file : std::filesystem::directory_iterator(source_path(folder))) {
      INFO(file.path().string());
      const std::string seed = read_file(file);
      if (file.path().extension() == ".ptx") check_seed(read_ptx, seed);
      if (file.path().extension() != ".hed") continue;
      check_seed(read_text, seed);
      check_seed(read_yaml, to_yaml(parse(seed)));
    }
  }
  for (const char* name : {"saxpy", "softmax", "histogram"}) {
    INFO(name);
    check_seed(read_ptx, compile(example(name), Target::named("sm_90")).code.bytes);
    const Kernel kernel = compile(example(name), Target::named("gfx942"));
    check_seed(read_code_object, kernel.code.bytes);
    check_seed(read_contract, to_yaml(kernel.contract));
  }
  for (const char* name : {"gfx942", "imported"})
    check_seed(read_kernel,
               read_file(source_path("test/lib/saved/samples/1") / (std::string(name) + ".yaml")));
  for (const Type type : {boolean, i16, bf16, f64})
    check_seed(read_npy, to_npy(Array::random(type, {2, 3}, 0)));
}

std::string ptx_refusal(const std::string& declarations) {
  return refusal(read_ptx, ".version 8.1 .target sm_90 .address_size 64 " + declarations);
}

TEST_CASE("a line of PTX cannot ask for any amount of memory") {
  const std::string kernel = ".entry k() { .reg .b64 p; mov.u64 p, a; mov.u64 p, b; }";
  CHECK(ptx_refusal(".global .b8 a[1000], b[1000], unused[1099511627776];" + kernel).empty());
  CHECK_THAT(ptx_refusal(".global .b8 a[1099511627776], b;" + kernel), HEDDLE_CONTAINS("1 GiB"));
  CHECK_THAT(ptx_refusal(".const .b8 a[600000000], b[600000000];" + kernel), HEDDLE_CONTAINS("1 GiB"));
}

}  // namespace
}  // namespace heddle::test
