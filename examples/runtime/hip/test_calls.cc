// The one setting and the one counter that the tests use. `testKernel` is in work.cc.
#include <test_calls.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "device/memory.h"

static void require_name(const char* given, const char* known) {
  if (std::strcmp(given, known) == 0) return;
  std::fprintf(stderr, "the example runtime has %s, and no %s\n", known, given);
  std::abort();
}

void testSet(const char* setting, unsigned long long value) {
  require_name(setting, "memory_mib");
  example::device::set_capacity(value << 20);
}

unsigned long long testCount(const char* counter) {
  require_name(counter, "chunk_bytes");
  return example::device::usage().in_chunks;
}
