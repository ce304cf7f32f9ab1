// Stands in for PyTorch's caching allocator, and sends the buffers of its private pools to graphmem.
//
// PyTorch's allocator still hears of every pool and capture, and its buffers keep its deleter. It may
// take Python's lock when it allocates, frees or lists its memory, so we never hold ours then.
#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "device.h"
#include "forwarder.h"
#include "snapshot.h"

namespace graphmem_torch {

class Proxy final : public Forwarder {
 public:
  // There is one, and it lasts as long as any tensor can.
  static inline Proxy* instance = nullptr;

  Proxy(caching::CUDAAllocator* stock, std::atomic<int>* is_unready, bool is_checking)
      : Forwarder(stock), is_unready_(is_unready) {
    for (DeviceIndex index = 0; index < c10::cuda::device_count(); index++) {
      devices_.emplace_back(stock, index, is_checking);
    }
  }

  // Runs `act` on the device's state, under our lock.
  template <class Act>
  auto with(DeviceIndex index, Act act) {
    TORCH_CHECK(index >= 0 && index < device_count(), "there is no device ", static_cast<int>(index));
    const Change change(*this);
    return act(devices_[index]);
  }

  DeviceIndex device_count() const { return static_cast<DeviceIndex>(devices_.size()); }

  // If graphmem has no room for `act`, it gets PyTorch's cache and one more try.
  template <class Act>
  auto with_retry(DeviceIndex index, Act act) {
    try {
      return with(index, act);
    } catch (const c10::OutOfMemoryError&) {
      with(index, [](Device& device) { device.statistics.count_retry(false); });
    }
    // As in PyTorch, a capture gets no second chance: emptying the cache would end it.
    if (!is_any_scope_open()) stock_->emptyCache();
    try {
      return with(index, [&](Device& device) {
        device.release_idle();
        return act(device);
      });
    } catch (const c10::OutOfMemoryError&) {
      with(index, [](Device& device) { device.statistics.count_out_of_memory(); });
      throw;
    }
  }

  // Allocation.

  c10::DataPtr allocate(size_t size) override {
    if (void* address = allocate_ours(size, std::nullopt)) return own(address, c10::cuda::current_device());
    return from_stock([&] { return stock_->allocate(size); });
  }

  void* raw_alloc(size_t size) override {
    if (void* address = allocate_ours(size, std::nullopt)) return address;
    return from_stock([&] { return stock_->raw_alloc(size); });
  }

  void* raw_alloc_with_stream(size_t size, Stream stream) override {
    if (void* address = allocate_ours(size, stream)) return address;
    return from_stock([&] { return stock_->raw_alloc_with_stream(size, stream); });
  }

  void raw_delete(void* address) override {
    if (!with_owner(address, [&](Device& device, Pool& pool) { device.free(pool, address); })) {
      stock_->raw_delete(address);
    }
  }

  c10::DeleterFnPtr raw_deleter() const override { return &deleter; }

  using Forwarder::recordStream;
  void recordStream(const c10::DataPtr& pointer, c10::cuda::CUDAStream stream) override {
    if (pointer.get_deleter() != &deleter) return stock_->recordStream(pointer, stream);
    const auto record = [&](Device&, Pool& pool) {
      check(graphmem_series_record_stream(pool.series, pointer.get(), stream.stream()));
    };
    if (with_owner(pointer.get(), record)) return;
    // A library has paired a raw buffer of PyTorch's with our deleter. With no context, this frees nothing.
    stock_->recordStream(c10::DataPtr(pointer.get(), nullptr, stock_->raw_deleter(), pointer.device()), stream);
  }

  void emptyCache(MempoolId_t id) override {
    stock_->emptyCache(id);
    for (DeviceIndex index = 0; index < device_count(); index++) {
      with(index, [](Device& device) { device.release_idle(); });
    }
  }

  // Private pools.

  void createOrIncrefPool(DeviceIndex index, MempoolId_t id, std::shared_ptr<CUDAAllocator> custom) override {
    const auto server = server_of(index, id, custom ? Pool::Server::Stock : Pool::Server::Undecided);
    stock_->createOrIncrefPool(index, id, std::move(custom));
    with(index, [&](Device& device) { add_user(device, id, server); });
  }

  void beginAllocateToPool(DeviceIndex index, MempoolId_t id, StreamFilter filter) override {
    const auto server = server_of(index, id, Pool::Server::Graphmem);
    const Stream stream = c10::cuda::getCurrentCUDAStream(index).stream();
    stock_->beginAllocateToPool(index, id, filter);
    with(index, [&](Device& device) {
      const bool is_nested = device.pools.has_scope_of(id);
      const Pool& pool = add_user(device, id, server);
      device.pools.open_scope(id, stream, filter);
      if (pool.series && !is_nested) check(graphmem_series_begin_capture(pool.series, stream));
    });
  }

  void endAllocateToPool(DeviceIndex index, MempoolId_t id) override {
    with(index, [&](Device& device) { device.pools.close_scope(id); });
    stock_->endAllocateToPool(index, id);
  }

  void releasePool(DeviceIndex index, MempoolId_t id) override {
    stock_->releasePool(index, id);
    with(index, [&](Device& device) {
      Pool* pool = device.pools.find(id);
      if (pool && pool->users > 0) pool->users -= 1;
    });
  }

  // The graph trees of `torch.compile`.

  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex index, MempoolId_t id) override {
    const auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->id = id;
    checkpoint->stock = stock_->getCheckpointState(index, id);
    with(index, [&](Device& device) {
      Pool& pool = find_or_add(device, id, Pool::Server::Stock);
      // The trees keep a replay's outputs in freed memory.
      pool.is_protected = true;
      checkpoint->buffers = pool.buffers;
    });
    return checkpoint;
  }

  caching::CheckpointDelta setCheckpointPoolState(DeviceIndex index,
                                                  std::shared_ptr<caching::AllocatorState> state) override {
    const auto checkpoint = std::dynamic_pointer_cast<Checkpoint>(state);
    if (!checkpoint) return stock_->setCheckpointPoolState(index, state);
    caching::CheckpointDelta delta = stock_->setCheckpointPoolState(index, checkpoint->stock);
    with(index, [&](Device& device) {
      Pool& pool = find_or_add(device, checkpoint->id, Pool::Server::Stock);
      while (!pool.buffers.empty()) {
        delta.ptrs_freed.push_back(pool.buffers.begin()->first);
        device.free(pool, delta.ptrs_freed.back());
      }
      for (const auto& [address, buffer] : checkpoint->buffers) device.revive(pool, address, buffer);
    });
    for (const auto& [address, buffer] : checkpoint->buffers) delta.dataptrs_allocd.push_back(own(address, index));
    return delta;
  }

  bool checkPoolLiveAllocations(DeviceIndex index, MempoolId_t id, const std::unordered_set<void*>& live) override {
    std::unordered_set<void*> rest = live;
    const bool has_all_ours = with(index, [&](Device& device) {
      const Buffers& ours = find_or_add(device, id, Pool::Server::Stock).buffers;
      return std::all_of(ours.begin(), ours.end(), [&](const auto& it) { return rest.erase(it.first) == 1; });
    });
    return has_all_ours && stock_->checkPoolLiveAllocations(index, id, rest);
  }

  // Figures.

  caching::DeviceStats getDeviceStats(DeviceIndex index) override {
    return with(index, [](Device& device) { return device.statistics.sum(); });
  }

  void resetPeakStats(DeviceIndex index) override {
    with(index, [](Device& device) { device.statistics.reset_peaks(); });
  }

  void resetAccumulatedStats(DeviceIndex index) override {
    with(index, [](Device& device) { device.statistics.reset_totals(); });
  }

  caching::SnapshotInfo snapshot(MempoolId_t id, bool includes_traces) override {
    caching::SnapshotInfo info = stock_->snapshot(id, includes_traces);
    for (DeviceIndex index = 0; index < device_count(); index++) {
      for (const auto& segment : with(index, [&](Device& device) { return segments_of(device, index); })) {
        if (id == EAGER || id == segment.owner_private_pool_id) info.segments.push_back(segment);
      }
    }
    return info;
  }

  // Other devices and processes.

  void enablePeerAccess(DeviceIndex from, DeviceIndex to) override {
    stock_->enablePeerAccess(from, to);
    with(to, [&](Device& device) { device.add_peer(from); });
  }

  VENDOR(Error_t) memcpyAsync(void* to, int to_device, const void* from, int from_device, size_t count, Stream stream,
                              bool has_peer_access) override {
    if (to_device != from_device && has_peer_access) {
      // It may have been enabled before we were.
      with(to_device, [&](Device& device) { device.add_peer(from_device); });
      with(from_device, [&](Device& device) { device.add_peer(to_device); });
    } else if (to_device != from_device && (is_ours(to) || is_ours(const_cast<void*>(from)))) {
      return VENDOR(MemcpyPeerAsync)(to, to_device, from, from_device, count, stream);
    }
    return stock_->memcpyAsync(to, to_device, from, from_device, count, stream, has_peer_access);
  }

  void* getBaseAllocation(void* address, size_t* size) override {
    const auto measure = [&](Device&, Pool& pool) {
      if (size) *size = rounded(pool.buffers.at(address).size);
    };
    return with_owner(address, measure) ? address : stock_->getBaseAllocation(address, size);
  }

  caching::ShareableHandle shareIpcHandle(void* address) override {
    TORCH_CHECK(!is_ours(address), "graphmem: a tensor that was made in a capture or in lend() cannot be sent to ",
                "another process. Send a clone that is made outside them.");
    return stock_->shareIpcHandle(address);
  }

 private:
  struct Checkpoint final : caching::AllocatorState {
    MempoolId_t id;
    std::shared_ptr<caching::AllocatorState> stock;
    Buffers buffers;
  };

  // Holds the lock, and at its end updates what is read without it.
  class Change {
   public:
    explicit Change(Proxy& proxy) : proxy_(proxy), lock_(proxy.mutex_) {}
    ~Change() {
      bool is_routing = false, is_unready = false;
      for (const Device& device : proxy_.devices_) {
        is_routing |= device.pools.has_scopes() || device.loans > 0;
        is_unready |= device.is_unready();
      }
      proxy_.is_routing_ = is_routing;
      *proxy_.is_unready_ = is_unready;
    }

   private:
    Proxy& proxy_;
    const std::lock_guard<std::mutex> lock_;
  };

  // It runs in destructors, so it must not throw.
  static void deleter(void* address) {
    try {
      instance->raw_delete(address);
    } catch (const c10::Error& error) {
      TORCH_WARN("a buffer could not be freed: ", error.what_without_backtrace());
    }
  }

  static c10::DataPtr own(void* address, DeviceIndex index) {
    return {address, address, &deleter, c10::Device(c10::kCUDA, index)};
  }

  // Null if the buffer is left to PyTorch.
  void* allocate_ours(size_t size, std::optional<Stream> given) {
    if (size == 0) return nullptr;
    const DeviceIndex index = c10::cuda::current_device();
    if (!is_routing_) {
      if (!devices_[index].is_known.load()) prepare(index);
      return nullptr;
    }
    const Stream stream = given.value_or(c10::cuda::getCurrentCUDAStream(index).stream());
    return with_retry(index, [&](Device& device) { return device.allocate(size, stream); });
  }

  // graphmem tests a device when it opens it. That is done with the device's first tensor, so that no capture waits.
  void prepare(DeviceIndex index) {
    devices_[index].is_known = true;
    try {
      if (!is_capturing(c10::cuda::getCurrentCUDAStream(index))) with(index, [](Device& device) { device.open(); });
    } catch (const c10::Error&) {
      // Eager work does not need us. The first capture tries again, and reports it.
    }
  }

  // If PyTorch has no room, it gets our idle memory and one more try.
  template <class Allocate>
  std::invoke_result_t<Allocate> from_stock(Allocate allocate) {
    try {
      return allocate();
    } catch (const c10::OutOfMemoryError& error) {
      with(c10::cuda::current_device(), [&](Device& device) {
        const bool has_released = device.release_idle();
        TORCH_CHECK_WITH(OutOfMemoryError, has_released, error.what_without_backtrace(), " Beside that, graphmem holds ",
                         device.statistics.reserved() >> 20, " MiB. See graphmem.torch.lend() and trim().");
        device.statistics.count_retry(true);
      });
    }
    return allocate();
  }

  // Returns whether the address starts a live buffer of ours.
  template <class Act>
  bool with_owner(void* address, Act act) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Device& device : devices_) {
      if (Pool* pool = device.owner_of(address)) {
        act(device, *pool);
        return true;
      }
    }
    return false;
  }

  bool is_ours(void* address) {
    const std::lock_guard<std::mutex> lock(mutex_);
    return std::any_of(devices_.begin(), devices_.end(), [&](Device& it) { return it.contains(address); });
  }

  bool is_any_scope_open() {
    const std::lock_guard<std::mutex> lock(mutex_);
    return std::any_of(devices_.begin(), devices_.end(), [](const Device& it) { return it.pools.has_scopes(); });
  }

  // A pool from before `enable` may have an allocator of its own, so it stays PyTorch's.
  Pool::Server server_of(DeviceIndex index, MempoolId_t id, Pool::Server if_new) {
    const auto known = with(index, [&](Device& device) {
      const Pool* pool = device.pools.find(id);
      return pool ? std::optional(pool->server) : std::nullopt;
    });
    if (known) return *known;
    try {
      return stock_->getPoolUseCount(index, id) == 0 ? if_new : Pool::Server::Stock;
    } catch (const c10::Error&) {
      // That is how PyTorch says that it has no such pool.
      return if_new;
    }
  }

  // `server` is for a pool that we do not know yet.
  static Pool& find_or_add(Device& device, MempoolId_t id, Pool::Server server) {
    const auto [entry, is_added] = device.pools.all.try_emplace(id);
    if (is_added) entry->second.server = server;
    return entry->second;
  }

  static Pool& add_user(Device& device, MempoolId_t id, Pool::Server server) {
    Pool& pool = find_or_add(device, id, server);
    pool.users += 1;
    return pool;
  }

  std::mutex mutex_;
  std::deque<Device> devices_;
  // Some allocation may be ours. Otherwise none takes the lock.
  std::atomic<bool> is_routing_ = false;
  std::atomic<int>* const is_unready_;
};

}  // namespace graphmem_torch
