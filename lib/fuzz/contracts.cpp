#include "fuzz/contracts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/replay.hpp"
#include "rounding.hpp"
#include "sim/workgroup.hpp"

namespace heddle::fuzz {
namespace {

constexpr uint64_t kSlot = 256;  // tensors that lie apart begin at multiples of it

uint64_t slots_for(uint64_t bytes) { return round_up(bytes, kSlot) + kSlot; }

/// Each tensor has room for the largest on either side.
uint64_t margin_for(const runtime::Inputs& inputs) {
  uint64_t largest = 0;
  for (const auto& [name, input] : inputs) {
    if (const auto* array = std::get_if<runtime::Array>(&input))
      largest = std::max<uint64_t>(largest, array->bytes.size());
  }
  return slots_for(largest);
}

uint64_t arena_bytes(const runtime::Inputs& inputs) {
  const uint64_t margin = margin_for(inputs);
  uint64_t bytes = margin;
  for (const auto& [name, input] : inputs) {
    if (const auto* array = std::get_if<runtime::Array>(&input))
      bytes += slots_for(array->bytes.size()) + margin;
  }
  return bytes;
}

}  // namespace

ContractRig::ContractRig(const Kernel& kernel, const runtime::Inputs& inputs, uint64_t seed,
                         uint64_t step_limit)
    : kernel_(kernel),
      inputs_(inputs),
      random_(seed),
      device_(Device::simulator(
          kernel.target,
          {.step_limit = step_limit,
           .stop_after = [this] { return stop_after_; },
           .on_access = [this](AddressRange bytes, bool is_write) { log_.note(bytes, is_write); }})),
      loaded_(device_.load(kernel)),
      arena_(device_.allocate_bytes(arena_bytes(inputs))) {
  for (const Signature::Entry& parameter : kernel.signature.parameters()) {
    if (!parameter.is_tensor) continue;
    const std::string root = runtime::root_of(inputs, parameter.name).base;
    Tensor& tensor = tensors_[root];
    tensor.array = &std::get<runtime::Array>(inputs.at(root));
    tensor.alignment =
        std::max<uint64_t>({tensor.alignment, parameter.alignment, parameter.multiple_of_16 ? 16U : 1U});
  }
}

void ContractRig::place_apart() {
  const uint64_t margin = margin_for(inputs_);
  uint64_t offset = margin;
  for (auto& [name, tensor] : tensors_) {
    tensor.offset = offset;
    offset += slots_for(tensor.array->bytes.size()) + margin;
  }
  moved_ = nullptr;
}

bool ContractRig::move_one_beside_another(bool overlaps) {
  std::vector<std::pair<Tensor*, const Tensor*>> pairs;
  for (auto& [name, reader] : tensors_) {
    for (const auto& [other, writer] : tensors_) {
      if (name != other && reader.read.end != 0 && writer.written.end != 0)
        pairs.emplace_back(&reader, &writer);
    }
  }
  if (pairs.empty()) return false;
  const auto [reader, writer] = pairs[random_.below(pairs.size())];
  const bool goes_after = random_.percent(50);
  const uint64_t overlap = overlaps ? 1 : 0;
  const uint64_t wanted = goes_after ? writer->offset + writer->written.end - reader->read.begin - overlap
                                     : writer->offset + writer->written.begin - reader->read.end + overlap;
  const bool rounds_up = goes_after != overlaps;
  reader->offset = (wanted + (rounds_up ? reader->alignment - 1 : 0)) / reader->alignment * reader->alignment;
  moved_ = reader;
  return tried_.emplace(reader, reader->offset).second;
}

void ContractRig::fill_arena() {
  std::vector<std::byte> bytes(arena_.bytes());
  const auto put = [&](const Tensor& tensor) {
    std::ranges::copy(tensor.array->bytes, &bytes[tensor.offset]);
  };
  for (const auto& [name, tensor] : tensors_) put(tensor);
  if (moved_ != nullptr) put(*moved_);
  arena_.write(bytes);
}

std::vector<Argument> ContractRig::arguments() const {
  std::vector<Argument> values;
  for (const Signature::Entry& parameter : kernel_.signature.parameters()) {
    if (parameter.is_tensor) {
      const runtime::Overlay root = runtime::root_of(inputs_, parameter.name);
      values.emplace_back(arena_.at(tensors_.at(root.base).offset + root.offset));
    } else {
      values.emplace_back(std::get<Scalar>(inputs_.at(parameter.name)));
    }
  }
  return values;
}

void ContractRig::note_hulls() {
  for (auto& [name, tensor] : tensors_) {
    const uint64_t start = arena_.address() + tensor.offset;
    const AddressRange whole{start, start + tensor.array->bytes.size()};
    for (const auto& [set, hull] :
         {std::pair{Bytes::Read, &tensor.read}, {Bytes::Written, &tensor.written}}) {
      const AddressRange found = log_.hull(whole, set).value_or(AddressRange{start, start});
      *hull = {found.begin - start, found.end - start};
    }
  }
}

std::optional<AuditedLaunch> ContractRig::launch(Placement placement) {
  place_apart();
  if (placement != Placement::Apart && !move_one_beside_another(placement == Placement::Overlapping))
    return std::nullopt;
  fill_arena();
  const AddressRange arena{arena_.address(), arena_.address() + arena_.bytes()};
  log_ = runtime::AccessLog({&arena, 1});
  AuditedLaunch result{arguments()};
  try {
    instructions_ = loaded_.launch_with({}, result.arguments).counters.value_or(Counters{}).instructions;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    if (placement == Placement::Apart) throw;
    result.raced = dynamic_cast<const sim::RaceFault*>(&error) != nullptr;
    if (!result.raced) return std::nullopt;
  }
  if (placement == Placement::Apart) note_hulls();
  result.audit = log_.audit(kernel_.contract, {.arguments = result.arguments}, !result.raced);
  return result;
}

ContractRig::Replayed ContractRig::replay() {
  const std::vector<std::byte> undisturbed = arena_.download<std::byte>();
  fill_arena();
  log_ = runtime::AccessLog();
  Replay job(device_);
  job.add_with(loaded_, arguments()).save();
  Replayed result;
  for (uint64_t stops = 1 + random_.below(3); stops > 0; --stops) {
    stop_after_ = random_.below(instructions_ + 1);
    try {
      job.launch();
    } catch (const Fault&) {
      result.was_stopped = true;
    }
    job.restore();
  }
  stop_after_.reset();
  job.launch();
  result.ended_right = arena_.download<std::byte>() == undisturbed;
  return result;
}

Trial auditing(const Setup& setup) {
  const auto run = [setup](const Subject& subject) -> Verdict {
    using enum Placement;
    const Kernel kernel = compile(subject.graph, *setup.target, options_for(setup, subject.example));
    ContractRig rig(kernel, subject.example.inputs, 0, subject.example.step_limit);
    for (const Placement placement : {Apart, Adjacent, Overlapping, Adjacent, Overlapping}) {
      const auto launch = rig.launch(placement);
      if (launch && !launch->audit.breach.empty()) return {Verdict::Kind::Miscompiled, launch->audit.breach};
      if (placement == Apart && !rig.replay().ended_right)
        return {Verdict::Kind::Miscompiled, "a launch that was stopped and replayed ends with other bytes"};
    }
    return {};
  };
  return {fmt::format("--test contracts --target {} --specialize {}", setup.target->name,
                      name_of(setup.specialize)),
          run};
}

}  // namespace heddle::fuzz
