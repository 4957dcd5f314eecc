// Seeded kernels whose threads pass data through shared and global memory under divergent control. Each has
// one right result: threads that store together store to different elements, or store one value.
#pragma once

#include <fmt/format.h>

#include <random>
#include <string>
#include <vector>

namespace heddle::test {

class RandomKernel {
 public:
  explicit RandomKernel(uint32_t seed) : random_(seed), threads_(pick<int>({24, 64, 96, 128, 128})) {}

  /// Takes `n`, which should be 0 to 3.
  std::string text() {
    std::string body = block(3, true);
    body += block(2, true);
    return fmt::format(R"(kernel random<T = {0}>(n: i32, g: i32[2 * T], out: i32[T]) grid(1) threads(T) {{
let t = thread.x
shared a: i32[T]
shared b: i32[2, T]
view flat = reshape(b, 2 * T)
view high = flat[T +: T]
view turned = transpose(b)
view upper = g[T +: T]
var v = g[t]
a[t] = v + t
b[0, t] = t * 3
b[1, t] = v ^ t
{1}out[t] = v + a[t] + 3 * b[0, t] + 5 * b[1, t]
}})",
                       threads_, body);
  }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(static_cast<int>(choices.size()))];
  }
  std::string fresh(std::string_view stem) { return fmt::format("{}{}", stem, names_++); }

  /// Small, not negative, and the same in all threads.
  std::string uniform() {
    if (!counters_.empty() && below(2) == 0) return pick(counters_);
    return below(4) == 0 ? "n" : std::to_string(below(5));
  }

  /// A different element for each thread.
  std::string own_index() {
    switch (below(8)) {
      case 0: return "T - 1 - t";
      case 1: return fmt::format("t ^ {}", 1 + below(7));
      case 2: return fmt::format("(t + {}) % T", uniform());
      case 3: return fmt::format("(t * 5 + 32 * {}) % T", uniform());
      case 4: return fmt::format("t ^ ({} & 7)", uniform());
      default: return "t";
    }
  }

  std::string any_index() {
    switch (below(8)) {
      case 0: return "t / 2";
      case 1: return "(v & 1023) % T";
      case 2: return uniform();
      case 3: return "t & ~3";
      default: return own_index();
    }
  }

  std::string element(const std::string& index) {
    switch (below(9)) {
      case 0: return fmt::format("g[{}]", index);
      case 1: return fmt::format("upper[{}]", index);
      case 2: return fmt::format("b[{} % 2, {}]", uniform(), index);
      case 3: return fmt::format("b[({} + 1) % 2, {}]", uniform(), index);
      case 4: return fmt::format("high[{}]", index);
      case 5: return fmt::format("turned[{}, {}]", index, below(2));
      default: return fmt::format("{}[{}]", pick(buffers_), index);
    }
  }

  std::string divergent_condition() {
    switch (below(6)) {
      case 0: return fmt::format("t < {}", pick<int>({1, 16, 32, 64, 70}));
      case 1: return fmt::format("t >= {}", pick<int>({8, 32, 64, 200}));
      case 2: return "t % 3 != 1";
      case 3: return fmt::format("t > 2 && {} % 2 == 0", element(any_index()));
      default: return "(v & 2) == 0";
    }
  }

  std::string access() {
    const int kind = below(12);
    const std::string own = element(own_index());
    const std::string any = element(any_index());
    switch (kind) {
      case 0: return fmt::format("{} += {}\n", own, any);
      case 1: return fmt::format("{} = {}\n", any, uniform());
      case 2: return fmt::format("atomic_{}({}, v)\n", pick<std::string>({"add", "add", "max", "xor"}), any);
      case 3: return fmt::format("v += atomic_{}({}, t)\n", pick<std::string>({"add", "exchange"}), own);
      case 4:
      case 5:
      case 6:
      case 7: return fmt::format("{} = v + {}\n", own, below(100));
      default: return fmt::format("v = v * 3 + {}\n", any);
    }
  }

  std::string tile() {
    switch (below(4)) {
      case 0: return fmt::format("g[{} +: T]", uniform());
      case 1: return fmt::format("b[{} % 2, 0 +: T]", uniform());
      case 2: return fmt::format("flat[{} +: T]", 7 * below(4));
      default: return fmt::format("{}[0 +: T]", pick(buffers_));
    }
  }

  std::string tile_statement() {
    const std::string source = tile();
    const std::string target = tile();
    switch (below(3)) {
      case 0: return fmt::format("v += reduce_sum({})\n", source);
      case 1: return fmt::format("{} = reshape(transpose(reshape({}, 8, T / 8)), T) + 1\n", target, source);
      default: return fmt::format("{} += {}\n", target, source);
    }
  }

  std::string counted_loop(int depth, bool converged) {
    const std::string counter = fresh("i");
    const bool same_trips = below(2) == 0;
    const std::string range =
        same_trips ? pick<std::string>({"0..n", "0..2", "1..4 step 2", "0..2 unroll 2", "0..(a[1] & 3)"})
                   : pick<std::string>({"0..t % 3", "0..(v & 3)", "0..n - t / 40"});
    counters_.push_back(counter);
    const std::string body = block(depth - 1, converged && same_trips);
    counters_.pop_back();
    return fmt::format("for {} in {} {{\n{}}}\n", counter, range, body);
  }

  std::string statement(int depth, bool converged) {
    if (converged && below(8) == 0) return tile_statement();
    const int kind = depth == 0 ? -1 : below(14);
    if (kind == 0 || kind == 1 || kind == 2) {
      const std::string condition = kind == 0 ? fmt::format("{} % 2 == 0", uniform()) : divergent_condition();
      const std::string then = block(depth - 1, converged && kind == 0);
      const std::string otherwise = below(2) == 0 ? block(depth - 1, converged && kind == 0) : "";
      return fmt::format("if {} {{\n{}}} else {{\n{}}}\n", condition, then, otherwise);
    }
    if (kind == 3 || kind == 4) return counted_loop(depth, converged);
    if (kind < 5 || kind > 7) return access();

    const std::string name = fresh("k");
    const std::string seen = element(any_index());
    const std::string body = block(depth - 1, false);
    if (kind == 5) return fmt::format("for {0} in t..T + 40 step T / 2 {{\nv += {0}\n{1}}}\n", name, body);
    if (kind == 6)
      return fmt::format("var {0} = 0\nwhile {0} < ({1} & 3) {{\n{2}{0} += 1\n}}\n", name, seen, body);
    return fmt::format("var {0} = t % 3\ndo {{\n{1}{0} -= 1\n}} while {0} > 0\n", name, body);
  }

  /// Where all threads are together, a block may have a buffer of its own, large enough to share storage.
  std::string block(int depth, bool converged) {
    std::string text;
    const bool has_buffer = converged && buffers_.size() < 4 && below(3) == 0;
    if (has_buffer) {
      buffers_.push_back(fresh("s"));
      text = fmt::format("shared {0}: i32[3000]\n{0}[t] = v - t\n", buffers_.back());
    }
    for (int count = 1 + below(3); count > 0; --count) text += statement(depth, converged);
    if (has_buffer) buffers_.pop_back();
    return text;
  }

  std::mt19937 random_;
  int threads_;
  int names_ = 0;
  std::vector<std::string> counters_;
  std::vector<std::string> buffers_ = {"a"};
};

}  // namespace heddle::test
