#include "heddle/compile.hpp"
#include "narrow/formats.hpp"

namespace heddle::test {
namespace {

/// `y[i] = form(x[i])`. With one thread to a workgroup every value is uniform, which reaches other
/// instructions.
Graph elementwise(Type from, Type to, const std::string& form, int threads = 64) {
  return parse(fmt::format(R"(kernel k(n: i32, x: {0}[n], y: {1}[n]) grid(cdiv(n, {3})) threads({3}) {{
  let i = group.x * {3} + thread.x
  if i < n {{ y[i] = {2} }}
}})",
                           name_of(from), name_of(to), fmt::format(fmt::runtime(form), "x[i]"), threads));
}

Array array_of(Type type, const std::vector<uint64_t>& bits) {
  Array array = Array::zeros(type, {bits.size()});
  for (size_t i = 0; i < bits.size(); ++i) array.set(i, {type, bits[i]});
  return array;
}

/// Each of the format's values and each tie, what is too large and too small, and the neighbours of all
/// those.
Array hard_cases(const Format& format, Type source) {
  std::vector<double> marks{0,   1e-300, 1e-41, 0x1p-130, 0.5,   2.5,      16,
                            6e4, 0x1p62, 1e30,  0x1p128,  1e300, INFINITY, NAN};
  for (uint32_t code = 0; code < format.codes(); ++code) {
    const double value = format.value(code);
    if (!std::isfinite(value) || std::signbit(value)) continue;
    const double step = std::abs(value - format.value(code == 0 ? 1 : code - 1));
    marks.insert(marks.end(), {value, value - step / 2, value + step / 2, value + step});
  }
  std::vector<uint64_t> bits;
  for (const double mark : marks) {
    for (const double number : {mark, -mark}) {
      for (const int nudge : {-1, 0, 1})
        bits.push_back((Scalar::of_float(source, number).bits + nudge) & mask_of(source));
    }
  }
  std::ranges::sort(bits);
  bits.erase(std::unique(bits.begin(), bits.end()), bits.end());
  return array_of(source, bits);
}

void check_narrowing(const Format& format, const Array& x, int threads = 64) {
  INFO(name_of(x.element) << " to " << name_of(format.type));
  std::vector<uint64_t> codes;
  for (uint64_t i = 0; i < x.size(); ++i) {
    const bool wraps = !is_float(x.element) && !is_float(format.type);
    const long double exact =
        is_float(x.element) ? static_cast<long double>(x[i].as_float()) : x[i].as_integer();
    codes.push_back(wraps ? x[i].bits % 16 : format.nearest(exact));
  }
  const Graph graph =
      elementwise(x.element, u8, fmt::format("reinterpret({}({{}}), u8)", name_of(format.type)), threads);
  on_every_engine(graph, inputs_for(graph, "", {{"x", x}}), [&](const runtime::Arrays& got) {
    CHECK(runtime::compare(got.at("y"), array_of(u8, codes), 0).mismatch == "");
  });
}

TEST_CASE("the table of formats has the published limits") {
  const auto greatest = [](Type type) { return format_of(type).value(format_of(type).nearest(1e38L)); };
  CHECK(std::vector{greatest(f8e4m3), greatest(f8e5m2), greatest(f8e4m3fnuz), greatest(f8e5m2fnuz),
                    greatest(f6e2m3), greatest(f6e3m2),
                    greatest(f4e2m1)} == std::vector<double>{448, 57344, 240, 57344, 7.5, 28, 6});
  CHECK(format_of(f8e4m3).value(1) == 0x1p-9);
  CHECK(format_of(f8e5m2fnuz).value(1) == 0x1p-17);
  CHECK(format_of(e8m0).value(0) == 0x1p-127);
}

TEST_CASE("every byte of every narrow format widens to its number") {
  std::vector<uint64_t> bytes(256);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i;
  for (const Format& format : kFormats) {
    for (const auto& [to, threads] :
         {std::pair{f32, 64}, {f32, 1}, {f16, 64}, {bf16, 64}, {f64, 64}, {i32, 64}, {boolean, 64}}) {
      INFO(name_of(format.type) << " to " << name_of(to));
      const Graph graph = elementwise(
          u8, to, fmt::format("{}(reinterpret({{}}, {}))", name_of(to), name_of(format.type)), threads);
      on_every_engine(
          graph, inputs_for(graph, "", {{"x", array_of(u8, bytes)}}), [&](const runtime::Arrays& got) {
            int wrong = 0;
            for (uint32_t byte = 0; byte < 256; ++byte) {
              const Scalar result = got.at("y")[byte],
                           want = Scalar::of_float(result.type, format.value(byte % format.codes()));
              wrong += result != want && !(std::isnan(result.as_float()) && std::isnan(want.as_float()));
            }
            CHECK(wrong == 0);
          });
    }
  }
}

TEST_CASE("a number narrows to the nearest value, rounding once and saturating") {
  for (const Format& format : kFormats) {
    for (const Type source : {f32, f64, f16, bf16, i32, i64, i8})
      check_narrowing(format, hard_cases(format, source));
    check_narrowing(format, hard_cases(format, f32), 1);
  }
}

TEST_CASE("one narrow format converts to another as its number does") {
  std::vector<uint64_t> bytes(256);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i;
  for (const auto& [from, to] : {std::pair{f8e4m3, f8e4m3fnuz},
                                 {f8e5m2fnuz, f8e5m2},
                                 {f8e5m2, f4e2m1},
                                 {e8m0, f6e3m2},
                                 {f6e2m3, i4},
                                 {i4, f4e2m1}}) {
    INFO(name_of(from) << " to " << name_of(to));
    std::vector<uint64_t> want(256);
    for (uint32_t byte = 0; byte < 256; ++byte)
      want[byte] = format_of(to).nearest(format_of(from).value(byte % format_of(from).codes()));
    const Graph graph = elementwise(
        u8, u8, fmt::format("reinterpret({}(reinterpret({{}}, {})), u8)", name_of(to), name_of(from)));
    on_every_engine(graph, inputs_for(graph, "", {{"x", array_of(u8, bytes)}}),
                    [&](const runtime::Arrays& got) {
                      CHECK(runtime::compare(got.at("y"), array_of(u8, want), 0).mismatch == "");
                    });
  }
}

TEST_CASE("a target converts in hardware what it says it does") {
  for (const Target& target : Target::all()) {
    for (const Type type : target.converts) {
      INFO(target.name << " " << name_of(type));
      const std::string there =
          fmt::format("reinterpret({}({{}}), {})", name_of(type), name_of(unsigned_of(type)));
      CHECK_THAT(compile_to_assembly(elementwise(f32, unsigned_of(type), there), target),
                 HEDDLE_CONTAINS(target.family == Target::Family::Ptx ? "cvt.rn" : "v_cvt_"));
    }
  }
}

}  // namespace
}  // namespace heddle::test
