// Random runs of neighbouring accesses, guards and twin operations: what merging, packing and scheduling act
// on.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>
#include <string>
#include <vector>

#include "heddle/type.hpp"

namespace heddle::test {

/// Each thread has a row of `x` and of `s`, and all share `w`.
class AccessKernel {
 public:
  AccessKernel(uint64_t seed, Type type, int threads) : random_(seed), type_(type) {
    text = fmt::format(R"(kernel k(w: {0}[16] align(16), x: {0}[{1}, 32] align(16)) grid(1) threads({1}) {{
      shared s: {0}[{1}, 16] align(16)
      let t = thread.x
      for i in 0..16 {{ s[t, i] = x[t, i + 16] }}
      let m0 = (t & 1) == 0
      let m1 = t < 37
      var m2 = x[t, 0] < x[t, 1]
      var row = t
      var sum = x[t, 2]
    )",
                       name_of(type), threads);
    load();
    block(24, 0);
    for (int i = 0; i < 3; ++i) store();
    text += "x[t, 31] = sum\n}\n";
  }

  std::string text;

 private:
  using Values = std::vector<std::string>;

  size_t below(size_t limit) { return random_() % limit; }
  std::string mask() { return fmt::format("m{}", below(3)); }
  std::string guard() { return below(2) == 0 ? "" : " when " + mask(); }
  /// Mostly a recent one, so that chains grow.
  Values some() { return groups_[groups_.size() - 1 - below(std::min<size_t>(groups_.size(), 4))]; }

  Values fresh() {
    const int group = names_++;
    Values values;
    for (int i = 0; i < 4; ++i) values.push_back(fmt::format("v{}_{}", group, i));
    return groups_.emplace_back(values);
  }

  std::string row(bool may_share) {
    const size_t choice = below(may_share ? 6 : 4);
    return choice > 3 ? "w[" : fmt::format("{}[{}, ", choice < 2 ? "x" : "s", choice % 2 == 0 ? "t" : "row");
  }

  /// Four values, in one access or in several.
  template <class Write>
  void in_parts(const Values& values, bool may_share, Write write) {
    const std::string start = row(may_share), when = guard();
    const size_t width = size_t{1} << below(3), first = 4 * below(2), step = 1 + below(4) / 3;
    for (size_t i = 0; i < 4; i += width) {
      const auto part = values.begin() + static_cast<ptrdiff_t>(i);
      write(fmt::format("{}{}]", start, first + step * i),
            fmt::format("{}", fmt::join(part, part + static_cast<ptrdiff_t>(width), ", ")), when);
    }
  }

  void load() {
    in_parts(fresh(), true, [&](const auto& place, const auto& values, const auto& when) {
      text += fmt::format("let {} = load({}, {}){}\n", values, place, name_of(type_), when);
    });
  }

  void store() {
    Values values = some();
    if (below(3) == 0) values[below(4)] = some()[below(4)];
    in_parts(values, false, [&](const auto& place, const auto& parts, const auto& when) {
      text += fmt::format("store({}, {}){}\n", place, parts, when);
    });
  }

  /// The same values, swapped in pairs, one for all, or a constant.
  Values operand() {
    Values v = some();
    switch (below(8)) {
      case 0: return {v[1], v[0], v[3], v[2]};
      case 1: return Values(4, v[below(4)]);
      case 2: return Values(4, fmt::format("{}({})", name_of(type_), 2 + below(2)));
      case 3: return {"(-" + v[0] + ")", "(-" + v[1] + ")", "(-" + v[2] + ")", v[3]};
      default: return v;
    }
  }

  /// A product is kept from a sum, with which it might be fused.
  void compute() {
    const std::vector<std::string> forms = {"{0} + {1}",           "{0} - {1}",         "{1} - {0}",
                                            "max({0} * {1}, {2})", "min({0}, {1})",     "max({0}, {1})",
                                            "{3} ? {0} : {1}",     "fma({0}, {1}, {2})"};
    const std::string& form = forms[below(forms.size())];
    const std::string chosen = mask();
    const Values a = some(), b = operand(), c = operand(), results = fresh();
    for (size_t i = 0; i < 4; ++i)
      text +=
          fmt::format("let {} = {}\n", results[i], fmt::format(fmt::runtime(form), a[i], b[i], c[i], chosen));
  }

  void nest(const std::string& head, int depth) {
    const size_t groups = groups_.size();
    text += head + " {\n";
    block(4, depth + 1);
    groups_.resize(groups);
    text += "}";
  }

  void block(int statements, int depth) {
    for (int i = 0; i < statements; ++i) {
      const size_t choice = below(depth < 2 ? 20 : 17);
      if (choice < 4) load();
      if (choice >= 4 && choice < 8) store();
      if (choice >= 8 && choice < 14) compute();
      if (choice == 14) text += fmt::format("sum = max(sum, {})\n", some()[below(4)]);
      if (choice == 15) text += depth == 0 ? "row = row ^ 1\n" : "m2 = !m2\n";
      if (choice == 16) text += fmt::format("if t == 5 {{ w[{}] = sum }}\n", below(16));
      if (choice >= 17)
        nest(choice == 19 ? fmt::format("for i{} in 0..(t & 1) + 1", names_++) : "if " + mask(), depth);
      if (choice == 18) nest(" else", depth);
      text += "\n";
    }
  }

  std::mt19937_64 random_;
  Type type_;
  std::vector<Values> groups_;
  int names_ = 0;
};

}  // namespace heddle::test
