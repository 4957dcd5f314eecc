// Running the heddle program from a test.
#pragma once

#include <fmt/format.h>

#include <filesystem>

#include "runtime/npy.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {

struct Reply {
  int status = 0;
  std::string out;
  std::string err;
};

/// A folder to run in, with no GPU in reach. It holds saxpy.hed, x.npy = 1 2 3 4 and y.npy = 10 20 30 40.
class Desk {
 public:
  Desk() {
    add_example("saxpy");
    put("x.npy", to_npy(Array::of<float>({1, 2, 3, 4})));
    put("y.npy", to_npy(Array::of<float>({10, 20, 30, 40})));
  }

  void put(std::string_view name, std::string_view bytes) const { write_file(folder_ / name, bytes); }
  void add_example(const std::string& name) const {
    put(name + ".hed", read_file(source_path("examples/kernels/" + name + ".hed")));
  }
  std::string get(std::string_view name) const { return read_file(folder_ / name); }
  bool has(std::string_view name) const { return std::filesystem::exists(folder_ / name); }
  std::vector<float> floats(const std::string& name) const {
    return runtime::from_npy(get(name), name).as<float>();
  }

  Reply heddle(std::string_view words, std::string_view before = "") const {
    const Finished finished = shell(
        fmt::format("cd '{}' && export HEDDLE_HIP_LIBRARY=none HEDDLE_CUDA_LIBRARY=none && {} '{}' {} 2>.err",
                    folder_ / "", before, HEDDLE_PROGRAM, words));
    return {finished.status, finished.output, get(".err")};
  }

  std::string succeeds(std::string_view words, std::string_view before = "") const {
    const Reply reply = heddle(words, before);
    INFO(words << "\n" << reply.err);
    REQUIRE(reply.status == 0);
    return reply.out;
  }

  void fails(int status, std::string_view words, const std::string& cause) const {
    const Reply reply = heddle(words);
    INFO(words);
    CHECK_THAT(reply.err, HEDDLE_CONTAINS(cause));
    CHECK(reply.status == status);
    CHECK(reply.out.empty());
    CHECK(!has("out"));
  }

  std::vector<float> saxpy_result(std::string_view words) const {
    succeeds(fmt::format("run {} --out result", words));
    return floats("result/y.npy");
  }

 private:
  ScratchFolder folder_;
};

}  // namespace heddle::test
