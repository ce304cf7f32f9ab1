// A code object that only allocates.
#include "../cases/steps.h"

extern "C" __global__ void producer(Source source, int** shared) { begin_shared(source, shared); }
