// Blocks of up to a page. The lanes of a wave that want the same size share one search; then each
// turns its claim into a slot.
#ifndef GRAPHMEM_HEAP_SLOTS_H
#define GRAPHMEM_HEAP_SLOTS_H

#include "search.h"

namespace graphmem {
namespace detail {

// Marks a free slot of the page as held, trying `slot` first.
//
// The caller has a claim. A slot's bit is set after its claim is made and cleared before the claim
// is dropped, so a clear bit always exists, and only another thread's success can cause a retry.
GRAPHMEM_DEVICE u32 take_slot(Word* map, u32 capacity, u32 slot, u32 rank) {
  const u32 words = (capacity + 63) / 64;
  // Lanes that miss together would otherwise walk the map in step, and fight over every hole.
  u32 next = (slot / 64 + 1 + rank) % words;
  for (;;) {
    u32 word = slot / 64;
    const u64 held = map[word].set_acquire(bit(slot % 64));
    if (!(held & bit(slot % 64))) return slot;

    u64 clear = ~held & low_bits(capacity - 64 * word);
    while (clear == 0) {
      // Loads overlap, so several words cost little more than one.
      GRAPHMEM_UNROLL
      for (u32 i = 0; i < 4; ++i) {
        const u64 found = ~map[next].load() & low_bits(capacity - 64 * next);
        word = clear == 0 ? next : word;
        clear = clear == 0 ? found : clear;
        next = next + 1 == words ? 0 : next + 1;
      }
    }
    slot = 64 * word + nth_one(clear, (slot + rank) % count_ones(clear));
  }
}

// Every lane of the wave calls this. Those that want no slot pass 0 granules, and get null.
template <class Lanes>
GRAPHMEM_DEVICE void* allocate_slot(const Lanes& wave, const Layout& layout, u32 granules) {
  const bool wants = granules != 0;
  const SizeClass size = size_class(wants ? granules : 1);
  const u32 capacity = layout.page_granules() / size.granules;

  // A team shares a heap and a class, and fits in a page, so that a wave that needs several pages
  // looks for them all at once. Heaps are larger than these offsets, so their keys differ.
  const u32 lane = wave.lane();
  const u64 key = reinterpret_cast<u64>(layout.address(0)) + size.index * 64 + lane / capacity;
  const u64 team = wave.matching(wants ? key : 0);
  const u32 leader = lowest_one(team);
  const u32 rank = count_ones(team & low_bits(lane));

  Search search(layout, size);
  u32 waiting = wants ? count_ones(team) : 0;
  bool granted = false;
  u32 page = 0;
  u32 slot = 0;
  while (wave.any(waiting != 0)) {
    Grant grant{0, 0, 0};
    if (waiting != 0 && lane == leader) grant = search.next(layout, waiting);
    grant = {wave.read(grant.page, leader), wave.read(grant.first, leader),
             wave.read(grant.slots, leader)};
    // The highest ranks are served first, so those still waiting are the ranks below `waiting`.
    const u32 left = waiting - grant.slots;
    if (rank >= left && rank < waiting) {
      granted = true;
      page = grant.page;
      slot = grant.first + (rank - left);
    }
    waiting = grant.slots != 0 ? left : 0;
  }
  // Passes on what the leader acquired from the page's earlier owners.
  wave.sync();

  if (!granted) return nullptr;
  slot = take_slot(layout.slot_map(page), capacity, slot, rank);
  return layout.address(page) + (slot * size.granules << kGranuleShift);
}

}  // namespace detail
}  // namespace graphmem

#endif
