// A generated launcher against the library's own launch, with no driver: each must refuse the same launches
// in the same words, and pack the same bytes for the rest. test/launchers/ runs launchers on the stand-ins.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "contract/cpp_text.hpp"
#include "heddle/saved.hpp"
#include "spelling.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

constexpr std::string_view kAsking = R"(
#include <iostream>
template <class Layout, class Prepare>
void ask(int launches, size_t words, Prepare prepare) {
  for (std::vector<uint64_t> row(words); launches-- > 0; std::printf("\n")) {
    for (uint64_t& word : row) std::cin >> word;
    try {
      Layout packed;
      const auto grid = prepare(packed, row.data()).grid.along;
      if (grid[0] == 0) continue;
      std::printf("%u %u %u ", grid[0], grid[1], grid[2]);
      for (size_t i = 0; i < packed.size(); ++i) std::printf("%02x", packed.bytes[i]);
    } catch (const std::invalid_argument& error) {
      std::printf("%s", error.what());
    }
  }
}
)";

using Launch = std::vector<Argument>;

/// Gathers launches of several kernels into one program.
class Comparison {
 public:
  /// An integer is given in the type that it has in the first launch.
  void add(const Kernel& kernel, const std::vector<Launch>& launches) {
    const std::string name = fmt::format("k{}", kernels_++);
    write_file(folder_ / (name + ".hpp"), to_header(kernel, name));
    includes_ += fmt::format("#include \"{}.hpp\"\n", name);
    std::string arguments;
    size_t words = 0;
    for (const Argument& argument : launches.at(0)) {
      const auto* scalar = std::get_if<Scalar>(&argument.value);
      arguments +=
          scalar ? fmt::format(", with_bits<{}>(row[{}])", cpp::type_of(scalar->type), words)
                 : fmt::format(", {{static_cast<unsigned long long>(row[{}]), row[{}]}}", words, words + 1);
      words += scalar ? 1 : 2;
    }
    calls_ += fmt::format(
        "{{ using namespace {}_kernel::detail;\n"
        "  ask<Layout>({}, {}, [](Layout& packed, const uint64_t* row) {{ return prepare(packed{}); }}); "
        "}}\n",
        name, launches.size(), words, arguments);
    for (const Launch& launch : launches) {
      for (const Argument& argument : launch) input_ += words_of(argument);
      expected_ += answer(kernel, launch) + '\n';
    }
  }

  const std::string& expected() const { return expected_; }

  void check() const {
    write_file(folder_ / "main.cpp", fmt::format("{}{}int main() {{\n{}}}\n", includes_, kAsking, calls_));
    write_file(folder_ / "input", input_);
    const Finished done =
        shell(fmt::format("cd {} && {} -std=c++17 -Wall -Wextra -Wshadow -Wconversion -pedantic -Werror "
                          "main.cpp && ./a.out <input",
                          folder_.path(), HEDDLE_CXX));
    INFO(done.output.substr(0, done.status != 0 ? 3000 : 0));
    REQUIRE(done.status == 0);
    const size_t same = std::ranges::mismatch(done.output, expected_).in2 - expected_.begin();
    const size_t line = expected_.rfind('\n', same) + 1, from = std::max(line, same < 100 ? 0 : same - 100);
    INFO("at column " << same - line << " of line "
                      << std::count(expected_.begin(), expected_.begin() + same, '\n'));
    CHECK(done.output.substr(from, 200) == expected_.substr(from, 200));
  }

 private:
  static std::string words_of(const Argument& argument) {
    if (const auto* scalar = std::get_if<Scalar>(&argument.value)) return fmt::format("{} ", scalar->bits);
    const auto& pointer = std::get<DevicePointer>(argument.value);
    return fmt::format("{} {} ", pointer.address,
                       pointer.allocation ? pointer.allocation->end - pointer.address : UINT64_MAX);
  }

  static std::string answer(const Kernel& kernel, const Launch& launch) {
    try {
      const Binding binding = kernel.signature.bind(launch);
      if (!binding.grid) return "";
      // Only a loaded kernel knows its target's limits, and no workgroup needs to run to learn of them.
      const bool is_large = std::ranges::max(*binding.grid) > 65535;
      if (is_large) start(kernel, launch);
      const std::vector<std::byte> bytes = kernel.layout.pack(binding);
      return fmt::format("{} {}", fmt::join(*binding.grid, " "),
                         to_hex({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    } catch (const Error& error) {
      return error.what();
    }
  }

  static void start(const Kernel& kernel, const Launch& launch) {
    try {
      Device::simulator(kernel.target, {.stop_after = [] { return 0; }}).load(kernel).launch_with({}, launch);
    } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): it has passed the checks
    }
  }

  ScratchFolder folder_;
  int kernels_ = 0;
  std::string includes_, calls_, input_, expected_;
};

constexpr std::string_view kChecked = R"(
kernel checked(m: i32, n: u16, ld: i64, rows: u64, flag: bool, h: f16, x: f32[m, n] strides(ld, 1) noalias align(8),
               y: bf16[m, n] strides(ld * 2, 2), z: u8[rows]) grid(cdiv(m, 4), rows, flag ? 2 : 1) threads(256) {
  assume ld != 5 || !flag
  assume h < 3, "h is \x22too\x22 {large}"
  if thread.x < 1 { x[group.x / i32(n), 0] = f32(y[0, group.y % m]) + f32(h) + f32(z[rows / 3]) }
})";

/// Mostly what the kernel takes, and now and then each thing that it does not.
std::vector<Launch> drawn_launches() {
  std::mt19937_64 random(1);
  const auto mostly = [&](int64_t usual, std::initializer_list<int64_t> odd) {
    return random() % 8 != 0 ? usual : odd.begin()[random() % odd.size()];
  };
  const auto tensor = [&](uint64_t usual) {
    DevicePointer pointer{
        static_cast<uint64_t>(mostly(usual, {0, 0x100004, 0x100008, 0x100020, 0x100040, -8}))};
    if (random() % 8 == 0 && pointer.address < INT64_MAX)
      pointer.allocation = {pointer.address, pointer.address + random() % 2000};
    return pointer;
  };
  std::vector<Launch> launches(3000);
  for (Launch& launch : launches) {
    launch = {mostly(16, {0, -3, 7, INT32_MAX, int64_t{1} << 31}),
              mostly(8, {0, -1, 3, 65535, 65536}),
              mostly(32, {5, -32, 0, 8, int64_t{1} << 58, INT64_MIN}),
              static_cast<uint64_t>(mostly(9, {0, 65535, 65536, int64_t{1} << 31, -1})),
              random() % 2 == 0,
              Scalar::of_float(f16, static_cast<double>(mostly(1, {3, 4})) * 0.75),
              tensor(0x100000),
              tensor(0x200000),
              tensor(0x300000)};
  }
  return launches;
}

/// A kernel with an argument for each operation on each type that it takes.
Kernel with_every_operation(std::vector<Launch>& launches) {
  Graph graph{.name = "operations"};
  std::vector<Expr> results;
  const auto attempt = [&](const auto& make) {
    try {
      results.push_back(make());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the operation does not take this type
    }
  };
  std::vector<Type> types;
  for (auto type = boolean; type <= f64; type = static_cast<Type>(static_cast<int>(type) + 1))
    types.push_back(type);
  ExprPool& pool = graph.exprs;
  for (const Type type : types) {
    std::array<Expr, 3> in;
    for (Expr& e : in)
      e = graph.value_of(graph.parameters.add({fmt::format("v{}", graph.parameters.size()), type}));
    for (auto op = Op::Neg; op < Op::Select; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      if (op < Op::Convert || op > Op::Transpose)
        attempt([&] {
          return pool.apply(op, in[0], arity_of(op) > 1 ? in[1] : Expr{}, arity_of(op) > 2 ? in[2] : Expr{});
        });
    }
    results.push_back(pool.select(graph.value_of({0}), in[1], in[2]));
    for (const Type to : types) {
      results.push_back(pool.convert(in[0], to));
      attempt([&] { return pool.bitcast(in[0], to); });
    }
  }
  Kernel kernel{.target = Target::named("gfx942"), .signature = Signature(graph)};
  for (Expr result : results) {
    // Which NaN an operation gives is the host compiler's choice.
    const Type type = pool.type(result);
    if (is_float(type)) result = pool.select(pool.apply(Op::Eq, result, result), result, pool.real(type, 77));
    kernel.layout.slots.push_back({"", type, kernel.layout.bytes, kernel.layout.formulas.add(graph, result)});
    kernel.layout.bytes += 8;
  }
  REQUIRE(results.size() > 500);

  std::mt19937_64 random(2);
  const auto draw = [&](Type type) -> Scalar {
    const uint64_t bits = random(), sign = greatest_of(unsigned_of(type)) / 2 + 1;
    if (random() % 3 == 0)
      return Scalar::of_float(type, static_cast<double>(static_cast<int>(bits % 41) - 20) / 2);
    return {type, std::array{bits, bits, bits >> random() % 64, uint64_t{0}, ~uint64_t{0}, sign,
                             sign - 1}[random() % 7] &
                      mask_of(type)};
  };
  launches.resize(300);
  for (Launch& launch : launches) {
    for (const Parameter& parameter : graph.parameters) launch.emplace_back(draw(parameter.type));
  }
  return kernel;
}

TEST_CASE("a generated launcher checks and packs as the library does") {
  Comparison comparison;
  const Graph graph = parse(kChecked, {.file = "checked.hed"});
  comparison.add(compile(graph, Target::named("gfx942")), drawn_launches());
  const Specialization known{.values = {{"n", {u16, 8}}}, .multiples_of_16 = {"m", "y"}};
  comparison.add(compile(graph, Target::named("sm_90"), {.known = known}), drawn_launches());
  for (const char* words :
       {"is a scalar of i32, but", "is a scalar of u16, but", "with ld = 5, flag = true", "with h = 3",
        "must be aligned", "but its buffer has", "bytes before its address", "larger than any", "is noalias",
        "`group` counts", "gfx942 allows", "sm_90 allows", "specialised for 8", "at 0x100004, but the kernel",
        "\n\n", "\n4 9 2 "}) {
    INFO(words);
    CHECK(comparison.expected().find(words) != std::string::npos);
  }
  std::vector<Launch> launches;
  const Kernel operations = with_every_operation(launches);
  comparison.add(operations, launches);
  comparison.check();
}

}  // namespace
}  // namespace heddle::test
