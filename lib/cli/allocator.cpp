// Debian's mimalloc is built as C, so its `operator new` aborts where memory runs out. These throw, and the
// program can then say so. `malloc` and `operator delete` are still mimalloc's.
#ifdef HEDDLE_USES_MIMALLOC

#include <cstdlib>
#include <new>

// NOLINTBEGIN(misc-new-delete-overloads)
void* operator new(std::size_t bytes) {
  void* memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void* operator new[](std::size_t bytes) { return operator new(bytes); }
// NOLINTEND(misc-new-delete-overloads)

#endif
