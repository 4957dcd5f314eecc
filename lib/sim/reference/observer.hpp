// Watching the accesses of a run in the reference.
#pragma once

#include <cstdint>

#include "heddle/graph.hpp"

namespace heddle::sim {

/// It is called from every host thread that runs workgroups.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void begin_workgroup() = 0;
  /// Where all active threads load one element, only the first and the last are told of.
  virtual void access(NodeId node, uint32_t thread, int64_t offset, uint32_t size) = 0;
  /// All threads are through the node that made the accesses since the last call.
  virtual void end_step() = 0;
};

}  // namespace heddle::sim
