// Knows who holds every 16 bytes of a heap, without asking the allocator.
//
// Its own updates are relaxed, so they order nothing. The blocks' contents are plain accesses,
// which only the allocator keeps from racing.
#pragma once

#include "device.h"

struct Faults {
  u64 refused;
  u64 misplaced;
  u64 overlapped;
  u64 corrupted;
};

// A block starts with its length in bytes, so that any thread can check it out.
struct Ledger {
  Heap heap;
  u32* held;
  Faults* faults;

  // `bytes` is at least 8. Gives the block back if it is fit to use.
  __device__ u64* check_in(void* block, u64 bytes, u32 stamp) const {
    if (block == nullptr || !well_placed(heap, block, bytes)) {
      add(block == nullptr ? &faults->refused : &faults->misplaced, 1);
      return nullptr;
    }
    u64* words = static_cast<u64*>(block);
    mark(words, bytes, 1);
    const u64 header = static_cast<u64>(stamp) << 32 | bytes;
    for (u64 i = 0; i < bytes / 8; ++i) words[i] = header + i;
    return words;
  }

  __device__ void check_out(const u64* words) const {
    if (words == nullptr) return;
    const u64 header = words[0];
    const u64 bytes = static_cast<u32>(header);
    bool intact = well_placed(heap, words, bytes);
    for (u64 i = 0; intact && i < bytes / 8; ++i) intact = words[i] == header + i;
    if (intact) {
      mark(words, bytes, 0);
    } else {
      add(&faults->corrupted, 1);
    }
  }

  __device__ void mark(const u64* words, u64 bytes, u32 value) const {
    u32* cells = held + (words - static_cast<const u64*>(heap.base)) / 2;
    for (u64 i = 0; i < (bytes + 15) / 16; ++i) {
      if (swap_relaxed(cells + i, value) == value) add(&faults->overlapped, 1);
    }
  }
};

class AuditedHeap : public TestHeap {
 public:
  explicit AuditedHeap(u64 size) : TestHeap(size), held_(size / 16 + 1) {}

  Ledger ledger() const { return {handle(), held_.data(), faults_.data()}; }
  Faults faults() const { return faults_.read()[0]; }

  // Refusals are for the test to judge, but the heap must have counted each.
  void expect_sound_and_empty() const {
    const Faults found = faults();
    EXPECT(found.misplaced == 0);
    EXPECT(found.overlapped == 0);
    EXPECT(found.corrupted == 0);
    EXPECT(counted(found.refused, 0, 0));
    EXPECT(empty());
  }

 private:
  Buffer<u32> held_;
  Buffer<Faults> faults_{1};
};

// From 8 bytes to 8 << `doublings`, with each doubling equally likely.
__device__ inline u64 random_size(graphmem::detail::Random& random, u32 doublings) {
  const u32 floor = 8u << random.below(doublings);
  return floor + random.below(floor + 1);
}
