// Loads of neighbouring elements, for shuffle substitution: spelled in many ways, under guards, in loops that
// march along an axis, and with stores and other statements between them. Each workgroup has its own plane of
// a field, and each thread its own point, with a margin on all sides.
#include <utility>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {
namespace {

constexpr int kMargin = 4;
constexpr uint32_t kLongestMarch = 5;

}  // namespace

void Generator::add_field() {
  Field field{.type = any_type(), .is_writable = random_.percent(50)};
  uint32_t rows = threads_[1] * threads_[2];
  uint32_t columns = threads_[0];
  field.row = fill("thread.z * {} + thread.y", {threads_[1]});
  field.column = "thread.x";
  if (const uint32_t kind = random_.below(10); kind < 2) {
    columns = random_.one_of({8U, 16U, 13U, 40U});
    rows = thread_count_ / columns + 1;
    const std::string width =
        random_.percent(50) ? std::to_string(columns) : scalar_parameter({i32, columns});
    field.row = "t / " + width;
    field.column = "t % " + width;
  } else if (kind == 2) {
    columns *= 2;
    field.column = "thread.x * 2";
  } else if (kind == 3) {
    field.column = fill("{} - thread.x", {columns - 1});
  } else if (kind == 4) {
    std::swap(rows, columns);
    std::swap(field.row, field.column);
  }
  const uint32_t last = columns + kMargin - 1;
  rows += 2 * kMargin + kLongestMarch;
  columns += 2 * kMargin + kLongestMarch;

  // In these forms {0} is the tensor, {1} and {2} the point, and {3} and {4} the way from it.
  const std::string pitch = random_.percent(50) ? std::to_string(columns) : scalar_parameter({i32, columns});
  const char* attributes = random_.one_of({"", " noalias"});
  if (random_.percent(40)) {
    field.text = tensor(field.type, {group_count_, rows * columns}, attributes);
    field.form = fill_any({"{{0}}[g, ({{1}} + {{3}}) * {0} + {{2}} + {{4}}]",
                           "{{0}}[g, i64(({{1}} + {{3}}) * {0} + {{2}} + zero) + {{4}}]",
                           "{{0}}[g, i64({{1}} + zero) * i64({0}) + i64({{3}} * {0} + {{2}} + {{4}})]",
                           "{{0}}[g, u32({{1}} + {{3}}) * u32({0}) + u32({{2}}) + u32(i32({{4}}))]",
                           "{{0}}[g, u16(({{1}} + {{3}}) * {0} + {{2}} + {{4}})]"},
                          {pitch});
  } else {
    field.text = tensor(field.type, {group_count_, rows, columns}, attributes);
    field.form = fill_any({"{{0}}[g, {{1}} + {{3}}, {{2}} + {{4}}]", "{{0}}[g, {{1}} + {{3}}, {{2}} + {{4}}]",
                           "{{0}}[g, {{1}} + {{3}}, min(max({{2}} + {{4}}, {1}), {0})]",
                           "{{0}}[g, {{1}} + {{3}}, {{2}} + {{4}} > {0} ? {1} : {{2}} + {{4}}]"},
                          {last, kMargin});
  }
  fields_.push_back(std::move(field));
}

std::string Generator::field_element(const Field& field, int down, int right, const std::string& row,
                                     const std::string& column) {
  return fill(field.form, {field.text, fill("({} + {}{})", {field.row, kMargin, row}),
                           fill("({} + {}{})", {field.column, kMargin, column}), down, right});
}

void Generator::load_neighbours(const Field& field, const std::string& row, const std::string& column) {
  const bool keeps_column = !row.empty() && random_.percent(50);
  const bool keeps_row = !keeps_column && random_.percent(40);
  const auto within = [&](int reach) { return static_cast<int>(random_.below(2 * reach + 1)) - reach; };
  for (uint32_t count = random_.between(2, 7); count > 0; --count) {
    const int down = keeps_row ? 0 : within(1);
    const int right = keeps_column ? 0 : within(random_.one_of({0, 1, 1, 2, kMargin}));
    std::string value = field_element(field, down, right, row, column);
    if (random_.percent(12)) {
      value = fill("load({}, {}) when {}", {value, field.type, decision(any_reach())});
    } else if (random_.percent(12)) {
      value = fill("{} ? {} : {}", {decision(any_reach()), value, literal(field.type)});
    }
    const std::string name = fresh("v");
    line(fill("let {} = {}", {name, value}));
    line("h = h * 31 + " + bits_of_value(name, field.type));

    const uint32_t next = random_.below(100);
    if (next < 10 && field.is_writable && may_write_shared()) {
      const std::string stored = settled({field.type, Reach::Thread, 1});
      between_barriers([&] { line(fill("{} = {}", {field_element(field, 0, 0, "", ""), stored})); });
    } else if (next >= 92 && nesting_ < 4) {
      block("if " + decision(Reach::Thread), Reach::Thread, [&] { load_neighbours(field, row, column); });
    } else if (next >= 87 && nesting_ < 3) {
      statement();
    }
  }
}

void Generator::neighbours() {
  const Field field = random_.one_of(fields_);
  if (trips_ > 4 || nesting_ > 3 || random_.percent(55)) return load_neighbours(field, "", "");
  const Reach reach = control_reach();
  const std::string counter = fresh("i");
  const std::string begin = random_.percent(70) ? "0" : fill("({} & 1)", {expression({i32, reach, 1})});
  const std::string end = random_.percent(60) ? fill("{} + zero", {kLongestMarch})
                                              : fill("2 + ({} & 3)", {expression({i32, reach, 1})});
  const bool marches_down = random_.percent(70);
  const auto loads = [&] {
    load_neighbours(field, marches_down ? " + " + counter : "", marches_down ? "" : " + " + counter);
  };
  const auto body = [&] {
    if (random_.percent(65)) return loads();
    block(fill("if ({} + t) % 4 != 1", {counter}), Reach::Thread, loads);
  };
  trips_ *= 4;
  const auto outer = std::exchange(loop_control_, std::nullopt);  // a `continue` could skip the counter
  if (random_.percent(60)) {
    block(fill("for {} in {}..{}{}", {counter, begin, end, random_.one_of({"", "", " step 2", " unroll 2"})}),
          reach, body);
  } else {
    const bool tests_first = random_.percent(50);
    const std::string test = fill("while {} < {}", {counter, end});
    line(fill("var {} = {}", {counter, begin}));
    const auto trip = [&] {
      body();
      line(counter + " += 1");
    };
    block(tests_first ? test : "do", reach, trip, tests_first ? "}" : "} " + test);
  }
  loop_control_ = outer;
  trips_ /= 4;
}

}  // namespace heddle::fuzz
