// The device's memory, as a kernel driver would offer it. A chunk is a part of one memfd, so it can
// be mapped at many addresses. Any thread may call. No call throws, or waits for work.
#pragma once

#include <cstdint>

namespace example::device {

// These have HIP's numbers.
using Status = int;
constexpr Status kOk = 0, kInvalid = 1, kOutOfMemory = 2;

constexpr uint64_t kPageSize = 2 << 20;

// EXAMPLE_DEVICE=no_aliasing or whole_transfers presents a device that can do less.
struct Abilities {
  // One chunk can be mapped at two addresses at once.
  bool aliases;
  // A memset or a copy can go from one mapping into the next.
  bool crosses_mappings;
};
const Abilities& abilities();

struct Usage {
  uint64_t capacity, in_chunks, in_allocations;

  uint64_t free() const {
    const uint64_t taken = in_chunks + in_allocations;
    return taken < capacity ? capacity - taken : 0;
  }
};
Usage usage();
void set_capacity(uint64_t bytes);

// Ordinary allocations.
Status allocate(uint64_t size, uint64_t* address);
Status deallocate(uint64_t address);
bool is_allocation(uint64_t address);

// Virtual memory, in whole pages. A new mapping cannot be touched until it is granted.
using ChunkHandle = void*;
Status reserve(uint64_t size, uint64_t* base);
Status unreserve(uint64_t base, uint64_t size);
Status create(uint64_t size, ChunkHandle* chunk);
Status release(ChunkHandle chunk);
Status map(uint64_t address, uint64_t size, ChunkHandle chunk);
Status grant(uint64_t address, uint64_t size);
Status unmap(uint64_t address, uint64_t size);

// A chunk as a file descriptor, which another process can make a chunk of. Each caller closes its own.
Status export_chunk(ChunkHandle chunk, int* descriptor);
Status import_chunk(int descriptor, uint64_t size, ChunkHandle* chunk);

// What the copy engine runs. A range that it cannot handle ends the process, as a GPU fault does.
void copy(uint64_t to, uint64_t from, uint64_t size);
void fill(uint64_t to, uint32_t value, unsigned element_size, uint64_t count);

}  // namespace example::device
