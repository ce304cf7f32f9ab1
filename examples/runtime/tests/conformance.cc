// graphmem's own test of a table of callbacks.
#include <cstdio>

#include "device/memory.h"
#include "glue/callbacks.h"

using namespace example;

int main() {
  const auto first = device::Queue::open(), second = device::Queue::open();
  const graphmem_memory_ops ops = glue::memory_ops();
  const graphmem_check_rig rig = glue::check_rig(*first, *second);
  if (graphmem_check_ops(&ops, &rig) != GRAPHMEM_SUCCESS) {
    std::puts(graphmem_last_error());
    return 1;
  }
  const bool has_leaked = device::usage().in_chunks > 0;
  std::puts(has_leaked ? "the check left chunks behind" : "the callbacks conform");
  return has_leaked;
}
