#include <numeric>

#include "lib/generators/trial.hpp"

namespace heddle::test {
namespace {

using Row = std::vector<double>;

/// Draws the rows, and passes x and y.
struct RowTrial {
  RowTrial(Trial& trial, Type type, Type result, bool gives_rows)
      : trial(trial),
        length(trial.extent(10240)),
        count(trial.extent(length > 512 ? 3 : 67)),
        rows{.rows = trial.size("rows", count),
             .length = trial.size("length", length),
             .type = type,
             .result = result,
             .alignment = trial.random.one_of({0U, 16U}),
             .parts = count > 7 ? 1 : trial.random.one_of({1U, 1U, 2U, 7U})},
        x(type, {count, length}, draw_strides("ldx", rows.ldx)),
        y(result, {count, gives_rows ? length : 1}, gives_rows ? draw_strides("ldy", rows.ldy) : Indices{}) {
    trial.story += fmt::format(" {} to {} in {} parts", name_of(type), name_of(result), rows.parts);
  }

  Indices draw_strides(const std::string& name, std::optional<Size>& leading) {
    if (trial.random.percent(60)) return {};
    const int64_t stride = length + trial.random.one_of({0, 3, 8});
    leading = trial.size(name, stride);
    return {stride, 1};
  }

  void check(Kernels kernels, const std::function<Row(Row)>& plain, double tolerance,
             bool may_be_in_place = false) {
    const bool is_in_place = may_be_in_place && x.type == y.type && x.strides == y.strides;
    INFO(trial.story << (is_in_place ? " in place" : ""));
    const DevicePointer input = trial.pass("x", x, rows.alignment);
    if (is_in_place) trial.pass("y", input);
    const DevicePointer result = is_in_place ? input : trial.pass("y", y, rows.alignment);
    trial.run(std::move(kernels));
    for (int64_t i = 0; i < count; ++i) {
      Row row(length);
      for (int64_t j = 0; j < length; ++j) row[j] = x[{i, j}];
      row = plain(row);
      for (int64_t j = 0; j < std::ssize(row); ++j) y.set({i, j}, row[j]);
    }
    trial.check(result, y, tolerance);
  }

  Trial& trial;
  int64_t length, count;
  Rows rows;
  Tensor x, y;
};

/// Of small integers, so that every sum is exact.
RowTrial exact_rows(Trial& trial, bool gives_rows) {
  const auto [type, result] = trial.random.one_of<std::pair<Type, Type>>(
      {{f32, f32}, {f16, f16}, {bf16, f32}, {f64, f64}, {i32, i32}, {i8, i32}, {u8, u32}, {i32, i64}});
  RowTrial drawn(trial, type, result, gives_rows);
  // All of one sign at times, so that a 0 from outside the row would show.
  const int least = type == u8 ? 1 : trial.random.one_of({-5, -2, 1});
  drawn.x.fill([&](const Indices&) { return least + static_cast<int>(trial.random.below(5)); });
  if (drawn.length > 0 && drawn.count > 0)
    drawn.x.set({0, trial.random.below(drawn.length)}, least < 0 ? -99 : 99);
  return drawn;
}

RowTrial float_rows(Trial& trial, double centre) {
  const Type type = trial.random.one_of({f32, f32, f16, bf16, f64});
  RowTrial drawn(trial, type, trial.random.one_of({type, type, f32}), true);
  drawn.x.fill([&](const Indices&) { return centre + trial.random.below(1024) / 128.0; });
  return drawn;
}

TEST_CASE("drawn reductions are right") {
  for_each_trial(12, [](Trial& trial) {
    const ReduceOp op = trial.random.one_of({ReduceOp::Sum, ReduceOp::Min, ReduceOp::Max});
    RowTrial drawn = exact_rows(trial, false);
    const auto plain = [&](const Row& row) {
      double all = op == ReduceOp::Sum ? 0 : op == ReduceOp::Min ? INFINITY : -INFINITY;
      for (const double v : row)
        all = op == ReduceOp::Sum ? all + v : op == ReduceOp::Min ? std::min(all, v) : std::max(all, v);
      return Row{all};
    };
    drawn.check(reduce(op, drawn.rows, trial.target), plain, 0);
  });
}

TEST_CASE("drawn scans are right") {
  for_each_trial(12, [](Trial& trial) {
    const Prefix prefix = trial.random.one_of({Prefix::Inclusive, Prefix::Exclusive});
    RowTrial drawn = exact_rows(trial, true);
    const auto plain = [&](Row row) {
      double before = 0;
      for (double& v : row) {
        const double own = v;
        v = prefix == Prefix::Inclusive ? before + own : before;
        before += own;
      }
      return row;
    };
    drawn.check(scan(prefix, drawn.rows, trial.target), plain, 0, true);
  });
}

TEST_CASE("rows may hold the narrow formats") {
  for_each_trial(2, [](Trial& trial) {
    const int64_t length = trial.random.one_of({12, 2052});
    const uint32_t parts = trial.random.one_of({1U, 2U});
    const auto check = [&](Type type, Type result, double each, bool scans) {
      INFO(name_of(type) << " to " << name_of(result));
      Trial own(0, trial.target, trial.device);
      const Rows rows{.rows = 3, .length = length, .type = type, .result = result, .parts = parts};
      Tensor x(type, {3, length}), y(result, {3, scans ? length : 1});
      own.pass("x", x.fill([&](const Indices& at) { return scans && at[1] > 3 ? 0 : each; }));
      const DevicePointer sums = own.pass("y", y);
      own.run(scans ? scan(Prefix::Inclusive, rows, trial.target)
                    : reduce(ReduceOp::Sum, rows, trial.target));
      y.fill([&](const Indices& at) { return each * (scans ? std::min<int64_t>(at[1] + 1, 4) : length); });
      own.check(sums, y, 0);
    };
    check(e8m0, f32, 0x1p-126, false);
    check(i4, i32, -3, false);
    check(i4, i4, -2, true);
    check(f6e3m2, f4e2m1, 0.5, true);
  });
}

TEST_CASE("drawn softmaxes are right") {
  for_each_trial(8, [](Trial& trial) {
    const double centre = trial.random.one_of({-200, 0, 200});
    RowTrial drawn = float_rows(trial, centre);
    for (int64_t j = 0; drawn.count > 0 && j < drawn.length / 2; ++j) drawn.x.set({0, j}, -INFINITY);
    const auto plain = [&](Row row) {
      for (double& v : row) v = std::exp(v - centre);
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      for (double& v : row) v /= total;
      return row;
    };
    drawn.check(softmax(drawn.rows, trial.target), plain, tolerance_for(drawn.y.type), true);
  });
}

TEST_CASE("drawn layer norms are right") {
  for_each_trial(8, [](Trial& trial) {
    RowTrial drawn = float_rows(trial, -4);
    // A large mean defeats a variance from raw squares. In a short row its own rounding could fail the check.
    if (drawn.length >= 16 && trial.random.percent(50))
      drawn.x.fill([&](const Indices& at) { return drawn.x[at] + 100; });
    const double epsilon = trial.random.one_of({1e-5, 0.5});
    const LayerNorm norm{trial.given("epsilon", epsilon), trial.random.one_of({drawn.x.type, f32})};
    const auto any = [&](const Indices&) { return trial.random.below(64) / 32.0 - 1; };
    Tensor gain(norm.weights.value(), {drawn.length}), bias = gain;
    trial.pass("gain", gain.fill(any), drawn.rows.alignment);
    trial.pass("bias", bias.fill(any), drawn.rows.alignment);
    const auto plain = [&](Row row) {
      const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
      for (double& v : row) v -= mean;
      const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / row.size();
      for (int64_t j = 0; j < std::ssize(row); ++j)
        row[j] = row[j] / std::sqrt(variance + epsilon) * gain[{j}] + bias[{j}];
      return row;
    };
    drawn.check(layer_norm(norm, drawn.rows, trial.target), plain, tolerance_for(drawn.y.type), true);
  });
}

TEST_CASE("a row that is all masked gives zeros, and NaN spoils only its own row") {
  const uint32_t parts = GENERATE(1, 2);
  for (const Target& target : Target::all()) {
    const Device device = Device::simulator(target);
    const DeviceBuffer x = device.upload(std::vector<float>{-INFINITY, -INFINITY, NAN, -INFINITY, 3, 3});
    const Routine routine(device, softmax({.rows = 3, .length = 2, .parts = parts}, target));
    const DeviceBuffer workspace = device.allocate_bytes(routine.workspace_bytes());
    routine.launch({}, {{"x", x}, {"y", x}, {"workspace", workspace}});
    const std::vector<float> y = x.download<float>();
    CHECK(std::vector{y[0], y[1], y[4], y[5]} == std::vector{0.F, 0.F, 0.5F, 0.5F});
    CHECK((std::isnan(y[2]) && std::isnan(y[3])));
  }
}

TEST_CASE("an exclusive scan works in place, and no element reaches its own sum") {
  const auto [length, parts] =
      GENERATE(std::pair(1, 1U), std::pair(33, 1U), std::pair(8209, 1U), std::pair(8209, 3U));
  const Target& target = Target::named("sm_80");
  std::vector<float> ones(length, 1), want(length);
  ones.back() = INFINITY;
  std::iota(want.begin(), want.end(), 0);
  for (const Device& device : {Device::simulator(target), Device::reference()}) {
    const Routine routine(device,
                          scan(Prefix::Exclusive, {.rows = 1, .length = length, .parts = parts}, target));
    const DeviceBuffer x = device.upload(ones), workspace = device.allocate_bytes(routine.workspace_bytes());
    routine.launch({}, {{"x", x}, {"y", x}, {"workspace", workspace}});
    CHECK(x.download<float>() == want);
  }
}

TEST_CASE("a reduction in place is refused") {
  const Device device = Device::reference();
  const DeviceBuffer x = device.upload(std::vector<float>(4));
  const Routine routine(device, reduce(ReduceOp::Sum, {.rows = 2, .length = 2}, Target::named("gfx942")));
  CHECK_THROWS_WITH(routine.launch({}, {{"x", x}, {"y", x}}),
                    HEDDLE_CONTAINS("y is noalias, but overlaps x"));
}

TEST_CASE("the longest rows that are held fit in registers") {
  const Target& target = Target::named("sm_80");
  for (const Type type : {f16, f32, f64}) {
    for (const int length : {4096, 8192}) {
      const Rows rows{.length = length, .type = type, .alignment = 16};
      for (const Kernels& kernels : {scan(Prefix::Exclusive, rows, target), layer_norm({}, rows, target)})
        CHECK(compile(kernels[0], target).code.resources.vector_registers < 255);
    }
  }
}

TEST_CASE("rows that make no sense are refused") {
  const Target& target = Target::named("gfx942");
  CHECK_THROWS_WITH(softmax({.type = i32}, target), "softmax: x and y must hold floats, not i32");
  CHECK_THROWS_WITH(softmax({.length = 9, .ldy = 8}, target),
                    "softmax: ldy is less than the length of a row");
  CHECK_THROWS_WITH(layer_norm({.weights = u8}, {}, target),
                    "layer_norm: the weights must be floats, not u8");
  CHECK_THROWS_WITH(scan(Prefix::Inclusive, {.parts = 0}, target),
                    "scan: parts must be from 1 to 1024, not 0");
  CHECK_THROWS_WITH(reduce(ReduceOp::Sum, {.ldy = 1}, target), HEDDLE_CONTAINS("takes no ldy"));
  CHECK_THROWS_WITH(reduce(ReduceOp::Max, {.type = i32, .result = i4}, target), HEDDLE_CONTAINS("packed i4"));
  for (const auto& [type, result] :
       {std::pair(i8, u32), std::pair(u32, i32), std::pair(i32, i8), std::pair(i4, u8)}) {
    CHECK_THROWS_WITH(reduce(ReduceOp::Max, {.type = type, .result = result}, target),
                      HEDDLE_CONTAINS("cannot hold every minimum or maximum"));
    CHECK_NOTHROW(reduce(ReduceOp::Sum, {.type = type, .result = result}, target));
  }
}

}  // namespace
}  // namespace heddle::test
