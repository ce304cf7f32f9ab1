#include "device/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "device/settings.h"

namespace example::device {
namespace {

struct Chunk {
  // The device's, unless the chunk is imported.
  int file;
  uint64_t offset, size;
  unsigned mappings;
};

constexpr uint64_t kAddressSpace = uint64_t(1) << 40;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Memory {
  std::mutex lock;
  Usage usage{uint64_t(16) << 30, 0, 0};
  uint64_t reserved = 0;
  // Offsets are never reused. A released chunk leaves a hole, which costs nothing.
  const int file = memfd_create("device memory", MFD_CLOEXEC);
  uint64_t file_size = 0;
  std::map<uint64_t, uint64_t> allocation_sizes;
  std::map<uint64_t, Chunk*> mappings;
};

// Never destroyed, since the queues' threads outlive `main`.
Memory& memory = *new Memory;

char* pointer(uint64_t address) { return reinterpret_cast<char*>(address); }

void check_transfer(uint64_t address, uint64_t size) {
  if (abilities().crosses_mappings) return;
  const std::lock_guard held(memory.lock);
  auto after = memory.mappings.upper_bound(address);
  if (after == memory.mappings.begin()) return;
  const auto [start, chunk] = *--after;
  const uint64_t end = start + chunk->size;
  if (address >= end || address + size <= end) return;
  std::fputs("device fault: a memset or copy leaves its mapping\n", stderr);
  std::abort();
}

}  // namespace

const Abilities& abilities() {
  static const auto name = setting("EXAMPLE_DEVICE", {"plain", "no_aliasing", "whole_transfers"});
  static const Abilities read{name != "no_aliasing", name != "whole_transfers"};
  return read;
}

Usage usage() {
  const std::lock_guard held(memory.lock);
  return memory.usage;
}

void set_capacity(uint64_t bytes) {
  const std::lock_guard held(memory.lock);
  memory.usage.capacity = bytes;
}

Status allocate(uint64_t size, uint64_t* address) {
  const std::lock_guard held(memory.lock);
  if (size > memory.usage.free()) return kOutOfMemory;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  if (start == MAP_FAILED) return kOutOfMemory;
  try {
    memory.allocation_sizes[uint64_t(start)] = size;
  } catch (const std::bad_alloc&) {
    munmap(start, size);
    return kOutOfMemory;
  }
  *address = uint64_t(start);
  memory.usage.in_allocations += size;
  return kOk;
}

Status deallocate(uint64_t address) {
  const std::lock_guard held(memory.lock);
  const auto found = memory.allocation_sizes.find(address);
  if (found == memory.allocation_sizes.end()) return kInvalid;
  munmap(pointer(address), found->second);
  memory.usage.in_allocations -= found->second;
  memory.allocation_sizes.erase(found);
  return kOk;
}

bool is_allocation(uint64_t address) {
  const std::lock_guard held(memory.lock);
  return memory.allocation_sizes.count(address);
}

Status reserve(uint64_t size, uint64_t* base) {
  const std::lock_guard held(memory.lock);
  if (size > kAddressSpace - memory.reserved) return kOutOfMemory;
  // `mmap` aligns to the host's page only, so take one of ours more, and cut off both ends.
  void* const start = mmap(nullptr, size + kPageSize, PROT_NONE, kAnonymous, -1, 0);
  if (start == MAP_FAILED) return kOutOfMemory;
  const uint64_t head = -uint64_t(start) % kPageSize;
  *base = uint64_t(start) + head;
  if (head > 0) munmap(start, head);
  munmap(pointer(*base + size), kPageSize - head);
  memory.reserved += size;
  return kOk;
}

Status unreserve(uint64_t base, uint64_t size) {
  const std::lock_guard held(memory.lock);
  const auto first = memory.mappings.lower_bound(base);
  if (first != memory.mappings.end() && first->first < base + size) return kInvalid;
  if (munmap(pointer(base), size) != 0) return kInvalid;
  memory.reserved -= size;
  return kOk;
}

Status create(uint64_t size, ChunkHandle* chunk) try {
  const std::lock_guard held(memory.lock);
  if (size > memory.usage.free()) return kOutOfMemory;
  if (ftruncate(memory.file, memory.file_size + size) != 0) return kOutOfMemory;
  *chunk = new Chunk{memory.file, memory.file_size, size, 0};
  memory.file_size += size;
  memory.usage.in_chunks += size;
  return kOk;
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

Status release(ChunkHandle handle) {
  Chunk* const chunk = static_cast<Chunk*>(handle);
  const std::lock_guard held(memory.lock);
  if (chunk->mappings > 0) return kInvalid;
  if (chunk->file == memory.file) {
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    if (fallocate(memory.file, punch, chunk->offset, chunk->size) != 0) return kInvalid;
    memory.usage.in_chunks -= chunk->size;
  } else {
    close(chunk->file);
  }
  delete chunk;
  return kOk;
}

Status map(uint64_t address, uint64_t size, ChunkHandle handle) try {
  Chunk* const chunk = static_cast<Chunk*>(handle);
  const std::lock_guard held(memory.lock);
  if (size != chunk->size || memory.mappings.count(address)) return kInvalid;
  if (chunk->mappings > 0 && !abilities().aliases) return kInvalid;
  memory.mappings[address] = chunk;
  const int flags = MAP_SHARED | MAP_FIXED;
  if (mmap(pointer(address), size, PROT_NONE, flags, chunk->file, chunk->offset) == MAP_FAILED) {
    memory.mappings.erase(address);
    return kOutOfMemory;
  }
  chunk->mappings++;
  return kOk;
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

Status grant(uint64_t address, uint64_t size) {
  return mprotect(pointer(address), size, PROT_READ | PROT_WRITE) == 0 ? kOk : kInvalid;
}

Status unmap(uint64_t address, uint64_t size) {
  const std::lock_guard held(memory.lock);
  const auto found = memory.mappings.find(address);
  if (found == memory.mappings.end() || found->second->size != size) return kInvalid;
  // The addresses stay reserved.
  if (mmap(pointer(address), size, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0) == MAP_FAILED) {
    return kOutOfMemory;
  }
  found->second->mappings--;
  memory.mappings.erase(found);
  return kOk;
}

// The file is opened anew, so that the descriptor's position can tell the chunk's offset.
Status export_chunk(ChunkHandle handle, int* descriptor) {
  const Chunk* const chunk = static_cast<Chunk*>(handle);
  char path[32];
  std::snprintf(path, sizeof path, "/proc/self/fd/%d", chunk->file);
  *descriptor = open(path, O_RDWR | O_CLOEXEC);
  if (*descriptor < 0) return kOutOfMemory;
  lseek(*descriptor, chunk->offset, SEEK_SET);
  return kOk;
}

Status import_chunk(int descriptor, uint64_t size, ChunkHandle* handle) try {
  const off_t offset = lseek(descriptor, 0, SEEK_CUR);
  if (offset < 0) return kInvalid;
  auto chunk = std::make_unique<Chunk>(Chunk{-1, uint64_t(offset), size, 0});
  chunk->file = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (chunk->file < 0) return kOutOfMemory;
  *handle = chunk.release();
  return kOk;
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

void copy(uint64_t to, uint64_t from, uint64_t size) {
  check_transfer(to, size);
  check_transfer(from, size);
  std::memmove(pointer(to), pointer(from), size);
}

void fill(uint64_t to, uint32_t value, unsigned element_size, uint64_t count) {
  const uint64_t size = element_size * count;
  check_transfer(to, size);
  if (element_size == 1) {
    std::memset(pointer(to), value, size);
    return;
  }
  std::memcpy(pointer(to), &value, element_size);
  for (uint64_t done = element_size; done < size; done *= 2) {
    std::memcpy(pointer(to + done), pointer(to), std::min(done, size - done));
  }
}

}  // namespace example::device
