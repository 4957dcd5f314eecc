// Random definitions and control flow. Every loop makes a few trips at most, and a variable that the tile
// statements may use is assigned only where all threads go the same way.
#include <algorithm>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {
namespace {

constexpr uint32_t kDeepestNesting = 5;
constexpr uint32_t kMostTrips = 16;  // of all the loops around a statement, before the last

}  // namespace

void Generator::line(const std::string& text) {
  body_.append(2 * nesting_ + 2, ' ').append(text).push_back('\n');
  if (text[0] != '}') ++result_.statements;
}

void Generator::block(const std::string& opening, Reach control, const std::function<void()>& write,
                      const std::string& closing) {
  line(opening + " {");
  const size_t names = names_.size();
  const size_t memories = memories_.size();
  const Reach outer = std::exchange(control_, std::max(control_, control));
  ++nesting_;
  write();
  for (size_t i = names; i < names_.size(); ++i) observe(Name(names_[i]));
  --nesting_;
  control_ = outer;
  names_.resize(names);
  memories_.resize(memories);
  if (!closing.empty()) line(closing);
}

void Generator::observe(const Name& name) {
  if (random_.percent(15)) return;
  std::string bits = bits_of_value(name.text, name.type);
  if (!name.shape.empty()) {
    std::vector<std::string> reshape{fill("iota({})", {element_count(name.shape)})};
    for (const uint32_t extent : name.shape) reshape.push_back(std::to_string(extent));
    bits = fill("reduce_sum({} * u32(reshape({}) * 2 + 1))", {bits, with_commas(reshape)});
  }
  line("h = h * 31 + " + bits);
}

void Generator::statements(uint32_t count) {
  for (; count > 0; --count) statement();
}

void Generator::statement() {
  const bool may_nest = nesting_ < kDeepestNesting;
  const bool may_loop = may_nest && trips_ <= kMostTrips;
  const bool together = control_ <= Reach::Workgroup;
  const bool tiles = has(Mode::Tiles) && together && trips_ <= kMostTrips;
  const bool talks = has(Mode::InterThreadComm) || is_manual();
  const auto when = [](bool possible, uint32_t weight) { return possible ? weight : 0; };
  const std::array choices{
      Choice{20, &Generator::definition},
      Choice{20, &Generator::assignment},
      Choice{2, &Generator::swap_variables},
      Choice{6, &Generator::own_store},
      Choice{when(loads_ == Loads::Apart, 20), &Generator::lone_load},
      Choice{1, &Generator::assertion},
      Choice{when(trips_ == 1, 1), &Generator::inexact},
      Choice{when(may_nest, 14 - 2 * nesting_), &Generator::branch},
      Choice{when(may_loop, 6), &Generator::counted_loop},
      Choice{when(may_loop, 3), &Generator::open_loop},
      Choice{when(talks && together, 2), &Generator::shared_buffer},
      Choice{when(talks && may_write_shared(), 16), &Generator::exchange},
      Choice{when(has(Mode::Views), 7), &Generator::view},
      Choice{when(has(Mode::Atomics) && may_write_shared(), 6), &Generator::atomic},
      Choice{when(has(Mode::AtomicReductions), 3), &Generator::atomic_reduction},
      Choice{when(has(Mode::Vectors), 3), &Generator::vector_access},
      Choice{when(has(Mode::Stencils), 3), &Generator::stencil},
      Choice{when(!fields_.empty(), 10), &Generator::neighbours},
      Choice{when(has(Mode::Jumps) && may_nest, loop_control_ ? 25 : 2), &Generator::jump},
      Choice{when(has(Mode::Waves), 6), &Generator::wave_operation},
      Choice{when(has(Mode::Private), 2), &Generator::private_array},
      Choice{when(has(Mode::Fences) && together && nesting_ == 0, 3), &Generator::handover},
      Choice{when(has(Mode::Narrow) && loads_ == Loads::InExpressions, 4), &Generator::narrow_access},
      Choice{when(has(Mode::Narrow) && tiles && nesting_ == 0, 4), &Generator::narrow_store},
      Choice{when(tiles, 12), &Generator::tile_definition},
      Choice{when(tiles, 8), &Generator::tile_store},
      Choice{when(tiles && has(Mode::Gathers), 4), &Generator::collection},
      Choice{when(tiles && has(Mode::Gathers), 6), &Generator::scatter},
      Choice{when(tiles && has(Mode::Gathers), 5), &Generator::tile_atomic},
      Choice{when(tiles && may_loop && thread_count_ % 64 == 0, 3), &Generator::tile_accumulation},
  };
  uint32_t total = 0;
  for (const Choice& choice : choices) total += choice.weight;
  uint32_t drawn = random_.below(total);
  for (const Choice& choice : choices) {
    if (drawn < choice.weight) return (this->*choice.action)();
    drawn -= choice.weight;
  }
}

Reach Generator::any_reach() {
  return random_.one_of({Reach::Launch, Reach::Workgroup, Reach::Workgroup, Reach::Thread, Reach::Thread,
                         Reach::Thread, Reach::Thread});
}

Reach Generator::control_reach() {
  return has(Mode::Divergence) && random_.percent(60)
             ? Reach::Thread
             : random_.one_of({Reach::Launch, Reach::Workgroup, Reach::Workgroup});
}

std::string Generator::decision(Reach reach) {
  if (reach == Reach::Thread && random_.percent(45)) {
    return fill_any({"t < {0}", "t >= {0}", "t != {0}", "t % 3 != 1", "(t & 32) == 0", "t < 64"},
                    {random_.between(0, thread_count_)});
  }
  return expression({boolean, reach, 2});
}

void Generator::declare(const Want& want, const std::string& value) {
  Name name{fresh("v"), want.type, want.reach, want.shape, random_.percent(55)};
  if (name.is_variable) name.reach = std::max({name.reach, Reach::Workgroup, control_});
  const bool states_type = want.shape.empty() && random_.percent(20);
  line(fill("{} {}{} = {}", {name.is_variable ? "var" : "let", name.text,
                             states_type ? fill(": {}", {want.type}) : "", value}));
  names_.push_back(std::move(name));
}

void Generator::definition() {
  const Want want{any_type(), any_reach(), static_cast<int>(random_.between(1, 3))};
  // Elsewhere a reduction might stand on the lazy side of a condition that differs between threads.
  allows_tiles_ = want.reach == Reach::Workgroup;
  const std::string value = expression(want);
  allows_tiles_ = false;
  declare(want, value);
}

void Generator::assignment() {
  std::vector<Name> variables;
  std::ranges::copy_if(names_, std::back_inserter(variables),
                       [&](const Name& name) { return name.is_variable && name.reach >= control_; });
  if (variables.empty()) return definition();
  const Name name = random_.one_of(variables);
  const Want want{name.type, name.reach, 2, name.shape};
  if (name.type == boolean || random_.percent(45))
    return line(fill("{} = {}", {name.text, expression(want)}));
  if (is_float(name.type))
    return line(fill("{} {} {}", {name.text, random_.one_of({"+=", "-=", "/="}), second(want)}));
  if (random_.percent(10))
    return line(fill("{} {} {}", {name.text, random_.one_of({"/=", "%="}), divisor(want)}));
  line(fill("{} {} {}",
            {name.text, random_.one_of({"+=", "+=", "-=", "*=", "^=", "^=", "|=", "&=", "<<=", ">>="}),
             expression(want)}));
}

// An old value that outlives its variable's next assignment catches a copy that was wrongly left out.
void Generator::swap_variables() {
  std::vector<Name> variables;
  std::ranges::copy_if(names_, std::back_inserter(variables),
                       [](const Name& name) { return name.is_variable && name.reach == Reach::Thread; });
  if (variables.empty()) return definition();
  const Name a = random_.one_of(variables);
  const Name b = random_.one_of(variables);
  const std::string old = fresh("v");
  line(fill("let {} = {}", {old, a.text}));
  line(fill("{} = {}({})", {a.text, a.type, b.text}));
  line(fill("{} = {}({})", {b.text, b.type, old}));
  names_.push_back({old, a.type});
}

void Generator::branch() {
  const bool is_fake = has(Mode::FakeDivergence) && random_.percent(30);
  const Reach reach = is_fake ? Reach::Thread : control_reach();
  const auto body = [this] { statements(random_.between(1, 4)); };
  const std::string test =
      is_fake ? random_.one_of({"t * zero == 0", "t + zero >= 0", "id < zero", "(t & zero) != 0"})
              : decision(reach);
  block("if " + test, reach, body, "");
  if (random_.percent(15)) block("} else if " + decision(reach), reach, body, "");
  if (random_.percent(40)) block("} else", reach, body, "");
  line("}");
}

void Generator::counted_loop() {
  const Reach reach = control_reach();
  const Type type = random_.percent(65) ? i32 : integer_type();
  const auto few = [&] {
    return random_.percent(45) ? std::to_string(random_.between(0, 4))
                               : fill("({} & 3)", {expression({type, reach, 1})});
  };
  const bool from_zero = random_.percent(55);
  const std::string begin = from_zero ? fill("{}(0)", {type}) : fresh("v");
  if (!from_zero)
    line(fill("let {} = {}", {begin, expression({type, random_.percent(50) ? reach : Reach::Launch, 1})}));

  // An end that wraps is below the beginning, and the loop does not run.
  const std::string counter = fresh("i");
  std::string opening = fill("for {0} in {1}..{1} + {2}", {counter, begin, few()});
  if (random_.percent(30))
    opening += fill(" step {}", {random_.percent(85) ? few() + " + 1" : std::to_string(mask_of(type) / 2)});
  if (random_.percent(25) && nesting_ < 3) opening += fill(" unroll {}", {random_.between(2, 4)});
  trips_ *= 4;
  loop_block(opening, reach, [&] {
    names_.push_back({counter, type, std::max(reach, Reach::Workgroup)});
    statements(random_.between(1, 4));
  });
  trips_ /= 4;
}

void Generator::open_loop() {
  const Reach reach = control_reach();
  const std::string counter = fresh("i");
  line(fill("var {} = 0", {counter}));
  std::string test =
      fill("{} < {}", {counter, random_.percent(30) ? "3" : fill("({} & 3)", {expression({i32, reach, 1})})});
  if (random_.percent(20)) test += " && " + decision(reach);
  const auto body = [&] {
    if (has(Mode::Jumps)) line(counter + " += 1");  // where no `continue` skips it
    statements(random_.between(1, 3));
    if (!has(Mode::Jumps)) line(counter + " += 1");
  };
  trips_ *= 4;
  names_.push_back({counter, i32, std::max({reach, control_, Reach::Workgroup})});
  if (random_.percent(60)) {
    loop_block("while " + test, reach, body);
  } else {
    loop_block("do", reach, body, "} while " + test);
  }
  trips_ /= 4;
}

void Generator::assertion() {
  line(fill("assert t + zero < {} || {}", {thread_count_, expression({boolean, Reach::Thread, 1})}));
}

// The result goes to a tensor of its own, and steers nothing. Adding 2 keeps the largest value well above the
// error.
void Generator::inexact() {
  const Type type = random_.one_of({f16, bf16, f32, f32, f64});
  const std::string target = tensor(type, {group_count_ * thread_count_});
  auto& array = std::get<runtime::Array>(result_.inputs[target]);
  std::ranges::fill(array.bytes, std::byte{0});
  result_.tolerances[target] = type == f64 ? 1e-13 : type == f32 ? 1e-5 : type == f16 ? 4e-3 : 3e-2;
  const char* form =
      random_.one_of({"exp({})", "exp2({})", "sin({} * 8.0)", "cos({} * 8.0)", "tanh({})", "erf({})",
                      "log1p(abs({}))", "log(abs({}) + 0.5)", "log2(abs({}) + 0.5)", "rsqrt(abs({}) + 0.5)"});
  const std::string operand = fill("min(max({}, -2.0), 2.0)", {expression({type, Reach::Thread, 1})});
  line(fill("{}[id] = {} + 2.0", {target, fill(form, {operand})}));
}

// More values than there are registers stay alive across a loop, in each thread or in each wave.
void Generator::crowd_registers() {
  const Reach reach = random_.percent(thread_count_ > 512 ? 80 : 30) ? Reach::Thread : Reach::Workgroup;
  const uint32_t count = reach == Reach::Thread && thread_count_ <= 512 ? 270 : 70;
  std::string last = fill("u64({})", {reach == Reach::Thread ? "h" : "zero + g"});
  std::vector<Name> crowd;
  for (uint32_t i = 0; i < count; ++i) {
    crowd.push_back({fresh("v"), random_.percent(90) ? u64 : u32, reach, {}, true});
    line(fill("var {} = {}(({} ^ {}) * 3 + {})",
              {crowd.back().text, crowd.back().type, last, random_.below(1 << 30), i}));
    last = crowd.back().text;
  }
  block(fill("for {} in 0..zero + 2", {fresh("i")}), Reach::Workgroup, [&] {
    for (const Name& name : crowd)
      line(fill("{} += {}({}) >> 1", {name.text, name.type, random_.one_of(crowd).text}));
    statements(3);
  });
  names_.insert(names_.end(), crowd.begin(), crowd.end());
}

}  // namespace heddle::fuzz
