// Jumps, wave operations, private arrays, and work that is handed between workgroups.
#include <algorithm>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {

void Generator::loop_block(const std::string& opening, Reach control, const std::function<void()>& write,
                           const std::string& closing) {
  const auto outer = std::exchange(loop_control_, std::max({control_, control, Reach::Workgroup}));
  block(opening, control, write, closing);
  loop_control_ = outer;
}

// Threads may part at a jump only where all that it skips was written for threads that have parted.
void Generator::jump() {
  const bool returns = !loop_control_ || random_.percent(15);
  const Reach allowed = returns ? kernel_control_ : *loop_control_;
  if (control_ > allowed) return definition();
  const Reach reach = std::min(allowed, random_.percent(70) ? Reach::Thread : Reach::Workgroup);
  // A return that all threads take would mostly leave nothing to test.
  const std::string test = returns && reach != Reach::Thread
                               ? fill("g == {} && {}", {random_.between(1, 3), decision(reach)})
                               : decision(reach);
  const auto leave = [&] {
    if (random_.percent(40)) statements(random_.between(1, 2));
    if (returns) store_checksum();
    line(returns ? "return" : random_.one_of({"break", "continue"}));
  };
  const auto stay = [&] { statements(random_.between(0, 2)); };
  const uint32_t kind = random_.below(10);
  if (kind < 6) return block("if " + test, reach, leave);
  if (kind < 8) {
    block("if " + test, reach, leave, "");
    return block("} else", reach, stay);
  }
  block(fill("if !({})", {test}), reach, stay, "");
  block("} else", reach, leave);
}

void Generator::store_checksum() { line(fill("{}[id] = h", {tensor(u32, {group_count_ * thread_count_})})); }

void Generator::part_ways() {
  std::erase_if(names_, [](const Name& name) { return !name.shape.empty(); });
  const size_t outer = names_.size();
  control_ = kernel_control_ = Reach::Thread;
  for (uint32_t count = random_.between(1, 3); count > 0; --count) {
    jump();
    statements(random_.between(1, 4));
  }
  for (size_t i = outer; i < names_.size(); ++i) observe(Name(names_[i]));
  store_checksum();
}

// A shuffle's source is a lane that a ballot has shown to be active.
void Generator::wave_operation() {
  const uint32_t kind = random_.below(10);
  const Want want{kind < 6 ? number_type() : any_type(), Reach::Thread, 1};
  const std::string value =
      expression(want.type == boolean || random_.percent(90) ? want : Want{want.type, any_reach(), 1});
  if (kind < 6) {
    return declare(want, fill("wave_{}{}({})", {random_.one_of({"", "scan_"}),
                                                random_.one_of({"sum", "sum", "min", "max"}), value}));
  }
  if (kind < 7) return declare(want.as(u64), fill("wave_ballot({})", {decision(any_reach())}));
  const std::string source = fresh("v"), moved = fresh("v");
  line(fill("let {} = {}",
            {source, fill_any({"lane() ^ {0}", "(lane() + {0}) % lanes()", "{0}", "lanes() - {0}"},
                              {random_.one_of({1, 2, 3, 8, 15, 16, 21})})}));
  line(fill("let {} = wave_shuffle({}, {}{})", {moved, value, source, random_.one_of({"", "", " - 64"})}));
  declare(want, fill("(wave_ballot(true) >> {} & 1) == 1 ? {} : {}(lane())", {source, moved, want.type}));
}

void Generator::private_array() {
  const Want want{any_type(), Reach::Thread, 1};
  const uint32_t length = random_.one_of({1U, 3U, 4U, 9U});
  const std::string array = fresh("a"), counter = fresh("i");
  const bool in_registers = random_.percent(50);
  const auto element = [&] {
    return fill("{}[{}]",
                {array, in_registers ? Piece(random_.below(length)) : Piece(below(length, any_reach()))});
  };
  line(fill("private {}: {}[{}]", {array, want.type, length}));
  line(fill("for {0} in 0..{1} {{ {2}[{0}] = {0} == 1 ? {3} : {4}({0} + t) }}",
            {counter, length, array, expression(want), want.type}));
  for (uint32_t count = random_.between(1, 3); count > 0; --count) {
    line(fill("if {} {{ {} = {} }}", {decision(any_reach()), element(), expression(want)}));
    declare(want, element());
  }
}

// Whichever workgroup draws the last ticket reads what all have written. Should one have returned, none does.
void Generator::handover() {
  const Type type = any_type();
  const uint32_t all = group_count_ * thread_count_;
  const std::string parts = tensor(type, {all}), copy = tensor(type, {all}), drawn = tensor(u32, {1});
  std::ranges::fill(std::get<runtime::Array>(result_.inputs[drawn]).bytes, std::byte{0});
  const std::string ticket = fresh("s"), counter = fresh("i");
  line(fill("{}[id] = {}", {parts, expression({type, Reach::Thread, 1})}));
  line("fence");
  line(fill("shared {}: u32[1]", {ticket}));
  line(fill("if t == {} {{ {}[0] = atomic_add({}[0], 1) }}", {random_.below(thread_count_), ticket, drawn}));
  if (is_manual()) line("barrier");
  block(fill("if {}[0] == {}", {ticket, group_count_ - 1}), Reach::Workgroup, [&] {
    line("fence");
    const std::string source = fill_any({"{0}", "{1} - {0}", "0", "{1}"}, {counter, all - 1});
    line(fill("for {0} in t..{1} step {2} {{ {3}[{0}] = {4}[{5}] }}",
              {counter, all, thread_count_, copy, parts, source}));
  });
}

}  // namespace heddle::fuzz
