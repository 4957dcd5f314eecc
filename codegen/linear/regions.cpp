#include "linear/passes.hpp"

namespace heddle::linear {

Regions::Regions(const Program& program) {
  const auto count = static_cast<uint32_t>(program.instructions.size());
  all.push_back({.end = count});
  holds.reserve(count);
  uint32_t current = 0;
  std::vector<uint32_t> heads;  // of the open loops
  const auto enter = [&](Region region) {
    current = static_cast<uint32_t>(all.size());
    all.push_back(region);
  };
  for (uint32_t at = 0; at < count; ++at) {
    holds.push_back(current);
    switch (program.instructions[at].kind) {
      case Kind::If: enter({.parent = current, .begin = at, .decision = at}); break;
      case Kind::Else:
        all[current].end = at;
        enter({.parent = all[current].parent, .begin = at, .decision = all[current].decision});
        break;
      case Kind::Loop:
        enter({.parent = current, .begin = at, .is_loop = true});
        heads.push_back(current);
        break;
      case Kind::LeaveUnless:
        all[current].decision = at;
        enter(all[current]);
        break;
      case Kind::EndLoop:
        all[heads.back()].end = at;
        heads.pop_back();
        [[fallthrough]];
      case Kind::EndIf:
        all[current].end = at;
        current = all[current].parent;
        break;
      default: break;
    }
  }
}

}  // namespace heddle::linear
