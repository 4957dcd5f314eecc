// Random tiles. Sums and products of floats are of small integers, which are exact in any order.
#include <algorithm>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {

std::string spell(const Shape& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const uint32_t extent : shape) extents.push_back(std::to_string(extent));
  return with_commas(extents);
}

Shape Generator::any_shape() {
  Shape shape(random_.one_of({1U, 2U, 2U, 2U, 3U}));
  uint32_t room = std::min(8 * thread_count_, 640U);
  for (uint32_t& extent : shape) {
    extent = std::min(room, shape.size() == 1 ? random_.one_of({1U, 16U, 48U, 100U, 256U, 512U})
                                              : random_.one_of({1U, 2U, 3U, 4U, 8U, 16U, 16U, 17U, 32U}));
    room /= extent;
  }
  return shape;
}

// A tile of that shape, which may reach past the extents on any side. The memory has at least as many axes.
std::string Generator::tile_access(const Memory& memory, const Shape& shape) {
  std::vector<std::string> subscripts;
  size_t kept = 0;
  for (size_t axis = 0; axis < memory.extents.size(); ++axis) {
    const uint32_t kind = random_.below(10);
    const std::string start = kind < 5 ? "0"
                              : kind < 7
                                  ? random_.one_of({"8", "-4", "1", "zero"})
                                  : fill("i32({}) - 1", {below(memory.extents[axis] + 2, Reach::Workgroup)});
    const bool keeps =
        kept < shape.size() && (memory.extents.size() - axis == shape.size() - kept || random_.percent(40));
    subscripts.push_back(keeps ? fill("{} +: {}", {start, shape[kept++]}) : start);
  }
  return fill("{}[{}]", {memory.text, with_commas(subscripts)});
}

std::string Generator::tile_leaf(const Want& want) {
  std::vector<Name> held;
  std::ranges::copy_if(names_, std::back_inserter(held),
                       [&](const Name& name) { return name.shape == want.shape; });
  if (!held.empty() && random_.percent(60)) return fill("{}({})", {want.type, random_.one_of(held).text});

  const auto from = memory([&](const Memory& each) {
    return each.reach < Reach::Thread && each.extents.size() >= want.shape.size();
  });
  if (from && random_.percent(80)) return fill("{}({})", {want.type, tile_access(*from, want.shape)});
  if (random_.percent(15)) return fill("zeros({}, {})", {want.type, spell(want.shape)});
  return fill("{}(reshape(iota({}), {}) + {})",
              {want.type, element_count(want.shape), spell(want.shape), leaf({i32, Reach::Workgroup, 0})});
}

std::string Generator::reduction(const Want& want) {
  const Type type = want.type == boolean ? i32 : want.type;
  Want operand{type, Reach::Workgroup, std::min(want.depth, 1),
               want.shape.empty() ? any_shape() : want.shape};
  std::string axis;
  if (!want.shape.empty()) {
    const auto unit = std::ranges::find(operand.shape, 1U);
    *unit = element_count(want.shape) > 64 ? 2 : random_.one_of({3U, 4U, 8U, std::min(thread_count_, 9U)});
    axis = fill(", {}", {unit - operand.shape.begin()});
  }
  const std::string op =
      has(Mode::Gathers) && random_.percent(30) ? "argmax" : random_.one_of({"sum", "sum", "min", "max"});
  const std::string tile = op == "sum" && is_float(type) ? small_integer(operand) : expression(operand);
  return fill("{}(reduce_{}({}{}))", {want.type, op, tile, axis});
}

std::string Generator::product(Type operand, const Want& want) {
  const uint32_t k = random_.one_of({1U, 5U, 8U, 16U, 16U, 24U, 32U});
  const auto factor = [&](Shape shape) {
    const Want inner{operand, Reach::Workgroup, std::min(want.depth, 1), std::move(shape)};
    return is_float(operand) ? small_integer(inner) : expression(inner);
  };
  return fill("{} @ {}", {factor({want.shape[0], k}), factor({k, want.shape[1]})});
}

std::string Generator::rearranged(const Want& want) {
  if (has(Mode::Gathers) && random_.percent(60)) return indexed_tile(want);
  const Shape& shape = want.shape;
  const uint32_t kind = random_.below(10);
  if (kind < 3 && shape.size() == 2 && thread_count_ % 64 == 0 && std::max(shape[0], shape[1]) <= 32) {
    // Adding 0 settles the sign of a zero, and keeps the product from adding into anything inexact.
    return fill("{}({} + 0)",
                {want.type, product(random_.one_of({f16, f16, bf16, i8, i8, f32, f64, i32}), want)});
  }
  if (kind < 6 && std::ranges::count(shape, 1U) > 0) return reduction(want);
  if (kind < 7 && shape.size() > 1) {
    Shape turned = shape;
    std::swap(turned.back(), turned[turned.size() - 2]);
    return fill("transpose({})", {expression(want.shaped(turned))});
  }
  Shape other = shape;
  if (kind == 7 && shape.size() > 1) other[random_.below(shape.size())] = 1;
  if (other != shape)
    return fill("({} ? {} : {})",
                {tile_leaf(want.as(boolean)), reduction(want.shaped(other)), tile_leaf(want)});
  std::ranges::reverse(other);
  if (shape.size() < 3 && random_.percent(30)) other.insert(other.begin() + random_.below(2), 1);
  if (random_.percent(30)) other = {static_cast<uint32_t>(element_count(shape))};
  return fill("reshape({}, {})", {expression(want.shaped(other)), spell(shape)});
}

void Generator::tile_definition() {
  const Want want{any_type(), Reach::Workgroup, 2, any_shape()};
  declare(want, expression(want));
}

void Generator::tile_store() {
  const Shape shape = any_shape();
  const auto to =
      memory([&](const Memory& each) { return each.is_writable && each.extents.size() >= shape.size(); });
  if (!to) return;
  const std::string value = settled(
      {to->type, Reach::Workgroup, 2, random_.percent(85) ? shape : Shape(shape.begin() + 1, shape.end())});
  const char* op = is_integer(to->type) && !is_manual() && random_.percent(25) ? "+=" : "=";
  between_barriers([&] { line(fill("{} {} {}", {tile_access(*to, shape), op, value})); });
}

void Generator::tile_accumulation() {
  const Type operand = random_.one_of({f16, f16, bf16, i8, f32});
  const Want sum{product_type(operand),
                 Reach::Workgroup,
                 0,
                 {random_.one_of({4U, 16U, 32U}), random_.one_of({8U, 16U, 20U, 32U})}};
  const std::string name = fresh("v");
  line(fill("var {} = {}", {name, small_integer(sum)}));
  const std::string counter = fresh("i");
  block(fill("for {} in 0..zero + {}", {counter, random_.between(0, 3)}), Reach::Workgroup, [&] {
    names_.push_back({counter, i32, Reach::Workgroup});
    line(fill("{} += {}", {name, product(operand, sum)}));
  });
  names_.push_back({name, sum.type, Reach::Workgroup, sum.shape});
}

// A tile of a new tensor, which moves along k with the counter and may hang over any edge.
std::string Generator::streamed_operand(Type type, const Shape& shape, size_t k_axis,
                                        const std::string& counter) {
  Shape extents = shape;
  std::vector<std::string> subscripts;
  for (size_t axis = 0; axis < 2; ++axis) {
    extents[axis] = extents[axis] * (axis == k_axis ? 3 : 1) + random_.one_of({0U, 0U, 0U, 8U, 16U, 3U});
    const char* start = random_.one_of({"0", "0", "0", "0", "g * 16", "-16", "zero", "zero + 1"});
    subscripts.push_back(fill("{} + {} +: {}", {axis == k_axis ? counter : "0", start, shape[axis]}));
  }
  const bool is_transposed = random_.percent(40);
  if (is_transposed) {
    std::ranges::reverse(extents);
    std::ranges::reverse(subscripts);
  }
  if (has(Mode::Gathers) && random_.percent(40)) {
    const size_t axis = is_transposed ? 1 : 0;
    subscripts[0] =
        fill("i32({}) + {}", {any_indices(extents[0], {shape[axis]}, true), axis == k_axis ? counter : "0"});
  }
  const std::string name = tensor(type, extents, random_.one_of({"", " align(16)"}));
  auto& array = std::get<runtime::Array>(result_.inputs[name]);
  for (uint64_t i = 0; i < array.size(); ++i)
    array.set(i, Scalar::of_integer(type, int64_t{random_.below(5)} - 2));
  return fill(is_transposed ? "transpose({}[{}])" : "{}[{}]", {name, with_commas(subscripts)});
}

// The loop of a GEMM, or with a second product that of attention.
void Generator::product_loop() {
  const Type type = random_.one_of({f16, f16, f16, bf16, i8, f32});
  const uint32_t m = random_.one_of({16U, 24U, 64U, 64U, 64U, 128U});
  const uint32_t n = random_.one_of({8U, 16U, 24U, 32U, 32U, 64U});
  const uint32_t k = random_.one_of({8U, 16U, 16U, 32U, 48U, 64U});
  const std::string sum = fresh("v"), counter = fresh("i");
  line(fill("var {} = zeros({}, {}, {})", {sum, product_type(type), m, n}));
  std::string left = streamed_operand(type, {m, k}, 1, counter);
  if (random_.percent(25)) {
    const std::string first = streamed_operand(type, {m, 16}, 1, "0");
    left = fresh("v");
    line(fill("let {} = {}", {left, first}));
    left = fill("{}({} @ {})", {type, left, streamed_operand(type, {16, k}, 1, counter)});
  }
  const uint32_t step = random_.one_of({k, k, k, 16U, 5U});
  block(fill("for {} in {}..zero + {} step {}",
             {counter, random_.one_of({"0", "0", "zero", "-16"}), random_.below(4 * step), step}),
        Reach::Workgroup,
        [&] { line(fill("{} += {} @ {}", {sum, left, streamed_operand(type, {k, n}, 0, counter)})); });
  const Type stored = type == i8 ? random_.one_of({i32, i16, i8}) : random_.one_of({f32, f16, bf16});
  const std::string out =
      tensor(stored, {group_count_, m - random_.below(2), n + random_.one_of({0U, 0U, 1U})});
  line(fill("{}[g, 0 +: {}, 0 +: {}] = {}({} + 0)", {out, m, n, stored, sum}));
}

// A tile is stored, through another parameter, over the one that it came from.
void Generator::tile_in_place() {
  if (is_manual()) return;
  const Type type = integer_type();
  const uint32_t side = std::min(thread_count_, random_.one_of({3U, 8U, 16U}));
  const std::string from = tensor(type, {group_count_, side, side});
  const std::string to = fresh("x");
  parameters_.push_back(fill("{0}: {1}[{2}, {3}, {3}]", {to, type, group_count_, side}));
  result_.inputs[to] = runtime::Overlay{from, 0};
  const std::string value =
      fill_any({"{0}", "transpose({0})", "{0} + transpose({0})", "{0} - reduce_max({0}, 1)"}, {"old"});
  const bool gathers = has(Mode::Gathers) && random_.percent(50);
  const std::string place =
      fill("[g, {}, 0 +: {}]",
           {gathers ? fill("{} - iota({})", {side - 1, side}) : fill("0 +: {}", {side}), side});
  line("let old = " + from + place);
  line(fill("{}{} = ({}) ^ {}", {to, place, value, expression({type, Reach::Workgroup, 1, {side, side}})}));
}

}  // namespace heddle::fuzz
