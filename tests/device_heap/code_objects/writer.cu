// A code object that only writes.
#include "../cases/steps.h"

extern "C" __global__ void writer(int** shared) { write_shared(shared); }
