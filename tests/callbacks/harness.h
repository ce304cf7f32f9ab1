// What the cases share: checks, and the example's device behind a table that can be watched.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <graphmem.hpp>
#include <map>
#include <string>
#include <vector>

#include "device/memory.h"
#include "glue/callbacks.h"

namespace device = example::device;

constexpr uint64_t MiB = 1 << 20;
// No call of graphmem's gives it.
constexpr int kOwnCode = 77;

// With no argument the program lists its cases, and with one it runs that case.
inline std::map<std::string, void (*)()> cases;
#define CASE(name)                                                                \
  static void name();                                                             \
  [[maybe_unused]] static const bool name##_listed = (cases[#name] = name, true); \
  static void name()

// For the message of a failure.
inline std::string context;

inline void require(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::printf("%s:%d: %s %s\nthe last error: %s\n", file, line, text, context.c_str(),
              graphmem_last_error());
  std::fflush(stdout);
  std::_Exit(1);
}
#define HOLDS(condition) require(bool(condition), #condition, __FILE__, __LINE__)
#define OK(call) HOLDS((call) == 0)
#define REFUSED(call, status, text) HOLDS((call) == (status) && last_error_has(text))

inline bool last_error_has(const std::string& text) {
  return std::strstr(graphmem_last_error(), text.c_str());
}

// Each callback, with the kind of object that it makes (1) or gives back (-1).
#define EACH_CALLBACK(X)                                                                     \
  X(free_bytes, 0, 0) X(reserve, 0, 1) X(unreserve, 0, -1) X(create, 1, 1) X(release, 1, -1) \
  X(map, 2, 1) X(set_access, 0, 0) X(unmap, 2, -1) X(create_event, 3, 1)                     \
  X(destroy_event, 3, -1) X(record_event, 0, 0) X(query_event, 0, 0)                         \
  X(synchronize_event, 0, 0) X(wait_event, 0, 0) X(synchronize, 0, 0)

#define EACH_OPTIONAL_CALLBACK(X) \
  X(copy_to_host, 0, 0) X(copy_from_host, 0, 0) X(export_chunk, 0, 0) X(import_chunk, 1, 1)

// The example's table, with the optional callbacks that its runtime has no use for.
inline const graphmem_memory_ops plain_ops = [] {
  graphmem_memory_ops ops = example::glue::memory_ops();
  ops.copy_to_host = [](void*, void* to, uint64_t from, uint64_t size) {
    std::memcpy(to, reinterpret_cast<void*>(from), size);
    return 0;
  };
  ops.copy_from_host = [](void*, uint64_t to, const void* from, uint64_t size) {
    std::memcpy(reinterpret_cast<void*>(to), from, size);
    return 0;
  };
  ops.export_chunk = [](void*, void* chunk, uint64_t, int* fd) { return device::export_chunk(chunk, fd); };
  ops.import_chunk = [](void*, int fd, uint64_t size, void** chunk) {
    return device::import_chunk(fd, size, chunk);
  };
  return ops;
}();

// Shows each callback to a hook first, which may fail it, and counts what the device has given out.
struct Spy {
  std::function<int(const std::string& callback)> hook = [](const std::string&) { return 0; };
  std::atomic<int> objects[4] = {};

  graphmem_memory_ops ops() {
    graphmem_memory_ops ops = plain_ops;
    ops.user = this;
#define WATCH(name, kind, change)                              \
  ops.name = [](void* user, auto... arguments) {               \
    Spy& spy = *static_cast<Spy*>(user);                       \
    int status = spy.hook(#name);                              \
    if (!status) status = plain_ops.name(user, arguments...);  \
    if (!status) spy.objects[kind] += change;                  \
    return status;                                             \
  };
    EACH_CALLBACK(WATCH)
    EACH_OPTIONAL_CALLBACK(WATCH)
    return ops;
  }

  bool has_everything_back() const {
    return !objects[0] && !objects[1] && !objects[2] && !objects[3];
  }
};

struct Stream {
  const std::shared_ptr<device::Queue> work = device::Queue::open();
  const graphmem_queue queue{work.get(), work->id()};

  ~Stream() { work->close(); }
  void finish() const { work->end().wait(); }
};

inline graphmem::Pool new_pool(const graphmem_memory_ops& ops, uint64_t flags = 0) {
  graphmem::Pool pool;
  OK(graphmem_pool_create(&ops, GRAPHMEM_POLICY_PACKED, flags, pool.put()));
  return pool;
}

inline uint64_t counter(const graphmem::Pool& pool, uint32_t key) {
  uint64_t value;
  OK(graphmem_pool_get(pool.get(), key, &value));
  return value;
}

inline graphmem_address find(const graphmem::Pool& pool, uint64_t address) {
  graphmem_address found;
  OK(graphmem_pool_find(pool.get(), address, &found));
  return found;
}

// A plan whose nodes each follow the one before.
struct Chain {
  graphmem::Plan plan;
  graphmem_plan_node last = GRAPHMEM_NO_NODE;

  explicit Chain(const graphmem::Pool& pool) { OK(graphmem_plan_create_in(pool.get(), plan.put())); }

  size_t count() const { return last != GRAPHMEM_NO_NODE; }
  int try_alloc(uint64_t size, uint64_t* address) {
    return graphmem_plan_add_alloc(plan.get(), &last, count(), size, nullptr, &last, address);
  }
  uint64_t alloc(uint64_t size) {
    uint64_t address;
    OK(try_alloc(size, &address));
    return address;
  }
  void free(uint64_t address) {
    OK(graphmem_plan_add_free_address(plan.get(), &last, count(), address, &last));
  }
  void use(graphmem_range range) {
    OK(graphmem_plan_add_work(plan.get(), &last, count(), &last));
    OK(graphmem_plan_set_uses(plan.get(), last, &range, 1));
  }
  graphmem::Backing back(uint64_t flags = 0) const {
    graphmem::Backing backing;
    OK(graphmem_backing_create(plan.get(), flags, backing.put()));
    return backing;
  }
};

inline int launch_nothing(const graphmem::Backing& backing, const graphmem_queue* queue) {
  return graphmem::launch(backing.get(), queue, [] { return 0; });
}

// The first word of each MiB stands for all of a buffer.
inline void write(graphmem_range buffer, uint64_t value) {
  for (uint64_t at = 0; at < buffer.size; at += MiB) {
    *reinterpret_cast<uint64_t*>(buffer.address + at) = value + at;
  }
}

inline bool holds(graphmem_range buffer, uint64_t value) {
  for (uint64_t at = 0; at < buffer.size; at += MiB) {
    if (*reinterpret_cast<uint64_t*>(buffer.address + at) != value + at) return false;
  }
  return true;
}
