// A code object that allocates, writes and frees.
#include "../cases/steps.h"

extern "C" __global__ void whole(Source source, u32 length, int* out) {
  use_own_array(source, length, out);
}
