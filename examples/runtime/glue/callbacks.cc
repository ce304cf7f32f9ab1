#include "glue/callbacks.h"

#include "device/memory.h"

namespace example::glue {

using namespace device;

static Queue& queue(void* stream) { return *static_cast<Queue*>(stream); }
static Marker& marker(void* event) { return *static_cast<Marker*>(event); }

// For a device call with no status. It can throw for want of host memory, but a callback must not.
template <class Call>
static int attempt(Call call) noexcept try {
  call();
  return kOk;
} catch (...) {
  return kOutOfMemory;
}

graphmem_memory_ops memory_ops() {
  graphmem_memory_ops ops{};
  ops.struct_size = sizeof ops;
  if (!abilities().aliases) ops.flags |= GRAPHMEM_OPS_NO_ALIASING;
  if (!abilities().crosses_mappings) ops.flags |= GRAPHMEM_OPS_WHOLE_TRANSFERS;
  ops.page_size = kPageSize;
  ops.device_count = 1;
  ops.free_bytes = [](void*, uint64_t* bytes) { return attempt([&] { *bytes = usage().free(); }); };
  ops.reserve = [](void*, uint64_t size, uint64_t* base) { return reserve(size, base); };
  ops.unreserve = [](void*, uint64_t base, uint64_t size) { return unreserve(base, size); };
  ops.create = [](void*, uint64_t size, void** chunk) { return create(size, chunk); };
  ops.release = [](void*, void* chunk, uint64_t) { return release(chunk); };
  ops.map = [](void*, uint64_t at, uint64_t size, void* chunk) { return map(at, size, chunk); };
  ops.set_access = [](void*, uint64_t at, uint64_t size, const uint32_t*, size_t peer_count) {
    return peer_count == 0 ? grant(at, size) : kInvalid;
  };
  ops.unmap = [](void*, uint64_t at, uint64_t size) { return unmap(at, size); };
  ops.create_event = [](void*, void** event) { return attempt([&] { *event = new Marker; }); };
  ops.destroy_event = [](void*, void* event) { return attempt([&] { delete &marker(event); }); };
  ops.record_event = [](void*, void* event, void* stream) {
    return attempt([&] { marker(event) = queue(stream).end(); });
  };
  ops.query_event = [](void*, void* event, int* passed) {
    return attempt([&] { *passed = marker(event).has_passed(); });
  };
  ops.synchronize_event = [](void*, void* event) { return attempt([&] { marker(event).wait(); }); };
  ops.wait_event = [](void*, void* stream, void* event) {
    return attempt([&] { queue(stream).order_after(marker(event)); });
  };
  ops.synchronize = [](void*) { return attempt(Queue::wait_for_all); };
  return ops;
}

graphmem_check_rig check_rig(Queue& first, Queue& second) {
  graphmem_check_rig rig{sizeof rig, {&first, &second}, nullptr, nullptr};
  rig.copy = [](void*, void* stream, uint64_t to, uint64_t from, uint64_t size) {
    return attempt([&] { queue(stream).push([=] { copy(to, from, size); }); });
  };
  rig.call = [](void*, void* stream, void (*function)(void*), void* data) {
    return attempt([&] { queue(stream).push([=] { function(data); }); });
  };
  return rig;
}

}  // namespace example::glue
