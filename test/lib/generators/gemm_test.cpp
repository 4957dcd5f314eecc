#include "lib/generators/trial.hpp"

namespace heddle::test {
namespace {

/// Small integers, so that every sum is exact in any order.
Tensor& fill_small(Tensor& tensor, Trial& trial) {
  return tensor.fill([&](const Indices&) { return static_cast<int>(trial.random.below(9)) - 4; });
}

/// Draws how a matrix is stored, and gives a tensor [batch, rows, columns] that lies so.
Tensor draw_matrix(Trial& trial, const std::string& name, Matrix& matrix, Type type, const Indices& extents) {
  fuzz::Random& random = trial.random;
  matrix = {type, random.percent(50)};
  trial.story += fmt::format(" {}: {}{}", name, name_of(type), matrix.transposed ? " transposed" : "");
  const int64_t unit = is_packed(type) ? 4 : 1;  // whole bytes
  int64_t leading = extents[matrix.transposed ? 1 : 2];
  if (random.percent(50)) {
    leading += random.one_of<int64_t>({0, unit, 3 * unit, 8, -leading & 15});
    matrix.leading = trial.size("ld" + name, leading);
  }
  int64_t batch = leading * extents[matrix.transposed ? 2 : 1];
  if (random.percent(30)) {
    batch = name != "d" && random.percent(30) ? 0 : batch + random.one_of<int64_t>({0, 5 * unit, 16});
    matrix.batch_stride = trial.size("stride_" + name, batch);
  }
  return {type, extents, matrix.transposed ? Indices{batch, 1, leading} : Indices{batch, leading, 1}};
}

void draw_schedule(Trial& trial, Gemm& problem) {
  fuzz::Random& random = trial.random;
  problem.schedule = random.one_of({Schedule::Tiles, Schedule::SplitK, Schedule::StreamK});
  problem.compute_units = random.one_of({1, 4, 7, 128});
  if (problem.schedule != Schedule::Tiles && random.percent(60))
    problem.parts = trial.size("parts", random.one_of({1, 2, 3, 5, 11}));
  if (random.percent(20)) {
    problem.tiling = {random.one_of({8U, 16U, 40U, 64U}), random.one_of({8U, 24U, 32U}),
                      problem.a.scaled || problem.b.scaled ? random.one_of({32U, 96U, 128U})
                                                           : random.one_of({8U, 16U, 48U}),
                      random.one_of({64U, 128U})};
  }
  const GemmTiling tiling = tiling_for(problem, trial.target);
  trial.story += fmt::format(" schedule {} on {} units, tiles {}x{}x{} of {} threads",
                             static_cast<int>(problem.schedule), problem.compute_units, tiling.m, tiling.n,
                             tiling.k, tiling.threads);
}

/// max(tile + bias, floor) + residual
Epilogue epilogue_in(Type type) {
  return [=](Builder& k, const GemmSizes& size) {
    const Array bias = k.tensor("bias", type, {size.n});
    const Value floor = k.scalar("floor", i32);
    const Array residual = k.tensor("residual", i16, {size.batch, size.m, size.n});
    return [=](const GemmTile& tile) {
      const Value raised = max(tile.values + bias[tile.columns], convert(floor, type));
      return raised + convert(residual[{tile.batch, tile.rows, tile.columns}], type);
    };
  };
}

/// Draws whether an operand is scaled. If so it passes the scales, and multiplies the numbers by them.
void draw_scales(Trial& trial, const std::string& name, Matrix& matrix, Tensor& operand, size_t k_axis) {
  matrix.scaled = is_narrow(operand.type) && is_float(operand.type) && trial.random.percent(60);
  if (!matrix.scaled) return;
  trial.story += " " + name;
  const int64_t batches =
      operand.strides[0] == 0 ? std::min<int64_t>(operand.extents[0], 1) : operand.extents[0];
  Tensor scales(e8m0, {batches, operand.extents[3 - k_axis], (operand.extents[k_axis] + 31) / 32});
  trial.pass(name, scales.fill([&](const Indices&) { return trial.random.one_of({0.5, 1.0, 2.0}); }), 16);
  for_each_index({batches, operand.extents[1], operand.extents[2]}, [&](const Indices& at) {
    operand.memory[operand.offset(at)] *= scales[{at[0], at[3 - k_axis], at[k_axis] / 32}];
  });
}

struct Types {
  Type a, b, out;
};

Types usual_types(fuzz::Random& random) {
  const Type type = random.one_of({f16, f16, f16, bf16, i8, f32, f64});
  return {type, type, type == i8 ? random.one_of({i32, i32, i8, f16}) : random.one_of({type, type, f32})};
}

Types narrow_types(fuzz::Random& random) {
  if (random.percent(20))
    return {random.one_of({i4, u4}), random.one_of({i4, u4, i8}), random.one_of({i32, i4})};
  const auto draw = [&] {
    return random.one_of({f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f6e2m3, f6e3m2, f4e2m1});
  };
  const Type a = draw();
  return {a, random.percent(60) ? a : draw(), random.one_of({f32, f32, bf16, f8e4m3, i4})};
}

void try_drawn_gemm(Trial& trial, Types types) {
  fuzz::Random& random = trial.random;
  const Type out = types.out;
  const bool packs = is_packed(types.a) || is_packed(types.b) || is_packed(out);
  const auto extent = [&](int64_t most) {
    return packs ? (trial.extent(most) + 3) / 4 * 4 : trial.extent(most);
  };
  const int64_t batch = random.percent(60) ? 1 : trial.extent(3), most = batch > 1 ? 67 : 257;
  const int64_t m = extent(most), n = extent(most), k = extent(m * n > 4096 ? 131 : 521);
  const Type scaled = types.a == f64 ? f64 : out == i32 ? i32 : f32;
  const double fraction = scaled == i32 ? 3 : 0.25;
  const double alpha = random.percent(5) ? 0 : random.one_of({1.0, -2.0, fraction});
  const double beta = random.one_of({0.0, 0.0, 1.0, -fraction});

  Gemm problem{.m = trial.size("m", m),
               .n = trial.size("n", n),
               .k = trial.size("k", k),
               .batch = trial.size("batch", batch),
               .alpha = trial.given("alpha", alpha, scaled == i32),
               .beta = trial.given("beta", beta, scaled == i32),
               .alignment = random.one_of({0U, 16U})};
  Tensor a = draw_matrix(trial, "a", problem.a, types.a, {batch, m, k});
  Tensor b = draw_matrix(trial, "b", problem.b, types.b, {batch, k, n});
  Tensor d = draw_matrix(trial, "d", problem.d, out, {batch, m, n});
  const bool has_c = problem.beta.value != 0.0;
  const bool is_in_place = has_c && random.percent(40);
  Tensor c = d;
  if (is_in_place) {
    // c lies as d does, so it has the same parameters under its own name.
    if (problem.d.leading && !problem.d.leading->value)
      trial.pass("ldc", d.strides[problem.d.transposed ? 2 : 1]);
    if (problem.d.batch_stride && !problem.d.batch_stride->value) trial.pass("stride_c", d.strides[0]);
    trial.story += " in place";
  } else if (has_c) {
    c = draw_matrix(trial, "c", problem.c.emplace(), random.one_of({out, scaled}), {batch, m, n});
  }
  // What must not be read stays NaN.
  if (alpha != 0) fill_small(a, trial), fill_small(b, trial);
  if (beta != 0) fill_small(c, trial);
  if (is_in_place) d = c;
  trial.pass("a", a, problem.alignment);
  trial.pass("b", b, problem.alignment);
  draw_scales(trial, "a_scale", problem.a, a, 2);
  draw_scales(trial, "b_scale", problem.b, b, 1);
  const DevicePointer result = trial.pass("d", d, problem.alignment);
  if (is_in_place) trial.pass("c", result);
  if (has_c && !is_in_place) trial.pass("c", c, problem.alignment);

  constexpr double kFloor = -6;
  Tensor bias(scaled, {n}), residual(i16, {batch, m, n});
  if (random.percent(40)) {
    problem.epilogue = epilogue_in(scaled);
    trial.pass("bias", fill_small(bias, trial));
    trial.pass("floor", static_cast<int>(kFloor));
    trial.pass("residual", fill_small(residual, trial));
    trial.story += " with an epilogue";
  }
  draw_schedule(trial, problem);
  INFO(trial.story);
  trial.run(gemm(problem, trial.target));

  d.fill([&](const Indices& at) {
    const double *left = &a.memory[k == 0 ? 0 : a.offset({at[0], at[1], 0})],
                 *right = &b.memory[k == 0 ? 0 : b.offset({at[0], 0, at[2]})];
    const int64_t along_a = a.strides[2], along_b = b.strides[1];
    double sum = 0;
    for (int64_t i = 0; alpha != 0 && i < k; ++i) sum += left[i * along_a] * right[i * along_b];
    sum = alpha * sum + (beta != 0 ? beta * c[at] : 0);
    return problem.epilogue ? std::max(sum + bias[{at[2]}], kFloor) + residual[at] : sum;
  });
  trial.check(result, d, 0);
}

const Target& gfx942() { return Target::named("gfx942"); }

TEST_CASE("drawn GEMMs are right") {
  for_each_trial(12, [](Trial& trial) { try_drawn_gemm(trial, usual_types(trial.random)); });
}

TEST_CASE("drawn GEMMs of narrow formats are right") {
  for_each_trial(12, [](Trial& trial) { try_drawn_gemm(trial, narrow_types(trial.random)); });
}

TEST_CASE("a GEMM reads no c where beta is 0, and no a or b where alpha is") {
  const Schedule schedule = GENERATE(Schedule::Tiles, Schedule::SplitK, Schedule::StreamK);
  std::vector<uint64_t> reads;
  const auto note = [&](AddressRange bytes, bool is_write) {
    if (!is_write) reads.push_back(bytes.begin);
  };
  const Device device = Device::simulator(gfx942(), {.on_access = note});
  const Routine routine(
      device, gemm({.m = 20, .n = 20, .k = 200, .alpha = kAtLaunch, .beta = kAtLaunch, .schedule = schedule},
                   gfx942()));
  const DeviceBuffer ab = device.upload(std::vector<uint16_t>(4000)),
                     c = device.upload(std::vector<uint16_t>(400));
  const DeviceBuffer d = device.allocate(f16, 400);
  const DeviceBuffer workspace = device.allocate_bytes(routine.workspace_bytes());
  const auto was_read = [&](const DeviceBuffer& buffer) {
    return std::ranges::any_of(reads, [&](uint64_t at) { return at - buffer.address() < buffer.bytes(); });
  };
  for (const double alpha : {0, 1}) {
    reads.clear();
    routine.launch({}, {{"alpha", alpha},
                        {"beta", 1 - alpha},
                        {"a", ab},
                        {"b", ab},
                        {"c", c},
                        {"d", d},
                        {"workspace", workspace}});
    CHECK(was_read(ab) == (alpha == 1));
    CHECK(was_read(c) == (alpha == 0));
  }
}

TEST_CASE("an epilogue runs once for each tile, whatever the schedule") {
  const Schedule schedule = GENERATE(Schedule::Tiles, Schedule::SplitK, Schedule::StreamK);
  const bool transposed = GENERATE(false, true);
  Trial trial(0, gfx942(), Device::reference());
  Gemm problem{.m = 70,
               .n = 50,
               .k = 300,
               .d = {.transposed = transposed},
               .schedule = schedule,
               .tiling = GemmTiling{32, 48, 32, 64},
               .compute_units = 4};
  problem.epilogue = [](Builder& k, const GemmSizes& size) {
    const Array visits = k.tensor("visits", i32, {size.m, size.n});
    return [=](const GemmTile& tile) {
      visits[{tile.rows, tile.columns}] += 1;
      return tile.values;
    };
  };
  const auto all = [](double value) { return [=](const Indices&) { return value; }; };
  Tensor visits(i32, {70, 50});
  trial.pass("a", Tensor(f16, {70, 300}).fill(all(1)));
  trial.pass("b", Tensor(f16, {300, 50}).fill(all(1)));
  trial.pass("d", Tensor(f16, {70, 50}));
  const DevicePointer counted = trial.pass("visits", visits.fill(all(0)));
  trial.run(gemm(problem, gfx942()));
  trial.check(counted, visits.fill(all(1)), 0);
}

TEST_CASE("a GEMM's tiles follow its shape, and every type's largest are pipelined without spills") {
  for (const Target& target : Target::all()) {
    const GemmTiling large = tiling_for({.m = 4096, .n = 4096, .k = 4096}, target);
    CHECK(large.m * large.n == 128 * 128);
    CHECK(tiling_for({.m = 1, .n = 1 << 20, .k = 4096}, target).m == 16);
    CHECK(tiling_for({.m = 4096, .n = 4096, .k = 9}, target).k == 16);
    const GemmTiling few = tiling_for({.m = 256, .n = 256, .k = 4096}, target);
    CHECK(few.m * few.n < 64 * 64);
    for (const Type type : {f16, i8}) {
      for (const Schedule schedule : {Schedule::Tiles, Schedule::SplitK, Schedule::StreamK}) {
        INFO(target.name << " " << name_of(type) << " schedule " << static_cast<int>(schedule));
        const Gemm problem{.a = {type}, .b = {type, true}, .alignment = 16, .schedule = schedule};
        const Kernel kernel =
            compile(gemm(problem, target)[0], target, {.known = {.multiples_of_16 = {"n", "k"}}});
        CHECK(std::ranges::any_of(
            kernel.remarks, [](const Remark& r) { return r.text.starts_with("the loop is pipelined"); }));
        CHECK(kernel.code.resources.spilled_bytes == 0);
      }
    }
  }
}

TEST_CASE("a column-major GEMM moves memory as the row-major one that it mirrors does") {
  const Schedule schedule = GENERATE(Schedule::Tiles, Schedule::SplitK, Schedule::StreamK);
  const Device device = Device::simulator(gfx942());
  const DeviceBuffer ab = device.upload(std::vector<uint16_t>(128 * 128)),
                     d = device.upload(std::vector<uint16_t>(64 * 128));
  const auto transactions = [&](bool transposed) {
    const Matrix matrix{.transposed = transposed};
    const Routine routine(device, gemm({.m = transposed ? 128 : 64,
                                        .n = transposed ? 64 : 128,
                                        .k = 128,
                                        .a = matrix,
                                        .b = matrix,
                                        .d = matrix,
                                        .beta = 1,
                                        .alignment = 16,
                                        .schedule = schedule,
                                        .tiling = GemmTiling{64, 64, 32, 256}},
                                       gfx942()));
    const DeviceBuffer workspace = device.allocate_bytes(routine.workspace_bytes());
    return routine.launch({}, {{"a", ab}, {"b", ab}, {"c", d}, {"d", d}, {"workspace", workspace}})
        .back()
        .counters.value()
        .memory_transactions;
  };
  CHECK(transactions(true) == transactions(false));
}

TEST_CASE("a GEMM takes more batches than a grid has rows") {
  const Target& target = Target::named("sm_90");
  const Signature signature(gemm({.m = 2, .n = 2, .k = 2, .batch = kAtLaunch}, target)[0]);
  const DevicePointer any{.address = 4096};
  CHECK(signature.bind(std::vector<Argument>{100000, any, any, any}).grid == Dim3{100000, 1, 1});
}

TEST_CASE("a GEMM that makes no sense is refused") {
  const auto refused = [](const Gemm& problem, const std::string& why) {
    CHECK_THROWS_WITH(gemm(problem, gfx942()), HEDDLE_CONTAINS("gemm: " + why));
  };
  refused({.m = -1}, "m must be from 0 to 2147483647, not -1");
  refused({.k = int64_t{1} << 31}, "k must be from 0");
  refused({.a = {u32}, .b = {u32}}, "a must hold floats with a sign, i8, i4 or u4, not u32");
  refused({.b = {f32}}, "a and b must hold one type, or narrow ones of one kind, not f16 and f32");
  refused({.a = {.scaled = true}}, "only an a or a b of narrow floats can be scaled");
  refused({.a = {.type = f4e2m1, .scaled = true}, .b = {f8e4m3}, .tiling = GemmTiling{16, 16, 48, 64}},
          "a step along k must be a multiple of 32, not 48");
  refused({.k = 9, .a = {.leading = 8}}, "lda is less than the length of a row of a");
  refused({.m = 4, .n = 4, .batch = 2, .d = {.batch_stride = 15}},
          "the strides of d lay its elements over each other");
  refused({.a = {i8}, .b = {i8}, .d = {i32}, .alpha = 0.5}, "alpha scales integers");
  refused({.parts = 2}, "parts are for the schedules");
  refused({.schedule = Schedule::SplitK, .parts = 0}, "parts must be at least 1");
  refused({.tiling = GemmTiling{16, 16, 16, 32}}, "the threads must be whole waves of 64");
  refused({.compute_units = 0}, "compute_units must be at least 1");
  CHECK_NOTHROW(gemm({.m = 4, .n = 4, .batch = 2, .d = {.leading = 8, .batch_stride = 4}}, gfx942()));
}

}  // namespace
}  // namespace heddle::test
