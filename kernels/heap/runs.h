// Blocks larger than a page: runs of whole pages, taken from the top of the heap, away from the
// small blocks.
#ifndef GRAPHMEM_HEAP_RUNS_H
#define GRAPHMEM_HEAP_RUNS_H

#include "page.h"

namespace graphmem {
namespace detail {

// Where the highest `length` free pages in a row below `limit` end, or 0 if there are none.
GRAPHMEM_DEVICE u32 find_run(const Layout& layout, u32 length, u32 limit) {
  // The pages from `known` up to `end` are free.
  u32 end = limit;
  u32 known = limit;
  while (end >= length) {
    const u32 word = (known - 1) / 64;
    const u32 first = 64 * word;
    const u64 taken = layout.taken_map()[word].load();
    while (known > first) {
      const u64 obstacles = taken & low_bits(known - first);
      known = obstacles != 0 ? first + highest_one(obstacles) + 1 : first;
      if (end - known >= length) return end;
      if (obstacles != 0) {
        const u64 gaps = ~taken & low_bits(known - first);
        end = known = gaps != 0 ? first + highest_one(gaps) + 1 : first;
      }
    }
  }
  return 0;
}

// How many pages' states are updated at once, so that their trips to memory overlap.
constexpr u32 kBatch = 8;

// A run enters and leaves the taken map a word at a time. Were it seen in part, a rival would place
// its own run against that part, and leave a gap too small for either.
GRAPHMEM_DEVICE void toggle_run(const Layout& layout, u32 head, u32 end) {
  for (u32 first = head / 64 * 64; first < end; first += 64) {
    const u64 bits = low_bits(end - first) & ~low_bits(head - lesser(head, first));
    layout.taken_map()[first / 64].toggle(bits);
  }
  Page page = layout.page(end);
  for (u32 left = end - head; left != 0; --left) {
    page = layout.below(page);
    layout.taken_rows(page.shard)[page.row / 64].toggle(bit(page.row % 64));
  }
}

// Drops a run's claims, and leaves toggling the run to the caller.
GRAPHMEM_DEVICE void drop_pages(const Layout& layout, u32 head, u32 end) {
  Word::fence();
  Page page = layout.page(end);
  for (; end != head; end -= lesser(end - head, kBatch)) {
    State before[kBatch];
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kBatch; ++i) {
      page = layout.below(page);
      before[i].bits = i < end - head ? layout.state(page).subtract_after_fence(1) : 1;
    }
    // A page that an excess claim keeps taken is toggled when that goes, so cancel the caller's.
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kBatch; ++i) {
      if (before[i].claims() != 1) toggle_taken(layout, layout.page(end - 1 - i));
    }
  }
}

GRAPHMEM_DEVICE void free_run(const Layout& layout, u32 head, u32 length) {
  drop_pages(layout, head, head + length);
  toggle_run(layout, head, head + length);
}

// Tries to take the `count` pages below `end`, the lowest with the state `lowest`. Bit i of the
// result says that page `end - 1 - i` was taken.
GRAPHMEM_DEVICE u32 take_batch(const Layout& layout, u32 end, u32 count, State lowest) {
  const Page top = layout.page(end - 1);
  State seen[kBatch];
  Page page = top;
  GRAPHMEM_UNROLL
  for (u32 i = 0; i < kBatch; ++i, page = layout.below(page)) {
    seen[i].bits = i < count ? layout.state(page).load() : 1;
  }
  u64 found[kBatch];
  page = top;
  GRAPHMEM_UNROLL
  for (u32 i = 0; i < kBatch; ++i, page = layout.below(page)) {
    const State wanted = i + 1 == count ? lowest : make_state(0, 1);
    const bool free = seen[i].claims() == 0;
    found[i] = free ? layout.state(page).replace_before_fence(seen[i].bits, wanted.bits) : ~0ull;
  }
  u32 taken = 0;
  GRAPHMEM_UNROLL
  for (u32 i = 0; i < kBatch; ++i) taken |= u32{found[i] == seen[i].bits} << i;
  return taken;
}

// Takes all of the `length` pages below `end`, or none. On failure `end` moves to the highest page
// that was in the way.
GRAPHMEM_DEVICE void* take_run(const Layout& layout, u32 length, u32& end) {
  const u32 head = end - length;
  const u64 granules = static_cast<u64>(length) * layout.page_granules();
  for (u32 reached = end; reached != head;) {
    // The top page goes alone, so that rivals for the same run do not each win a part of it.
    const u32 count = reached == end ? 1 : lesser(reached - head, kBatch);
    const State lowest = make_state(reached - count == head ? granules : 0, 1);
    const u32 taken = take_batch(layout, reached, count, lowest);
    if (taken != low_bits(count)) {
      for (u32 left = taken; left != 0; left &= left - 1) {
        const Page page = layout.page(reached - 1 - lowest_one(left));
        toggle_taken(layout, page);
        drop_claims(layout, page, 1);
      }
      if (reached != end) drop_pages(layout, reached, end);
      end = reached - 1 - lowest_one(~taken);
      return nullptr;
    }
    reached -= count;
  }
  toggle_run(layout, head, end);
  Word::fence();
  // The block is its head's slot 0, so it is checked like any other when it is freed.
  layout.slot_map(head)->set_acquire(1);
  return layout.address(head);
}

// `bytes` is within the heap's capacity.
GRAPHMEM_DEVICE void* allocate_run(const Layout& layout, u64 bytes) {
  constexpr u32 kScatteredTries = 16;
  const u32 length = static_cast<u32>((bytes - 1) >> layout.shift()) + 1;

  // Each loss widens the choice, as in search.h. Stepping by whole lengths leaves gaps that the
  // rivals' runs fill exactly.
  Random random(entropy());
  u32 window = 1;
  for (u32 tries = 0; tries < kScatteredTries; ++tries) {
    const u32 highest = find_run(layout, length, layout.pages());
    if (highest == 0) return nullptr;
    window = lesser(window, highest / length);
    u32 end = find_run(layout, length, highest - random.below(window) * length);
    if (end == 0) end = highest;
    if (void* block = take_run(layout, length, end)) return block;
    window *= 4;
  }

  // One pass that never turns back, so a summary that is out of date cannot hold it up.
  for (u32 end = layout.pages(); (end = find_run(layout, length, end)) != 0;) {
    if (void* block = take_run(layout, length, end)) return block;
  }
  return nullptr;
}

}  // namespace detail
}  // namespace graphmem

#endif
