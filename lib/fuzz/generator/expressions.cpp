// Random expressions whose value the language fixes exactly. No divisor is 0. A float product never meets a
// sum unless the product is exact, since the two may be fused. A NaN's bits are never looked at.
#include <algorithm>
#include <cmath>

#include "fuzz/generator/generator.hpp"

namespace heddle::fuzz {

Type Generator::integer_type() {
  return random_.one_of({i8, u8, i16, u16, i32, i32, i32, i32, u32, u32, u32, i64, u64});
}
Type Generator::number_type() {
  return random_.percent(70) ? integer_type() : random_.one_of({f16, bf16, f32, f32, f32, f64});
}
Type Generator::any_type() { return random_.percent(7) ? boolean : number_type(); }

std::string Generator::literal(Type type) {
  const Scalar value = edge_value(type);
  if (!is_float(type)) return to_string(value);
  const double number = value.as_float();
  if (std::isnan(number)) return "nan";
  std::string text = to_string(Scalar::of_float(f64, number));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string Generator::built_in(Reach reach) {
  if (reach == Reach::Thread) return random_.one_of({"t", "t", "id", "thread.x", "thread.y", "thread.z"});
  if (reach == Reach::Workgroup && has(Mode::GroupDivergence))
    return random_.one_of({"g", "g", "group.x", "group.y", "group.z"});
  return random_.one_of({"zero", "groups.x", "groups.y", "threads.x"});
}

std::string Generator::leaf(const Want& want) {
  if (!want.shape.empty()) return tile_leaf(want);
  const auto converted = [&](const std::string& text, Type type) {
    return type == want.type ? text : fill("{}({})", {want.type, text});
  };
  if (has(Mode::Gathers) && want.reach != Reach::Launch && indirections_ < 2 && random_.percent(12)) {
    if (const std::optional<std::string> element = lone_element(want)) return *element;
  }
  const uint32_t kind = random_.below(100);
  if (kind < 6) return fill("{}({})", {want.type, literal(want.type)});
  if (kind < 18) return converted(built_in(want.reach), i32);
  const bool may_load = loads_ == Loads::InExpressions;
  if (may_load && kind < 24 && want.reach == Reach::Thread) {
    const Memory own = random_.one_of(own_);
    return converted(fill("{}[id, {}]", {own.text, random_.below(own.extents[0])}), own.type);
  }
  if (may_load && kind < 50 && want.reach != Reach::Launch && indirections_ < 2) {
    if (const auto from = memory([&](const Memory& m) { return m.reach <= want.reach; })) {
      return converted(any_element(*from, want.reach), from->type);
    }
  }
  // Of a few tries, the first of the right type, and later names more often than earlier ones.
  const Name* best = nullptr;
  for (int tries = 0; tries < 6 && (best == nullptr || best->type != want.type); ++tries) {
    const Name& name = names_[std::max({random_.below(names_.size()), random_.below(names_.size())})];
    if (name.shape.empty() && name.reach <= want.reach) best = &name;
  }
  return best != nullptr ? converted(best->text, best->type) : converted(built_in(want.reach), i32);
}

std::string Generator::expression(Want want) {
  if (want.depth <= 0 || random_.percent(12)) return leaf(want);
  --want.depth;
  const uint32_t kind = random_.below(100);
  if (kind < 8) return fill("({} ? {} : {})", {expression(want.as(boolean)), expression(want), second(want)});
  if (kind < 22) return conversion(want);
  if (kind < 50 && !want.shape.empty()) return rearranged(want);
  if (kind < 26 && has(Mode::Tiles) && want.reach == Reach::Workgroup && control_ <= Reach::Workgroup &&
      allows_tiles_ && indirections_ == 0)
    return reduction(want);
  if (want.type == boolean) return condition(want);
  return is_float(want.type) ? real(want) : integer(want);
}

// A right operand: it may be a bare literal, and beside a tile anything that broadcasts.
std::string Generator::second(const Want& want) {
  if (random_.percent(22)) return literal(want.type);
  Shape shape = want.shape;
  if (!shape.empty() && random_.percent(25)) shape[random_.below(shape.size())] = 1;
  if (!shape.empty() && random_.percent(25)) shape.erase(shape.begin());
  return expression(want.shaped(shape));
}

std::string Generator::conversion(const Want& want) {
  const Type bits = unsigned_of(want.type);
  // No launcher works in the narrow formats.
  if (has(Mode::Narrow) && want.reach != Reach::Launch && random_.percent(30))
    return fill("{}({}({}))", {want.type, narrow_type(), expression(want.as(any_type()))});
  if (want.type == boolean || random_.percent(80))
    return fill("{}({})", {want.type, expression(want.as(any_type()))});
  if (is_float(want.type) || size_of(bits) == 1)
    return fill("reinterpret({}, {})", {expression(want.as(bits)), want.type});
  const Type from = bits == u16 ? random_.one_of({f16, bf16}) : bits == u32 ? f32 : f64;
  return fill("reinterpret(max({}, -inf), {})", {expression(want.as(from)), want.type});
}

std::string Generator::condition(const Want& want) {
  const uint32_t kind = random_.below(10);
  if (kind == 0) return "!" + expression(want);
  if (kind < 4)
    return fill("({} {} {})",
                {expression(want), random_.one_of({"&&", "&&", "||", "||", "!=", "=="}), expression(want)});
  if (kind == 4)
    return fill("(({} & {}) == 0)", {expression(want.as(integer_type())), random_.one_of({1, 2, 3, 4})});
  const Want operand = want.as(number_type());
  return fill("({} {} {})",
              {expression(operand), random_.one_of({"<", "<=", ">", ">=", "==", "!="}), second(operand)});
}

std::string Generator::divisor(const Want& want) {
  if (random_.percent(35)) {
    const std::string constant = literal(want.type);
    return constant == "0" ? "3" : constant;
  }
  const Want any{want.type, random_.percent(50) ? Reach::Launch : want.reach, want.depth};
  return fill_any({"({0} | 1)", "({0} == 0 ? 6 : {0})"}, {random_.percent(70) ? leaf(any) : expression(any)});
}

std::string Generator::integer(const Want& want) {
  const uint32_t kind = random_.below(100);
  if (kind == 0 && random_.percent(30))
    return fill("{}(philox({}, {}))", {want.type, expression(want.shaped({})), expression(want)});
  if (kind < 55)
    return fill("({} {} {})",
                {expression(want), random_.one_of({"+", "+", "-", "*", "&", "|", "^"}), second(want)});
  if (kind < 67) {
    const std::string count = random_.percent(60) ? std::to_string(random_.below(bits_of(want.type) + 2))
                                                  : expression(want.as(integer_type()));
    return fill("({} {} {})", {expression(want), random_.one_of({"<<", ">>"}), count});
  }
  if (kind < 78)
    return fill_any({"({} / {})", "({} % {})", "cdiv({}, {})"}, {expression(want), divisor(want)});
  if (kind < 88)
    return fill("{}({}, {})",
                {random_.one_of({"min", "max", "min", "max", "mulhi"}), expression(want), second(want)});
  return fill("{}({})", {random_.one_of({"-", "~", "abs", "popcount", "clz"}), expression(want)});
}

// -4 to 3, as the wanted type.
std::string Generator::small_integer(const Want& want) {
  return fill("{}(({} & 7) - 4)", {want.type, expression(want.as(i32))});
}

std::string Generator::real(const Want& want) {
  const uint32_t kind = random_.below(100);
  if (kind < 8 && size_of(want.type) == 2)
    return fill("round_stochastic({}, {}, {})", {expression(want.as(f32)), second(want.as(u32)), want.type});
  if (kind < 35) return fill("({} {} {})", {expression(want), random_.one_of({"+", "-"}), second(want)});
  if (kind < 47) return fill("max({} * {}, -inf)", {expression(want), second(want)});
  if (kind < 55) {
    return fill_any({"({} * {} + {})", "({} * {} - {})", "({2} - {0} * {1})"},
                    {small_integer(want), small_integer(want), expression(want)});
  }
  if (kind < 62) return fill("({} / {})", {expression(want), second(want)});
  // The remainder's loop takes a step for each bit between the exponents, so it is kept rare and out of
  // tiles.
  if (kind < 63 && want.shape.empty() && trips_ == 1)
    return fill("({} % {})", {expression(want), second(want)});
  if (kind < 70) return fill("fma({}, {}, {})", {expression(want), second(want), second(want)});
  if (kind < 82) return fill("{}({}, {})", {random_.one_of({"min", "max"}), expression(want), second(want)});
  return fill("{}({})", {random_.one_of({"-", "abs", "floor", "ceil", "round", "sqrt"}), expression(want)});
}

// An index from 0 to limit - 1. Most are of the forms that the prover understands.
std::string Generator::below(uint32_t limit, Reach reach) {
  const uint32_t kind = random_.below(10);
  if (limit == 1 || kind == 0) return std::to_string(random_.below(limit));
  if (reach == Reach::Thread && kind < 4 && thread_count_ <= limit) {
    const uint32_t room = limit - thread_count_;
    return fill_any({"t", "t + {0}", "{1} - t"},
                    {random_.between(0, room), limit - 1 - random_.between(0, room)});
  }
  if (reach == Reach::Thread && kind < 6) {
    return fill_any({"(t + {0}) % {1}", "(t ^ {0}) % {1}", "t / {0} % {1}", "t * {0} % {1}"},
                    {random_.one_of({1, 2, 3, 32, 64}), limit});
  }
  const Type type = limit < 128 ? integer_type() : random_.one_of({i32, u32, u32, u64, i64, u16});
  ++indirections_;
  const std::string any = expression({type, reach, indirections_ == 1 && random_.percent(30) ? 1 : 0});
  --indirections_;
  return fill(is_signed(type) ? "min(max({0}, 0), {2})" : "{0} % {1}", {any, limit, limit - 1});
}

std::string Generator::bits_of_value(const std::string& value, Type type) {
  const std::string bits =
      is_float(type) ? fill("reinterpret(max({}, -inf), {})", {value, unsigned_of(type)}) : value;
  return fill(size_of(type) == 8 ? "(u32({0}) ^ u32({0} >> 32))" : "u32({0})", {bits});
}

}  // namespace heddle::fuzz
