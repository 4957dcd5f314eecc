// `heddle ptxas` and `heddle wrap`, with a stand-in for ptxas and with NVIDIA's own tools.
#include <fmt/format.h>

#include <filesystem>

#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

std::string entry(std::string_view name, int second_offset) {
  return fmt::format(R"(
.visible .entry {0}(.param .u64 x, .param .u64 y)
{{
  .reg .b32 %r<4>;   // as it was written: {0}
  .reg .b64 %rd<6>;
  ld.param.u64 %rd1, [x];
  ld.param.u64 %rd2, [y];
  mov.u32 %r1, %tid.x;
  mul.wide.u32 %rd3, %r1, 4;
  add.s64 %rd4, %rd1, %rd3;
  add.s64 %rd5, %rd2, %rd3;
  ld.global.u32 %r2, [%rd4];
  ld.global.u32 %r3, [%rd4+{1}];
  add.s32 %r2, %r2, %r3;
  st.global.u32 [%rd5], %r2;
  ret;
}}
)",
                     name, second_offset);
}

std::string module_of(const std::string& entries) {
  return ".version 7.0\n.target sm_80\n.address_size 64\n" + entries;
}

/// A folder whose ptxas prints its words, keeps its input as `seen`, and ends as `last_line` says.
class Toolkit {
 public:
  explicit Toolkit(std::string_view last_line = "exit 0") {
    put("ptxas",
        fmt::format("#!/bin/sh\nprintf '[%s]' \"$@\"\necho \"warning in $2\" >&2\ncp \"$2\" seen\n{}\n",
                    last_line));
    std::filesystem::permissions(folder_ / "ptxas", std::filesystem::perms::owner_all);
    put("gains.ptx", module_of(entry("near", 4) + entry("far", 4096)));
    put("gains nothing.ptx", module_of(entry("far", 4096)));
  }

  void put(std::string_view name, std::string_view bytes) const { write_file(folder_ / name, bytes); }
  std::string get(std::string_view name) const { return read_file(folder_ / name); }
  Finished run(std::string_view command) const {
    return shell(fmt::format(
        "cd '{0}' && mkdir -p tmp && export TMPDIR='{0}/tmp' PATH='{0}':\"$PATH\" && heddle='{1}' && {2}",
        folder_.path(), HEDDLE_PROGRAM, command));
  }
  bool left_litter() const { return !std::filesystem::is_empty(folder_ / "tmp"); }

 private:
  ScratchFolder folder_;
};

}  // namespace

TEST_CASE("ptxas gets the kernels that gain rewritten, and the others as they were") {
  const Toolkit kit;
  const Finished run = kit.run("\"$heddle\" ptxas -v gains.ptx -o 'a b.cubin' 2>errors");
  CHECK(run.status == 0);
  CHECK(run.output == "[-v][gains.ptx][-o][a b.cubin]");
  CHECK(kit.get("errors") == "warning in gains.ptx\n");
  CHECK_THAT(kit.get("seen"), HEDDLE_CONTAINS("shfl.sync") && HEDDLE_CONTAINS(entry("far", 4096)) &&
                                  !HEDDLE_CONTAINS("written: near"));
  CHECK(kit.get("gains.ptx") == module_of(entry("near", 4) + entry("far", 4096)));
  CHECK(!kit.left_litter());
}

TEST_CASE("ptxas gets the original wherever Heddle has nothing to do") {
  const Toolkit kit("exit 7");
  kit.put("broken.ptx", "no PTX at all");
  kit.put("pascal.ptx", ".version 7.0\n.target sm_61\n.address_size 64\n" + entry("near", 4));
  const auto [command, file] =
      GENERATE(table<std::string, std::string>({{"\"$heddle\" ptxas -v", "gains nothing.ptx"},
                                                {"\"$heddle\" ptxas -v", "broken.ptx"},
                                                {"\"$heddle\" ptxas -v", "pascal.ptx"},
                                                {"\"$heddle\" ptxas -g", "gains.ptx"},
                                                {"HEDDLE_SHUFFLE=never \"$heddle\" ptxas -v", "gains.ptx"}}));
  CHECK(kit.run(fmt::format("{} '{}'", command, file)).status == 7);
  CHECK(kit.get("seen") == kit.get(file));
  CHECK(!kit.left_litter());
}

TEST_CASE("a rewritten module that ptxas refuses gives way to the original") {
  const Toolkit kit("! grep -q shfl seen");
  const Finished run = kit.run("\"$heddle\" ptxas -v gains.ptx 2>/dev/null");
  CHECK(run.status == 0);
  CHECK(run.output == "[-v][gains.ptx]");
  CHECK(kit.get("seen") == kit.get("gains.ptx"));
}

TEST_CASE("a link named ptxas is the drop-in, and does not find itself") {
  const Toolkit kit;
  CHECK(kit.run("mkdir links && ln -s \"$heddle\" links/ptxas && PATH=$PWD/links:$PATH ptxas -v gains.ptx")
            .status == 0);
  CHECK_THAT(kit.get("seen"), HEDDLE_CONTAINS("shfl.sync"));
  CHECK_THAT(kit.run("HEDDLE_PTXAS=links/ptxas links/ptxas -v gains.ptx").output,
             HEDDLE_CONTAINS("not the path of NVIDIA's ptxas"));
}

TEST_CASE("a script named ptxas may call the drop-in") {
  const Toolkit kit;
  kit.put("script", fmt::format("exec '{}' ptxas \"$@\"\n", HEDDLE_PROGRAM));
  CHECK(kit.run("mkdir first && install script first/ptxas && PATH=$PWD/first:$PATH timeout 20 ptxas -v "
                "gains.ptx")
            .status == 0);
  CHECK_THAT(kit.get("seen"), HEDDLE_CONTAINS("shfl.sync"));
}

TEST_CASE("a signal to stop reaches the real tool, and nothing is started again or left behind") {
  const auto [signal, status] =
      GENERATE(table<std::string, int>({{"INT", 130}, {"TERM", 143}, {"HUP", 129}}));
  const std::string stop = fmt::format(
      "echo run >>runs; kill -{} $PPID; for i in $(seq 200); do sleep 0.1; done; echo survived >>runs",
      signal);
  const Toolkit kit(stop);
  kit.put("nvcc", fmt::format("case $1 in --dryrun) echo '#$ ptxas a' >&2;; *) {};; esac\n", stop));
  const char* command = GENERATE("ptxas -v gains.ptx", "wrap sh nvcc", "wrap sh nvcc -c");
  INFO(signal << " in " << command);
  // A test that runs in the background inherits signals that are ignored.
  const Finished run =
      kit.run(fmt::format("env --default-signal \"$heddle\" {} 2>/dev/null; echo $?", command));
  CHECK_THAT(run.output, HEDDLE_CONTAINS(fmt::format("{}\n", status)));
  CHECK(kit.get("runs") == "run\n");
  CHECK(!kit.left_litter());
}

TEST_CASE("the dry run leaves nvcc's table of times alone") {
  const Toolkit kit;
  kit.put("nvcc", "echo \"$@\" >>runs\n");
  CHECK(kit.run("\"$heddle\" wrap sh nvcc --time a.csv -time=b.csv").status == 0);
  CHECK(kit.get("runs") == "--time - --time=- --dryrun\n--time a.csv -time=b.csv\n");
}

TEST_CASE("wrap says what is wrong with its own words") {
  const Toolkit kit;
  CHECK(kit.run("\"$heddle\" wrap").status == 2);
  CHECK(kit.run("\"$heddle\" wrap --shuffle often nvcc").status == 2);
  CHECK_THAT(kit.run("\"$heddle\" wrap ./no-nvcc -c a.cu").output, HEDDLE_CONTAINS("cannot start ./no-nvcc"));
  CHECK(kit.run("\"$heddle\" wrap sh -c 'exit 5'").status == 5);
}

TEST_CASE("a CMake project builds through wrap, and its binary holds the rewritten kernels") {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return;
  const Toolkit kit;
  const Finished run = kit.run(fmt::format("rm ptxas && '{}' \"$heddle\" '{}'",
                                           source_path("test/examples/wrapped.sh").string(), nvcc));
  INFO(run.output);
  CHECK(run.status == 0);
}

}  // namespace heddle::test
