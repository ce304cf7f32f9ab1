// Our memory on one device: a series under each private pool, and one under the eager work of a loan.
#pragma once

#include <set>

#include "pools.h"
#include "statistics.h"

namespace graphmem_torch {

// The id of PyTorch's own eager memory, which no private pool has.
constexpr MempoolId_t EAGER{0, 0};

class Device {
 public:
  Device(caching::CUDAAllocator* stock, DeviceIndex index, bool is_checking)
      : statistics(stock, index), index_(index), is_checking_(is_checking) {}

  Pools pools;
  Statistics statistics;
  // The `lend` blocks that are open.
  int loans = 0;
  // The program has allocated here. It is used with no lock.
  std::atomic<bool> is_known = false;

  bool is_open() const { return allocator_ != nullptr; }

  void open() {
    if (is_open()) return;
    const c10::cuda::CUDAGuard guard(index_);
    // The guard makes no call if the device is current already, and the thread may have no context yet.
    C10_CUDA_CHECK(VENDOR(SetDevice)(index_));
    const uint64_t flags = is_checking_ ? GRAPHMEM_ALLOCATOR_CHECKING : 0;
    check(graphmem_allocator_create(BACKEND, GRAPHMEM_POLICY_PACKED, flags, &allocator_));
    for (const DeviceIndex peer : peers_) check(graphmem_allocator_add_peer(allocator_, peer));
  }

  graphmem_series* series_of(Pool& pool) {
    open();
    const uint64_t flags = pool.is_for_loans ? GRAPHMEM_SERIES_RESIDENT : 0;
    if (!pool.series) check(graphmem_series_create(allocator_, flags, &pool.series));
    return pool.series;
  }

  // Null if the buffer is left to PyTorch.
  void* allocate(size_t size, Stream stream) {
    Pool* pool = pools.route(stream);
    // The checking mode reuses no memory, so there a loan would grow without end.
    if (!pool && loans > 0 && !is_checking_ && !is_paused_ && !is_capturing(stream)) {
      pool = &pools.all[EAGER];
      pool->is_for_loans = true;
    }
    if (!pool || pool->server == Pool::Server::Stock) return nullptr;
    reclaim(*pool);
    const uint64_t before = footprint(*pool);
    void* address = nullptr;
    check(graphmem_series_malloc(pool->series, stream, size, &address));
    if (footprint(*pool) != before) update_reserved();
    add_buffer(*pool, address, {size, stream});
    return address;
  }

  void revive(Pool& pool, void* address, Buffer buffer) {
    check(graphmem_series_malloc_at(series_of(pool), buffer.stream, address, buffer.size));
    add_buffer(pool, address, buffer);
  }

  // The pool of the live buffer that starts there, or null.
  Pool* owner_of(void* address) {
    const auto found = owners_.find(address);
    return found == owners_.end() ? nullptr : found->second;
  }

  // Whether a live buffer has this byte.
  bool contains(void* address) {
    auto found = owners_.upper_bound(address);
    if (found == owners_.begin()) return false;
    const auto& [start, pool] = *--found;
    return address < static_cast<char*>(start) + pool->buffers.at(start).size;
  }

  void free(Pool& pool, void* address) {
    check(graphmem_series_free(pool.series, address));
    statistics.count_buffer(pool.buffers.at(address).size, -1);
    pool.buffers.erase(address);
    owners_.erase(address);
  }

  uint64_t footprint(Pool& pool) {
    uint64_t bytes = 0;
    check(graphmem_series_footprint(series_of(pool), &bytes));
    return bytes;
  }

  // A replay must not go ahead with no call of `reclaim`.
  bool is_unready() const {
    const auto is_lent = [](const auto& it) { return it.second.users > 0 && it.second.is_lent; };
    return is_paused_ || std::any_of(pools.all.begin(), pools.all.end(), is_lent);
  }

  void check_awake() const { TORCH_CHECK(!is_paused_, "graphmem is paused: call graphmem.torch.resume() first"); }

  void reclaim(Pool& pool) {
    check_awake();
    if (!pool.is_lent) return;
    check(graphmem_series_reclaim(pool.series));
    pool.is_lent = false;
    update_reserved();
  }

  // A graph may use any pool, by a `use_mem_pool` in its capture.
  void reclaim_graphs() {
    check_awake();
    for (auto& [id, pool] : pools.all) {
      if (pool.users > 0) reclaim(pool);
    }
  }

  void lend(Pool& pool) {
    if (is_paused_ || !pool.series || footprint(pool) == 0) return;
    check(graphmem_series_lend(pool.series));
    pool.is_lent = true;
  }

  void lend_all() {
    TORCH_CHECK(!pools.has_capture(), "graphmem cannot lend, trim or pause during a capture");
    for (auto& [id, pool] : pools.all) {
      if (!pool.is_protected || pool.users == 0) lend(pool);
    }
  }

  void end_loan() {
    // Otherwise the resume or the next replay takes the memory back.
    if (is_paused_ || pools.has_capture()) return;
    if (Pool* eager = pools.find(EAGER)) lend(*eager);
    reclaim_graphs();
  }

  // Gives the driver what no graph can need, and what is lent. Returns whether there was any.
  bool release_idle() {
    if (pools.has_capture()) return false;
    for (auto it = pools.all.begin(); it != pools.all.end();) {
      Pool& pool = it->second;
      if (pool.users == 0 && pool.buffers.empty() && pool.server != Pool::Server::Stock) {
        if (pool.series) check(graphmem_series_destroy(pool.series));
        it = pools.all.erase(it);
        continue;
      }
      if (pool.users == 0) lend(pool);
      ++it;
    }
    // Otherwise the next loan would take back all that the largest had, however little it needs.
    if (auto loan = pools.all.extract(EAGER)) {
      loan.key() = {UINT64_MAX, past_loans_++};
      pools.all.insert(std::move(loan));
    }
    if (!is_open()) return false;
    update_reserved();
    const int64_t before = statistics.reserved();
    check(graphmem_allocator_trim(allocator_));
    update_reserved();
    return statistics.reserved() < before;
  }

  void pause() {
    if (is_paused_ || !is_open()) return;
    lend_all();
    graphmem_paused paused{};
    check(graphmem_allocator_pause(allocator_, GRAPHMEM_LIVE_DATA_SAVE, &paused));
    is_paused_ = true;
    update_reserved();
  }

  void resume() {
    if (is_paused_) {
      check(graphmem_allocator_resume(allocator_));
      is_paused_ = false;
      update_reserved();
    }
    reclaim_graphs();
  }

  void check_guards() {
    if (is_open()) check(graphmem_allocator_check(allocator_));
  }

  void add_peer(DeviceIndex peer) {
    if (peer == index_ || peers_.count(peer)) return;
    if (is_open()) check(graphmem_allocator_add_peer(allocator_, peer));
    peers_.insert(peer);
  }

 private:
  void add_buffer(Pool& pool, void* address, Buffer buffer) {
    pool.buffers.emplace(address, buffer);
    owners_.emplace(address, &pool);
    statistics.count_buffer(buffer.size, 1);
  }

  void update_reserved() {
    uint64_t bytes = 0;
    check(graphmem_allocator_get(allocator_, GRAPHMEM_RESERVED, &bytes));
    statistics.set_reserved(static_cast<int64_t>(bytes));
  }

  const DeviceIndex index_;
  const bool is_checking_;
  graphmem_allocator* allocator_ = nullptr;
  std::map<void*, Pool*> owners_;
  std::set<DeviceIndex> peers_;
  bool is_paused_ = false;
  uint64_t past_loans_ = 0;
};

}  // namespace graphmem_torch
