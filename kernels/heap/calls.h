// Allocating and freeing, as done by all the lanes of a wave together. The wave's type is a
// parameter so that tests can run waves of any width on host threads.
#ifndef GRAPHMEM_HEAP_CALLS_H
#define GRAPHMEM_HEAP_CALLS_H

#include "runs.h"
#include "slots.h"

namespace graphmem {
namespace detail {

// `heap` is at least kMinHeapBytes.
template <class Lanes>
GRAPHMEM_DEVICE void* allocate(const Lanes& wave, Heap heap, u64 bytes) {
  const Layout layout(heap);
  const bool small = bytes <= bit(layout.shift());
  const u32 granules = bytes == 0 ? 1 : static_cast<u32>((bytes - 1) >> kGranuleShift) + 1;

  void* block = allocate_slot(wave, layout, small ? granules : 0);
  if (!small && bytes <= layout.capacity()) block = allocate_run(layout, bytes);
  if (block == nullptr) layout.counter(kFailures).count(1);
  // Leave together, so that the caller's next call is shared too.
  wave.sync();
  return block;
}

// Clears the bit of the block at `offset`, and gives its size in granules. The checked build gives
// 0, and changes only a counter, if no live block starts there.
template <bool kChecked>
GRAPHMEM_DEVICE u64 vacate_slot(const Layout& layout, u64 offset) {
  if (kChecked && offset >= layout.capacity()) {
    layout.counter(kForeignFrees).count(1);
    return 0;
  }
  const u32 page = static_cast<u32>(offset >> layout.shift());
  const u64 granules = State{layout.state(layout.page(page)).load()}.granules();
  const u32 page_bytes = 1u << layout.shift();
  const u32 stride = static_cast<u32>(lesser<u64>(granules << kGranuleShift, page_bytes));
  const u32 within = static_cast<u32>(offset) & (page_bytes - 1);
  if (kChecked && (stride == 0 || within % stride != 0 || within + stride > page_bytes)) {
    layout.counter(kForeignFrees).count(1);
    return 0;
  }

  const u32 slot = within / stride;
  const u64 held = layout.slot_map(page)[slot / 64].clear_release(bit(slot % 64));
  if (kChecked && !(held & bit(slot % 64))) {
    layout.counter(kDoubleFrees).count(1);
    return 0;
  }
  return granules;
}

template <bool kChecked, class Lanes>
GRAPHMEM_DEVICE void deallocate(const Lanes& wave, Heap heap, void* block) {
  const Layout layout(heap);
  const u64 offset = layout.offset(block);
  const u32 page = static_cast<u32>(offset >> layout.shift());
  const u64 granules = block != nullptr ? vacate_slot<kChecked>(layout, offset) : 0;

  // One lane drops the claims of all that freed into its page. It releases their writes with them.
  const u64 team = wave.matching(granules != 0 ? reinterpret_cast<u64>(layout.address(page)) : 0);
  wave.sync();
  if (granules != 0 && wave.lane() == lowest_one(team)) {
    if (granules > layout.page_granules()) {
      free_run(layout, page, static_cast<u32>(granules >> (layout.shift() - kGranuleShift)));
    } else {
      drop_claims(layout, layout.page(page), count_ones(team));
    }
  }
  wave.sync();
}

}  // namespace detail
}  // namespace graphmem

#endif
