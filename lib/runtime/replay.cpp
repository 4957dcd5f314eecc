#include "heddle/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "runtime/backend.hpp"
#include "runtime/copier.hpp"
#include "runtime/endangered.hpp"

namespace heddle {
namespace {

struct Launch {
  LoadedKernel kernel;
  Binding binding;
  std::vector<Argument> arguments;
  std::vector<std::byte> argument_bytes;
};

uint64_t size_of(std::span<const PitchedRange> ranges) {
  uint64_t bytes = 0;
  for (const PitchedRange& range : ranges) bytes += range.width * range.rows;
  return bytes;
}

/// An imported kernel's ranges may stick out of the known allocations. What lies outside is never written,
/// but only if each write goes through a pointer into one of them. A pointer to the end of one may as well be
/// the start of another.
void check_writes_stay_inside(const Launch& launch, std::span<const AddressRange> allocations) {
  const Signature& signature = launch.kernel.signature();
  for (size_t i = 0; i < signature.parameters().size(); ++i) {
    const Signature::Entry& parameter = signature.parameters()[i];
    const uint64_t address = launch.binding.values[i].bits;
    const auto holds = [&](AddressRange range) { return range.begin <= address && address < range.end; };
    if (!parameter.is_tensor || address == 0 || std::ranges::any_of(allocations, holds)) continue;
    throw Error(signature.location(parameter.place),
                fmt::format("{} of {} points into no allocation that the replay was told of", parameter.name,
                            signature.name()));
  }
  if (launch.kernel.contract().traces_writes()) return;
  throw Error(
      signature.location(),
      fmt::format("{} may write outside the allocations that the replay was told of, through a pointer "
                  "that it chooses or loads",
                  signature.name()));
}

LaunchView view_of(const Launch& launch, std::span<const AddressRange> allocations) {
  return {launch.arguments, launch.argument_bytes, launch.binding.grid.value_or(Dim3{}),
          launch.binding.threads, allocations};
}

/// Of Written or ToSave, which end up being copied.
std::vector<PitchedRange> clipped_ranges_of(Bytes set, const Launch& launch,
                                            std::span<const AddressRange> allocations) {
  if (!launch.binding.grid) return {};
  const Signature& signature = launch.kernel.signature();
  auto ranges = runtime::ranges_of(set, launch.kernel.contract(), view_of(launch, allocations));
  if (!ranges) {
    throw Error(signature.location(),
                fmt::format("{} may reach any byte, so no checkpoint can cover it", signature.name()));
  }
  if (!signature.foreign()) return std::move(*ranges);
  std::vector<PitchedRange> inside = runtime::clip(*ranges, allocations);
  if (size_of(inside) != size_of(*ranges)) check_writes_stay_inside(launch, allocations);
  return inside;
}

runtime::Touched touched_by(const Launch& launch, std::span<const AddressRange> allocations) {
  if (!launch.binding.grid) return {};
  const auto ranges_of = [&](Bytes set) {
    return runtime::ranges_of(set, launch.kernel.contract(), view_of(launch, allocations));
  };
  using Ranges = std::vector<PitchedRange>;
  return {ranges_of(Bytes::Read).value_or(Ranges{{0, UINT64_MAX}}),
          clipped_ranges_of(Bytes::Written, launch, allocations),
          ranges_of(Bytes::SurelyWritten).value_or(Ranges{})};
}

std::vector<PitchedRange> endangered_by(std::span<const Launch> launches,
                                        std::span<const AddressRange> allocations) {
  if (launches.size() == 1) return clipped_ranges_of(Bytes::ToSave, launches[0], allocations);
  std::vector<runtime::Touched> touched;
  touched.reserve(launches.size());
  for (const Launch& launch : launches) touched.push_back(touched_by(launch, allocations));
  return runtime::endangered_by(touched);
}

/// Each range begins at a multiple of 8, so that the copy can use its widest words.
uint64_t room_for(const PitchedRange& range) { return (range.width * range.rows + 7) / 8 * 8; }

}  // namespace

struct Replay::State {
  Device device;
  runtime::Copier copier;
  std::vector<Launch> launches;
  std::vector<AddressRange> allocations;
  std::optional<std::vector<PitchedRange>> endangered;
  std::optional<DeviceBuffer> checkpoint;
  bool is_saved = false;

  void forget_checkpoint() {
    endangered.reset();
    is_saved = false;
  }

  /// Visits each range with its place in the checkpoint.
  void for_each_copy(const std::function<void(const PitchedRange& live, const PitchedRange& saved)>& visit) {
    if (!endangered || !checkpoint) return;
    uint64_t address = checkpoint->address();
    for (const PitchedRange& range : *endangered) {
      visit(range, {address, range.width, range.rows, range.width});
      address += room_for(range);
    }
  }
};

Replay::Replay(const Device& device)
    : state_(std::make_unique<State>(State{device, {device, *device.backend_}})) {}
Replay::Replay(Replay&&) noexcept = default;
Replay& Replay::operator=(Replay&&) noexcept = default;
Replay::~Replay() = default;

void Replay::check_device(const LoadedKernel& kernel) const {
  if (kernel.backend_ != state_->device.backend_.get()) {
    throw Error(fmt::format("{} was loaded on another device than the replay's", kernel.signature().name()));
  }
}

Replay& Replay::add_with(const LoadedKernel& kernel, std::span<const Argument> arguments) {
  check_device(kernel);
  Binding binding = kernel.signature().bind(arguments);
  kernel.check_devices(arguments);
  state_->launches.push_back({kernel, std::move(binding), {arguments.begin(), arguments.end()}});
  state_->forget_checkpoint();
  return *this;
}

Replay& Replay::add_with(const LoadedKernel& kernel, const LaunchShape& shape,
                         std::span<const std::span<const std::byte>> arguments) {
  check_device(kernel);
  Launch launch{kernel, kernel.signature().bind(shape, arguments)};
  const Foreign interface = kernel.signature().foreign().value_or(Foreign{});
  for (size_t i = 0; i < interface.parameters.size(); ++i) {
    launch.argument_bytes.resize(interface.parameters[i].offset);
    launch.argument_bytes.insert(launch.argument_bytes.end(), arguments[i].begin(), arguments[i].end());
  }
  state_->launches.push_back(std::move(launch));
  state_->forget_checkpoint();
  return *this;
}

Replay& Replay::add_allocation(AddressRange allocation) {
  for (const AddressRange known : state_->allocations) {
    if (known.begin == allocation.begin && known.end == allocation.end) return *this;
    if (known.begin < allocation.end && allocation.begin < known.end) {
      throw Error(fmt::format("the allocations at {:#x} and {:#x} overlap", known.begin, allocation.begin));
    }
  }
  state_->allocations.push_back(allocation);
  state_->forget_checkpoint();
  return *this;
}

const std::vector<PitchedRange>& Replay::endangered() {
  std::optional<std::vector<PitchedRange>>& ranges = state_->endangered;
  if (!ranges) ranges = endangered_by(state_->launches, state_->allocations);
  return *ranges;
}

uint64_t Replay::checkpoint_bytes() { return size_of(endangered()); }

void Replay::save(const Stream& stream) {
  State& state = *state_;
  state.is_saved = false;
  uint64_t room = 0;
  for (const PitchedRange& range : endangered()) room += room_for(range);
  if (room > (state.checkpoint ? state.checkpoint->bytes() : 0)) {
    state.checkpoint.reset();
    state.checkpoint = state.device.allocate_bytes(room);
  }
  state.for_each_copy(
      [&](const PitchedRange& live, const PitchedRange& saved) { state.copier.copy(stream, saved, live); });
  if (room != 0) state.device.synchronize(stream);
  state.is_saved = true;
}

void Replay::launch(const Stream& stream) const {
  for (const Launch& launch : state_->launches) {
    const auto& [values, grid, threads, shared_bytes] = launch.binding;
    launch.kernel.queue(stream, {grid.value_or(Dim3{}), threads, shared_bytes}, values);
  }
}

void Replay::restore(const Stream& stream) {
  if (!state_->is_saved) throw Error("there is no checkpoint to restore: call save() after the last add()");
  state_->for_each_copy(
      [&](const PitchedRange& live, const PitchedRange& saved) { state_->copier.copy(stream, live, saved); });
}

}  // namespace heddle
