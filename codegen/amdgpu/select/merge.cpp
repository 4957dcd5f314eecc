// Accesses that differ only in their constant offsets become fewer, wider ones. A forward walk gathers them
// in groups, which close at control flow, at a barrier, when their address changes, and at any access that
// they may not pass. A closed group is sorted by offset and cut into runs: adjacent words in global memory,
// and any two within reach in LDS. A wide load stands where the first of its parts stood, and a wide store
// where the last did. The parts become copies, which the allocator removes.
#include <algorithm>
#include <bit>
#include <span>

#include "amdgpu/select/select.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using enum isa::Opcode;

constexpr Opcode kScalarLoads[] = {s_load_dword, s_load_dwordx2, s_load_dwordx4, s_load_dwordx8,
                                   s_load_dwordx16};
constexpr Opcode kGlobalLoads[] = {global_load_dword, global_load_dwordx2, global_load_dwordx3,
                                   global_load_dwordx4};
constexpr Opcode kGlobalStores[] = {global_store_dword, global_store_dwordx2, global_store_dwordx3,
                                    global_store_dwordx4};
/// By store, then by width, then by whether the offsets count 64 accesses.
constexpr Opcode kPairs[2][2][2] = {{{ds_read2_b32, ds_read2st64_b32}, {ds_read2_b64, ds_read2st64_b64}},
                                    {{ds_write2_b32, ds_write2st64_b32}, {ds_write2_b64, ds_write2st64_b64}}};

bool is_store(const Step& step) { return isa::info(step.opcode).access == isa::Access::Store; }
bool is_shared(const Step& step) { return isa::info(step.opcode).format == isa::Format::Ds; }
bool is_scalar(const Step& step) { return isa::info(step.opcode).format == isa::Format::Smem; }

bool may_merge(const Step& step) {
  switch (step.opcode) {
    case s_load_dword:
    case s_load_dwordx2:
    case s_load_dwordx4:
    case global_load_dword:
    case global_load_dwordx2:
    case global_store_dword:
    case global_store_dwordx2:
    case ds_read_b32:
    case ds_read_b64:
    case ds_write_b32:
    case ds_write_b64: return !step.ordered;
    default: return false;
  }
}

class Merger {
 public:
  explicit Merger(VirtualProgram& program) : program_(program), steps_(program.steps) {}

  void run() {
    for (uint32_t at = 0; at < steps_.size(); ++at) {
      if (!groups_.empty()) close_groups_before(at);
      if (steps_[at].kind == Step::Kind::Machine && may_merge(steps_[at])) join(at);
    }
    write_out();
  }

 private:
  static constexpr size_t kMostGroups = 8, kMostMembers = 32;
  /// In steps. A vector that is loaded early or stored late takes a register meanwhile.
  static constexpr uint32_t kLongestMove = 64;

  struct Group {
    std::array<uint32_t, kMostMembers> members;
    uint32_t size = 0;
  };

  bool are_alike(const Step& a, const Step& b) const {
    // The race checker lets the stores of one statement collide.
    return a.opcode == b.opcode && a.src[0].same(b.src[0]) && a.src[2].same(b.src[2]) &&
           a.src[Step::kGuard].same(b.src[Step::kGuard]) &&
           (!is_store(a) || program_.origins[a.origin].statement == program_.origins[b.origin].statement);
  }

  bool takes(const Group& group, const Step& step) const {
    const auto bytes = static_cast<int32_t>(isa::info(step.opcode).bytes());
    const auto overlaps = [&](uint32_t at) {
      return std::abs(steps_[at].immediate - step.immediate) < bytes;
    };
    return are_alike(steps_[group.members[0]], step) && group.size < kMostMembers &&
           std::none_of(group.members.begin(), group.members.begin() + group.size, overlaps);
  }

  bool is_ended_by(const Group& group, uint32_t at) const {
    const Step &step = steps_[at], &first = steps_[group.members[0]];
    if (step.is_boundary()) return true;
    if (at - group.members[0] > kLongestMove * (is_scalar(first) ? 4 : 1)) return true;
    if (step.dst.is_virtual() && program_.temporary_of(step.dst.slot()).variable) {
      const auto is_changed = [&](const Value& source) { return source.overlaps(step.dst); };
      if (std::ranges::any_of(first.src, is_changed)) return true;
    }
    const isa::Access access = isa::info(step.opcode).access;
    if (access == isa::Access::None || is_shared(step) != is_shared(first)) return false;
    return is_store(first) ? !takes(group, step) : access != isa::Access::Load;
  }

  void close_groups_before(uint32_t at) {
    for (size_t i = groups_.size(); i-- > 0;) {
      if (is_ended_by(groups_[i], at)) close(i);
    }
  }

  void join(uint32_t at) {
    auto group = std::ranges::find_if(groups_, [&](const Group& g) { return takes(g, steps_[at]); });
    if (group == groups_.end()) {
      if (groups_.size() == kMostGroups) close(0);
      group = groups_.emplace(groups_.end());
    }
    group->members[group->size++] = at;
  }

  void close(size_t index) {
    std::span<uint32_t> members(groups_[index].members.data(), groups_[index].size);
    std::ranges::sort(members, {}, [&](uint32_t at) { return steps_[at].immediate; });
    while (members.size() > 1)
      members = members.subspan(is_shared(steps_[members[0]]) ? merge_pair(members) : merge_run(members));
    groups_.erase(groups_.begin() + static_cast<ptrdiff_t>(index));
  }

  /// These two give the number of members that they have dealt with.
  size_t merge_run(std::span<const uint32_t> members) {
    Step wide = steps_[members[0]];
    const auto bytes = static_cast<int32_t>(isa::info(wide.opcode).bytes());
    const size_t most = std::min<size_t>(members.size(), (is_scalar(wide) ? 64 : 16) / bytes);
    size_t count = 1;
    while (count < most && steps_[members[count]].immediate == steps_[members[count - 1]].immediate + bytes)
      ++count;
    if (is_scalar(wide)) count = std::bit_floor(count);
    if (count == 1) return 1;
    const size_t words = count * bytes / 4;
    wide.opcode = is_scalar(wide) ? kScalarLoads[std::countr_zero(words)]
                                  : (is_store(wide) ? kGlobalStores : kGlobalLoads)[words - 1];
    replace(members.first(count), wide);
    return count;
  }

  size_t merge_pair(std::span<const uint32_t> members) {
    constexpr uint32_t kReach = 256, kStride = 64;
    Step pair = steps_[members[0]];
    const uint32_t bytes = isa::info(pair.opcode).bytes();
    const uint32_t first = pair.immediate, second = steps_[members[1]].immediate;
    const uint32_t unit = second / bytes < kReach ? bytes : kStride * bytes;
    if (first % unit != 0 || second % unit != 0 || second / unit >= kReach) return 1;
    pair.opcode = kPairs[is_store(pair)][bytes == 8][unit != bytes];
    pair.immediate = isa::two_offsets(first / unit, second / unit);
    replace(members.first(2), pair);
    return 2;
  }

  void replace(std::span<const uint32_t> parts, Step wide) {
    const bool stores = is_store(wide);
    const Value part = stores ? wide.src[1] : wide.dst;
    const Value whole =
        program_.add({.size = static_cast<uint8_t>(part.size * parts.size()), .bank = part.storage});
    for (size_t i = 0; i < parts.size(); ++i) {
      Step& step = steps_[parts[i]];
      Value slice = whole.slice(i * part.size, part.size);
      // The two sources of an LDS store need not be neighbours.
      if (stores && is_shared(wide))
        slice = wide.src[1 + i] = program_.add({.size = part.size, .bank = part.storage});
      step = {.kind = Step::Kind::Copy,
              .origin = step.origin,
              .dst = stores ? slice : step.dst,
              .src = {stores ? step.src[1] : slice}};
    }
    if (!stores) wide.dst = whole;
    if (stores && !is_shared(wide)) wide.src[1] = whole;
    added_.push_back({stores ? std::ranges::max(parts) + 1 : std::ranges::min(parts), wide});
  }

  void write_out() {
    // A store and a load may go between the same two steps, and then in that order.
    std::ranges::sort(added_, {},
                      [](const NewStep& added) { return std::pair(added.before, !is_store(added.step)); });
    insert_steps(program_, added_);
    std::erase_if(steps_, [](const Step& step) { return step.kind == Step::Kind::WaveBarrier; });
  }

  VirtualProgram& program_;
  std::vector<Step>& steps_;
  std::vector<Group> groups_;
  std::vector<NewStep> added_;
};

}  // namespace

void merge_accesses(VirtualProgram& program) { Merger(program).run(); }

}  // namespace heddle::amdgpu
