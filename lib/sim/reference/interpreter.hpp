// Runs one workgroup after another. Each node runs for all active threads before the next begins. That is
// lockstep's meaning, and under sync(manual) it is one of the allowed schedules.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "sim/reference/collectives.hpp"
#include "sim/reference/expressions.hpp"
#include "sim/reference/matrix_unit.hpp"
#include "sim/reference/path.hpp"
#include "sim/reference/storage.hpp"

namespace heddle::sim::reference {

class Interpreter {
 public:
  explicit Interpreter(const Plan& plan);
  void run(Workgroup& workgroup);

 private:
  /// A variable. What no thread has assigned is unwritten, with no node to blame until it is read.
  struct Slot {
    Values values;
    void clear(Type type) { values.set_all(0, {Unwritten::all_of(type), kNoNode}); }
  };
  static constexpr uint32_t kNoNode = kMaxSites - 1;
  using Bytes = std::array<std::byte, 72>;  // the widest access, and room to take 8 bytes from anywhere in it

  // interpreter.cpp: control, variables and arithmetic.
  void run(const Block& block);
  void execute(const ops::Read& op);
  void execute(const ops::Assign& op);
  void execute(const ops::Declare& op);
  void execute(const ops::Reduce& op);
  void execute(const ops::MatMul& op);
  void execute(const ops::If& op);
  void execute(const ops::For& op);
  void execute(const ops::Loop& op);
  void execute(const ops::Independent& op);
  void execute(const ops::Assert& op);
  void execute(const ops::Barrier& op);
  void execute(const ops::Fence& op);
  void execute(const ops::Opaque& op);
  void execute(const ops::Shuffle& op);
  void execute(const ops::Ballot& op);
  void execute(const ops::Mma& op);
  void execute(const ops::Commit&) {}  // a copy is made at once
  void execute(const ops::Await&) {}
  void count_steps(uint64_t work);
  /// Leaves active the threads in which a variable is true, and gives whether there are any.
  bool keep_where_set(VariableId flag);
  const Values& decide_by(Expr e);
  Threads whole_waves(std::string_view what);
  std::vector<uint64_t> active_lanes() const;

  // tiles.cpp: the elements of tiles.
  void execute(const ops::Collect& op);
  void execute(const ops::Take& op);
  void execute(const ops::Scan& op);

  // wave_operations.cpp
  void execute(const ops::Wave& op);

  // accesses.cpp: memory.
  void execute(const ops::Load& op);
  void execute(const ops::Store& op);
  void execute(const ops::Atomic& op);
  void execute(const ops::LoadTile& op);
  void execute(const ops::StoreTile& op);
  void execute(const ops::Gather& op);
  void execute(const ops::Scatter& op);
  void execute(const ops::AtomicTile& op);
  void execute(const ops::Copy& op);
  void execute(const ops::CopyTile& op);
  void execute(const ops::LoadMatrices& op);
  void execute(const ops::WarpgroupMma& op);
  /// The consecutive threads that move a tile.
  struct Team {
    uint32_t first = 0;
    uint32_t size = 0;
  };
  Team everyone() const { return {0, graph_.thread_count()}; }
  void load_tile(const Selection& from, const Shape& shape, Team team, Values& tile, Expr otherwise = {});
  void store_tile(const Selection& to, const Shape& shape, const Values& tile);
  void update(const Storage::Access& access, AtomicOp op, Type type, const Values& operand,
              const Values& expected, size_t place, Values& result);
  void load_operand(ViewId view, Team warpgroup, Values& tile);
  const Threads& prepare(const Element& element);
  Storage::Access locate(ViewId view, uint32_t thread, uint32_t size, std::string_view verb);
  Storage::Access locate_address(Storage::Access access, std::string_view verb) const;
  /// Makes one thread's access, with the fences that its order stands for.
  template <class Action>
  void in_order(const Element& element, Storage::Access access, const Action& action);
  void check_wide(ViewId view, const Storage::Access& access, std::string_view verb);
  void check_alignment(const Storage::Access& access, std::span<const int64_t> indices,
                       std::string_view verb) const;
  template <class Action>
  void for_each_run(const Selection& selection, const Shape& shape, Team team, std::string_view verb,
                    Action&& action);
  void unpack(const Storage::Access& access, const Bytes& bytes, ByteMask unwritten, uint32_t at, Type type,
              Values& to, size_t place) const;
  ByteMask pack(const Storage::Access& access, const Values& from, size_t place, Type type, uint32_t at,
                Bytes& bytes) const;

  [[noreturn]] void fault(uint32_t thread, std::string_view what) const;
  /// Reports "<use> a value that was never written", and where it came from.
  [[noreturn]] void fault(uint32_t thread, std::string_view use, Unwritten unwritten) const;
  const Threads& active() const { return expressions_.active(); }

  const Plan& plan_;
  const Graph& graph_;
  Workgroup* workgroup_ = nullptr;
  NodeId node_;  // the one that is running
  Expressions expressions_;
  Storage storage_;
  Path path_;
  std::vector<Slot> variables_;
  std::map<MatrixOp, MatrixUnit> matrix_units_;
  Threads guarded_;
  std::vector<int64_t> indices_;
};

}  // namespace heddle::sim::reference
