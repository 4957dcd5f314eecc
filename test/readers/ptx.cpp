#include "readers.hpp"
#include "sim/ptx/loader.hpp"

namespace heddle::test {

void read_ptx(std::string_view bytes) {
  constexpr uint32_t kDynamicSharedBytes = 1024;
  const ptx_syntax::Module module = ptx_syntax::parse(bytes, "");
  const Code code;
  sim::Memory memory;
  for (const ptx_syntax::Function& function : module.functions) {
    if (!function.is_kernel || !function.has_body) continue;
    sim::ptx::Loader(module, code, memory).load(function, kDynamicSharedBytes);
  }
}

}  // namespace heddle::test
