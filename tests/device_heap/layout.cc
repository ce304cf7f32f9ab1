// Prints the metadata, report and capacity bytes of each heap size on the command line.
#include <cstdio>
#include <cstdlib>

#include "graphmem_heap.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const graphmem::u64 size = std::strtoull(argv[i], nullptr, 10);
    std::printf("%llu %llu %llu\n", graphmem::metadata_bytes(size), graphmem::report_bytes(size),
                graphmem::capacity_bytes(size));
  }
}
