// A code object that only frees. It is a checked build, and the one that allocates is not.
#define GRAPHMEM_HEAP_CHECKED
#include "../cases/steps.h"

extern "C" __global__ void consumer(Source source, int** shared, int* out) {
  end_shared(source, shared, out);
}
