// Most operations are one PTX instruction. Float arithmetic names its rounding, which forbids ptxas to fuse
// it; but a foreign kernel's came without, and so it stays. Only the three approximations flush subnormals.
#include "ptx/compute.hpp"

#include <algorithm>

namespace heddle::ptx {
namespace {

using linear::Operand;

Type integer_type(uint32_t bytes, bool with_sign) {
  if (bytes <= 2) return with_sign ? i16 : u16;
  if (bytes == 4) return with_sign ? i32 : u32;
  return with_sign ? i64 : u64;
}

class ComputeWriter {
 public:
  ComputeWriter(Text& text, const linear::Program& program, const linear::Instruction& instruction)
      : text_(text),
        program_(program),
        op_(instruction.op),
        result_(program.results_of(instruction)[0]),
        in_(program.operands_of(instruction)),
        type_(in_[0].type) {}

  void write() {
    const bool real = is_float(type_);
    const bool rounds = real && !program_.foreign;
    switch (op_) {
      case Op::Neg: return plain("neg", typed(real ? type_ : integer_type(size_of(type_), true)));
      case Op::Abs: return real || is_signed(type_) ? plain("abs") : plain("mov");
      case Op::Not: return plain("not", untyped(type_));
      case Op::Popcount: return count_bits("popc");
      case Op::Clz: return count_bits("clz");
      case Op::Floor: return to_integral("cvt.rmi");
      case Op::Ceil: return to_integral("cvt.rpi");
      case Op::Round: return to_integral("cvt.rni");
      case Op::Sqrt: return plain("sqrt.rn");
      case Op::NativeExp2: return plain("ex2.approx.ftz");
      case Op::NativeLog2: return plain("lg2.approx.ftz");
      case Op::NativeRsqrt: return plain("rsqrt.approx.ftz");
      case Op::Convert: return convert();
      case Op::Bitcast: return keep_bits();
      case Op::Add: return plain(rounds ? "add.rn" : "add");
      case Op::Sub: return plain(rounds ? "sub.rn" : "sub");
      case Op::Mul: return plain(rounds ? "mul.rn" : real ? "mul" : "mul.lo");
      case Op::MulHi: return plain("mul.hi");
      case Op::Div: return plain(real ? "div.rn" : "div");
      case Op::Rem: return plain("rem");
      case Op::Min: return plain("min");
      case Op::Max: return plain("max");
      case Op::And: return plain("and", untyped(type_));
      case Op::Or: return plain("or", untyped(type_));
      case Op::Xor: return plain("xor", untyped(type_));
      case Op::Shl: return shift("shl", untyped(type_));
      case Op::Shr: return shift("shr", typed(type_));
      case Op::Eq: return plain("setp.eq");
      case Op::Ne: return plain(real ? "setp.neu" : "setp.ne");
      case Op::Lt: return plain("setp.lt");
      case Op::Le: return plain("setp.le");
      case Op::Fma: return plain("fma.rn");
      case Op::Select: return select();
      default: throw InternalError(fmt::format("PTX has no {} of {}", name_of(op_), name_of(type_)));
    }
  }

 private:
  void plain(std::string_view opcode) { plain(opcode, typed(type_)); }
  void plain(std::string_view opcode, std::string_view suffix) {
    const auto in = [&](size_t i) { return type_ == f16 ? text_.in_register(in_[i]) : text_(in_[i]); };
    if (in_.size() == 1) return text_.line({opcode, suffix}, {text_(result_), in(0)});
    if (in_.size() == 2) return text_.line({opcode, suffix}, {text_(result_), in(0), in(1)});
    text_.line({opcode, suffix}, {text_(result_), in(0), in(1), in(2)});
  }

  void to_integral(std::string_view opcode) {
    text_.line({opcode, typed(type_), typed(type_)}, {text_(result_), text_(in_[0])});
  }

  void count_bits(std::string_view opcode) {
    if (size_of(type_) == 4) return plain(opcode, ".b32");
    const std::string_view count = text_.scratch(u32);
    text_.line({opcode, ".b64"}, {count, text_(in_[0])});
    text_.line({"cvt.u64.u32"}, {text_(result_), count});
  }

  /// PTX wants a count of 32 bits, and clamps it where the language wraps it.
  void shift(std::string_view opcode, std::string_view suffix) {
    const Operand mask = {.type = u32, .bits = bits_of(type_) - 1};
    std::string_view count;
    if (in_[1].is_constant()) {
      count = text_({.type = u32, .bits = in_[1].bits & mask.bits});
    } else {
      count = text_.scratch(u32);
      const bool is_word = size_of(in_[1].type) == 4;
      if (!is_word) text_.line({"cvt.u32", typed(unsigned_of(in_[1].type))}, {count, text_(in_[1])});
      text_.line({"and.b32"}, {count, is_word ? text_(in_[1]) : count, text_(mask)});
    }
    text_.line({opcode, suffix}, {text_(result_), text_(in_[0]), count});
  }

  void select() {
    const std::string_view condition = text_(in_[0]);
    if (result_.type != boolean) {
      return text_.line({"selp", moved(result_.type)},
                        {text_(result_), text_(in_[1]), text_(in_[2]), condition});
    }
    const std::string_view chosen = text_.scratch(boolean);
    const std::string_view other = text_.scratch(boolean);
    text_.line({"and.pred"}, {chosen, condition, text_(in_[1])});
    text_.line({"not.pred"}, {other, condition});
    text_.line({"and.pred"}, {other, other, text_(in_[2])});
    text_.line({"or.pred"}, {text_(result_), chosen, other});
  }

  /// Registers have no types, so two values that never change can share one.
  void keep_bits() {
    const auto is_fixed = [&](const Operand& o) {
      return !o.is_constant() && !program_.registers[o.reg].variable;
    };
    if (is_fixed(result_) && is_fixed(in_[0])) return text_.alias(result_, in_[0]);
    plain("mov", moved(type_));
  }

  void convert() {
    const Type to = result_.type;
    if (is_narrow(to)) return encode_byte();
    if (is_narrow(type_)) return decode_byte();
    if (is_integer(to)) return is_integer(type_) ? resize() : truncate();
    const bool exact = is_float(type_) && size_of(to) > size_of(type_);
    text_.line({exact ? "cvt" : "cvt.rn", typed(to), typed(type_)}, {text_(result_), text_(in_[0])});
  }

  // PTX converts 8-bit floats in pairs, of which these use the low one.

  static std::string_view pair_of(Type type) { return type == f8e4m3 ? ".e4m3x2" : ".e5m2x2"; }

  void encode_byte() {
    const std::string_view value = text_(in_[0]);
    text_.line({"cvt.rn.satfinite", pair_of(result_.type), ".f32"}, {text_(result_), value, value});
  }

  void decode_byte() {
    const std::string_view halves = text_.scratch(u32), half = text_.scratch(u16);
    text_.line({"cvt.rn.f16x2", pair_of(type_)}, {halves, text_(in_[0])});
    text_.line({"cvt.u16.u32"}, {half, halves});
    text_.line({"cvt.f32.f16"}, {text_(result_), half});
  }

  void resize() {
    const uint32_t to = size_of(result_.type);
    const uint32_t from = size_of(type_);
    if (to <= from && std::max(to, 2U) == std::max(from, 2U)) return keep_bits();
    text_.line({"cvt", typed(integer_type(to, is_signed(type_))), typed(type_)},
               {text_(result_), text_(in_[0])});
  }

  /// From or to 64 bits, cvt turns NaN into the sign bit and not into 0.
  void truncate() {
    const bool wide = type_ == f64 || size_of(result_.type) == 8;
    const std::string_view value = wide ? text_.scratch(result_.type) : text_(result_);
    text_.line({"cvt.rzi", typed(result_.type), typed(type_)}, {value, text_(in_[0])});
    if (!wide) return;
    const std::string_view is_nan = text_.scratch(boolean);
    text_.line({"setp.nan", typed(type_)}, {is_nan, text_(in_[0]), text_(in_[0])});
    text_.line({"selp", untyped(result_.type)}, {text_(result_), "0", value, is_nan});
  }

  Text& text_;
  const linear::Program& program_;
  Op op_;
  const Operand& result_;
  std::span<const Operand> in_;
  Type type_;  // of the first operand
};

}  // namespace

void write_compute(Text& text, const linear::Program& program, const linear::Instruction& instruction) {
  ComputeWriter(text, program, instruction).write();
}

}  // namespace heddle::ptx
