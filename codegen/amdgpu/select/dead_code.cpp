// Selection leaves behind the instructions that it has fused into later ones. One backward walk removes each
// step that has no effect and whose results are not read below it. That suffices, because only a variable
// can be read above its write, and writes to variables are kept. SCC and VCC never live across control flow
// but for the branch that tests SCC.
#include <algorithm>

#include "amdgpu/select/select.hpp"

namespace heddle::amdgpu {
namespace {

class Sweeper {
 public:
  explicit Sweeper(const VirtualProgram& program) : program_(program), read_(program.slots()) {}

  bool keeps(const Step& step) {
    if (step.is_control()) {
      scc_read_ = isa::info(step.opcode).has(isa::kReadsScc);
      // An EXEC that is restored only for the program to end need not be.
      exec_read_ |= step.kind != Step::Kind::EndIf;
      return true;
    }
    if (step.kind == Step::Kind::WaveBarrier) return true;
    if (step.kind == Step::Kind::Machine) {
      const isa::OpcodeInfo& info = isa::info(step.opcode);
      const bool writes_scc = info.has(isa::kWritesScc);
      const bool writes_vcc = step.writes_vcc();
      if (!has_effect(step, info) && !is_read(step.dst) && !(writes_scc && scc_read_) &&
          !(writes_vcc && vcc_read_)) {
        return false;
      }
      scc_read_ = (scc_read_ && !writes_scc) || info.has(isa::kReadsScc);
      vcc_read_ = (vcc_read_ && !writes_vcc) || step.reads_vcc();
    } else if (!is_read(step.dst)) {
      return false;
    }
    exec_read_ |= step.opcode != isa::Opcode::s_endpgm;
    for (const Value& source : step.src) {
      if (source.is_virtual()) std::fill_n(&read_[source.slot()], source.size, 1);
    }
    return true;
  }

 private:
  static bool has_effect(const Step& step, const isa::OpcodeInfo& info) {
    return step.ordered || info.format == isa::Format::Sopp || info.has(isa::kWritesExec) ||
           info.access > isa::Access::Load || (step.dst.is_none() && info.format != isa::Format::Sopc);
  }

  bool is_read(const Value& value) const {
    if (!value.is_virtual()) return exec_read_ && value.same(kExec);
    const uint8_t* first = &read_[value.slot()];
    return std::find(first, first + value.size, 1) != first + value.size ||
           program_.temporary_of(value.slot()).variable;
  }

  const VirtualProgram& program_;
  std::vector<uint8_t> read_;
  bool scc_read_ = false;
  bool vcc_read_ = false;
  bool exec_read_ = false;
};

}  // namespace

void remove_dead_code(VirtualProgram& program) {
  Sweeper sweeper(program);
  std::vector<uint8_t> kept(program.steps.size());
  for (size_t i = kept.size(); i-- > 0;) kept[i] = sweeper.keeps(program.steps[i]);
  size_t count = std::ranges::find(kept, 0) - kept.begin();
  for (size_t i = count; i < kept.size(); ++i) {
    if (kept[i] != 0) program.steps[count++] = program.steps[i];
  }
  program.steps.resize(count);
}

}  // namespace heddle::amdgpu
