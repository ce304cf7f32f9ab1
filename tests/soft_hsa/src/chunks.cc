#include "chunks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "agents.h"
#include "memory.h"

using namespace soft_hsa;

namespace {

// CLR files a handle among its address ranges. So, as in libhsakmt, each is the start of a range
// of the chunk's size, above every real address, and the lowest gap that fits is used again.
constexpr uint64_t kFirstHandle = 1ull << 47, kHandleSpace = 1ull << 47;

auto& chunks = *new std::map<uint64_t, Chunk>;

uint64_t lowest_free_handle(size_t size) {
  uint64_t gap = kFirstHandle;
  for (const auto& [handle, chunk] : chunks) {
    if (handle - gap >= size) break;
    gap = handle + chunk.size;
  }
  return gap;
}

// Chunks are parts of one sparse file, laid out as their handles are.
int chunk_file() {
  static const int file = [] {
    const int made = memfd_create("soft-hsa", MFD_CLOEXEC);
    if (made < 0 || ftruncate(made, kHandleSpace) != 0) {
      fail("the host cannot make a file for chunks: %s", std::strerror(errno));
    }
    return made;
  }();
  return file;
}

shared_chunk::Pages pages_of(const Chunk& chunk) {
  const int64_t offset = chunk.handle - kFirstHandle;
  return chunk.foreign.value_or(shared_chunk::Pages{chunk_file(), offset, int64_t(chunk.size)});
}

void give_back(const Chunk& chunk) {
  const int discard = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (fallocate(chunk_file(), discard, pages_of(chunk).offset, chunk.size) != 0) {
    fail("the host cannot take a chunk back: %s", std::strerror(errno));
  }
  return_memory(chunk.owner, chunk.size, Use::kChunk);
}

}  // namespace

Chunk* soft_hsa::find_chunk(hsa_amd_vmem_alloc_handle_t handle) {
  const auto found = chunks.find(handle.handle);
  return found == chunks.end() ? nullptr : &found->second;
}

void soft_hsa::destroy_if_unused(Chunk& chunk) {
  if (chunk.references > 0 || chunk.mappings > 0) return;
  if (chunk.foreign) close(chunk.foreign->file);
  else give_back(chunk);
  const uint64_t handle = chunk.handle;
  chunks.erase(handle);
}

void soft_hsa::show_chunk(const Chunk& chunk, Address start, size_t size, int protection) {
  const void* shown = mmap(pointer_to(start), size, protection, MAP_FIXED | MAP_SHARED,
                           pages_of(chunk).file, pages_of(chunk).offset);
  if (shown == MAP_FAILED) fail("the host cannot map a chunk: %s", std::strerror(errno));
}

hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t size,
                                        hsa_amd_memory_type_t, uint64_t,
                                        hsa_amd_vmem_alloc_handle_t* out) {
  const Lock held(memory_lock);
  if (size == 0 || size % kSmallPage != 0) {
    return refuse("create", 0, size, HSA_STATUS_ERROR_INVALID_ARGUMENT);
  }
  if (!take_memory(owner_of(pool), size, Use::kChunk)) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  const uint64_t handle = lowest_free_handle(size);
  chunks[handle] = {handle, size, owner_of(pool)};
  counters.creates++;
  trace("create chunk %#lx of %zu bytes", handle, size);
  *out = {handle};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t handle) {
  const Lock held(memory_lock);
  Chunk* chunk = find_chunk(handle);
  if (!chunk || chunk->references == 0) {
    return refuse("release", handle.handle, 0, HSA_STATUS_ERROR_INVALID_ALLOCATION);
  }
  chunk->references--;
  destroy_if_unused(*chunk);
  counters.releases++;
  trace("release chunk %#lx", handle.handle);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_export_shareable_handle(int* descriptor,
                                                  hsa_amd_vmem_alloc_handle_t handle, uint64_t) {
  const Lock held(memory_lock);
  const Chunk* chunk = find_chunk(handle);
  if (!chunk) return refuse("export", handle.handle, 0, HSA_STATUS_ERROR_INVALID_ALLOCATION);
  *descriptor = shared_chunk::describe(pages_of(*chunk));
  return *descriptor < 0 ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_import_shareable_handle(int descriptor,
                                                  hsa_amd_vmem_alloc_handle_t* out) {
  const Lock held(memory_lock);
  const auto pages = shared_chunk::open_pages(descriptor);
  if (!pages) return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;
  const uint64_t handle = lowest_free_handle(pages->size);
  chunks[handle] = {handle, size_t(pages->size), {}, 1, 0, pages};
  trace("import chunk %#lx", handle);
  *out = {handle};
  return HSA_STATUS_SUCCESS;
}
