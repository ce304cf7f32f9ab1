// Blocks larger than a page: runs of whole pages, taken from the top of the heap, away from the
// small blocks.
#ifndef GRAPHMEM_HEAP_RUNS_H
#define GRAPHMEM_HEAP_RUNS_H

#include "marks.h"

namespace graphmem {
namespace detail {

// How many words of the taken map in a row, just below `word`, equal `value`. Reads only a few,
// but all at once.
GRAPHMEM_DEVICE u32 count_alike(const Layout& layout, u32 word, u64 value) {
  constexpr u32 kWords = 16;
  const Word* above = layout.taken_map() + word;
  u64 found[kWords];
  GRAPHMEM_UNROLL
  for (u32 i = 0; i < kWords; ++i) found[i] = i < word ? (above - 1 - i)->load() : ~value;
  u32 unlike = 1u << kWords;
  GRAPHMEM_UNROLL
  for (u32 i = kWords; i-- != 0;) unlike |= u32{found[i] != value} << i;
  return lowest_one(unlike);
}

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
    // A word that is all free or all taken is likely to be one of many.
    if (taken == 0 ? length - (end - known) > 64 : taken == ~0ull) {
      known -= 64 * count_alike(layout, word, taken);
      if (taken != 0) end = known;
      if (end - known >= length) return end;
    }
  }
  return 0;
}

GRAPHMEM_DEVICE void free_run(const Layout& layout, u32 head, u32 length) {
  Word::fence();
  for_each_strip<false>(layout, head, head + length, [](Strip strip) {
    sweep<false>(strip, [](Word* state) { state->subtract_after_fence(1); });
    return true;
  });
  toggle_run(layout, head, head + length);
}

// Takes all of the `length` pages below `end`, or none. On failure `end` moves to a page that was
// in the way.
GRAPHMEM_DEVICE void* take_run(const Layout& layout, u32 length, u32& end) {
  const u32 head = end - length;
  const Mark mark{end - 1};
  // The top page goes alone, so that rivals for the same run do not each win a part of it.
  const Page top = layout.page(mark.top_page);
  State seen;
  if (!take_if_free(layout, top, make_state(0, 1), seen)) {
    end = mark.top_page;
    return nullptr;
  }
  const u32 obstacle = mark_pages(layout, head, mark);
  if (obstacle != mark.top_page) {
    withdraw_marks(layout, head, mark);
    // Last, since the top page's next holder makes the same mark.
    layout.state(top).subtract_release(1);
    end = obstacle;
    return nullptr;
  }
  toggle_run(layout, head, end);
  keep_marked(layout, head, mark);
  const u64 granules = static_cast<u64>(length) * layout.page_granules();
  layout.state(layout.page(head)).toggle(make_state(granules, 0).bits);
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
  u32 end = 0;
  for (u32 tries = 0;; tries += tries <= kScatteredTries) {
    // After the scattered tries comes one pass that never turns back, so that a summary that is out
    // of date cannot hold it up.
    end = find_run(layout, length, tries <= kScatteredTries ? layout.pages() : end);
    if (end == 0) return nullptr;
    if (tries < kScatteredTries) {
      window = lesser(window, end / length);
      const u32 aside = random.below(window) * length;
      const u32 lower = aside != 0 ? find_run(layout, length, end - aside) : 0;
      if (lower != 0) end = lower;
      window *= 4;
    }
    if (void* block = take_run(layout, length, end)) return block;
  }
}

}  // namespace detail
}  // namespace graphmem

#endif
