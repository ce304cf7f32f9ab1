// graphmem and another Rust library each catch a panic of their own.
#include <graphmem.h>
#include <graphmem_heap.h>

#include <cstdio>

// .ci/cmake adds this call to its copy of graphmem.
extern "C" graphmem_status graphmem_planted_panic();
extern "C" bool other_catches_a_panic();

int main() {
  if (graphmem_planted_panic() != GRAPHMEM_ERROR_UNKNOWN) return 1;
  if (!other_catches_a_panic()) return 2;
  std::puts(graphmem_last_error());
}
