// Kernels made up to strain the back end.
#pragma once

#include <fmt/format.h>

#include <random>
#include <string>
#include <vector>

#include "heddle/type.hpp"

namespace heddle::test {

/// Nested branches and loops, some uniform and some not, that shuffle values among many variables. All of
/// its arithmetic is exact.
class RandomKernel {
 public:
  RandomKernel(uint32_t seed, uint32_t variables) : random_(seed) {
    constexpr Type kTypes[] = {i32, u32, i64, u64, boolean, boolean, i8, u16, f32, i32};
    text = fmt::format(
        "kernel random{0}(p: i32, q: i64, x: u32[256], y: i64[{1}, 200]) grid(2) threads(100) {{\n"
        "let t = group.x * 100 + thread.x\n",
        seed, variables);
    for (uint32_t i = 0; i < variables; ++i) {
      const Variable variable = {fmt::format("v{}", i), kTypes[below(std::size(kTypes))], i % 2 == 0};
      text += fmt::format("var {} = {}\n", variable.name, expression(variable.type, variable.uniform, 1));
      variables_.push_back(variable);
    }
    block(0, true, 8);
    for (uint32_t i = 0; i < variables; ++i) text += fmt::format("y[{0}, t] = i64(v{0})\n", i);
    text += "}\n";
  }

  std::string text;

 private:
  struct Variable {
    std::string name;
    Type type;
    bool uniform;
  };

  uint32_t below(size_t limit) { return random_() % limit; }

  const Variable* pick(bool uniform) {
    const size_t index = variables_.empty() ? 0 : below(variables_.size());
    return variables_.empty() ? nullptr : &variables_[uniform ? index / 2 * 2 : index];
  }

  std::string leaf(Type type, bool uniform) {
    const Variable* variable = pick(uniform);
    std::string source;
    switch (below(variable != nullptr ? 12 : 4)) {
      case 0: source = fmt::format("p * {}", below(1000)); break;
      case 1: source = fmt::format("q >> {}", below(40)); break;
      case 2: source = uniform ? "group.x" : "t"; break;
      case 3:
        source = uniform ? fmt::format("p + {}", below(9)) : fmt::format("x[(t + {}) & 255]", below(256));
        break;
      default: source = variable->name;
    }
    if (type == boolean && (variable == nullptr || source != variable->name || variable->type != boolean)) {
      return fmt::format("((i32({}) & {}) == 0)", source, 1 << below(3));
    }
    return fmt::format("{}({})", name_of(type), source);
  }

  std::string expression(Type type, bool uniform, int depth) {
    if (depth == 0 || below(4) == 0) return leaf(type, uniform);
    const Type of_operands = type == boolean && below(2) == 0 ? (below(2) == 0 ? i32 : u64) : type;
    const std::string a = expression(of_operands, uniform, depth - 1);
    const std::string b = expression(of_operands, uniform, depth - 1);
    if (of_operands != type) return fmt::format("({} < {})", a, b);
    if (below(4) == 0)
      return fmt::format("({} ? {} : {})", expression(boolean, uniform || below(3) == 0, depth - 1), a, b);
    if (type == boolean) return fmt::format("({} {} !{})", a, below(2) == 0 ? "&&" : "||", b);
    if (type == f32) return fmt::format("{}(-{}, {})", below(2) == 0 ? "min" : "max", a, b);
    if (below(4) == 0) {
      const uint32_t count = below(bits_of(type));
      return fmt::format("(({} {} {}) + {})", a, below(2) == 0 ? "<<" : ">>", count, b);
    }
    if (below(6) == 0)
      return fmt::format("(({} & {}) * {})", a, (1U << below(std::min(bits_of(type), 31U))) - 1, b);
    constexpr const char* kOperators[] = {"+", "+", "-", "*", "^", "|", "&"};
    return fmt::format("({} {} {})", a, kOperators[below(std::size(kOperators))], b);
  }

  void block(int depth, bool uniform, uint32_t statements) {
    for (uint32_t i = 0; i < statements; ++i) statement(depth, uniform);
  }

  void statement(int depth, bool around) {
    const uint32_t choice = below(depth < 3 ? 9 : 4);
    if (choice < 4) return assignment(around, choice == 0);
    const bool uniform = below(2) == 0;
    const uint32_t id = names_++;
    const auto body = [&] { block(depth + 1, around && uniform, 1 + below(3)); };
    if (choice < 7) {
      text += fmt::format("if {} {{\n", expression(boolean, uniform, 1));
      body();
      if (choice > 4) {
        text += "} else {\n";
        body();
      }
      text += "}\n";
    } else if (choice == 7) {
      text += fmt::format("for i{} in 0..({} & 3) {{\n", id, expression(i32, uniform, 1));
      variables_.push_back({fmt::format("i{}", id), i32, false});
      counters_ += 1;
      body();
      variables_.pop_back();
      counters_ -= 1;
      text += "}\n";
    } else {
      const bool tests_first = below(2) == 0;
      const std::string condition = fmt::format("n{} < 3 && {}", id, expression(boolean, uniform, 1));
      text += fmt::format("var n{0} = 0\n{1} {{\nn{0} += 1\n", id, tests_first ? "while " + condition : "do");
      body();
      text += tests_first ? "}\n" : "} while " + condition + "\n";
    }
  }

  /// Swaps make the copies that an allocator gets wrong.
  void assignment(bool around, bool swaps) {
    const size_t count = variables_.size() - counters_;
    const size_t index = around ? below(count) : below(count / 2) * 2 + 1;
    const Variable target = variables_[index];
    for (size_t other = index % 2; swaps && other < count; other += 2) {
      if (other == index || variables_[other].type != target.type) continue;
      text += fmt::format("let s{0} = {1}\n{1} = {2}\n{2} = s{0}\n", names_++, target.name,
                          variables_[other].name);
      return;
    }
    text += fmt::format("{} = {}\n", target.name, expression(target.type, target.uniform, 2));
  }

  std::mt19937 random_;
  std::vector<Variable> variables_;  // the even ones are uniform; the counters of open loops come last
  size_t counters_ = 0;
  uint32_t names_ = 0;
};

/// Keeps `count` values alive across a loop: each thread's own, or uniform ones.
inline std::string crowded_kernel(uint32_t count, uint32_t threads, bool uniform) {
  std::string text = fmt::format("kernel crowded(n: i32, y: u32[{0}]) grid(1) threads({0}) {{\n", threads);
  for (uint32_t i = 0; i < count; ++i)
    text += fmt::format("var v{0} = u32({1}) * {0}\n", i, uniform ? "n" : "thread.x");
  text += "for j in 0..n {\n";
  for (uint32_t i = 0; i < count; ++i) text += fmt::format("v{} += v{} ^ u32(j)\n", i, (i * 7 + 1) % count);
  text += "}\nvar sum = u32(thread.x)\n";
  for (uint32_t i = 0; i < count; ++i) text += fmt::format("sum = sum * 3 + v{}\n", i);
  return text + "y[thread.x] = sum\n}\n";
}

/// One kernel with every operation on a type, and the name of what each row of its result holds.
struct OperationsKernel {
  std::string text;
  std::vector<std::string> rows;
};

/// The operands are three parameters if `scalar`, and else every pair of a tensor's elements. Each result is
/// stored as f64 and as i64, which between them lose nothing.
inline OperationsKernel operations_kernel(Type type, bool scalar) {
  OperationsKernel kernel;
  std::vector<std::string>& rows = kernel.rows;
  if (type == boolean) {
    rows = {"!a", "a && b", "a || b", "a == b", "a != b", "a ? b : c", "a ? true : c", "a ? b : false"};
  } else {
    rows = {"-a",      "abs(a)",  "a + b",   "a - b",   "a * b",       "min(a, b)",       "max(a, b)",
            "a == b",  "a != b",  "a < b",   "a <= b",  "a > b",       "a >= b",          "a < b ? c : a",
            "a + 100", "100 - a", "a * 100", "a < 100", "min(a, 100)", "a < b ? 100 : 77"};
  }
  if (is_integer(type)) {
    rows.insert(rows.end(), {"~a",
                             "popcount(a)",
                             "a & b",
                             "a | b",
                             "a ^ b",
                             "a << b",
                             "a >> b",
                             "a << 3",
                             "a >> 3",
                             "a << 37",
                             "a >> 37",
                             "(a >> 2) & 7",
                             "(a << 2) + b",
                             "(a << 2) | b",
                             "a * b + c",
                             "(a & 127) * (b & 127) + c",
                             "(a & b) | c",
                             "(a + b) << 2",
                             "b == 0 ? c : a / b",
                             "b == 0 ? c : a % b",
                             "b == 0 ? c : cdiv(a, b)",
                             "a / 7",
                             "a % 7",
                             "i64(a) * i64(b) + i64(c)",
                             "u64(a) * u64(b)",
                             "(i64(a) << 3) + i64(b)",
                             "i64(a) < i64(b)",
                             "u64(a) < u64(b)"});
  }
  if (is_float(type)) {
    rows.insert(rows.end(),
                {"a / b", "1 / a", "a / 3", "sqrt(a)", "floor(a)", "ceil(a)", "fma(a, b, c)",
                 "fma(a, 100, c)", "fma(a, b, 100)", "fma(-a, abs(b), -abs(c))", "-a * abs(b)", "a - 2"});
  }
  for (auto to = boolean; to <= f64; to = static_cast<Type>(static_cast<int>(to) + 1))
    rows.push_back(fmt::format("{}(a)", name_of(to)));

  const std::string_view name = name_of(type);
  if (scalar) {
    kernel.text = fmt::format(
        "kernel scalars(a: {0}, b: {0}, c: {0}, y: f64[{1}, 1], z: i64[{1}, 1]) grid(1) threads(1) {{\nlet i "
        "= 0\n",
        name, rows.size());
  } else {
    kernel.text = fmt::format(
        "kernel vectors(n: i32, x: {0}[n], y: f64[{1}, n * n], z: i64[{1}, n * n]) grid(n) threads(64) {{\n"
        "if thread.x < n {{\nlet i = group.x * n + thread.x\n"
        "let a = x[thread.x]\nlet b = x[group.x]\nlet c = x[(thread.x * 5 + group.x) % n]\n",
        name, rows.size());
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    kernel.text +=
        fmt::format("let r{0} = {1}\ny[{0}, i] = f64(r{0})\nz[{0}, i] = i64(r{0})\n", row, rows[row]);
  }
  kernel.text += scalar ? "}\n" : "}\n}\n";
  return kernel;
}

/// Its sums alone would fill the vector registers.
inline constexpr const char* kLargeProduct = R"(
  kernel k(k: i32, a: f16[256, k] align(16), b: f16[k, 256] align(16), c: f32[256, 256] align(16)) grid(1) threads(256) {
    assume k % 16 == 0
    var sum = zeros(f32, 256, 256)
    for j in 0..k step 16 { sum += a[0 +: 256, j +: 16] @ b[j +: 16, 0 +: 256] }
    c[0 +: 256, 0 +: 256] = sum
  })";

}  // namespace heddle::test
