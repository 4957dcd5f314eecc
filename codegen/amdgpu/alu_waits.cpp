// RDNA counts no wait states. It keeps instructions apart by itself, but for three cases.
//
// - A matrix instruction must not take its factors from the one just before it. Any vector instruction parts
//   the two.
// - On gfx11 a transcendental's result may be late for the next six vector instructions, unless a memory
//   instruction comes between.
// - On gfx12 a write to a scalar register may be late, once a vector instruction has read its pair.
//
// The state holds the results that may be late. An instruction that reads one gets a v_nop or an s_wait_alu
// before it. Where paths join, the results of both count, and loops repeat until no block's entry changes.
#include <algorithm>
#include <bitset>

#include "amdgpu/machine.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using isa::RegisterRange;

// Fields of s_wait_alu. One that is all zeros waits for every such write.
constexpr int32_t kVectorResults = 0xf000, kScalarResultsOfValu = 0x0e00, kVccOfValu = 0x0002,
                  kScalarResultsOfSalu = 0x0001, kNoAluWait = 0xff9f;

constexpr uint8_t kTranscendentalShadow = 6;

struct LateVector {
  RegisterRange registers;
  uint8_t instructions_left;  // vector instructions
  uint32_t line;
};

/// Up to VCC. M0 and EXEC, which follow it, are never late.
using Scalars = std::bitset<isa::kVcc.code + 2>;

Scalars scalars_in(const isa::RegisterList& list) {
  Scalars scalars;
  for (const auto& [first, count] : list) {
    // LLVM takes any ttmp for s0 here. Nothing says that the chip does, but one more wait is cheap.
    if (isa::is_ttmp(first)) scalars[0] = true;
    for (size_t code = first.code; code < first.code + count && code < scalars.size(); ++code)
      scalars[code] = true;
  }
  return scalars;
}

struct Late {
  std::vector<LateVector> vectors;
  Scalars exposed;  // a vector instruction has read their pair
  Scalars from_salu, from_valu;

  bool merge(const Late& other) {
    bool changed = false;
    for (Scalars Late::* set : {&Late::exposed, &Late::from_salu, &Late::from_valu}) {
      changed |= (other.*set & ~(this->*set)).any();
      this->*set |= other.*set;
    }
    for (const LateVector& late : other.vectors) {
      const auto known = std::ranges::find(vectors, late.line, &LateVector::line);
      if (known != vectors.end() && known->instructions_left >= late.instructions_left) continue;
      changed = true;
      (known != vectors.end() ? *known : vectors.emplace_back()) = late;
    }
    return changed;
  }
};

class AluWaitInserter {
 public:
  explicit AluWaitInserter(Program& program) : program_(program), chip_(*program.chip) {}

  void run() {
    insert_at_fixed_point<Late>(program_, [&](uint32_t block, Late& late, std::vector<Insertion>& found) {
      for (uint32_t index = program_.starts[block]; index < program_.starts[block + 1]; ++index) {
        follow_vectors(index, late, found);
        if (chip_.errata.scalar_rewrite_is_late) follow_scalars(index, late, found);
      }
    });
  }

 private:
  const isa::Instruction& at(uint32_t index) const { return program_.lines[index].instruction; }
  bool is_matrix(const LateVector& late) const { return isa::info(at(late.line).opcode).is_matrix(); }

  Insertion before(uint32_t index, const isa::Instruction& instruction, Reason reason) const {
    return {index, {.instruction = instruction, .origin = program_.lines[index].origin, .reasons = {reason}}};
  }

  static isa::Instruction wait_for(int32_t fields) {
    return {.opcode = Opcode::s_wait_alu, .immediate = kNoAluWait & ~fields};
  }

  bool reads_too_soon(const isa::Instruction& instruction, const LateVector& late) const {
    const isa::Instruction& earlier = at(late.line);
    if (is_matrix(late) && !isa::info(instruction.opcode).is_matrix()) return false;
    const bool forwards = is_matrix(late) && earlier.opcode == instruction.opcode &&
                          earlier.dst == instruction.src[2] && earlier.dst != instruction.src[0] &&
                          earlier.dst != instruction.src[1];
    return !forwards &&
           std::ranges::any_of(isa::reads(instruction, chip_.generation),
                               [&](RegisterRange range) { return range.overlaps(late.registers); });
  }

  void follow_vectors(uint32_t index, Late& late, std::vector<Insertion>& found) const {
    const isa::Instruction& instruction = at(index);
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    const auto settle_transcendentals = [&] {
      std::erase_if(late.vectors, [&](const LateVector& vector) { return !is_matrix(vector); });
    };
    if (info.is_vmem() || info.format == isa::Format::Ds) settle_transcendentals();
    if (!info.is_valu()) return;
    const auto is_read = [&](const LateVector& vector) { return reads_too_soon(instruction, vector); };
    while (true) {
      const auto read = std::ranges::find_if(late.vectors, is_read);
      if (read == late.vectors.end()) break;
      const Reason reason = {Reason::Kind::Hazard, at(read->line).opcode, read->registers,
                             program_.lines[read->line].origin};
      if (is_matrix(*read)) {
        found.push_back(before(index, {.opcode = Opcode::v_nop}, reason));
        std::erase_if(late.vectors, [&](const LateVector& vector) { return is_matrix(vector); });
      } else {
        found.push_back(before(index, wait_for(kVectorResults), reason));
        settle_transcendentals();
      }
    }
    for (LateVector& vector : late.vectors) --vector.instructions_left;
    std::erase_if(late.vectors, [](const LateVector& vector) { return vector.instructions_left == 0; });
    const bool is_late = info.has(isa::kTranscendental) && chip_.errata.transcendental_result_is_late;
    if (!is_late && !info.is_matrix()) return;
    const RegisterRange result = *isa::writes(instruction, chip_.generation).begin();
    late.vectors.push_back({result, is_late ? kTranscendentalShadow : uint8_t{1}, index});
  }

  void follow_scalars(uint32_t index, Late& late, std::vector<Insertion>& found) const {
    const isa::Instruction& instruction = at(index);
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    if (!info.is_valu() && !info.is_salu()) return;
    const Scalars read = scalars_in(isa::reads(instruction, chip_.generation));
    int32_t fields = 0;
    if ((read & late.from_salu).any()) {
      fields |= kScalarResultsOfSalu;
      late.from_salu.reset();
    }
    // The scalar unit waits by itself for what the vector unit writes, but for VCC.
    const Scalars from_valu = read & late.from_valu;
    if ((from_valu & vcc_).any()) {
      fields |= kVccOfValu;
      late.from_valu &= ~vcc_;
    }
    if (info.is_valu() && (from_valu & ~vcc_).any()) {
      fields |= kScalarResultsOfValu;
      late.from_valu &= vcc_;
    }
    if (fields != 0) found.push_back(before(index, wait_for(fields), {.kind = Reason::Kind::LateScalar}));
    if (info.is_valu()) late.exposed |= read | (read & even_) << 1 | (read & ~even_) >> 1;
    (info.is_valu() ? late.from_valu : late.from_salu) |=
        scalars_in(isa::writes(instruction, chip_.generation)) & late.exposed;
  }

  Program& program_;
  const Chip& chip_;
  Scalars vcc_ = Scalars(3) << isa::kVcc.code;
  Scalars even_ = Scalars(0x5555555555555555) << 64 | Scalars(0x5555555555555555);
};

}  // namespace

void insert_alu_waits(Program& program) { AluWaitInserter(program).run(); }

}  // namespace heddle::amdgpu
