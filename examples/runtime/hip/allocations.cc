// The malloc and free calls. Each decides between ordinary memory, a graph's buffer, and a node.
#include "device/memory.h"
#include "hip/stream.h"

using namespace example;

// Idle graph memory gives way: first what is idle now, then what is once all work has ended.
static void* allocate(size_t size) {
  if (size == 0) return nullptr;
  uint64_t address;
  const auto fits = [&] { return device::allocate(size, &address) == device::kOk; };
  if (fits()) return pointer_to(address);
  glue::trim();
  if (fits()) return pointer_to(address);
  wait_unlocked(device::Queue::wait_for_all);
  glue::trim();
  require(fits(), hipErrorOutOfMemory);
  return pointer_to(address);
}

hipError_t hipMalloc(void** address, size_t size) {
  return api([&] {
    require(address);
    *address = allocate(size);
  });
}

hipError_t hipMallocAsync(void** address, size_t size, hipStream_t handle) {
  return api([&] {
    require(address);
    Stream& stream = find_stream(handle);
    if (stream.capture && size > 0) {
      stream.tail = {stream.capture->graph->add_alloc(stream.tail, size, address).handle()};
    } else {
      *address = allocate(size);
    }
  });
}

hipError_t hipFree(void* pointer) {
  return api([&] {
    if (!pointer) return;
    wait_unlocked(device::Queue::wait_for_all);
    if (device::deallocate(address_of(pointer)) != device::kOk) {
      glue::free_buffer(nullptr, address_of(pointer));
    }
  });
}

hipError_t hipFreeAsync(void* pointer, hipStream_t handle) {
  return api([&] {
    Stream& stream = find_stream(handle);
    const uint64_t address = address_of(pointer);
    if (!pointer) return;
    if (stream.capture) {
      stream.tail = {stream.capture->graph->add_free(stream.tail, address).handle()};
    } else if (device::is_allocation(address)) {
      stream.queue->push([address] { device::deallocate(address); });
    } else {
      glue::free_buffer(stream.queue.get(), address);
    }
  });
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  return api([&] {
    require(free && total);
    const device::Usage usage = device::usage();
    *free = usage.free();
    *total = usage.capacity;
  });
}
