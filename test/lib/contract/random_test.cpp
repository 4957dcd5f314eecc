// Random index arithmetic, with arguments that make it wrap. HEDDLE_CONTRACT_KERNELS asks for a longer run.
#include <fmt/format.h>

#include <cstdlib>

#include "fuzz/generate.hpp"
#include "lib/contract/oracle.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

uint64_t kernel_count(uint64_t usual) {
  const char* asked = std::getenv("HEDDLE_CONTRACT_KERNELS");
  return asked != nullptr ? std::strtoull(asked, nullptr, 10) : usual;
}

class Writer {
 public:
  explicit Writer(uint64_t seed) : state_(seed * 0x9E3779B97F4A7C15 + 1) {}

  std::string kernel() {
    const char* grid = pick({"1", "3", "2, 2", "min(cdiv(n, 8), 4)", "min(n, 3), min(m - 1, 2)"});
    const char* threads = pick({"8", "4, 2", "5", "16"});
    return fmt::format(
        "kernel k(n: i32, m: i32, p: i32, q: u32, f: f32, x: u8[300], y: u16[20, 12] strides(13, 1), z: "
        "i32[8])\n"
        "    grid({}) threads({}) {{\n  let i = group.x * {} + thread.x\n  var v = {}\n{}}}\n",
        grid, threads, pick({"8", "threads.x", "16"}), pick({"0", "n", "i"}), block(3));
  }

  std::string arguments() {
    const auto number = [this] {
      if (below(6) != 0) return std::to_string(static_cast<int>(below(14)) - (below(4) == 0 ? 5 : 0));
      return std::string(
          pick({"2147483647", "-2147483648", "1073741824", "2147483640", "-1073741825", "65536", "255"}));
    };
    std::string words;
    for (const char* name : {"n", "m", "p"}) words += fmt::format("{}={} ", name, number());
    words += fmt::format("q={} ", pick({"0", "3", "7", "20", "4294967295", "2147483648", "4294967290"}));
    return words + "f=" + pick({"0", "-0.0", "1.5", "-2", "nan", "inf"});
  }

 private:
  uint64_t below(uint64_t count) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 33) % count;
  }
  const char* pick(std::initializer_list<const char*> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// Fills each `#` with an integer and each `?` with a condition.
  std::string filled(std::string_view pattern, int depth) {
    std::string text;
    for (const char c : pattern)
      text += c == '#' ? integer(depth) : c == '@' ? condition(depth) : std::string(1, c);
    return text;
  }

  std::string integer(int depth) {
    if (depth <= 0 || below(5) == 0) {
      if (loops_ > 0 && below(3) == 0) return fmt::format("j{}", below(loops_));
      return pick({"i", "i", "i", "thread.x", "thread.y", "group.x", "group.y", "n", "m", "p", "i32(q)", "v",
                   "groups.x", "i32(1)", "i32(3)", "i32(8)", "i32(40)"});
    }
    if (below(2) == 0)
      return filled(pick({"(# + #)", "(# + #)", "(# - #)", "(# * m + #)", "(# * 4 + #)", "(2 * #)", "(# + 1)",
                          "(# - 2)"}),
                    depth - 1);
    return filled(pick({"(# * #)",
                        "(# / 3)",
                        "(# % 4)",
                        "(# % 5)",
                        "(# / max(m, 1))",
                        "(# % max(n, 1))",
                        "(# / max(#, 1))",
                        "(# % max(#, 1))",
                        "cdiv(#, 4)",
                        "min(#, #)",
                        "max(#, #)",
                        "abs(#)",
                        "(# & 7)",
                        "(# & 26)",
                        "(# & -4)",
                        "(# | 1)",
                        "(# ^ 5)",
                        "(# ^ #)",
                        "(# & #)",
                        "(# | #)",
                        "(# << 2)",
                        "(# >> 1)",
                        "(# >> 31)",
                        "(# << p)",
                        "(# >> p)",
                        "(# >> #)",
                        "((# << 3) | (# & 7))",
                        "(~#)",
                        "(-#)",
                        "(@ ? # : #)",
                        "i32(@)",
                        "i32(u8(#))",
                        "i32(i8(#))",
                        "i32(u32(#) / 3)",
                        "i32(u32(#) >> 28)",
                        "i32(min(u32(#), q))",
                        "i32(i64(#) * i64(#) >> 3)",
                        "i32(u64(u32(#)) * 2863311531 >> 33)",
                        "i32(min(u64(i64(#)), 50))",
                        "(# * 1103515245)",
                        "z[# & 7]",
                        "(z[thread.x & 7] & 15)"}),
                  depth - 1);
  }

  std::string condition(int depth) {
    if (depth > 0 && below(4) == 0) return filled(pick({"(@ && @)", "(@ || @)", "!@"}), depth - 1);
    return filled(
        pick({"(i < n)", "(i < n)", "(# < #)", "(# <= #)", "(# < n)", "(# == #)", "(# != #)", "(# > 0)",
              "(u32(#) < q)", "(u32(#) >= u32(#))", "(u32(i - 2) < u32(#))", "(u64(i64(#)) < u64(q))",
              "(i % 2 == 1)", "(i != n - 1)", "(f != 0.0)", "(f < 1.0)", "(-1.0 <= f)", "(# < #)"}),
        depth - 1);
  }

  /// Most are kept inside their tensor by a guard, so that a wrapped index is no fault.
  std::string access() {
    const std::string first = integer(2);
    const std::string second = integer(1);
    const bool is_guarded = below(4) != 0;
    const uint64_t shift = below(3);
    if (below(3) == 0) {
      const std::string text =
          fmt::format(fmt::runtime(pick({"y[{0}, {1}] = 1", "z[7] = i32(y[{0}, {1}])"})), first, second);
      return is_guarded
                 ? fmt::format("if u32({0}) < 20 && {1} >= 0 && {1} < 12 {{ {2} }}\n", first, second, text)
                 : text + "\n";
    }
    const std::string text = fmt::format(
        fmt::runtime(pick(
            {"x[{0}] = 1", "z[7] = i32(x[{0}])", "z[7] = i32(x[{0}] + x[{0} + {1}] + x[{0} + 2 * {1}])",
             "x[{0}] = 1; z[7] = i32(x[{0} + {1}])", "x[{0}] = 1; x[{0} + 4] = 2; z[7] = i32(x[{2} & 15])"})),
        first, shift, second);
    return is_guarded ? fmt::format(fmt::runtime(pick({"if u32({0}) < 290 {{ {1} }}\n",
                                                       "if {0} >= 0 && {0} < 290 {{ {1} }}\n"})),
                                    first, text)
                      : text + "\n";
  }

  std::string statement(int depth) {
    const uint64_t kind = depth == 0 ? 0 : below(11);
    if (kind <= 2) return access();
    if (kind == 3) return filled("v = #\n", 2);
    if (kind <= 6) {
      std::string text = filled("if @ {\n", 2);
      text += block(depth - 1);
      return text + (below(3) == 0 ? "} else {\n" + block(depth - 1) : "") + "}\n";
    }
    if (kind == 7) {
      const std::string name = fmt::format("w{}", whiles_++);
      const std::string head = fmt::format("var {0} = {1}\nwhile {0} {2} {{\nlet j{3} = {0}\n", name,
                                           pick({"i", "thread.x", "0", "m"}),
                                           pick({"< min(n, 30)", "< 12", "<= (p & 15)", "!= 16"}), loops_);
      ++loops_;
      const std::string body = block(depth - 1);
      --loops_;
      return fmt::format("{}{}{} += {}\n}}\n", head, body, name,
                         pick({"1", "4", "3", "groups.x * threads.x", "m"}));
    }
    if (kind == 8) return filled("v += #\n", 0);
    const std::string bounds =
        filled(pick({"0..min(#, 5)", "i..min(n, 40) step groups.x * threads.x", "max(#, -2)..min(#, 9)",
                     "thread.x..20 step max(m, 3)", "0..3", "i32(u8(#) & 3)..9 step 2"}),
               1);
    const std::string head = fmt::format("for j{} in {} {{\n", loops_++, bounds);
    const std::string body = block(depth - 1);
    --loops_;
    return head + body + "}\n";
  }

  std::string block(int depth) {
    std::string text;
    for (uint64_t count = 1 + below(2); count > 0; --count) text += statement(depth);
    return text;
  }

  uint64_t state_;
  uint64_t loops_ = 0;
  uint64_t whiles_ = 0;
};

std::optional<Trace> trace_of(const Graph& graph, const Inputs& inputs) {
  try {
    return Trace(graph, inputs);
  } catch (const Fault&) {
    return std::nullopt;
  }
}

}  // namespace

TEST_CASE("contracts hold for random index arithmetic") {
  const uint64_t kernels = kernel_count(150);
  uint64_t launches = 0;
  for (uint64_t seed = 0; seed < kernels; ++seed) {
    Writer writer(seed);
    const std::string text = writer.kernel();
    INFO(text);
    const Graph graph = parse(text);
    const Contract contract(graph);
    for (int attempt = 0; attempt < 6; ++attempt) {
      const std::string words = writer.arguments();
      INFO(words);
      const std::optional<Trace> trace = trace_of(graph, inputs_for(graph, words, {}, seed));
      if (!trace) continue;
      std::vector<uint64_t> addresses = trace->addresses_apart();
      if (attempt % 2 == 0) addresses[1] = addresses[0] + 2 * (seed % 100) - 100;
      judge(contract, *trace, addresses);
      ++launches;
    }
  }
  CHECK(launches > 2 * kernels);
}

TEST_CASE("contracts hold for the fuzzer's kernels") {
  int judged = 0;
  for (uint64_t index = 0; index < kernel_count(150) / 10; ++index) {
    fuzz::Generated generated = fuzz::generate(fuzz::kernel_seed(6, index));
    INFO(generated.text);
    const Graph graph = parse(generated.text);
    const auto is_overlay = [](const auto& input) {
      return std::holds_alternative<runtime::Overlay>(input.second);
    };
    if (std::ranges::any_of(generated.inputs, is_overlay)) continue;
    const std::optional<Trace> trace = trace_of(graph, generated.inputs);
    if (!trace) continue;
    judge(Contract(graph), *trace, trace->addresses_apart());
    ++judged;
  }
  CHECK(judged >= 5);
}

}  // namespace heddle::test
