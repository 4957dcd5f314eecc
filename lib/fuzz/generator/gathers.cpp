// Random gathers, scatters, tiles of atomics, and the elements and parts of tiles. Indices reach past both
// ends of memory. They repeat only where the order cannot show: in atomics that commute, and in a scatter
// whose value follows from the place.
#include <algorithm>
#include <numeric>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {

// So many of the shape's last axes are slices.
std::string Generator::selection(const Memory& memory, const Shape& shape, size_t sliced,
                                 const IndexMaker& make_index) {
  enum class Role : uint8_t { Slice, Tile, Scalar };
  std::vector<Role> roles(sliced, Role::Slice);
  for (bool is_first = true; roles.size() < memory.extents.size(); is_first = false) {
    const uint32_t at = random_.percent(70) ? 0 : random_.below(roles.size() + 1);
    roles.insert(roles.begin() + at, is_first || random_.percent(50) ? Role::Tile : Role::Scalar);
  }
  auto length = shape.end() - static_cast<ptrdiff_t>(sliced);
  const Shape picked(shape.begin(), length);
  std::vector<std::string> subscripts;
  bool is_first = true;
  for (const Role role : roles) {
    const uint32_t extent = memory.extents[subscripts.size()];
    if (role == Role::Tile) {
      subscripts.push_back(make_index(extent, picked, std::exchange(is_first, false)));
    } else if (role == Role::Slice) {
      subscripts.push_back(
          fill("{} +: {}", {random_.one_of({"0", "0", "0", "8", "-4", "1", "zero"}), *length++}));
    } else {
      subscripts.push_back(fill("i32({}) - 1", {below(extent + 2, Reach::Workgroup)}));
    }
  }
  return fill("{}[{}]", {memory.text, with_commas(subscripts)});
}

size_t Generator::sliced_axes(const Memory& memory, const Shape& shape) {
  const size_t most = std::min(shape.size(), memory.extents.size()) - 1;
  return random_.percent(65) ? most : random_.below(most + 1);
}

std::string Generator::any_indices(uint32_t extent, const Shape& shape, bool is_first) {
  Shape own = shape;
  if (!is_first && random_.percent(50)) own[random_.below(own.size())] = 1;
  if (!is_first && own.size() > 1 && random_.percent(30)) own.erase(own.begin());
  if (random_.percent(25)) return distinct_indices(extent, own, true);
  ++indirections_;
  const std::string any = expression({integer_type(), Reach::Workgroup, indirections_ == 1 ? 1 : 0, own});
  --indirections_;
  return fill("(i32(u32({}) % {}) - 1)", {any, extent + 2});
}

std::string Generator::distinct_indices(uint32_t extent, const Shape& shape, bool is_first) {
  if (!is_first) return any_indices(extent, shape, false);
  const auto count = static_cast<uint32_t>(element_count(shape));
  const uint32_t period = std::max(count, extent) + random_.below(3);
  uint32_t factor = random_.one_of({1U, 3U, 7U});
  if (std::gcd(factor, period) != 1) factor = 1;
  const std::string places =
      fill_any({"iota({0}) + {3}", "{1} - iota({0})", "(iota({0}) * {2} + {3}) % {1} - 1"},
               {count, period, factor, random_.one_of({"0", "4", "zero", "g"})});
  return fill("{}(reshape({}, {}))",
              {random_.one_of({i32, i32, i32, i16, u32, i64, u64}), places, spell(shape)});
}

std::string Generator::gather(const Want& want) {
  const auto from = memory([](const Memory& each) { return each.reach < Reach::Thread; });
  if (!from) return tile_leaf(want);
  const bool is_slice = from->extents.size() >= want.shape.size() && random_.percent(25);
  std::string text = is_slice ? tile_access(*from, want.shape)
                              : selection(*from, want.shape, sliced_axes(*from, want.shape),
                                          std::bind_front(&Generator::any_indices, this));
  if (is_slice || random_.percent(35)) {
    const Want other{from->type, Reach::Workgroup, 0, random_.percent(20) ? want.shape : Shape{}};
    text += fill(" else ({})", {random_.percent(40) ? literal(from->type) : expression(other)});
  }
  return fill("{}({})", {want.type, text});
}

std::string Generator::part(const Want& want) {
  Shape whole;
  std::vector<std::string> subscripts;
  if (random_.percent(25)) {
    whole.push_back(random_.one_of({1U, 5U, 16U, 64U}));
    subscripts.push_back(fill("u32({}) % {}", {tile_leaf(want.as(i32)), whole[0]}));
  }
  for (size_t axis = 0; whole.size() == axis && axis < want.shape.size(); ++axis) {
    const uint32_t more = element_count(want.shape) > 640 ? 0 : random_.one_of({0U, 0U, 1U, 4U});
    whole.push_back(want.shape[axis] + more);
    subscripts.push_back(fill("{} +: {}", {random_.between(0, more), want.shape[axis]}));
  }
  if (whole.size() < 3 && element_count(whole) <= 320 && random_.percent(30)) {
    const uint32_t at = random_.below(whole.size() + 1);
    whole.insert(whole.begin() + at, 2);
    subscripts.insert(subscripts.begin() + at, below(2, Reach::Workgroup));
  }
  return fill("({})[{}]", {expression(want.shaped(whole)), with_commas(subscripts)});
}

std::string Generator::indexed_tile(const Want& want) {
  const uint32_t kind = random_.below(10), axis = random_.below(want.shape.size());
  if (kind < 2) {
    const Want number = want.as(want.type == boolean ? i32 : want.type);
    return fill("{}(scan_sum({}, {}))",
                {want.type, is_float(want.type) ? small_integer(number) : expression(number), axis});
  }
  if (kind < 4 && want.shape[axis] > 1) {
    Want first = want, second = want;
    first.shape[axis] = random_.percent(50) ? want.shape[axis] / 2 : random_.between(1, want.shape[axis] - 1);
    second.shape[axis] -= first.shape[axis];
    return fill("concat({}, {}, {})", {expression(first), expression(second), axis});
  }
  if (kind == 9 && random_.percent(30))
    return fill("full({}, {})", {leaf(want.shaped({})), spell(want.shape)});
  return kind < 6 ? part(want) : gather(want);
}

// Of a tile that has a name, or of memory with a value for what lies outside.
std::optional<std::string> Generator::lone_element(const Want& want) {
  std::vector<Name> tiles;
  std::ranges::copy_if(names_, std::back_inserter(tiles),
                       [](const Name& name) { return !name.shape.empty(); });
  if (loads_ == Loads::Apart) return std::nullopt;
  if (!tiles.empty() && random_.percent(65)) {
    const Name tile = random_.one_of(tiles);
    const std::string text =
        tile.type == boolean || random_.percent(80) ? tile.text : fill("(-{})", {tile.text});
    return fill("{}({})", {want.type, any_element({text, tile.type, tile.shape}, want.reach)});
  }
  const auto from = memory([&](const Memory& each) { return each.reach <= want.reach; });
  if (!from) return std::nullopt;
  std::vector<std::string> indices;
  for (const uint32_t extent : from->extents)
    indices.push_back(fill("i32({}) - {}", {below(extent + 4, want.reach), random_.below(3)}));
  return fill("{}({}[{}] else ({}))", {want.type, from->text, with_commas(indices), literal(from->type)});
}

void Generator::collection() {
  const Want want{any_type(), Reach::Workgroup, 1, {thread_count_}};
  const Want own{want.type, Reach::Thread, 1};
  if (want.type == boolean || random_.percent(50)) return declare(want, fill("tile({})", {expression(own)}));
  declare(want, fill("scan_sum(tile({}), 0)", {is_float(want.type) ? small_integer(own) : expression(own)}));
}

void Generator::scatter() {
  const Shape shape = any_shape();
  const auto to = memory([](const Memory& each) { return each.is_writable; });
  if (!to) return;
  const bool repeats = random_.percent(25);
  const std::string value = settled({to->type, Reach::Workgroup, 2, repeats ? Shape{} : shape});
  const char* op = is_integer(to->type) && !is_manual() && random_.percent(25) ? "+=" : "=";
  between_barriers([&] {
    const std::string place =
        selection(*to, shape, sliced_axes(*to, shape),
                  std::bind_front(repeats ? &Generator::any_indices : &Generator::distinct_indices, this));
    line(fill("{} {} {}", {place, op, value}));
  });
}

void Generator::tile_atomic() {
  const Shape shape = any_shape();
  std::optional<Memory> at =
      memory([](const Memory& each) { return each.is_writable && size_of(each.type) >= 4; });
  const bool is_own = at && random_.percent(70),
             uses_old = is_own && (is_float(at->type) || random_.percent(50));
  if (!is_own) {  // all workgroups share it
    at = Memory{"", random_.one_of({i32, u32, i64, u64, f32, f64}),
                random_.one_of<Shape>({{3}, {40}, {9, 16}})};
    at->text = tensor(at->type, at->extents);
    if (is_float(at->type))
      std::ranges::fill(std::get<runtime::Array>(result_.inputs[at->text]).bytes, std::byte{0});
  }
  const Want want{at->type, Reach::Workgroup, 1, random_.percent(80) ? shape : Shape{}};
  const bool sums_floats = is_float(at->type) && !is_own;
  const std::string value = fresh("v");
  line(fill("let {} = {}", {value, sums_floats ? small_integer(want) : expression(want)}));
  // Atomics may flush subnormals, so other floats are only exchanged.
  const char* op = sums_floats ? random_.one_of({"add", "add", "min", "max"})
                   : uses_old && (is_float(at->type) || random_.percent(25))
                       ? "exchange"
                       : random_.one_of({"add", "add", "min", "max", "and", "or", "xor"});
  between_barriers([&] {
    const std::string place =
        at->extents.size() >= shape.size() && random_.percent(30)
            ? tile_access(*at, shape)
            : selection(
                  *at, shape, sliced_axes(*at, shape),
                  std::bind_front(uses_old ? &Generator::distinct_indices : &Generator::any_indices, this));
    const std::string call = fill("atomic_{}({}, {})", {op, place, value});
    if (!uses_old) return line(call);
    declare({at->type, Reach::Workgroup, 0, shape}, call);
  });
}

}  // namespace heddle::fuzz
