// A generated kernel's launch, parameters and frame. The frame gives every statement these names: `t`, `g`
// and `id`, the flat numbers of the thread, the workgroup and both; `zero`, a parameter that is 0; and `h`, a
// checksum that takes in each value as its scope ends.
#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {
namespace {

constexpr auto kModeNames = std::to_array<std::string_view>(
    {"atomics", "atomic_reductions", "barriers", "divergence", "fake_divergence", "group_divergence",
     "inter_thread_comm", "vectors", "tiles", "views", "stencils", "gathers", "jumps", "waves", "fences",
     "private", "narrow"});

std::string flat_number(const char* index, const char* sizes, const Dim3& counts) {
  if (counts[2] > 1) return fill("({0}.z * {1}.y + {0}.y) * {1}.x + {0}.x", {index, sizes});
  return fill(counts[1] > 1 ? "{0}.y * {1}.x + {0}.x" : "{0}.x", {index, sizes});
}

}  // namespace

std::string fill(std::string_view form, std::initializer_list<Piece> pieces) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const Piece& piece : pieces) arguments.push_back(fmt::string_view(piece.text));
  return fmt::vformat(form, arguments);
}

std::string with_commas(const std::vector<std::string>& items) {
  return fmt::format("{}", fmt::join(items, ", "));
}

std::span<const std::string_view> mode_names() { return kModeNames; }

std::optional<Modes> modes_named(std::span<const std::string> names) {
  if (names.empty()) return std::nullopt;
  Modes modes;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kModeNames, name);
    if (found == kModeNames.end()) {
      throw Error(
          fmt::format("there is no mode '{}'; the choices are {}", name, fmt::join(kModeNames, ", ")));
    }
    modes.insert(static_cast<Mode>(found - kModeNames.begin()));
  }
  return modes;
}

uint64_t kernel_seed(uint64_t campaign_seed, uint64_t index) { return Random(campaign_seed).bits() + index; }

Generated generate(uint64_t seed, const std::optional<Modes>& modes, Neighbours neighbours) {
  return Generator(seed, modes, Loads::InExpressions, neighbours).run();
}

Generator::Generator(uint64_t seed, const std::optional<Modes>& modes, Loads loads, Neighbours neighbours)
    : random_(seed), loads_(loads), neighbours_(neighbours) {
  for (size_t i = 0; i < kModeNames.size(); ++i) {
    const auto mode = static_cast<Mode>(i);
    const bool drawn =
        random_.percent(mode == Mode::Barriers                                                 ? 15
                        : mode == Mode::Tiles || mode == Mode::Gathers || mode == Mode::Narrow ? 20
                                                                                               : 55);
    if (modes ? modes->contains(mode) : drawn) result_.modes.insert(mode);
  }
  if (has(Mode::Gathers)) result_.modes.insert(Mode::Tiles);
}

Scalar Generator::edge_value(Type type) {
  const uint64_t mask = mask_of(type);
  const uint32_t kind = random_.below(10);
  if (kind < 3) return {type, random_.bits() & mask};
  if (kind < 7) {
    const int number = static_cast<int>(random_.below(200)) - 60;
    return is_float(type) ? Scalar::of_float(type, number / 8.0) : Scalar::of_integer(type, number / 3);
  }
  const uint64_t nudge = random_.one_of<uint64_t>({0, 0, 1, mask});
  if (!is_float(type))
    return {type, (random_.one_of<uint64_t>({0, mask / 2 + 1, uint64_t{1} << random_.below(bits_of(type))}) +
                   nudge) &
                      mask};
  const auto landmark = random_.one_of<double>(
      {0, 1, 0.5, INFINITY, NAN, 128, 32768, 0x1p31, 0x1p32, 0x1p63, 0x1p64, 0x1p-14, 0x1p-126});
  return {type, (Scalar::of_float(type, random_.percent(30) ? -landmark : landmark).bits + nudge) & mask};
}

void Generator::choose_launch() {
  if (has(Mode::Tiles) && random_.percent(70)) {
    threads_ = random_.one_of<Dim3>(
        {{64, 1, 1}, {64, 1, 1}, {128, 1, 1}, {32, 2, 1}, {16, 4, 2}, {192, 1, 1}, {256, 1, 1}});
  } else if (neighbours_ == Neighbours::Many && random_.percent(35)) {
    threads_ = random_.one_of<Dim3>({{32, 3, 1}, {16, 5, 1}, {8, 8, 2}, {24, 4, 1}, {1, 70, 1}, {4, 2, 9}});
  } else if (random_.percent(2)) {
    threads_ = {random_.one_of({520U, 1024U}), 1, 1};
  } else if (random_.percent(30)) {
    threads_ = {random_.between(1, 12), random_.between(1, 6), random_.between(1, 2)};
  } else {
    threads_[0] = random_.one_of({1U, 7U, 32U, 33U, 64U, 65U, 96U, 100U, 128U, random_.between(2, 160)});
  }
  thread_count_ = threads_[0] * threads_[1] * threads_[2];
  if (thread_count_ <= 128)
    grid_ = random_.one_of<Dim3>(
        {{1, 1, 1}, {1, 1, 1}, {2, 1, 1}, {2, 1, 1}, {3, 1, 1}, {1, 2, 1}, {1, 1, 2}, {2, 2, 1}});
  if (has(Mode::GroupDivergence) && grid_ == Dim3{1, 1, 1} && thread_count_ <= 256) grid_[0] = 2;
  group_count_ = grid_[0] * grid_[1] * grid_[2];
}

std::string Generator::scalar_parameter(Scalar value) {
  std::string name = fresh("p");
  parameters_.push_back(fill("{}: {}", {name, value.type}));
  result_.inputs[name] = value;
  names_.push_back({name, value.type, Reach::Launch});
  if (is_integer(value.type) && random_.percent(15)) {
    assumptions_.push_back(value.bits % 4 == 0
                               ? name + " % 4 == 0"
                               : fill_any({"{} == {}", "{} <= {}"}, {name, to_string(value)}));
  }
  return name;
}

std::string Generator::extent(uint32_t value) {
  if (random_.percent(50)) return std::to_string(value);
  const Type type = value < 100 ? random_.one_of({i32, i32, i32, u32, i64, u8}) : i32;
  return random_.percent(80) ? scalar_parameter({type, value}) : scalar_parameter({type, value - 1}) + " + 1";
}

std::string Generator::tensor(Type type, const Shape& extents, const std::string& attributes) {
  std::string name = fresh("x");
  parameters_.push_back(
      fmt::format("{}: {}[{}]{}", name, name_of(type), fmt::join(extents, ", "), attributes));
  runtime::Array array = runtime::Array::zeros(type, {extents.begin(), extents.end()});
  for (uint64_t i = 0; i < array.size(); ++i) array.set(i, edge_value(type));
  result_.inputs[name] = std::move(array);
  return name;
}

void Generator::add_scalars() {
  parameters_.emplace_back("zero: i32");
  result_.inputs["zero"] = Scalar{i32, 0};
  for (uint32_t count = random_.percent(3) ? 40 : random_.between(1, 5); count > 0; --count)
    scalar_parameter(edge_value(any_type()));
}

// Tensors that are only read. Their extents and strides may be parameters.
void Generator::add_inputs() {
  for (uint32_t count = random_.between(2, 4); count > 0; --count) {
    Memory input{.type = any_type(), .reach = Reach::Launch};
    const uint32_t rank = random_.one_of({1U, 1U, 2U, 2U, 2U, 3U});
    std::vector<std::string> extents;
    for (uint32_t axis = 0; axis < rank; ++axis) {
      input.extents.push_back(rank == 1   ? random_.one_of({1U, 64U, 100U, 256U})
                              : rank == 2 ? random_.one_of({5U, 8U, 16U, 19U, 32U})
                                          : random_.between(1, 8));
      extents.push_back(extent(input.extents.back()));
    }
    Shape stored = input.extents;
    std::string attributes;
    if (rank == 2 && random_.percent(35)) {
      const size_t inner = random_.below(2);
      stored[inner] += random_.one_of({0U, 3U, 8U});
      attributes = fill(inner == 1 ? " strides({}, 1)" : " strides(1, {})", {extent(stored[inner])});
    }
    const std::string declared = with_commas(extents);
    input.is_dense = attributes.empty() && declared.find('p') == std::string::npos;
    input.alignment = size_of(input.type);
    const bool is_shifted = random_.percent(20);
    if (!is_shifted) attributes += random_.one_of({"", "", " align(16)", " noalias", " align(16) noalias"});

    stored[0] += is_shifted ? 1 : 0;
    input.text = tensor(input.type, stored);
    if (is_shifted) {
      // It begins one element into another tensor, so it has only its natural alignment.
      const std::string base = std::exchange(input.text, fresh("x"));
      result_.inputs[input.text] = runtime::Overlay{base, size_of(input.type)};
      parameters_.emplace_back();
    }
    parameters_.back() = fill("{}: {}[{}]{}", {input.text, input.type, declared, attributes});
    memories_.push_back(std::move(input));
  }
}

void Generator::add_workspaces() {
  const uint32_t all = group_count_ * thread_count_;
  const Type type = any_type();
  own_.push_back({tensor(type, {all, 4}), type, {4}});
  if (is_integer(type) && random_.percent(60)) {
    const Type other = size_of(type) > 1 && random_.percent(50) ? u8 : type;
    own_.push_back({fresh("x"), other, {4 * size_of(type) / size_of(other)}});
    parameters_.push_back(fill("{}: {}[{}, {}]", {own_[1].text, other, all, own_[1].extents[0]}));
    result_.inputs[own_[1].text] = runtime::Overlay{own_[0].text, 0};
  }

  if (!has(Mode::InterThreadComm) && !has(Mode::Atomics) && !has(Mode::Tiles) && !is_manual()) return;
  for (uint32_t count = random_.between(1, 2); count > 0; --count) {
    Memory work{fresh("w"),
                has(Mode::Atomics) && count == 1 ? random_.one_of({i32, u32, i64, u64}) : any_type()};
    work.extents =
        random_.one_of<Shape>({{thread_count_}, {thread_count_ + 5}, {128}, {16, 16}, {12, 20}, {9, 7}});
    work.is_writable = work.is_dense = true;
    work.alignment = size_of(work.type);
    Shape extents{group_count_};
    std::vector<std::string> subscripts{"g"};
    for (const uint32_t length : work.extents) {
      extents.push_back(length);
      subscripts.push_back(fill("0 +: {}", {length}));
    }
    line(fill("view {} = {}[{}]",
              {work.text, tensor(work.type, extents, random_.one_of({"", " align(16)", " noalias"})),
               with_commas(subscripts)}));
    memories_.push_back(std::move(work));
  }
}

Generated Generator::run() {
  choose_launch();
  add_scalars();
  line("let t = " + flat_number("thread", "threads", threads_));
  line("let g = " + flat_number("group", "groups", grid_));
  line(fill("let id = g * {} + t", {thread_count_}));
  line("var h: u32 = SEED");
  add_inputs();
  add_workspaces();
  if (neighbours_ == Neighbours::Many) {
    for (uint32_t count = random_.between(1, 3); count > 0; --count) add_field();
  }
  if (has(Mode::InterThreadComm) || has(Mode::Atomics) || is_manual()) shared_buffer();

  const size_t outer = names_.size();
  const uint32_t wanted = result_.statements + random_.between(15, 60);
  while (result_.statements < wanted) statement();
  if (!fields_.empty()) neighbours();
  if (random_.percent(thread_count_ > 512 ? 80 : 2)) crowd_registers();
  if (has(Mode::Tiles) && random_.percent(25)) tile_in_place();
  if (has(Mode::Tiles) && thread_count_ % 64 == 0 && random_.percent(30)) product_loop();
  if (has(Mode::Narrow) && thread_count_ % 64 == 0 && random_.percent(50)) narrow_product_loop();
  for (size_t i = outer; i < names_.size(); ++i) observe(Name(names_[i]));
  store_checksum();
  if (has(Mode::Jumps) && has(Mode::Divergence) && random_.percent(50)) part_ways();

  const std::string grid = fill("{}, {}, {}", {extent(grid_[0]), grid_[1], grid_[2]});
  result_.text = fmt::format("kernel fuzzed<SEED = {}>({})\n    grid({}) threads({}){} {{\n",
                             random_.below(100), with_commas(parameters_), grid, fmt::join(threads_, ", "),
                             is_manual() ? " sync(manual)" : "");
  for (const std::string& assumption : assumptions_) result_.text += fill("  assume {}\n", {assumption});
  result_.text += body_ + "}\n";
  return std::move(result_);
}

}  // namespace heddle::fuzz
