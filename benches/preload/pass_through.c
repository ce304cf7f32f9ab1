// What the preload library adds to a call that it passes on, as a Markdown table of nanoseconds.
// Each call is timed through the library and past it, in turn, in one process, and the figure is the
// median of the differences. It needs no toolkit.
//
// Usage: LD_PRELOAD=libgraphmem_preload.so pass_through libcuda.so.1|libamdhip64.so.N
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../tests/native/unseen.h"

typedef uint64_t Word;
typedef int (*Call)(Word, Word, Word, Word, Word);

static const char* library_name;
static int is_cuda;

static Call seen(const char* cuda, const char* hip) {
  return (Call)dlsym(dlopen(library_name, RTLD_NOW), is_cuda ? cuda : hip);
}

static void must(int status, const char* what) {
  if (status != 0) fprintf(stderr, "%s failed with %d\n", what, status), exit(1);
}
#define MUST(cuda, hip, a, b, c) must(seen(cuda, hip)((Word)(a), (Word)(b), (Word)(c), 0, 0), cuda)

// A call, and its arguments. With `frees`, each is followed by a free of what it has allocated.
struct Case {
  const char *cuda, *hip;
  Word arguments[4];
  int frees;
};

static double nanoseconds_each(const Call way[2], const struct Case* it) {
  enum { kRounds = 100 };
  const Word* const words = it->arguments;
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < kRounds; i++) {
    way[0](words[0], words[1], words[2], words[3], 0);
    if (it->frees) way[1](*(Word*)words[0], words[2], 0, 0, 0);
  }
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / kRounds / (1 + it->frees);
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(double* values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

// The vendor has as little to do as can be, so that its own time does not hide ours.
static void measure_all(const char* state, Word stream, Word plain) {
  Word out;
  const struct Case cases[] = {
      {"cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync", {plain, plain, 0, stream}, 0},
      {"cuMemsetD8Async", "hipMemsetD8Async", {plain, 0, 0, stream}, 0},
      {"cuStreamSynchronize", "hipStreamSynchronize", {stream}, 0},
      {"cuMemAlloc_v2", "hipMalloc", {(Word)&out, 0}, 0},
      {"cuMemFree_v2", "hipFree", {0}, 0},
      {"cuGraphLaunch", "hipGraphLaunch", {0, stream}, 0},
      {"cuMemAllocFromPoolAsync", "hipMallocFromPoolAsync", {(Word)&out, 512, 0, stream}, 0},
      {"cuMemAllocAsync", "hipMallocAsync", {(Word)&out, 512, stream}, 1},
  };
  const char* const free = is_cuda ? "cuMemFreeAsync" : "hipFreeAsync";
  for (const struct Case* it = cases; it < cases + sizeof cases / sizeof *cases; it++) {
    const char* const name = is_cuda ? it->cuda : it->hip;
    const Call ways[2][2] = {
        {seen(name, name), seen(free, free)},
        {(Call)unseen_function(library_name, name), (Call)unseen_function(library_name, free)},
    };
    enum { kTurns = 1001 };
    double theirs[kTurns], added[kTurns];
    for (int turn = 0; turn < kTurns; turn++) {
      double times[2];
      times[turn % 2] = nanoseconds_each(ways[turn % 2], it);
      times[1 - turn % 2] = nanoseconds_each(ways[1 - turn % 2], it);
      theirs[turn] = times[1];
      added[turn] = times[0] - times[1];
    }
    printf("| %s | `%s`%s | %.0f | %+.0f |\n", state, name, it->frees ? " and its free, each" : "",
           median(theirs, kTurns), median(added, kTurns));
  }
}

int main(int count, char** arguments) {
  if (count != 2 || !dlopen(library_name = arguments[1], RTLD_NOW)) {
    return fputs("give the name of the vendor's library\n", stderr), 2;
  }
  is_cuda = strstr(library_name, "libcuda") != NULL;
  Word context, stream, plain, buffer, graph, exec;
  MUST("cuInit", "hipInit", 0, 0, 0);
  if (is_cuda) {
    MUST("cuDevicePrimaryCtxRetain", "", &context, 0, 0);
    MUST("cuCtxSetCurrent", "", context, 0, 0);
  }
  MUST("cuStreamCreate", "hipStreamCreateWithFlags", &stream, 1, 0);
  MUST("cuMemAlloc_v2", "hipMalloc", &plain, 4096, 0);
  puts("| graphmem has | Call | The vendor's | Added |\n|---|---|--:|--:|");
  measure_all("Nothing", stream, plain);

  MUST("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0, 0);
  MUST("cuMemAllocAsync", "hipMallocAsync", &buffer, 1 << 20, stream);
  MUST("cuStreamEndCapture", "hipStreamEndCapture", stream, &graph, 0);
  MUST("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &exec, graph, 0);
  MUST("cuGraphLaunch", "hipGraphLaunch", exec, stream, 0);
  measure_all("A graph", stream, plain);
}
