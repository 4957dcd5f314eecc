#include "ptx/products.hpp"

#include <algorithm>

namespace heddle::ptx {
namespace {

using linear::Instruction;
using linear::Kind;
using linear::Operand;

bool is_wide(Type type) { return type == i64 || type == u64; }
bool is_word(Type type) { return type == i32 || type == u32; }

/// Whether it is an integer conversion or product, and so may be left with no use.
bool may_be_absorbed(const linear::Program& program, const Instruction& i) {
  if (i.kind != Kind::Compute || (i.op != Op::Convert && i.op != Op::Mul)) return false;
  const Operand& result = program.results_of(i)[0];
  return (is_wide(result.type) || is_word(result.type)) && !program.registers[result.reg].variable;
}

std::optional<Operand> narrowed(const Operand& constant, Type type) {
  const uint64_t low = constant.bits & mask_of(type);
  if (static_cast<uint64_t>(Scalar{type, low}.as_integer()) != constant.bits) return std::nullopt;
  return Operand{.type = type, .bits = low};
}

}  // namespace

class Products::Finder {
 public:
  explicit Finder(const linear::Program& program) : program_(program), registers_(program.registers.size()) {}

  std::vector<Product> run() && {
    for (uint32_t at = 0; at < program_.instructions.size(); ++at) {
      const Instruction& i = program_.instructions[at];
      if (i.kind == Kind::Loop) last_loop_ = at;
      if (i.kind == Kind::Compute) visit(i, at);
      for (const Operand& result : program_.results_of(i)) registers_[result.reg].written_at = at;
    }
    return std::move(found_);
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct History {
    const Operand* narrow = nullptr;  // that a temporary was widened from
    uint32_t widened_at = 0;
    uint32_t written_at = 0;
    uint32_t product = kNone;  // that it holds, if a sum may take that in
  };

  void visit(const Instruction& i, uint32_t at) {
    const Operand& result = program_.results_of(i)[0];
    const auto in = program_.operands_of(i);
    if (!is_wide(result.type) && !is_word(result.type)) return;
    const bool is_fixed = !program_.registers[result.reg].variable;
    History& history = registers_[result.reg];
    if (i.op == Op::Convert && is_fixed && !in[0].is_constant() && is_integer(in[0].type)) {
      const History& source = registers_[in[0].reg];
      if (size_of(in[0].type) == size_of(result.type)) {
        history.narrow = source.narrow;
        history.widened_at = source.widened_at;
        if (source.product != kNone && may_fuse(result, found_[source.product]))
          history.product = source.product;
      } else if (is_word(in[0].type)) {
        history.narrow = in.data();
        history.widened_at = at;
      }
    } else if (i.op == Op::Mul) {
      found_.push_back(as_product(in, at));
      if (is_fixed && may_fuse(result, found_.back())) history.product = found_.size() - 1;
    } else if (i.op == Op::Add && !fuses(in[1], in[0], at)) {
      fuses(in[0], in[1], at);
    }
  }

  /// A widening `mad` costs no more than a sum of 64 bits, so that product may be made again for each use.
  bool may_fuse(const Operand& holder, const Product& product) const {
    return !program_.foreign &&
           (program_.registers[holder.reg].uses == 1 || size_of(product.a.type) < size_of(holder.type));
  }

  Product as_product(std::span<const Operand> in, uint32_t at) const {
    const auto a = source_of(in[0]);
    const auto b = a && in[1].is_constant() ? narrowed(in[1], a->type) : source_of(in[1]);
    return a && b && b->type == a->type ? Product{at, *a, *b, {}} : Product{at, in[0], in[1], {}};
  }

  bool fuses(const Operand& term, const Operand& addend, uint32_t at) {
    if (term.is_constant() || registers_[term.reg].product == kNone) return false;
    const Product product = found_[registers_[term.reg].product];
    if (last_loop_ > product.position || may_differ(product.a, product.position) ||
        may_differ(product.b, product.position))
      return false;
    found_.push_back({at, product.a, product.b, addend});
    return true;
  }

  /// A loop that began since may write a variable further on.
  bool may_differ(const Operand& operand, uint32_t since) const {
    return !operand.is_constant() && program_.registers[operand.reg].variable &&
           std::max(registers_[operand.reg].written_at, last_loop_) > since;
  }

  std::optional<Operand> source_of(const Operand& wide) const {
    if (wide.is_constant() || registers_[wide.reg].narrow == nullptr) return std::nullopt;
    const History& history = registers_[wide.reg];
    return may_differ(*history.narrow, history.widened_at) ? std::nullopt : std::optional(*history.narrow);
  }

  const linear::Program& program_;
  std::vector<History> registers_;
  std::vector<Product> found_;
  uint32_t last_loop_ = 0;
};

Products::Products(const linear::Program& program)
    : program_(program), products_(Finder(program).run()), roles_(program.instructions.size(), kPlain) {
  if (!products_.empty()) find_needless();
}

/// A temporary's uses all come after its definition, so one sweep backwards will do.
void Products::find_needless() {
  for (uint32_t i = 0; i < products_.size(); ++i) roles_[products_[i].position] = i;
  std::vector<uint8_t> is_used(program_.registers.size());
  const auto use = [&](const Operand& operand) {
    if (!operand.is_constant()) is_used[operand.reg] = 1;
  };
  for (size_t at = program_.instructions.size(); at-- > 0;) {
    const Instruction& i = program_.instructions[at];
    if (may_be_absorbed(program_, i) && is_used[program_.results_of(i)[0].reg] == 0) {
      roles_[at] = kNeedless;
    } else if (roles_[at] != kPlain) {
      const Product& product = products_[roles_[at]];
      use(product.a);
      use(product.b);
      if (product.addend) use(*product.addend);
    } else {
      for (const Operand& operand : program_.operands_of(i)) use(operand);
    }
  }
}

void Products::write(Text& text, const Product& product) const {
  const Operand& result = program_.results_of(program_.instructions[product.position])[0];
  const std::string_view part = size_of(product.a.type) < size_of(result.type) ? ".wide" : ".lo";
  const std::string_view type = typed(product.a.type);
  if (product.addend) {
    text.line({"mad", part, type}, {text(result), text(product.a), text(product.b), text(*product.addend)});
  } else {
    text.line({"mul", part, type}, {text(result), text(product.a), text(product.b)});
  }
}

}  // namespace heddle::ptx
