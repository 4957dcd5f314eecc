// One walk over the linear program gives each register a Value. A register with one definition simply stands
// for whatever its operation returned: a constant, a scalar where all operands were scalars, or a vector. A
// variable has a home, and is copied into; the allocator removes most of those copies.
#include "amdgpu/select/select.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "amdgpu/select/arguments.hpp"
#include "amdgpu/select/arithmetic.hpp"
#include "amdgpu/select/branches.hpp"
#include "amdgpu/select/flags.hpp"
#include "amdgpu/select/inputs.hpp"
#include "amdgpu/select/lanes.hpp"
#include "amdgpu/select/matrix.hpp"
#include "amdgpu/select/memory.hpp"
#include "amdgpu/select/ordering.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using linear::Kind;
using Operands = std::span<const linear::Operand>;

uint32_t statement_of(const linear::Instruction& instruction) {
  if (instruction.kind == Kind::Fence || instruction.order > Order::Relaxed) return kFencingStatement;
  return instruction.order == Order::Plain ? instruction.place.statement : kRelaxedStatement;
}

bool has_whole_waves(const linear::Program& program, const Chip& chip) {
  return !(program.foreign && program.foreign->most_threads) && most_threads(program) % chip.wave_size() == 0;
}

/// Whether a later load may see a store of this launch once the instruction has run. In a foreign kernel, the
/// waves at one barrier may have come by different ways.
bool may_reveal_stores(const linear::Program& program, const linear::Instruction& instruction) {
  if (instruction.kind == Kind::Barrier) return program.foreign.has_value();
  if (instruction.kind == Kind::Fence || instruction.order != Order::Plain) return true;
  const bool writes = instruction.kind == Kind::Store || instruction.kind == Kind::Atomic ||
                      instruction.kind == Kind::CompareSwap;
  return writes && instruction.space == Space::Global;
}

class Selector {
 public:
  Selector(const linear::Program& program, VirtualProgram& out)
      : program_(program),
        out_(out),
        e_(out),
        inputs_(program, out.kernel, e_),
        arguments_(program, e_, inputs_.arguments_address()),
        values_(program.registers.size()) {}

  void run() {
    survey();
    e_.set_whole_wave(has_whole_waves(program_, e_.chip()));
    for (position_ = 0; position_ < program_.instructions.size(); ++position_) {
      const linear::Instruction& instruction = program_.instructions[position_];
      note_origin(instruction);
      if (instruction.kind >= Kind::If) {
        first_lane_ = {};
        matrices_.forget();
      }
      select(instruction, program_.results_of(instruction), program_.operands_of(instruction));
    }
    e_.emit({.opcode = Opcode::s_endpgm});
  }

 private:
  unsigned slots_for(Type type) const {
    return type == boolean ? e_.chip().mask_words() : size_of(type) == 8 ? 2 : 1;
  }

  /// Finds what must be known before the walk reaches it.
  void survey() {
    for (const linear::Instruction& instruction : program_.instructions) {
      if (pristine_until_ == UINT32_MAX && may_reveal_stores(program_, instruction))
        pristine_until_ = branches_.start_of_loops_around(&instruction - program_.instructions.data());
      if (instruction.kind == Kind::Mma) {
        house_accumulators(program_.results_of(instruction));
      } else if (instruction.kind == Kind::Shuffle && lane_address_.is_none() &&
                 needs_lane_address(e_.chip(), instruction.shuffle,
                                    program_.operands_of(instruction)[1].bits)) {
        lane_address_ = lane_address(e_);
      }
    }
    for (const uint32_t flag : flags_.to_clear()) e_.copy(home_of(flag), e_.mask(false));
    if (program_.foreign && branches_.may_split_barrier()) {
      met_every_barrier_ =
          e_.add({.size = e_.chip().mask_words(), .bank = Storage::Scalar, .variable = true});
      e_.copy(met_every_barrier_, e_.mask(true));
    }
  }

  /// Variables that a matrix instruction updates share one tuple.
  void house_accumulators(Operands results) {
    for (const linear::Operand& result : results) {
      if (!program_.registers[result.reg].variable || !values_[result.reg].is_none()) return;
    }
    const unsigned size = slots_for(results[0].type);
    const Value tuple = e_.add(
        {.size = static_cast<uint8_t>(size * results.size()), .bank = Storage::Vector, .variable = true});
    for (unsigned i = 0; i < results.size(); ++i)
      values_[results[i].reg] = with_bits(tuple.slice(size * i, size), 64);
  }

  void note_origin(const linear::Instruction& instruction) {
    Place place = instruction.place;
    place.statement = statement_of(instruction);
    const Origin& last = out_.origins.back();
    if (place.line != last.line || place.column != last.column || place.statement != last.statement) {
      out_.origins.push_back({.statement = place.statement, .line = place.line, .column = place.column});
    }
    e_.set_origin(out_.origins.size() - 1);
  }

  Value home_of(uint32_t variable) {
    if (values_[variable].is_none()) {
      const linear::Register& reg = program_.registers[variable];
      // The scalar unit has no floating point.
      const bool scalar = reg.type == boolean || (reg.uniform && !is_float(reg.type));
      values_[variable] = e_.add({.size = static_cast<uint8_t>(slots_for(reg.type)),
                                  .bank = scalar ? Storage::Scalar : Storage::Vector,
                                  .variable = true});
    }
    return values_[variable];
  }

  Value value_of(const linear::Operand& operand) {
    if (operand.is_constant()) {
      if (operand.type == boolean) return e_.mask(operand.bits != 0);
      return size_of(operand.type) == 8 ? constant64(operand.bits) : constant32(operand.bits);
    }
    const linear::Register& reg = program_.registers[operand.reg];
    Value value = reg.variable ? home_of(operand.reg) : values_[operand.reg];
    if (value.is_none()) throw InternalError("a register is read before its definition");
    value.uniform |= reg.uniform;
    return value;
  }

  /// Of at most four operands. The span lasts until the next call.
  std::span<const Value> values_of(Operands operands) {
    for (size_t i = 0; i < operands.size(); ++i) several_.at(i) = value_of(operands[i]);
    return {several_.data(), operands.size()};
  }

  void assign(const linear::Operand& result, const Value& value) {
    if (!program_.registers[result.reg].variable) {
      values_[result.reg] = e_.is_variable(value) ? e_.snapshot(value) : value;
      return;
    }
    const Value home = home_of(result.reg);
    if (result.type != boolean) return e_.copy(home, value);
    flags_.assign(result.reg, home, value, position_);
  }

  void assign_each(Operands results, const Value& tuple) {
    if (results.size() == 1) return assign(results[0], tuple);
    const unsigned size = tuple.size / results.size();
    for (unsigned i = 0; i < results.size(); ++i)
      assign(results[i], with_bits(tuple.slice(i * size, size), 64));
  }

  void select(const linear::Instruction& instruction, Operands results, Operands operands) {
    const auto memory = [&] {
      return MemoryOperand{instruction.space,  value_of(operands[0]), value_of(operands[1]),
                           instruction.offset, instruction.order,     instruction.scope};
    };
    switch (instruction.kind) {
      case Kind::Compute: return assign(results[0], compute(instruction.op, results[0].type, operands));
      case Kind::Copy: return assign(results[0], value_of(operands[0]));
      case Kind::ThreadCount:
      case Kind::GroupCount:
      case Kind::Argument: return assign(results[0], arguments_.value_at(position_));
      case Kind::ThreadId: return assign(results[0], inputs_.thread_id(instruction.index));
      case Kind::GroupId: return assign(results[0], inputs_.group_id(instruction.index));
      case Kind::Address: return assign(results[0], inputs_.address_of(instruction.index));
      case Kind::Load: return assign_each(results, select_load(memory(), results[0].type, results.size()));
      case Kind::Store: return store(e_, memory(), operands[2].type, values_of(operands.subspan(2)));
      case Kind::Atomic: {
        const Value old = atomic(e_, memory(), instruction.atomic, operands[2].type, value_of(operands[2]),
                                 !results.empty());
        if (!results.empty()) assign(results[0], old);
        return;
      }
      case Kind::CompareSwap: {
        const Value old = compare_and_swap(e_, memory(), value_of(operands[2]), value_of(operands[3]));
        if (!results.empty()) assign(results[0], old);
        return;
      }
      case Kind::Shuffle:
        return assign(results[0], shuffle(e_, instruction.shuffle, value_of(operands[0]),
                                          value_of(operands[1]), lane_address_));
      case Kind::Ballot: return assign(results[0], e_.alu(e_.masks().and_, value_of(operands[0]), kExec));
      case Kind::Opaque: throw InternalError("an opaque instruction has not been carried over");
      case Kind::Fence: return fence(e_, instruction.scope);
      case Kind::Mma: return select_product(instruction, results, operands);
      case Kind::AsyncCopy: return select_copy(instruction, memory(), operands);
      case Kind::Commit: return;
      case Kind::Await: return await_loads_to_lds(e_);
      case Kind::LoadMatrices:
        if (!e_.has(Opcode::ds_read_b64_tr_b16)) refuse(instruction, "loads of matrices");
        return assign_each(results, load_transposed(e_, memory()));
      case Kind::WarpgroupMma: refuse(instruction, "warpgroup products");
      case Kind::BulkCopy: refuse(instruction, "bulk copies");
      case Kind::Barrier:
        if (instruction.barrier.scope == Scope::Workgroup) return workgroup_barrier(instruction.barrier);
        // A wave's own accesses to one kind of memory stay in order.
        return e_.emit({.kind = Step::Kind::WaveBarrier});
      case Kind::TrapUnless: return trap_unless(value_of(operands[0]));
      case Kind::If: return begin_if(value_of(operands[0]));
      case Kind::Else: position_ += branches_.begin_else(); return;
      case Kind::Loop: return branches_.begin_loop();
      case Kind::LeaveUnless: return branches_.leave_unless(value_of(operands[0]));
      case Kind::EndIf: return branches_.end(Step::Kind::EndIf);
      case Kind::EndLoop: return branches_.end(Step::Kind::EndLoop);
    }
  }

  /// A tile's copies share one address.
  Value first_lane_of(const Value& vector) {
    if (!first_lane_.first.same(vector) || e_.is_variable(vector)) {
      first_lane_ = {vector, e_.fresh(Storage::Scalar, 1)};
      e_.copy(first_lane_.second, vector);
    }
    return first_lane_.second;
  }

  void select_copy(const linear::Instruction& instruction, MemoryOperand to, Operands operands) {
    MemoryOperand from{.guard = value_of(operands[2]),
                       .address = value_of(operands[3]),
                       .offset = instruction.source_offset};
    const uint32_t words = instruction.index / 4;
    if (instruction.in_lanes && has_load_to_lds(e_, words)) {
      if (to.address.is_vector()) to.address = first_lane_of(to.address);
      return load_to_lds(e_, to, from, words);
    }
    if (instruction.in_lanes) {
      const Value own = e_.alu(Opcode::v_mul_u32_u24, constant32(words), lane_address(e_));
      to.address = add(e_, to.address, own);
    }
    if (!to.guard.is_all_ones()) from.guard = e_.alu(e_.masks().and_, from.guard, to.guard);
    const Value loaded = load(e_, from, u32, words);
    std::vector<Value> values(words);
    for (unsigned i = 0; i < words; ++i) values[i] = loaded.slice(i, 1);
    store(e_, to, u32, values);
  }

  /// The scalar cache does not see stores, so it serves only the loads that no store can come before.
  Value select_load(const MemoryOperand& from, Type type, unsigned count) {
    constexpr unsigned kMostScalarWords = 64;  // all may be alive at once
    const unsigned words = size_of(type) * count / 4;
    const bool is_global = from.space == Space::Global || from.space == Space::Constant;
    if (!is_global || position_ >= pristine_until_ || from.address.is_vector() || !from.guard.is_all_ones() ||
        size_of(type) < 4 || from.offset % 4 != 0 || scalar_words_ + words > kMostScalarWords) {
      return load(e_, from, type, count);
    }
    scalar_words_ += words;
    return load_uniform(e_, from, words);
  }

  Value compute(Op op, Type result, Operands operands) {
    const Type type = operands[0].type;
    const Value a = value_of(operands[0]);
    const Value b = operands.size() > 1 ? value_of(operands[1]) : Value{};
    const Value c = operands.size() > 2 ? value_of(operands[2]) : Value{};
    if (op == Op::Bitcast) return a;
    if (op == Op::Select && result == boolean) {
      const Value taken = bitwise(e_, Op::And, a, b);
      return bitwise(e_, Op::Or, taken, c.is(0) ? c : e_.alu(e_.masks().andn2, c, a));
    }
    if (op == Op::Select) return amdgpu::select(e_, a, b, c);
    if (op == Op::Convert) {
      return is_integer(type) && is_integer(result) ? convert_integer(e_, a, type, result)
                                                    : convert_float(e_, a, type, result);
    }
    return is_float(type) ? float_operation(e_, op, type, a, b, c) : integer_operation(e_, op, type, a, b);
  }

  /// The hardware counts waves, and other code counts warps. The two agree until lanes that were away from
  /// one barrier come to a later one, as when the warps of a wave meet in different branches. That traps.
  void workgroup_barrier(const ops::Barrier& barrier) {
    if (!met_every_barrier_.is_none()) {
      trap_unless(met_every_barrier_);
      e_.alu_to(met_every_barrier_, e_.masks().mov, {kExec});
    }
    meet(e_, barrier.orders_global);
  }

  [[noreturn]] void refuse(const linear::Instruction& instruction, std::string_view what) const {
    throw Error({program_.file, instruction.place.line, instruction.place.column},
                fmt::format("{} has no {}", e_.chip().name, what));
  }

  void select_product(const linear::Instruction& instruction, Operands results, Operands operands) {
    const MatrixOp op = instruction.matrix;
    if (!matrices_.has(op)) refuse(instruction, fmt::format("instruction {}", name_of(op)));
    std::array<Value, MatrixSelector::kMostOperands> values;
    for (size_t i = 0; i < operands.size(); ++i) values.at(i) = value_of(operands[i]);
    const bool in_place = std::ranges::equal(operands.last(results.size()), results, {},
                                             &linear::Operand::reg, &linear::Operand::reg);
    assign_each(results, matrices_.multiply(op, {values.data(), operands.size()}, in_place));
  }

  void trap_unless(const Value& condition) {
    constexpr int32_t kAbort = 2;
    e_.alu_to(kVcc, e_.masks().andn2, {kExec, condition});
    e_.control(Step::Kind::If, Opcode::s_cbranch_scc0);
    // The wave ends here with just the failing lanes active, so a debugger or the simulator can name them.
    e_.alu_to(kExec, e_.masks().andn2, {kExec, condition});
    e_.emit({.opcode = Opcode::s_trap, .immediate = kAbort});
    e_.control(Step::Kind::EndIf);
  }

  void begin_if(const Value& condition) {
    for (const linear::Instruction& copy : branches_.presets())
      assign(program_.results_of(copy)[0], value_of(program_.operands_of(copy)[0]));
    branches_.begin_if(condition);
  }

  const linear::Program& program_;
  VirtualProgram& out_;
  Emitter e_;
  MatrixSelector matrices_{e_};
  Branches branches_{program_, e_};
  Flags flags_{program_, branches_, e_};
  Inputs inputs_;
  ArgumentLoader arguments_;
  Value lane_address_;
  Value met_every_barrier_;    // a mask; none where no barrier can split a wave
  std::vector<Value> values_;  // by register
  std::array<Value, 4> several_;
  uint32_t pristine_until_ = UINT32_MAX;  // no store of the launch can come before an earlier position
  uint32_t scalar_words_ = 0;             // that have been loaded from tensors
  std::pair<Value, Value> first_lane_;    // the latest vector that was read so, in this straight stretch
  uint32_t position_ = 0;
};

}  // namespace

VirtualProgram select_instructions(const linear::Program& program, const Chip& chip) {
  VirtualProgram out = {.chip = &chip, .kernel = describe_kernel(program)};
  const size_t expected = 2 * program.instructions.size() + 16;
  out.steps.reserve(expected);
  out.temporaries.reserve(expected);
  out.temporary_index.reserve(2 * expected);
  Selector(program, out).run();
  return out;
}

}  // namespace heddle::amdgpu
