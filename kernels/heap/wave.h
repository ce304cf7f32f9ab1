// The lanes of one wave that entered a call together.
//
// Every one of them must reach every operation but `lane`, which is why the callers loop until the
// whole wave is done. Sets of lanes are 64-bit masks, whatever the wave's width.
//
//   lane()            this lane's number
//   any(condition)    whether it holds in some lane
//   matching(key)     the lanes whose key equals this lane's
//   read(value, lane) that lane's value
//   sync()            orders each lane's earlier accesses before the others' later ones
#ifndef GRAPHMEM_HEAP_WAVE_H
#define GRAPHMEM_HEAP_WAVE_H

#include "platform.h"

namespace graphmem {
namespace detail {

#if defined(GRAPHMEM_HEAP_CUDA)

class Wave {
 public:
  GRAPHMEM_DEVICE Wave() : lanes_(__activemask()) {}

  GRAPHMEM_DEVICE u32 lane() const {
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
  }
  GRAPHMEM_DEVICE bool any(bool condition) const { return __any_sync(lanes_, condition); }
  GRAPHMEM_DEVICE u64 matching(u64 key) const { return __match_any_sync(lanes_, key); }
  GRAPHMEM_DEVICE u32 read(u32 value, u32 lane) const { return __shfl_sync(lanes_, value, lane); }
  GRAPHMEM_DEVICE void sync() const { __syncwarp(lanes_); }

 private:
  u32 lanes_;
};

#elif defined(GRAPHMEM_HEAP_HIP)

// The lanes run in lockstep, so the hardware's execution mask is the set.
class Wave {
 public:
  GRAPHMEM_DEVICE u32 lane() const { return __lane_id(); }
  GRAPHMEM_DEVICE bool any(bool condition) const { return __ballot(condition) != 0; }

  GRAPHMEM_DEVICE u64 matching(u64 key) const {
    u64 mine = 0;
    for (u64 left = __ballot(true); left != 0;) {
      const u32 first = lowest_one(left);
      const u64 high = read(static_cast<u32>(key >> 32), first);
      const bool same = key == (high << 32 | read(static_cast<u32>(key), first));
      const u64 lanes = __ballot(same);
      mine = same ? lanes : mine;
      left &= ~lanes;
    }
    return mine;
  }

  GRAPHMEM_DEVICE u32 read(u32 value, u32 lane) const {
    return __shfl(value, static_cast<int>(lane));
  }

  GRAPHMEM_DEVICE void sync() const {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  }
};

#else

// A host thread is a wave of one lane.
class Wave {
 public:
  u32 lane() const { return 0; }
  bool any(bool condition) const { return condition; }
  u64 matching(u64) const { return 1; }
  u32 read(u32 value, u32) const { return value; }
  void sync() const {}
};

#endif

}  // namespace detail
}  // namespace graphmem

#endif
