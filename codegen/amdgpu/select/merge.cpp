// Accesses that differ only in their constant offsets become fewer, wider ones. A forward walk gathers them
// in groups, which close at control flow, at a barrier, when their address changes, and at any access that
// they may not pass. A closed group is sorted by offset and cut into runs of adjacent words; in LDS, any two
// that are left may share an instruction too. A wide load stands where the first of its parts stood, and a
// wide store where the last did. The parts become copies, which the allocator removes.
#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "amdgpu/select/emitter.hpp"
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
constexpr Opcode kSharedLoads[] = {ds_read_b32, ds_read_b64, ds_read_b96, ds_read_b128};
constexpr Opcode kSharedStores[] = {ds_write_b32, ds_write_b64, ds_write_b96, ds_write_b128};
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
  explicit Merger(VirtualProgram& program) : program_(program), steps_(program.steps) {
    for (const Step& step : steps_) {
      if (is_store(step)) stores_.push_back(statement_of(step));
    }
    std::ranges::sort(stores_);
  }

  void run() {
    for (uint32_t at = 0; at < steps_.size(); ++at) {
      if (!groups_.empty()) close_groups_before(at);
      if (steps_[at].kind == Step::Kind::Machine && may_merge(steps_[at])) join(at);
    }
    write_out();
  }

 private:
  static constexpr size_t kMostGroups = 8, kMostMembers = 32;
  static constexpr uint32_t kPairReach = 256;  // in accesses
  /// In steps. A vector that is loaded early or stored late takes a register meanwhile.
  static constexpr uint32_t kLongestMove = 64;

  struct Group {
    std::array<uint32_t, kMostMembers> members;
    uint32_t size = 0;
  };

  uint32_t statement_of(const Step& step) const { return program_.origins[step.origin].statement; }

  /// The race checker lets the stores of one statement collide, and an instruction has only one. So a
  /// statement that makes several instructions keeps them to itself.
  bool may_share_instruction(const Step& a, const Step& b) const {
    const auto is_alone = [&](const Step& step) {
      return std::ranges::equal_range(stores_, statement_of(step)).size() == 1;
    };
    return !is_store(a) || statement_of(a) == statement_of(b) || (is_alone(a) && is_alone(b));
  }

  bool are_alike(const Step& a, const Step& b) const {
    return a.opcode == b.opcode && a.src[0].same(b.src[0]) && a.src[2].same(b.src[2]) &&
           a.src[Step::kGuard].same(b.src[Step::kGuard]) && may_share_instruction(a, b);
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
    const uint32_t first = std::ranges::min(members);
    while (members.size() > 1) {
      size_t done = merge_run(members);
      if (done == 1 && is_shared(steps_[members[0]]) && run_length(members.subspan(1)) == 1) {
        bring_within_reach(members, first);
        done = merge_pair(members);
      }
      members = members.subspan(done);
    }
    groups_.erase(groups_.begin() + static_cast<ptrdiff_t>(index));
  }

  /// How many members from the first can be one access. In LDS that must be aligned to its size.
  size_t run_length(std::span<const uint32_t> members) const {
    const Step& step = steps_[members[0]];
    const auto bytes = static_cast<int32_t>(isa::info(step.opcode).bytes());
    const int zeros = std::min<int>(step.src[0].zeros, std::countr_zero(step.immediate | 16U));
    const size_t most = std::min<size_t>(members.size(), (is_scalar(step)   ? 64
                                                          : is_shared(step) ? 1 << zeros
                                                                            : 16) /
                                                             bytes);
    size_t count = 1;
    const auto follows = [&](const Step& next) {
      return next.src[0].same(step.src[0]) && std::cmp_equal(next.immediate - step.immediate, count * bytes);
    };
    while (count < most && follows(steps_[members[count]])) ++count;
    return is_scalar(step) || is_shared(step) ? std::bit_floor(count) : count;
  }

  /// This and merge_pair() give the number of members that they have dealt with.
  size_t merge_run(std::span<const uint32_t> members) {
    const size_t count = run_length(members);
    if (count == 1) return 1;
    Step wide = steps_[members[0]];
    const size_t words = count * isa::info(wide.opcode).bytes() / 4;
    const Opcode* loads = is_shared(wide) ? kSharedLoads : kGlobalLoads;
    const Opcode* stores = is_shared(wide) ? kSharedStores : kGlobalStores;
    wide.opcode = is_scalar(wide) ? kScalarLoads[std::countr_zero(words)]
                                  : (is_store(wide) ? stores : loads)[words - 1];
    replace(members.first(count), wide);
    return count;
  }

  static std::optional<Step> as_pair(Step pair, uint32_t second) {
    constexpr uint32_t kStride = 64;
    const uint32_t bytes = isa::info(pair.opcode).bytes(), first = pair.immediate;
    const uint32_t unit = second / bytes < kPairReach ? bytes : kStride * bytes;
    if (first % unit != 0 || second % unit != 0 || second / unit >= kPairReach) return std::nullopt;
    pair.opcode = kPairs[is_store(pair)][bytes == 8][unit != bytes];
    pair.immediate = isa::two_offsets(first / unit, second / unit);
    return pair;
  }

  size_t merge_pair(std::span<const uint32_t> members) {
    const Step &first = steps_[members[0]], &second = steps_[members[1]];
    const std::optional<Step> pair = as_pair(first, second.immediate);
    if (!pair || !first.src[0].same(second.src[0])) return 1;
    replace(members.first(2), *pair);
    return 2;
  }

  /// A new address, made before the step `at`, is worth its instruction if it lets two pairs merge.
  void bring_within_reach(std::span<const uint32_t> members, uint32_t at) {
    constexpr size_t kFewest = 4;
    const Step& first = steps_[members[0]];
    const int32_t base = first.immediate;
    const auto is_near = [&](uint32_t member) {
      return steps_[member].src[0].same(first.src[0]) &&
             std::cmp_less(steps_[member].immediate - base, kPairReach * isa::info(first.opcode).bytes());
    };
    const auto near = members.first(std::ranges::count_if(members, is_near));
    if (near.size() < kFewest ||
        (as_pair(first, steps_[near[1]].immediate) && as_pair(steps_[near[2]], steps_[near[3]].immediate))) {
      return;
    }
    const Value address = program_.add({.size = 1});
    added_.push_back({at,
                      {.opcode = v_add_u32,
                       .origin = first.origin,
                       .dst = address,
                       .src = {constant32(base), first.src[0]}}});
    for (const uint32_t member : near) {
      steps_[member].src[0] = address;
      steps_[member].immediate -= base;
    }
  }

  void replace(std::span<const uint32_t> parts, Step wide) {
    const bool stores = is_store(wide);
    const bool is_pair = isa::info(wide.opcode).has(isa::kTwoAddresses);
    const Value part = stores ? wide.src[1] : wide.dst;
    const Value whole =
        program_.add({.size = static_cast<uint8_t>(part.size * parts.size()), .bank = part.storage});
    for (size_t i = 0; i < parts.size(); ++i) {
      Step& step = steps_[parts[i]];
      Value slice = whole.slice(i * part.size, part.size);
      // The two sources of an LDS store need not be neighbours.
      if (stores && is_pair)
        slice = wide.src[1 + i] = program_.add({.size = part.size, .bank = part.storage});
      step = {.kind = Step::Kind::Copy,
              .origin = step.origin,
              .dst = stores ? slice : step.dst,
              .src = {stores ? step.src[1] : slice}};
    }
    if (!stores) wide.dst = whole;
    if (stores && !is_pair) wide.src[1] = whole;
    added_.push_back({stores ? std::ranges::max(parts) + 1 : std::ranges::min(parts), wide});
  }

  void write_out() {
    // Between the same two steps, a store that has sunk comes first, and an address before its loads.
    std::ranges::stable_sort(
        added_, {}, [](const NewStep& added) { return std::pair(added.before, !is_store(added.step)); });
    insert_steps(program_, added_);
    std::erase_if(steps_, [](const Step& step) { return step.kind == Step::Kind::WaveBarrier; });
  }

  VirtualProgram& program_;
  std::vector<Step>& steps_;
  std::vector<uint32_t> stores_;  // the statement of each, sorted
  std::vector<Group> groups_;
  std::vector<NewStep> added_;
};

}  // namespace

void merge_accesses(VirtualProgram& program) { Merger(program).run(); }

}  // namespace heddle::amdgpu
