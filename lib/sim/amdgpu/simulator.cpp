// Does what the runtime and the command processor do: checks the launch, puts the code and the arguments into
// memory, and sets up each wave's first registers.
#include "sim/amdgpu/simulator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/code_object.hpp"
#include "sim/amdgpu/stragglers.hpp"
#include "sim/amdgpu/wave.hpp"

namespace heddle::sim {
namespace amdgpu {
namespace {

constexpr uint32_t kDynamicStackBytes = 16 << 10;
constexpr uint32_t kPacketBytes = 64;
constexpr uint32_t kPreloadPrologueBytes = 256;  // loads the arguments for firmware that cannot preload them

/// Device memory that lasts as long as the launch.
class Upload {
 public:
  Upload(Memory& memory, uint64_t size)
      : memory_(memory), address_(memory.allocate(size, Memory::Contents::Zeros)) {}
  ~Upload() { memory_.release(address_); }
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;

  uint64_t address() const { return address_; }
  void write(uint64_t offset, const void* from, uint64_t size) {
    if (size != 0) memory_.write(address_ + offset, from, size);
  }
  void write_number(uint64_t offset, uint64_t value, uint64_t size) {
    write(offset, &value, std::min<uint64_t>(size, sizeof value));
  }

 private:
  Memory& memory_;
  uint64_t address_;
};

const Kernel& find_kernel(const CodeObject& object, const Code& code) {
  std::vector<std::string_view> names;
  for (const Kernel& kernel : object.kernels) {
    if (kernel.summary.name == code.entry) return kernel;
    names.push_back(kernel.summary.name);
  }
  throw Error({code.source_file}, fmt::format("the code object has no kernel '{}'; it has: {}", code.entry,
                                              fmt::join(names, ", ")));
}

void check_launch(const Kernel& kernel, const Launch& launch, const std::string& file) {
  const AmdgpuKernel& summary = kernel.summary;
  const auto refuse = [&](const std::string& why) {
    throw Error({file}, fmt::format("cannot launch {}: {}", summary.name, why));
  };
  uint64_t threads = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    threads = std::min<uint64_t>(threads * launch.threads[axis], UINT32_MAX);
    if (uint64_t{launch.grid[axis]} * launch.threads[axis] > UINT32_MAX)
      refuse("grid times workgroup must stay below 2^32 on each axis");
  }
  if (kernel.chip->has_ids_in_ttmps && std::max(launch.grid[1], launch.grid[2]) > 65536)
    refuse(fmt::format("{} has at most 65536 workgroups along y and z", kernel.chip->name));
  if (threads == 0 || threads > summary.max_threads) {
    refuse(fmt::format("a workgroup has 1 to {} threads, not {}", summary.max_threads,
                       fmt::join(launch.threads, " x ")));
  }
  if (kernel.required_threads && launch.threads != *kernel.required_threads) {
    refuse(fmt::format("it needs {} threads, not {}", fmt::join(*kernel.required_threads, " x "),
                       fmt::join(launch.threads, " x ")));
  }
  if (const uint64_t shared = uint64_t{summary.shared_bytes} + launch.dynamic_shared_bytes;
      shared > kernel.chip->shared_bytes) {
    refuse(fmt::format("it would take {} bytes of shared memory, of {}", shared, kernel.chip->shared_bytes));
  }
  if (launch.arguments.size() < summary.argument_bytes) {
    refuse(fmt::format("it takes {} bytes of arguments, not {}", summary.argument_bytes,
                       launch.arguments.size()));
  }
}

unsigned grid_rank(const Launch& launch) {
  const auto spans = [&](size_t axis) { return launch.grid[axis] > 1 || launch.threads[axis] > 1; };
  return spans(2) ? 3 : spans(1) ? 2 : 1;
}

/// Those that stand for a service of the runtime (printf, the heap) stay null.
uint64_t hidden_value(std::string_view kind, const Launch& launch) {
  const size_t axis = static_cast<size_t>(kind.back()) - 'x';
  if (kind.starts_with("hidden_block_count_") && axis < 3) return launch.grid[axis];
  if (kind.starts_with("hidden_group_size_") && axis < 3) return launch.threads[axis];
  if (kind == "hidden_grid_dims") return grid_rank(launch);
  if (kind == "hidden_dynamic_lds_size") return launch.dynamic_shared_bytes;
  if (kind == "hidden_shared_base") return kSharedAperture >> 32;
  if (kind == "hidden_private_base") return kScratchAperture >> 32;
  return 0;
}

/// The HSA dispatch packet, and after it the arguments.
void write_arguments(Upload& block, const Kernel& kernel, const Launch& launch) {
  block.write_number(2, grid_rank(launch), 2);
  for (size_t axis = 0; axis < 3; ++axis) {
    block.write_number(4 + 2 * axis, launch.threads[axis], 2);
    block.write_number(12 + 4 * axis, uint64_t{launch.grid[axis]} * launch.threads[axis], 4);
  }
  block.write_number(24, kernel.descriptor.scratch_bytes, 4);
  block.write_number(28, kernel.descriptor.shared_bytes + launch.dynamic_shared_bytes, 4);
  block.write_number(40, block.address() + kPacketBytes, 8);
  block.write(kPacketBytes, launch.arguments.data(),
              std::min<size_t>(launch.arguments.size(), kernel.descriptor.kernarg_bytes));
  for (const AmdgpuArgument& hidden : kernel.hidden_arguments) {
    block.write_number(kPacketBytes + hidden.offset, hidden_value(hidden.kind, launch), hidden.size);
  }
}

std::array<uint64_t, 2> user_value(UserSgpr kind, const Machine& machine) {
  switch (kind) {
    case UserSgpr::ScratchResource: return {kScratchBacking | kSwizzledBuffer, kScratchResourceTop};
    case UserSgpr::Dispatch: return {machine.arguments.start};
    case UserSgpr::Arguments: return {machine.arguments.start + kPacketBytes};
    case UserSgpr::FlatScratch: return {kScratchBacking};
    case UserSgpr::ScratchSize: return {machine.scratch_bytes};
    default: return {};
  }
}

std::vector<uint32_t> user_sgprs(const Machine& machine) {
  const Descriptor& descriptor = machine.descriptor;
  const uint64_t arguments = machine.arguments.start + kPacketBytes;
  std::vector<uint32_t> words;
  for (unsigned i = 0; i < kUserSgprWidths.size(); ++i) {
    if ((descriptor.user_sgpr_set >> i & 1) == 0) continue;
    const auto value = std::bit_cast<std::array<uint32_t, 4>>(user_value(static_cast<UserSgpr>(i), machine));
    words.insert(words.end(), value.begin(), value.begin() + kUserSgprWidths[i]);
  }
  for (unsigned i = 0; i < descriptor.preload_count; ++i) {
    const uint64_t address = arguments + 4 * (descriptor.preload_start + i);
    if (address >= machine.arguments.end)
      throw Error({machine.code.source_file}, "the descriptor preloads more than the kernel's arguments");
    machine.memory.read(address, &words.emplace_back(), 4);
  }
  return words;
}

/// Runs one workgroup after another.
class ComputeUnit {
 public:
  ComputeUnit(const Machine& machine, uint32_t first_step)
      : machine_(machine), first_step_(first_step), user_sgprs_(user_sgprs(machine)) {}

  void operator()(Workgroup& group) {
    if (waves_.empty()) make_waves(group);
    stragglers_.reset(waves_.size());
    for (Wave& wave : waves_) start(wave, group);
    try {
      run_waves(group);
    } catch (const RaceFault&) {
      throw;
    } catch (const Fault&) {
      look_for_race();
      throw;
    }
  }

 private:
  void run_waves(Workgroup& group) {
    const auto any = [&](Wave::State state) {
      return std::ranges::find(waves_, state, &Wave::state) != waves_.end();
    };
    while (true) {
      for (Wave& wave : waves_) {
        current_ = &wave;
        if (wave.state == Wave::State::Running) wave.run();
      }
      if (any(Wave::State::Running)) continue;
      // As in the hardware, a barrier does not wait for waves that have ended.
      if (!any(Wave::State::AtBarrier)) return;
      group.barrier();
      for (Wave& wave : waves_) {
        stragglers_.publish(
            wave, wave.state == Wave::State::Ended ? wave.waits.finished() : wave.finished_at_barrier);
        if (wave.state == Wave::State::AtBarrier) wave.state = Wave::State::Running;
      }
    }
  }

  /// A value may be undefined or wrong only because its writer, unordered, has not run yet. So the other
  /// waves get one more turn, and a race that they meet is the better report.
  void look_for_race() {
    for (Wave& wave : waves_) {
      try {
        if (&wave != current_) wave.run();
      } catch (const RaceFault&) {
        throw;
      } catch (const Error&) {
        continue;
      }
    }
  }

  void make_waves(const Workgroup& group) {
    for (uint32_t index = 0; index * machine_.chip.lanes() < group.thread_count(); ++index)
      waves_.emplace_back(machine_, index);
    for (uint32_t thread = 0; thread < group.thread_count(); ++thread) {
      const Dim3 id = group.thread_id(thread);
      packed_ids_.push_back((id[0] | id[1] << 10 | id[2] << 20) &
                            low_bits(10 * machine_.descriptor.thread_id_axes));
    }
  }

  static void set(Wave& wave, isa::Operand reg, uint32_t value) {
    *wave.values[reg] = value;
    wave.define(reg, kAllLanes);
  }

  void set_system_sgprs(Wave& wave, const Dim3& id) const {
    uint32_t enabled = machine_.descriptor.system_sgpr_set;
    if (machine_.chip.has_ids_in_ttmps) {
      if ((enabled & 1) != 0) set(wave, isa::ttmp(9), id[0]);
      if ((enabled & 6) != 0) set(wave, isa::ttmp(7), id[1] | ((enabled & 4) != 0 ? id[2] << 16 : 0));
      set(wave, isa::ttmp(8), wave.index << 25);
      enabled &= ~7U;
    }
    const uint32_t info = (wave.index == 0 ? 1U << 31 : 0) | waves_.size();
    const std::array<uint32_t, 5> system = {id[0], id[1], id[2], info, wave.scratch_offset()};
    unsigned next = machine_.descriptor.user_sgprs;
    for (unsigned i = 0; i < system.size(); ++i) {
      if ((enabled >> i & 1) != 0) set(wave, isa::sgpr(next++), system[i]);
    }
    if (next < machine_.chip.least_first_sgprs) {
      wave.complain(fmt::format("starts with {} user and system SGPRs, and {} needs them padded to {}", next,
                                machine_.chip.name, machine_.chip.least_first_sgprs));
    }
  }

  void start(Wave& wave, Workgroup& group) {
    wave.reset(group, stragglers_);
    wave.site = wave.next = first_step_;
    const unsigned lanes = std::min(wave.lanes, group.thread_count() - wave.first_thread);
    set(wave, isa::kExec, static_cast<uint32_t>(low_bits(lanes)));
    set(wave, isa::kExec + 1, low_bits(lanes) >> 32);
    for (unsigned i = 0; i < user_sgprs_.size(); ++i) set(wave, isa::sgpr(i), user_sgprs_[i]);
    set_system_sgprs(wave, group.id());
    std::copy_n(&packed_ids_[wave.first_thread], lanes, wave.values[isa::vgpr(0)]);
    wave.define(isa::vgpr(0), low_bits(lanes));
  }

  const Machine& machine_;
  uint32_t first_step_;
  std::vector<uint32_t> user_sgprs_;
  std::vector<uint32_t> packed_ids_;
  std::vector<Wave> waves_;
  Stragglers stragglers_;
  const Wave* current_ = nullptr;
};

ProgramFacts facts_of(const Code& code, const Kernel& kernel, const Program& program, const Launch& launch) {
  ProgramFacts facts{.file = code.source_file,
                     .describe_site = [&](uint32_t site) { return program.describe(site); },
                     .wave_size = kernel.chip->lanes(),
                     .waves_in_step = true,
                     .shared_bytes = kernel.descriptor.shared_bytes + launch.dynamic_shared_bytes};
  for (const Step& step : program.steps())
    facts.sites.push_back(site_at(code, step.address - kernel.code.start));
  return facts;
}

Result run(const Code& code, Memory& memory, const Launch& launch) {
  const CodeObject object = read_code_object(code.bytes, code.source_file);
  const Kernel& kernel = find_kernel(object, code);
  const Descriptor& descriptor = kernel.descriptor;
  check_launch(kernel, launch, code.source_file);

  Upload image(memory, object.image.size());
  image.write(0, object.image.data(), object.image.size());
  for (const Relocation& relocation : object.relocations)
    image.write_number(relocation.place, image.address() + relocation.offset, 8);
  // A wide scalar load may reach past the last argument.
  const uint64_t block_bytes = kPacketBytes + (descriptor.kernarg_bytes + 127) / 64 * 64;
  Upload block(memory, block_bytes);
  write_arguments(block, kernel, launch);

  Program program(object.image, kernel);
  program.note_orders(code);
  const Machine machine{*kernel.chip,
                        code,
                        memory,
                        descriptor,
                        program,
                        image.address(),
                        {block.address(), block.address() + block_bytes},
                        descriptor.scratch_bytes + (descriptor.dynamic_stack ? kDynamicStackBytes : 0)};
  const uint32_t first_step =
      program.step_at(kernel.code.start + (descriptor.preload_count != 0 ? kPreloadPrologueBytes : 0));
  return run_workgroups(memory, launch, facts_of(code, kernel, program, launch),
                        [&] { return Executor(ComputeUnit(machine, first_step)); });
}

}  // namespace
}  // namespace amdgpu

std::vector<AmdgpuKernel> list_amdgpu_kernels(std::string_view bytes, const std::string& file) {
  std::vector<AmdgpuKernel> summaries;
  for (amdgpu::Kernel& kernel : amdgpu::read_code_object(bytes, file).kernels)
    summaries.push_back(std::move(kernel.summary));
  return summaries;
}

Result run_amdgpu(const Code& code, Memory& memory, const Launch& launch) {
  return amdgpu::run(code, memory, launch);
}

}  // namespace heddle::sim
