// The narrow formats: conversions, packed tensors and products. Memory of those types stays among these
// statements, since the others do arithmetic on what they load.
#include <algorithm>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {
namespace {

// Of elements in whole bytes, for any type.
constexpr uint32_t kWhole = 4;

}  // namespace

Type Generator::narrow_type() {
  return random_.one_of({e8m0, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f6e2m3, f6e3m2, f4e2m1, i4, u4});
}

std::string Generator::narrow_tensor(Type type, const Shape& extents,
                                     const std::function<Scalar()>& element) {
  const uint32_t bits = stored_bits_of(type);
  Shape stored = extents;
  stored.back() = stored.back() * bits / 8;
  const std::string attributes = random_.one_of({"", " align(16)"});
  const Shape leading(extents.begin(), extents.end() - 1);
  const std::string last = extent(extents.back());
  std::string name = tensor(is_packed(type) ? u8 : type, stored);
  parameters_.back() = fill("{}: {}[{}, {}]{}", {name, type, spell(leading), last, attributes});
  std::vector<std::byte>& bytes = std::get<runtime::Array>(result_.inputs[name]).bytes;
  uint64_t pending = 0;
  uint32_t count = 0;
  for (std::byte& byte : bytes) {
    for (; count < 8; count += bits) pending |= (element().bits & ((1U << bits) - 1)) << count;
    byte = static_cast<std::byte>(pending);
    pending >>= 8;
    count -= 8;
  }
  return name;
}

void Generator::narrow_access() {
  const Type type = narrow_type();
  const Shape extents{random_.one_of({1U, 5U, 16U}), kWhole * random_.one_of({1U, 3U, 8U, 16U})};
  std::string from = narrow_tensor(type, extents, [&] { return Scalar{type, random_.below(256)}; });
  const bool is_turned = random_.percent(30);
  if (is_turned) from = fill("transpose({})", {from});
  const char* subscripts = is_turned ? "[{1}, {0}]" : "[{0}, {1}]";
  const std::string otherwise = random_.percent(30) ? " else 2" : "";
  if (!has(Mode::Tiles) || control_ > Reach::Workgroup || random_.percent(25)) {
    const uint32_t beyond = otherwise.empty() ? 0 : 3;
    const std::string place =
        fill(subscripts, {below(extents[0], Reach::Thread), below(extents[1] + beyond, Reach::Thread)});
    const Type wide = any_type();
    return declare({wide}, fill("{}({}{}{})", {wide, from, place, otherwise}));
  }

  Shape shape{random_.one_of({1U, 4U, 7U}), random_.one_of({4U, 12U, 16U, 32U, 5U})};
  const std::string place = fill(
      subscripts, {fill("{} +: {}", {random_.one_of({"0", "0", "-1", "g"}), shape[0]}),
                   fill("{} +: {}", {random_.one_of({"0", "0", "g * 4", "-4", "zero", "g + 1"}), shape[1]})});
  if (is_turned) std::ranges::reverse(shape);
  const Want want{any_type(), Reach::Workgroup, 1, shape};
  declare(want, fill("{}({}{}{})", {want.type, from, place, otherwise}));
}

void Generator::narrow_store() {
  const Type type = narrow_type();
  const Shape shape{random_.one_of({1U, 3U, 8U}), kWhole * random_.one_of({1U, 3U, 4U, 8U})};
  const Shape extents{group_count_, shape[0] + random_.below(2), shape[1] + kWhole * random_.below(2)};
  const std::string to = narrow_tensor(type, extents, [&] { return Scalar{type, random_.below(256)}; });
  const std::string held = fresh("v");
  line(fill("var {} = {}({})", {held, type, expression({number_type(), Reach::Workgroup, 2, shape})}));
  const std::string value =
      fill_any({"{0}", "{0}", "{0}[{1} - 1 - iota({1}), 0 +: {2}]", "reshape(transpose({0}), {1}, {2})"},
               {held, shape[0], shape[1]});
  line(fill("{}[g, 0 +: {}, {} +: {}] = {}",
            {to, shape[0], random_.one_of({"0", "0", "4", "-4", "zero * 4"}), shape[1], value}));
}

// Elements are small integers and scales are small powers of two, so the sums are exact in any order.
std::string Generator::narrow_factor(Type type, uint32_t lines, uint32_t k, const std::string& counter,
                                     bool is_left) {
  const uint32_t all_lines = lines + kWhole * random_.below(2), all_k = 3 * k - kWhole * random_.below(2);
  const auto element = [&] { return Scalar::of_integer(type, int64_t{random_.below(5)} - 2); };
  const bool is_along_k = random_.percent(75);
  const std::string from =
      narrow_tensor(type, is_along_k ? Shape{all_lines, all_k} : Shape{all_k, all_lines}, element);
  std::string tile = fill(is_along_k ? "{0}[0 +: {1}, {2} +: {3}]" : "transpose({0}[{2} +: {3}, 0 +: {1}])",
                          {from, lines, counter, k});
  if (is_float(type) && k % 32 == 0 && random_.percent(60)) {
    const std::string scales =
        narrow_tensor(e8m0, {all_lines, 3 * k / 32}, [&] { return Scalar{e8m0, 126 + random_.below(3)}; });
    tile = fill("scaled({}, {}[0 +: {}, {} / 32 +: {}])", {tile, scales, lines, counter, k / 32});
  }
  return is_left ? tile : fill("transpose({})", {tile});
}

void Generator::narrow_product_loop() {
  const bool is_real = random_.percent(80);
  const auto draw = [&] {
    return is_real ? random_.one_of({f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f6e2m3, f6e3m2, f4e2m1})
                   : random_.one_of({i4, u4, i8});
  };
  const Type a = draw(), b = random_.percent(50) ? a : draw();
  const uint32_t m = random_.one_of({16U, 24U, 32U, 64U}), n = random_.one_of({8U, 16U, 32U, 64U});
  const uint32_t k = random_.one_of({12U, 32U, 64U, 128U, 128U});
  const std::string sum = fresh("v"), counter = fresh("i");
  line(fill("var {} = zeros({}, {}, {})", {sum, product_type(a), m, n}));
  block(fill("for {} in 0..zero + {} step {}", {counter, random_.below(3 * k), k}), Reach::Workgroup, [&] {
    line(fill("{} += {} @ {}",
              {sum, narrow_factor(a, m, k, counter, true), narrow_factor(b, n, k, counter, false)}));
  });
  line(fill("{}[g, 0 +: {}, 0 +: {}] = {} + 0", {tensor(product_type(a), {group_count_, m, n}), m, n, sum}));
}

}  // namespace heddle::fuzz
