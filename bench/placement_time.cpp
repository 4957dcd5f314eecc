// Times place_shared and insert_sync on kernels of 200 accesses and of 2,000. The exit status is 1 if any
// takes more than 15 times as long for ten times the accesses.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "heddle/text.hpp"
#include "passes.hpp"

namespace heddle {
namespace {

constexpr double kMostGrowth = 15;
constexpr int kRounds = 5;

struct Pattern {
  std::string_view name;
  std::string_view statement;  // makes two accesses; {0} is its number
};

constexpr std::array kPatterns{
    Pattern{"own elements", "y[{0} * 256 + t] += 1"},
    Pattern{"a barrier for each access", "s[t] = s[(t + {0} * 7 + 64) % 256]"},
    Pattern{"a ring of four", "s[{0} % 4 * 256 + t] = s[({0} + 3) % 4 * 256 + 255 - t]"},
    Pattern{"disjoint rows, permuted", "y[{0} * 256 + (t ^ {0} % 256)] += 1"},
    Pattern{"indices from memory", "y[t * 4 + (x[{0}] & 3)] = {0}"},
    Pattern{"divergent branches", "if t > {0} % 200 {{ s[t] += {0} }}"},
    Pattern{"a loop for each pair", "for j in 0..n {{ s[t] = s[(t + j + {0}) & 255] }}"},
};

Graph kernel_of(const Pattern& pattern, int accesses) {
  std::string text =
      "kernel k(n: i32, x: i32[4096], y: i32[300000]) grid(1) threads(256) {\n"
      "let t = thread.x; shared s: i32[1024]\n";
  for (int i = 0; i < accesses / 2; ++i) text += fmt::format(fmt::runtime(pattern.statement), i) + "\n";
  Graph graph = parse(text + "x[t] = s[t]\n}\n");
  simplify(graph);
  return graph;
}

/// The least processor time of a few runs, which other programs disturb far less than they do the clock.
double milliseconds(const Graph& kernel) {
  const Target& target = Target::named("sm_90");
  double least = std::numeric_limits<double>::max();
  for (int round = 0; round < kRounds; ++round) {
    Graph graph = kernel;
    const std::clock_t start = std::clock();
    place_shared(graph, target);
    insert_sync(graph, target);
    least = std::min(least, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

bool grows_slowly() {
  fmt::print("| accesses | 200 | 2,000 | growth |\n| --- | --- | --- | --- |\n");
  double worst = 0;
  for (const Pattern& pattern : kPatterns) {
    const double small = milliseconds(kernel_of(pattern, 200));
    const double large = milliseconds(kernel_of(pattern, 2000));
    worst = std::max(worst, large / small);
    fmt::print("| {} | {:.2f} ms | {:.2f} ms | {:.1f} |\n", pattern.name, small, large, large / small);
  }
  return worst <= kMostGrowth;
}

}  // namespace
}  // namespace heddle

int main() {
  try {
    return heddle::grows_slowly() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputs("\n", stderr);
    return 1;
  }
}
