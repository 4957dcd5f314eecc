// Random memory accesses that give one result in any order. Any thread may read any element of its
// workgroup's memory. The threads of one store write different elements, and atomics collide only where they
// commute and nobody sees their old values. Lockstep orders the rest; under sync(manual), a barrier stands on
// each side of a write.
#include <algorithm>
#include <numeric>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {
namespace {

constexpr uint32_t kMostSharedBytes = 20'000;

uint32_t count_of(const Memory& memory) { return static_cast<uint32_t>(element_count(memory.extents)); }

}  // namespace

std::optional<Memory> Generator::memory(const std::function<bool(const Memory&)>& fits) {
  std::vector<Memory> fitting;
  for (const Memory& each : memories_) {
    if (fits(each)) fitting.insert(fitting.end(), each.is_writable ? 2 : 1, each);
  }
  if (fitting.empty()) return std::nullopt;
  return random_.one_of(fitting);
}

std::string Generator::any_element(const Memory& memory, Reach reach) {
  std::vector<std::string> indices;
  indices.reserve(memory.extents.size());
  for (const uint32_t extent : memory.extents) indices.push_back(below(extent, reach));
  return fill("{}[{}]", {memory.text, with_commas(indices)});
}

std::string Generator::element_at(const Memory& memory, const std::string& flat) {
  std::vector<std::string> indices;
  uint32_t step = count_of(memory);
  for (const uint32_t extent : memory.extents) {
    step /= extent;
    std::string index = step == 1 ? flat : fill("({}) / {}", {flat, step});
    indices.push_back(indices.empty() ? index : fill("({}) % {}", {index, extent}));
  }
  return fill("{}[{}]", {memory.text, with_commas(indices)});
}

// Gives each thread an element that no other gets, leaving out the threads for which there is none.
void Generator::with_own_element(const Memory& memory, const std::function<void(const std::string&)>& write) {
  const uint32_t count = count_of(memory);
  uint32_t factor = random_.one_of({1U, 1U, 3U, 7U});
  if (std::gcd(factor, count) != 1) factor = 1;
  const std::string shift = random_.percent(50) ? std::to_string(random_.below(count))
                                                : fill("i32({})", {below(count, Reach::Workgroup)});
  const char* form = random_.one_of(
      {"t", "t", "{1} - 1 - t", "(t * {2} + {0}) % {1}", count % 64 == 0 ? "t ^ 33" : "(t + {0}) % {1}"});
  const std::string element = element_at(memory, fill(form, {shift, count, factor}));
  if (thread_count_ <= count) return write(element);
  block(fill("if t < {}", {count}), Reach::Thread, [&] { write(element); });
}

void Generator::between_barriers(const std::function<void()>& write) {
  if (!is_manual()) return write();
  // What is being written must not be read meanwhile.
  std::vector<Memory> all = memories_;
  std::erase_if(memories_, [](const Memory& each) { return each.is_writable; });
  line("barrier");
  write();
  line("barrier");
  memories_ = std::move(all);
}

// A value that may read memory, for use between barriers.
std::string Generator::settled(const Want& want) {
  std::string value = expression(want);
  if (!is_manual()) return value;
  std::string name = fresh("v");
  line(fill("let {} = {}", {name, value}));
  return name;
}

void Generator::shared_buffer() {
  Memory shared{fresh("s"), has(Mode::Atomics) && random_.percent(50)
                                ? random_.one_of({i32, u32, i64, u64, f32, f64})
                                : any_type()};
  shared.extents = random_.one_of<Shape>({{thread_count_},
                                          {thread_count_},
                                          {thread_count_ + 3},
                                          {2, thread_count_},
                                          {64},
                                          {128},
                                          {8, 16},
                                          {5, 9},
                                          {2, 4, 8}});
  shared.is_writable = shared.is_dense = true;
  shared.alignment = size_of(shared.type);
  const uint32_t bytes = count_of(shared) * size_of(shared.type);
  if (shared_bytes_ + bytes * trips_ > kMostSharedBytes) return;
  shared_bytes_ += bytes * trips_;

  std::vector<std::string> extents;
  for (const uint32_t extent : shared.extents) extents.push_back(std::to_string(extent));
  between_barriers([&] {
    line(fill("shared {}: {}[{}]", {shared.text, shared.type, with_commas(extents)}));
    const std::string i = fresh("i");
    const std::string value = expression({shared.type, Reach::Thread, 1});
    if (shared.extents == Shape{thread_count_}) return line(fill("{}[t] = {}", {shared.text, value}));
    line(fill("for {0} in t..{1} step {2} {{ {3} = {0} % 5 == 0 ? {4}({0}) : {5} }}",
              {i, count_of(shared), thread_count_, element_at(shared, i), shared.type, value}));
  });
  memories_.push_back(std::move(shared));
}

void Generator::view() {
  const Memory parent = memory([](const Memory&) { return true; }).value_or(Memory{});
  Memory child = parent;
  child.text = fresh("w");
  const uint32_t count = count_of(parent);
  const Type other = integer_type();
  const uint32_t row_bytes = parent.extents.back() * size_of(parent.type);
  const uint32_t kind = random_.below(10);
  if (kind < 2 && parent.extents.size() > 1) {
    std::swap(child.extents.back(), child.extents[child.extents.size() - 2]);
    child.is_dense = false;
    line(fill("view {} = transpose({})", {child.text, parent.text}));
  } else if (kind < 4 && parent.is_dense) {
    const uint32_t rows = std::gcd(count, random_.one_of({2U, 4U, 6U, 16U, 35U}));
    child.extents = rows == 1 ? Shape{count} : Shape{rows, count / rows};
    line(fill(rows == 1 ? "view {0} = reshape({1}, {3})" : "view {} = reshape({}, {}, {})",
              {child.text, parent.text, rows, count / rows}));
  } else if (kind < 6 && parent.is_dense && is_integer(parent.type) && size_of(other) <= parent.alignment &&
             row_bytes % size_of(other) == 0) {
    child.type = other;
    child.extents.back() = row_bytes / size_of(other);
    line(fill("view {} = reinterpret({}, {})", {child.text, parent.text, other}));
  } else {
    // A view that differs between threads could give two of them one element, so it is only read.
    const Reach reach = is_manual() && parent.is_writable ? Reach::Workgroup : any_reach();
    std::vector<std::string> subscripts;
    child.extents.clear();
    for (size_t axis = 0; axis < parent.extents.size(); ++axis) {
      const uint32_t extent = parent.extents[axis];
      const bool drops = (axis + 1 < parent.extents.size() || !child.extents.empty()) && random_.percent(30);
      const uint32_t length = drops                 ? 1
                              : random_.percent(40) ? extent
                                                    : random_.between((extent + 1) / 2, extent);
      subscripts.push_back(fill(drops ? "{}" : "({}) +: {}", {below(extent - length + 1, reach), length}));
      if (!drops) child.extents.push_back(length);
    }
    child.is_dense = parent.is_dense && parent.extents.size() == 1;
    child.alignment = size_of(parent.type);
    child.reach = std::max(parent.reach, reach);
    child.is_writable = parent.is_writable && child.reach < Reach::Thread;
    line(fill("view {} = {}[{}]", {child.text, parent.text, with_commas(subscripts)}));
  }
  memories_.push_back(std::move(child));
}

void Generator::exchange() {
  const auto to = memory([](const Memory& each) { return each.is_writable; });
  if (!to) return;
  const Want want{to->type, Reach::Thread, static_cast<int>(random_.between(0, 2))};
  const std::string value =
      random_.percent(25) && !is_manual() ? any_element(*to, Reach::Thread) : settled(want);
  const char* op = is_integer(to->type) ? random_.one_of({"=", "=", "+=", "^="}) : "=";
  between_barriers([&] {
    if (random_.percent(90))
      return with_own_element(
          *to, [&](const std::string& element) { line(fill("{} {} {}", {element, op, value})); });
    line(fill("if t == {} {{ {} = {} }}",
              {random_.below(thread_count_), any_element(*to, Reach::Thread), value}));
  });
}

void Generator::lone_load() {
  const auto from = memory([](const Memory&) { return true; });
  if (from) observe({any_element(*from, Reach::Thread), from->type});
}

void Generator::own_store() {
  const Memory own = random_.one_of(own_);
  const std::string statement = fill("{}[id, {}] = {}", {own.text, below(own.extents[0], Reach::Thread),
                                                         expression({own.type, Reach::Thread, 2})});
  line(random_.percent(90) ? statement : fill("independent {{ {} }}", {statement}));
}

void Generator::atomic() {
  const auto at = memory([](const Memory& each) { return each.is_writable && size_of(each.type) >= 4; });
  if (!at) return;
  const std::string value = settled({at->type, Reach::Thread, 1});
  const char* op = random_.one_of({"add", "add", "min", "max", "and", "or", "xor"});
  const uint32_t kind = random_.below(10);
  between_barriers([&] {
    if (kind < 4 && !is_float(at->type))
      return line(fill("atomic_{}({}, {})", {op, any_element(*at, Reach::Thread), value}));
    if (kind < 6 && !is_float(at->type)) {
      // Which thread draws the number varies, but not whether one does.
      const std::string total = tensor(u32, {1});
      const std::string counter = any_element(*at, Reach::Launch);
      return line(fill("if (atomic_add({}, 1) & 3) == 1 {{ atomic_add({}[0], 5) }}", {counter, total}));
    }
    with_own_element(*at, [&](const std::string& element) {
      // Atomics may flush subnormals, so floats are only exchanged.
      const std::string old = fresh("v");
      if (random_.percent(20)) {
        // A NaN's bits must not decide.
        line(fill("let {0} = atomic_cas({1}, t % 3 == 0 || {1} != {1} ? 1 : {1}, {2})",
                  {old, element, value}));
      } else {
        line(fill("let {} = atomic_{}({}, {})",
                  {old, is_float(at->type) || random_.percent(25) ? "exchange" : op, element, value}));
      }
      names_.push_back({old, at->type});
    });
  });
}

void Generator::atomic_reduction() {
  const Type type = random_.one_of({i32, u32, i64, u64, f32, f64});
  const uint32_t length = random_.one_of({1U, 3U, 40U});
  const std::string total = tensor(type, {length});
  const Want want{type, any_reach(), 1};
  if (!is_float(type)) {
    return line(fill("atomic_{}({}[{}], {})", {random_.one_of({"add", "min", "max", "and", "or", "xor"}),
                                               total, below(length, any_reach()), expression(want)}));
  }
  std::ranges::fill(std::get<runtime::Array>(result_.inputs[total]).bytes, std::byte{0});
  line(fill("atomic_{}({}[{}], {})", {random_.one_of({"add", "add", "min", "max"}), total,
                                      below(length, any_reach()), small_integer(want)}));
}

void Generator::vector_access() {
  const Type type = random_.one_of({u8, u16, i32, u32, u32, u64});
  const uint32_t count = size_of(type) == 8 ? 2 : random_.one_of({2U, 4U});
  const std::string rows = tensor(type, {group_count_ * thread_count_, 2 * count}, " align(16)");
  std::vector<std::string> loaded(count);
  for (std::string& name : loaded) name = fresh("v");
  const auto guard = [&] { return random_.percent(50) ? " when " + decision(any_reach()) : ""; };
  line(fill("let {} = load({}[id, {}], {}){}",
            {with_commas(loaded), rows, count * random_.below(2), type, guard()}));
  for (const std::string& name : loaded) names_.push_back({name, type});
  std::ranges::rotate(loaded, loaded.begin() + random_.below(count));
  for (std::string& value : loaded) {
    if (random_.percent(50)) value = expression({type, Reach::Thread, 1});
  }
  line(fill("store({}[id, {}], {}){}", {rows, count * random_.below(2), with_commas(loaded), guard()}));
}

void Generator::stencil() {
  const auto from =
      memory([](const Memory& each) { return each.extents.back() > 4 && is_integer(each.type); });
  if (!from) return;
  std::string row;
  for (size_t axis = 0; axis + 1 < from->extents.size(); ++axis)
    row += below(from->extents[axis], Reach::Workgroup) + ", ";
  const int radius = static_cast<int>(random_.between(1, 2));
  std::string sum = "h";
  for (int offset = -radius; offset <= radius; ++offset) {
    if (random_.percent(85))
      sum += fill(" + u32({}[{}thread.x + {}]) * {}", {from->text, row, offset, random_.between(1, 9)});
  }
  line(fill("if thread.x >= {} && thread.x < {} {{ h = {} }}", {radius, from->extents.back() - radius, sum}));
}

}  // namespace heddle::fuzz
