// Chunks: the physical memory behind virtual memory. All of this needs `memory_lock`.
#pragma once

#include "common.h"
#include "shared_chunk.h"

namespace soft_hsa {

// It lives until it has neither references nor mappings.
struct Chunk {
  uint64_t handle;
  size_t size;
  hsa_agent_t owner;
  size_t references = 1;
  size_t mappings = 0;
  // If it is imported. It then takes none of this process's memory.
  std::optional<shared_chunk::Pages> foreign = std::nullopt;
};

// Null if there is none.
Chunk* find_chunk(hsa_amd_vmem_alloc_handle_t handle);
void destroy_if_unused(Chunk& chunk);

// Puts the chunk's first `size` bytes at that address.
void show_chunk(const Chunk& chunk, Address start, size_t size, int protection);

}  // namespace soft_hsa
