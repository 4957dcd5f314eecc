#pragma once

#include <algorithm>
#include <chrono>

namespace heddle::bench {

/// Of one call, in the quickest of several batches, since all that disturbs a batch makes it slower.
template <class Work>
double nanoseconds_of(int calls, Work work, int batches = 15) {
  double best = 1e18;
  for (int batch = 0; batch < batches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      auto result = work();
      asm volatile("" : : "g"(&result) : "memory");
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / calls);
  }
  return best;
}

}  // namespace heddle::bench
