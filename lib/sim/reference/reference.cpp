#include "sim/reference/reference.hpp"

#include <memory>

#include "sim/reference/interpreter.hpp"

namespace heddle::sim {

Result run_reference(const Graph& graph, Memory& memory, std::span<const uint64_t> arguments,
                     const ReferenceOptions& options) {
  reference::Plan plan(graph, arguments);
  plan.observer = options.observer;
  Launch launch = plan.launch;
  launch.step_limit = options.step_limit;
  launch.host_threads = options.host_threads;
  return run_workgroups(memory, launch, plan.facts, [&]() -> Executor {
    return [interpreter = std::make_shared<reference::Interpreter>(plan)](Workgroup& workgroup) {
      interpreter->run(workgroup);
    };
  });
}

}  // namespace heddle::sim
