// Names from users stay text in all that Heddle writes.
#include <fmt/format.h>

#include "heddle/saved.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

constexpr std::string_view kAwkward =
    "a*/ \"b\" 'c' \\\n#error injected\r)\" {0} %s ?\?/ &lt; \\N: - \t\x01 \xC3\xA9\\";

/// Its names are keywords and macros of C++, words of YAML, and what the header calls its own.
Graph awkward_kernel(std::string_view name) {
  return parse(fmt::format(R"(
kernel {}(int: i32, NULL: i32, errno: f32, __LINE_: i32, _SIZE_T: i32, CUDA_H: i32, stream: i32, packed: i32, p0: i32,
          arg3: i32, no: i32, linux: f32[int], module: f32[int]) grid(1) threads(1) {{
  assume NULL < __LINE_ + _SIZE_T + CUDA_H + stream + packed + p0 + arg3 + no
  module[0] = linux[0] * errno
}})",
                           name),
               {.file = std::string(kAwkward)});
}

TEST_CASE("names stay text in a header") {
  const ScratchFolder folder;
  Graph renamed = awkward_kernel("k");
  renamed.name = kAwkward;
  renamed[ParameterId{1}].name = kAwkward;
  write_file(folder / "a.hpp", to_header(compile(awkward_kernel("namespace"), Target::named("gfx942"))));
  write_file(folder / "b.hpp", to_header(compile(renamed, Target::named("sm_90")), "EOF"));
  write_file(folder / "c.hpp", Contract(renamed).to_header());
  write_file(folder / "main.cpp", R"(
    #include "a.hpp"
    #include "b.hpp"
    #include "c.hpp"
    int main() try {
      namespace_contract::Launch launch;
      launch.int_ = 1;
      launch.module_ = 64;
      if (!namespace_contract::is_idempotent(launch)) return 1;
      EOF_kernel::detail::Layout packed;
      EOF_kernel::detail::prepare(packed, 1, 0, 1.0F, 0, 0, 0, 0, 0, 0, 0, 0, nullptr, nullptr);
      return 2;
    } catch (const std::invalid_argument& error) {
      std::fputs(error.what(), stdout);
    })");
  const Finished done =
      shell(fmt::format("cd {} && {} -std=gnu++17 -trigraphs -Wall -Wextra -Werror main.cpp && ./a.out",
                        folder.path(), HEDDLE_CXX));
  CHECK_THAT(done.output,
             HEDDLE_CONTAINS(fmt::format(
                 "{0}:4:10: the launch breaks this assumption, with {0} = 0, __LINE_ = 0", kAwkward)));
  CHECK(done.status == 0);
  CHECK_THROWS_WITH(to_header(compile(example("fill"), Target::named("sm_90")), "a b"),
                    HEDDLE_CONTAINS("cannot name"));
}

TEST_CASE("names stay text in YAML") {
  for (const std::string& name : std::vector<std::string>{std::string(kAwkward),
                                                          "null",
                                                          "~",
                                                          "123",
                                                          "- a",
                                                          "*a",
                                                          "&a",
                                                          "!a",
                                                          "a: b",
                                                          " a ",
                                                          "a,b]",
                                                          "---",
                                                          "a?b",
                                                          {"a\0b", 3}}) {
    Graph graph = awkward_kernel("k");
    graph.file = graph[BufferId{0}].name = name;
    const Graph back = from_yaml(to_yaml(graph));
    CHECK(back.file == name);
    CHECK(back[BufferId{0}].name == name);
    CHECK(kernel_from_yaml(to_yaml(compile(graph, Target::named("sm_90")))).signature.location().file ==
          name);
  }
  Graph graph = awkward_kernel("No");
  graph.file = "1e3";
  CHECK_THAT(to_yaml(graph), HEDDLE_CONTAINS("name: \"No\"\nfile: \"1e3\"\n"));
  graph.file = "not UTF-8: \xFF\n";
  CHECK(from_yaml(to_yaml(graph)).file.starts_with("not UTF-8: "));
}

TEST_CASE("names stay text in DOT") {
  Graph graph = awkward_kernel("k");
  graph.name = kAwkward;
  CHECK_THAT(to_dot(graph), HEDDLE_CONTAINS(R"([label="kernel a*/ \"b\" 'c' \\\n#error injected\\x0d)"
                                            R"()\" {0} %s ?)"
                                            R"(?/ &amp;lt; \\N: - \\x09\\x01 )"
                                            "\xC3\xA9"
                                            R"(\\", shape=box)"));
}

TEST_CASE("names stay text in assembly") {
  const ScratchFolder folder;
  const std::string llvm_mc = llvm_tool("llvm-mc"), ptxas = cuda_tool("ptxas");
  for (const char* name : {"v0", "s_endpgm", "exec", "null", "ret"}) {
    INFO(name);
    for (const auto& [target, command] :
         {std::pair("gfx942", llvm_mc + " -triple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj"),
          std::pair("sm_90", ptxas + " -arch=sm_90")}) {
      Graph graph = awkward_kernel(name);
      graph[ParameterId{2}].name = graph[BufferId{0}].name = kAwkward;
      const std::string text = compile_to_assembly(graph, Target::named(target));
      CHECK_THAT(text, !HEDDLE_CONTAINS("#error"));
      if (command.starts_with(' ')) continue;
      write_file(folder / "k.s", text);
      const Finished done = shell(fmt::format("cd {} && {} k.s -o k.o", folder.path(), command));
      CHECK(done.output.empty());
      CHECK(done.status == 0);
    }
  }
}

TEST_CASE("a name that assembly must hold as it is has to be a symbol") {
  Graph renamed = example("fill");
  renamed.name = kAwkward;
  CHECK_THROWS_WITH(compile_to_assembly(renamed, Target::named("gfx942")),
                    HEDDLE_CONTAINS("cannot name a kernel"));

  const Graph imported = parse(read_file(source_path("test/readers/seeds/imported.hed")));
  Graph parameter = imported, variable = imported;
  parameter.foreign.value().parameters[0].name = kAwkward;
  std::ranges::find(variable.coordinates.buffers, "$str", &Buffer::name)->name = kAwkward;
  for (const Graph& graph : {parameter, variable})
    CHECK_THROWS_WITH(from_yaml(to_yaml(graph)), HEDDLE_CONTAINS("cannot be a symbol"));
}

}  // namespace
}  // namespace heddle::test
