#include <numeric>

#include "lib/generators/trial.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

/// Gives the strides of a tensor [outer, tokens, heads, size]: none, or with gaps, or with the heads first.
Indices draw_strides(Trial& trial, const std::string& name, std::optional<HeadStrides>& strides,
                     const Indices& extents) {
  if (trial.random.percent(60)) return {};
  const int64_t row = extents[3] + trial.random.one_of({0, 1, 8});
  const bool heads_first = trial.random.percent(50);
  const Indices drawn{row * extents[1] * extents[2] + 16, heads_first ? row : row * extents[2],
                      heads_first ? row * extents[1] : row, 1};
  strides = {trial.size(name + "_outer_stride", drawn[0]), trial.size(name + "_token_stride", drawn[1]),
             trial.size(name + "_head_stride", drawn[2])};
  return drawn;
}

/// Where the keys and values lie. An unpaged sequence is one page.
struct Pages {
  int64_t count, size;
  Tensor table, lengths;

  Indices find(int64_t sequence, int64_t token, int64_t head, int64_t feature) const {
    return {static_cast<int64_t>(table[{sequence, token / size}]), token % size, head, feature};
  }
};

Pages draw_pages(Trial& trial, Attention& problem, int64_t batch, bool is_paged) {
  const int64_t most = trial.extent(192);
  if (!is_paged) {
    problem.keys = trial.size("keys", most);
    return {batch, most, Tensor(i32, {batch, 1}).fill([](const Indices& at) { return at[0]; }),
            Tensor(i32, {batch}).fill([&](const Indices&) { return most; })};
  }
  const uint32_t size = trial.random.one_of({1, 5, 16, 16, 128});
  const int64_t width = (most + size - 1) / size, count = batch * width + 2;
  problem.paged = {size, trial.size("pages", count), trial.size("table_width", width)};
  trial.story += fmt::format(" pages of {}", size);
  Indices free(count);
  std::iota(free.begin(), free.end(), 0);
  Pages pages{count, size, {i32, {batch, width}}, {i32, {batch}}};
  pages.table.fill([&](const Indices&) {
    const int64_t page = std::exchange(free[trial.random.below(free.size())], free.back());
    free.pop_back();
    return page;
  });
  pages.lengths.fill([&](const Indices& at) { return at[0] == 0 ? most : trial.random.below(most + 1); });
  trial.pass("table", pages.table);
  trial.pass("lengths", pages.lengths);
  return pages;
}

void try_drawn_attention(Trial& trial, bool is_paged) {
  fuzz::Random& random = trial.random;
  const int64_t batch = trial.extent(3), kv_heads = trial.extent(2);
  const int64_t queries = random.percent(40) ? random.one_of({1, 1, 3}) : trial.extent(batch > 1 ? 31 : 131);
  Attention problem{.type = random.one_of({f16, f16, bf16, f32}),
                    .batch = trial.size("batch", batch),
                    .queries = trial.size("queries", queries),
                    .kv_heads = trial.size("kv_heads", kv_heads),
                    .group = queries > 31 ? random.one_of({1U, 2U}) : random.one_of({1U, 3U, 4U}),
                    .head_size = random.one_of(
                        {1U, 7U, 16U, 32U, 64U, 64U, 80U, queries > 31 ? 8U : 128U, queries > 3 ? 8U : 256U}),
                    .causal = random.percent(50),
                    .alignment = random.one_of({0U, 16U})};
  const int64_t size = problem.head_size;
  const double scale = random.one_of({1 / std::sqrt(size), -0.125, 2.0});
  if (scale != 1 / std::sqrt(size)) problem.scale = trial.given("scale", scale);
  trial.story += fmt::format(" {} group {} size {} causal {}", name_of(problem.type), problem.group, size,
                             problem.causal);

  const Pages pages = draw_pages(trial, problem, batch, is_paged);
  const Indices own{batch, queries, kv_heads * problem.group, size},
      cached{pages.count, pages.size, kv_heads, size};
  Tensor q(problem.type, own, draw_strides(trial, "q", problem.q_strides, own));
  Tensor out(problem.type, own, draw_strides(trial, "out", problem.out_strides, own));
  Tensor k(problem.type, cached, draw_strides(trial, "kv", problem.kv_strides, cached)), v = k;
  const auto any = [&](const Indices&) { return random.below(129) / 64.0 - 1; };
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    for_each_index({static_cast<int64_t>(pages.lengths[{sequence}]), kv_heads, size}, [&](const Indices& at) {
      for (Tensor* tensor : {&k, &v}) tensor->set(pages.find(sequence, at[0], at[1], at[2]), any(at));
    });
  }
  trial.pass("q", q.fill(any), problem.alignment);
  trial.pass("k", k, problem.alignment);
  trial.pass("v", v, problem.alignment);
  const DevicePointer result = trial.pass("out", out, problem.alignment);
  INFO(trial.story);
  trial.run(attention(problem, trial.target));

  for_each_index({batch, queries, own[2]}, [&](const Indices& at) {
    const int64_t seen = pages.lengths[{at[0]}] - (problem.causal ? queries - 1 - at[1] : 0);
    const double* query = &q.memory[q.offset(at)];
    std::vector<double> sums(size);
    double total = 0;
    for (int64_t token = 0; token < seen; ++token) {
      const size_t offset = k.offset(pages.find(at[0], token, at[2] / problem.group, 0));
      const double weight = std::exp(scale * std::inner_product(query, query + size, &k.memory[offset], 0.0));
      total += weight;
      for (int64_t i = 0; i < size; ++i) sums[i] += weight * v.memory[offset + i];
    }
    for (int64_t i = 0; i < size; ++i) out.set({at[0], at[1], at[2], i}, seen > 0 ? sums[i] / total : 0);
  });
  trial.check(result, out, 2 * tolerance_for(problem.type));
}

TEST_CASE("drawn attention is right") {
  for_each_trial(8, [](Trial& trial) { try_drawn_attention(trial, false); });
}

TEST_CASE("drawn attention over a paged cache is right") {
  for_each_trial(8, [](Trial& trial) { try_drawn_attention(trial, true); });
}

TEST_CASE("a page may be shared, an entry past the length may be anything, and out may be q") {
  const Target& target = Target::named(GENERATE("gfx942", "sm_90"));
  for (const Device& device : {Device::simulator(target), Device::reference()}) {
    const Routine routine(device, attention({.type = f32,
                                             .batch = 4,
                                             .queries = 1,
                                             .kv_heads = 1,
                                             .head_size = 1,
                                             .paged = PagedCache{2, 3, 2}},
                                            target));
    // Equal scores make each result the mean of the values. The table's last entry is never written.
    const DeviceBuffer q = device.upload(std::vector<float>(4)),
                       cache = device.upload(std::vector<float>{1, 3, 8, NAN, NAN, NAN}),
                       lengths = device.upload(std::vector{3, 1000, -4, 1});
    DeviceBuffer table = device.allocate(i32, 8);
    const std::vector entries{0, 1, 0, 0, INT32_MAX, INT32_MIN, 1};
    table.write(std::as_bytes(std::span(entries)));
    routine.launch(
        {}, {{"q", q}, {"k", cache}, {"v", cache}, {"out", q}, {"table", table}, {"lengths", lengths}});
    CHECK(q.download<float>() == std::vector<float>{4, 2, 0, 8});
  }
}

TEST_CASE("wide heads over a paged cache do not spill") {
  const Attention problem{.type = bf16,
                          .batch = kAtLaunch,
                          .kv_heads = 8,
                          .group = 4,
                          .head_size = 256,
                          .causal = true,
                          .paged = PagedCache{},
                          .alignment = 16};
  const auto code_for = [&](const Target& target) {
    return compile(attention(problem, target)[0], target).code;
  };
  CHECK(code_for(Target::named("gfx942")).resources.spilled_bytes == 0);
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  write_file(folder / "k.ptx", code_for(Target::named("sm_90")).bytes);
  CHECK_THAT(shell(fmt::format("{0} -v -arch sm_90a {1} -o {1}.cubin", ptxas, folder / "k.ptx")).output,
             HEDDLE_CONTAINS(" 0 bytes spill stores"));
}

TEST_CASE("attention that makes no sense is refused") {
  const auto refused = [](const Attention& problem, const std::string& why) {
    CHECK_THROWS_WITH(attention(problem, Target::named("sm_90")), HEDDLE_CONTAINS("attention: " + why));
  };
  refused({.type = i8}, "the tensors must hold f16, bf16 or f32, not i8");
  refused({.group = 0}, "group must be at least 1");
  refused({.head_size = 257}, "head_size must be from 1 to 256, not 257");
  refused({.paged = PagedCache{.page_size = 0}}, "page_size must be at least 1");
  refused({.keys = 9, .paged = PagedCache{}}, "with a paged cache");
  refused({.queries = 2, .kv_heads = 2, .out_strides = HeadStrides{0, 64, 64}},
          "the strides of out lay its elements");
}

}  // namespace
}  // namespace heddle::test
