// Reservations, chunks and mappings, with every fault that some version of ROCm has.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture.h"
#include "memory.h"
#include "shared_chunk.h"

namespace stand_in {
namespace {

constexpr size_t kGranularity = 4096, kPage = 2 << 20;
constexpr int kFileDescriptor = 1;

// Chunks are parts of one sparse file.
int chunk_file() {
  static const int file = memfd_create("hip-stand-in", MFD_CLOEXEC);
  return file;
}

off_t extend_chunk_file(size_t size) {
  static off_t end = 0;
  if (ftruncate(chunk_file(), end + size) != 0) broken("the host cannot back %zu bytes", size);
  return (end += size) - size;
}

}  // namespace

// It takes the device's memory until its last owner is gone, and reservations are among those.
struct Chunk {
  int device;
  size_t size;
  int file = chunk_file();
  off_t offset;
  // Its handle and its mappings. When they are gone, the host gets the pages back.
  size_t users = 1;

  Chunk(int device, size_t size) : device(device), size(size) {
    take_memory(device, size);
    offset = extend_chunk_file(size);
    counter("chunk_bytes") += size;
  }
  // An imported one takes none of this process's memory.
  Chunk(int device, shared_chunk::Pages pages)
      : device(device), size(pages.size), file(pages.file), offset(pages.offset) {}
  ~Chunk() {
    if (is_imported()) ::close(file);
    else return_memory(device, size);
  }

  bool is_imported() const { return file != chunk_file(); }

  void leave() {
    if (--users > 0 || is_imported()) return;
    fallocate(chunk_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
    counter("chunk_bytes") -= size;
  }
};

namespace {

auto& chunks = *new Handles<hipMemGenericAllocationHandle_t, std::shared_ptr<Chunk>>;

void* map_nothing(void* address, size_t size, int flags) {
  return mmap(address, size, PROT_NONE, flags | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void require_valid(const hipMemLocation& location) {
  require(location.type == hipMemLocationTypeDevice);
  require(location.id >= 0 && std::uint64_t(location.id) < setting("devices"));
}

void require_valid(const hipMemAllocationProp* properties) {
  require(!setting("no_virtual_memory"), hipErrorNotSupported);
  require(properties && properties->type == hipMemAllocationTypePinned);
  require_valid(properties->location);
}

bool is_lost_map() {
  static std::uint64_t maps = 0;
  const std::uint64_t period = setting("lose_map_every");
  return period > 0 && ++maps % period == 0;
}

// As ROCm 7.14 does on an older kernel driver.
void hang_if_due() {
  static std::uint64_t grants = 0;
  if (++grants != setting("hang_at_grant")) return;
  // With the lock held, as it is in ROCr.
  while (true) pause();
}

// Where in the file a new mapping's pages are. Only on a faulty device is that not the chunk.
off_t pages_for(Address start, const Chunk& chunk) {
  if (setting("broken_aliases") && chunk.users > 1) return extend_chunk_file(chunk.size);
  if (!setting("broken_remap")) return chunk.offset;
  auto& first_pages = holding(reservations, start)->second.first_pages;
  return first_pages.emplace(start, chunk.offset).first->second;
}

// ROCm 7.0 to 7.2 add up the reservation's mappings, oldest first, wherever the range starts.
bool is_sum_of_oldest(const Reservation& reservation, size_t size) {
  size_t sum = 0;
  for (const auto& mapping : reservation.history) {
    if ((sum += mapping.second) >= size) break;
  }
  return sum == size;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

hipError_t hipMemGetAllocationGranularity(size_t* granularity,
                                          const hipMemAllocationProp* properties, unsigned) {
  return api([&] {
    require(granularity);
    require_valid(properties);
    *granularity = kGranularity;
  });
}

hipError_t hipMemAddressReserve(void** address, size_t size, size_t, void*,
                                unsigned long long flags) {
  return api([&] {
    require(address && flags == 0 && size > 0 && size % kGranularity == 0);
    require(size < SIZE_MAX - kGranularity, hipErrorOutOfMemory);
    void* space = map_nothing(nullptr, size + kGranularity, 0);
    require(space != MAP_FAILED, hipErrorOutOfMemory);
    // Whatever alignment was asked for, it is never on a page.
    const bool skip = address_of(space) % kPage == 0;
    const Address start = address_of(space) + (skip ? kGranularity : 0);
    munmap(skip ? space : pointer_to(start + size), kGranularity);
    reservations[start].size = size;
    counter("reservations")++;
    *address = pointer_to(start);
  });
}

hipError_t hipMemAddressFree(void* address, size_t size) {
  return api([&] {
    require(address && size > 0);
    const auto found = reservations.find(address_of(address));
    if (found == reservations.end() || found->second.size != size) {
      broken("%zu bytes at %p are not exactly one reservation", size, address);
    }
    if (!found->second.history.empty()) broken("the reservation at %p still has mappings", address);
    munmap(address, size);
    reservations.erase(found);
    counter("reservations")--;
  });
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* chunk, size_t size,
                        const hipMemAllocationProp* properties, unsigned long long flags) {
  return api([&] {
    require(chunk && flags == 0 && size > 0 && size % kGranularity == 0);
    require_valid(properties);
    if (properties->location.id != current_device) {
      broken("memory for device %d would be made on the current device, %d",
             properties->location.id, current_device);
    }
    *chunk = chunks.add(std::make_shared<Chunk>(current_device, size));
  });
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t chunk) {
  return api([&] {
    chunks.trust(chunk, "chunk")->leave();
    chunks.erase(chunk);
  });
}

hipError_t hipMemExportToShareableHandle(void* descriptor, hipMemGenericAllocationHandle_t handle,
                                         int type, unsigned long long flags) {
  return api([&] {
    require(descriptor && type == kFileDescriptor && flags == 0);
    const auto chunk = chunks.trust(handle, "chunk");
    const int made = shared_chunk::describe({chunk->file, chunk->offset, int64_t(chunk->size)});
    require(made >= 0, hipErrorOutOfMemory);
    *static_cast<int*>(descriptor) = made;
  });
}

hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* chunk, void* descriptor,
                                           int type) {
  return api([&] {
    require(chunk && descriptor && type == kFileDescriptor);
    // Before 7.1 the argument is the descriptor's address, and from then on its value.
    const bool is_address = setting("version") < 70100000;
    const auto pages = shared_chunk::open_pages(is_address ? *static_cast<int*>(descriptor)
                                                           : int(address_of(descriptor)));
    require(pages.has_value());
    *chunk = chunks.add(std::make_shared<Chunk>(current_device, *pages));
  });
}

hipError_t hipMemMap(void* address, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t handle, unsigned long long flags) {
  return api([&] {
    require(address && size > 0 && flags == 0);
    wait_for(blocking_work(current_device));
    const auto chunk = chunks.trust(handle, "chunk");
    const Address start = address_of(address);
    auto* reservation = holding(reservations, start);
    if (offset != 0 || size > chunk->size) {
      broken("%zu bytes from %zu are not a prefix of a chunk of %zu", size, offset, chunk->size);
    }
    if (!reservation || size > reservation->first + reservation->second.size - start) {
      broken("%zu bytes at %p are not within a reservation", size, address);
    }
    if ((start | size) % kPage != 0)
      broken("%zu bytes at %p are not whole 2 MiB pages", size, address);
    const auto next = mappings.lower_bound(start);
    if (holding(mappings, start) || (next != mappings.end() && next->first < start + size)) {
      broken("%zu bytes at %p overlap a mapping", size, address);
    }
    if (is_lost_map()) {
      counter("lost_maps")++;
      return;
    }
    const off_t pages = pages_for(start, *chunk);
    if (mmap(address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, chunk->file, pages) == MAP_FAILED) {
      broken("the host has run out of mappings");
    }
    chunk->users++;
    mappings[start] = {size, chunk};
    reservation->second.history.emplace_back(start, size);
    if (setting("keep_released")) reservation->second.kept.push_back(chunk);
    counter("mappings")++;
  });
}

hipError_t hipMemUnmap(void* address, size_t size) {
  return api([&] {
    require(address && size > 0);
    const Address start = address_of(address);
    // Older versions would not wait for that work.
    if (const char* work = unfinished_use(start, size)) {
      broken("%s that has not finished uses the mapping at %p", work, address);
    }
    wait_for(blocking_work(current_device));
    if (!wait_for(all_work(current_device), setting("unmap_patience_ms")))
      counter("stalled_unmaps")++;

    const auto found = mappings.find(start);
    if (found == mappings.end() || found->second.size != size) {
      broken("%zu bytes at %p are not exactly one mapping", size, address);
    }
    map_nothing(address, size, MAP_FIXED);
    auto& history = holding(reservations, start)->second.history;
    history.erase(std::find(history.begin(), history.end(), std::pair(start, size)));
    found->second.chunk->leave();
    mappings.erase(found);
    counter("mappings")--;
  });
}

hipError_t hipMemSetAccess(void* address, size_t size, const hipMemAccessDesc* access,
                           size_t count) {
  return api([&] {
    require(address && size > 0 && access && count > 0);
    hang_if_due();
    std::uint64_t devices = 0;
    for (size_t i = 0; i < count; i++) {
      require_valid(access[i].location);
      require(access[i].flags == hipMemAccessFlagsProtReadWrite, hipErrorNotSupported);
      devices |= std::uint64_t{1} << access[i].location.id;
    }
    const Address start = address_of(address);
    Address end = start;
    while (end - start < size) {
      require(mappings.count(end));
      end += mappings[end].size;
    }
    require(end - start == size);
    if (!is_sum_of_oldest(holding(reservations, start)->second, size)) {
      counter("refused_grants")++;
      throw hipErrorInvalidValue;
    }
    mprotect(address, size, PROT_READ | PROT_WRITE);
    for (Address at = start; at < end; at += mappings[at].size) mappings[at].devices |= devices;
  });
}

hipError_t hipMemGetAccess(unsigned long long* flags, const hipMemLocation* location,
                           void* address) {
  return api([&] {
    const auto* mapping = holding(mappings, address_of(address));
    require(flags && location && mapping);
    require_valid(*location);
    const bool granted = mapping->second.devices >> location->id & 1;
    *flags = granted ? hipMemAccessFlagsProtReadWrite : hipMemAccessFlagsProtNone;
  });
}
