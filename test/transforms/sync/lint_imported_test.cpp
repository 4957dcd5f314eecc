// Lint on the forms of imported code.
#include <fmt/format.h>

#include "heddle/lint.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

/// The body begins on line 2.
Graph imported(std::string_view body) {
  return parse(
      fmt::format("kernel k(x: u8[?] at(0), n: i32 at(8)) foreign(most_threads(1024), "
                  "parameter(\"all\", \".align 8 .b8\", 0, 12, array)) threads(1024, 1024, 64) wave(32) {{ "
                  "let t = thread.x; shared s: u8[512]; shared d: u8[?]; generic any: u8[*]\n{}\n}}",
                  body));
}

/// One letter and one line for each finding: "M3 N4".
std::string found_in(std::string_view body) {
  std::string found;
  for (const LintFinding& finding : lint(imported(body), Target::named("sm_90"))) {
    constexpr std::string_view kLetters = "MNDU";
    found += fmt::format("{}{}{}", found.empty() ? "" : " ", kLetters[static_cast<size_t>(finding.kind)],
                         finding.place.line);
  }
  return found;
}

using Cases = std::vector<std::pair<std::string, std::string>>;

void check(const Cases& cases) {
  for (const auto& [body, findings] : cases) {
    INFO(body);
    CHECK(found_in(body) == findings);
  }
}

TEST_CASE("lint knows the barriers of PTX") {
  const auto between = [](std::string_view line, int partner) {
    return fmt::format("d[t] = 1\n{}\nx[t] = d[t ^ {}]", line, partner);
  };
  constexpr std::string_view kAnything = "pinned reads writes_shared writes_global";
  const auto opaque = [&](std::string_view text) { return fmt::format("opaque({}) {}", text, kAnything); };
  check({{between("", 32), "M4"},
         {between("barrier", 32), ""},
         {between(opaque("\"bar.warp.sync -1\""), 1), ""},
         {between(opaque("\"bar.warp.sync $0\", -1"), 1), ""},
         {between(opaque("\"bar.warp.sync -1\""), 32), "M4"},
         {between(opaque("\"bar.warp.sync 3\""), 1), "U3 U4"},
         {between(opaque("\"barrier.sync 0\""), 32), ""},
         {between(opaque("\"bar.sync 1, 64\""), 32), "U3 U4"},
         {between("thread_fence(workgroup)", 32), "U4"}});
}

TEST_CASE("lint takes an imported kernel to be launched as it was meant") {
  check({{"d[t] = 1; x[t] = d[t]", ""},
         {"s[t] = 1; s[t + 256] = 2; x[t] = s[t]", ""},
         {"if group.x * 256 + t < n { s[t] = 1; s[t + 256] = 2 }", ""},
         {"d[thread.y * 16 + t] = 1; d[thread.y * 16 + t] += 1", ""},
         {"d[thread.y * 16 + t] = 1\nassert d[t * 16 + thread.y] == 1", "M3"},
         {"let lane = opaque(\"mov.u32 $0, %laneid\") gives(i32); d[t - lane + 31 - lane] = 1; x[t] = d[t ^ "
          "31]",
          ""}});
}

TEST_CASE("lint follows a reduction whose stride halves") {
  const auto reduction = [](std::string_view barrier) {
    return fmt::format(
        "store(d[t << 2], t); barrier; var h = threads.x >> 1; do {{ let g = h\n"
        "if t < g {{ store(d[t << 2], load(d[t << 2], i32) + load(d[(t + g) << 2], i32)) }}\n"
        "{}; h = g >> 1 }} while h != 0",
        barrier);
  };
  check({{reduction("barrier"), ""}, {reduction(""), "M3"}});
}

TEST_CASE("lint says unproven where it has no sure witness") {
  check({{"let i = x[t]; d[i] = 1\nd[i] += 1", "U3"},
         {"x[t * n] = 1\nx[t * n] += 1", "U3"},
         {"x[t * n] += 1", ""},
         {"var i = n; do { x[t + i] = 1; i *= 3 } while i < 999", ""},
         {"store(d[t], 1) volatile; let v = load(d[t + 1], u8) volatile", ""},
         // Neither a loop that would wrap, nor a doubt, hides a race.
         {"if u32(n) < 4096 { d[t] = 1\nx[t] = d[t ^ 32] } else { var i = u32(t); do { x[i] = 1; i += 3000 } "
          "while i < u32(n) - 4096 }",
          "M3"},
         {"d[t] = 1\nlet u = d[x[t]]\nassert u == d[t + 1]", "M4"}});
}

TEST_CASE("lint lets threads end before a barrier, but not pass it by") {
  check({{"if t < n { d[t] = 1\nbarrier\nx[t] = d[t ^ 32] }", ""},
         {"if t < n { d[t] = 1\nbarrier }\nbarrier\nx[t] = d[t ^ 32]", "D3"},
         {"if x[t] != 0 { d[t] = 1\nbarrier }\nbarrier\nassert d[t ^ 32] == 1", "U3"}});
}

TEST_CASE("a barrier that something unseen may need is not needless") {
  check({{"d[t] = 1\nbarrier\nx[t] = d[t]", "N3"},
         {"d[t] = 1\nbarrier\nopaque(\"ldmatrix\") pinned reads", ""},
         {"opaque(\"cp.async.wait_all\") pinned writes_shared\nbarrier\nassert d[t] == 1", ""},
         {"d[t] = 1\nbarrier\nassert any[n] == 1", ""},
         {"x[t + 4] = 1\nbarrier\nif t == 0 { thread_fence(device); atomic_add(x[0], 1) }", ""}});
  CHECK_THROWS_WITH(fix_barriers(imported(""), Target::named("sm_90")), HEDDLE_CONTAINS("imported"));
}

}  // namespace
}  // namespace heddle::test
