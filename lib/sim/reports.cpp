// How a workgroup puts its faults and warnings into words.
#include <fmt/format.h>

#include <algorithm>

#include "sim/workgroup.hpp"

namespace heddle::sim {
namespace {

constexpr uint64_t kNear = uint64_t{1} << 28;  // an address this close to a region is told as its element

Dim3 unflatten(uint32_t index, const Dim3& sizes) {
  return {index % sizes[0], index / sizes[0] % sizes[1], index / sizes[0] / sizes[1]};
}

uint64_t distance(const Region& region, uint64_t address) {
  if (address < region.address) return region.address - address;
  const uint64_t offset = address - region.address;
  return offset < region.bytes ? 0 : offset - region.bytes + 1;
}

std::string element_name(const Region& region, uint64_t address) {
  const auto offset = static_cast<int64_t>(address - region.address);
  if (region.element_bytes == 0) return fmt::format("byte {} of {}", offset, region.name);
  const int64_t width = region.element_bytes;
  int64_t index = (offset < 0 ? offset - width + 1 : offset) / width;
  std::string inner;
  if (index >= 0 && std::ranges::count(region.shape, 0) == 0) {
    for (size_t axis = region.shape.size(); axis > 1; --axis) {
      const auto extent = static_cast<int64_t>(region.shape[axis - 1]);
      inner = fmt::format(", {}{}", index % extent, inner);
      index /= extent;
    }
  }
  return fmt::format("{}[{}{}]", region.name, index, inner);
}

const char* verb(bool write) { return write ? "writes" : "reads"; }

}  // namespace

Dim3 Workgroup::id() const { return unflatten(index_, state_.launch.grid); }

Dim3 Workgroup::thread_id(uint32_t thread) const { return unflatten(thread, state_.launch.threads); }

std::string Workgroup::describe(Space space, uint64_t address) const {
  const auto& regions = space == Space::Shared ? state_.program.shared_regions : state_.launch.tensors;
  auto nearest = std::ranges::min_element(regions, {}, [&](const Region& r) { return distance(r, address); });
  if (nearest != regions.end() && distance(*nearest, address) < kNear) return element_name(*nearest, address);
  if (space == Space::Shared) return fmt::format("byte {} of shared memory", address);
  return fmt::format("address {:#x}", address);
}

std::string Workgroup::describe_thread(uint32_t thread, uint32_t workgroup) const {
  const Dim3 t = thread_id(thread), g = unflatten(workgroup, state_.launch.grid);
  return fmt::format("thread ({}, {}, {}) of workgroup ({}, {}, {})", t[0], t[1], t[2], g[0], g[1], g[2]);
}

std::string Workgroup::describe_site(uint32_t site) const {
  const ProgramFacts& program = state_.program;
  if (!program.describe_site || site >= program.sites.size()) return "";
  return fmt::format(" ({})", program.describe_site(site));
}

Fault Workgroup::make_fault(Actor actor, std::string_view what) const {
  const ProgramFacts& program = state_.program;
  const Site site = actor.site < program.sites.size() ? program.sites[actor.site] : Site{};
  return Fault(
      {program.file, site.line, site.column},
      fmt::format("{}{} {}", describe_thread(actor.thread, index_), describe_site(actor.site), what));
}

void Workgroup::fault(Actor actor, std::string_view what) const { throw make_fault(actor, what); }

bool Workgroup::warned(uint32_t site) const {
  return std::ranges::find(warnings_, site, &Warning::site) != warnings_.end();
}

void Workgroup::warn(Actor actor, std::string_view what) {
  if (!warned(actor.site)) warnings_.push_back({actor.site, make_fault(actor, what).what()});
}

RaceFault Workgroup::race_fault(Space space, const Race& race, uint32_t other_workgroup) const {
  const Record earlier = race.earlier, later = race.later;
  const uint32_t line = state_.program.sites[earlier.site].line;
  return RaceFault{
      make_fault({static_cast<uint32_t>(later.thread), static_cast<uint32_t>(later.site)},
                 fmt::format("{} {} in a race with {}, which {} it{}{}", verb(later.write),
                             describe(space, race.address), describe_thread(earlier.thread, other_workgroup),
                             verb(earlier.write), line != 0 ? fmt::format(" at line {}", line) : "",
                             describe_site(earlier.site)))};
}

void Workgroup::out_of_bounds(Space space, uint64_t address, uint32_t size, Actor actor, bool write) const {
  const std::string bound = space == Space::Shared
                                ? fmt::format("the {} bytes of shared memory", shared_data_.size())
                                : "every allocation";
  fault(actor, fmt::format("{} out of bounds: the {}-byte access at {} reaches outside {}", verb(write), size,
                           describe(space, address), bound));
}

void Workgroup::in_flight(uint64_t offset, Actor actor, bool write) const {
  fault(actor, fmt::format("{} {} before the wait for the asynchronous copy that writes it", verb(write),
                           describe(Space::Shared, offset)));
}

}  // namespace heddle::sim
