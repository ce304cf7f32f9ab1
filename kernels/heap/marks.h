// Takes many pages, or none, without waiting for each.
//
// A thread stalls for every atomic whose result it reads. So a run offers each cell (strips.h) a
// mark, with a compare-and-swap that it does not wait for, and then reads which cells bear it.
//
// A mark is a state with one claim, and an impossible size that names the run's top page. Only the
// holder of that page makes or removes the mark, so a cell that bears it is that thread's, and a
// cached copy is enough to tell. A pair is taken in one step, so only its first state is marked.
#ifndef GRAPHMEM_HEAP_MARKS_H
#define GRAPHMEM_HEAP_MARKS_H

#include "page.h"
#include "strips.h"

namespace graphmem {
namespace detail {

constexpr bool kPairs = GRAPHMEM_HEAP_PAIRS;

struct Mark {
  u32 top_page;

  // The state's upper half, which others' excess claims do not reach.
  GRAPHMEM_DEVICE u32 name() const { return 1u << 31 | top_page; }
  GRAPHMEM_DEVICE u64 size_bits() const { return static_cast<u64>(name()) << 32; }
  GRAPHMEM_DEVICE u64 state() const { return size_bits() | 1; }
};

// Takes the cell if its states are `expected`.
GRAPHMEM_DEVICE void offer(Word* cell, [[maybe_unused]] bool paired, Pair expected, Mark mark) {
#if GRAPHMEM_HEAP_PAIRS
  if (paired) return cell->replace_pair_before_fence(expected, {mark.state(), 1});
#endif
  cell->replace_before_fence(expected.first, mark.state());
}

// Offers the mark to every cell that is all zeros, as pages are that are unused, or were last the
// rest of a run.
template <bool kPaired>
GRAPHMEM_DEVICE void offer_all(Strip strip, Mark mark) {
  const auto offer_one = [&](Word* cell) { offer(cell, kPaired, {0, 0}, mark); };
  // Both are unrolled, because ptxas waits for a loop's compare-and-swap at each turn, used or not.
  if (kPaired == kPairs && strip.is_whole(kShardPages)) {
    strip.whole(kShardPages).for_each_cell(offer_one);
  } else {
    strip.for_each_cell(offer_one);
  }
}

// Reads `kCells` cells at once.
template <u32 kCells>
GRAPHMEM_DEVICE bool all_marked_from(Strip strip, u32 from, Mark mark) {
  u32 names[kCells];
  GRAPHMEM_UNROLL
  for (u32 i = 0; i < kCells; ++i) names[i] = strip.nearest(from + i)->load_upper_half_cached();
  // Last first, or ptxas saves registers by waiting for some loads before it issues the rest.
  u32 differences = 0;
  GRAPHMEM_UNROLL
  for (u32 i = kCells; i-- != 0;) differences |= names[i] ^ mark.name();
  return differences == 0;
}

GRAPHMEM_DEVICE bool all_marked(Strip strip, Mark mark) {
  if (strip.is_whole(kShardPages)) {
    return all_marked_from<kStripCells>(strip.whole(kShardPages), 0, mark);
  }
  if (strip.is_whole(shard_step(kPairs))) {
    return all_marked_from<kStripCells>(strip.whole(shard_step(kPairs)), 0, mark);
  }
  // Here the addresses take registers too.
  constexpr u32 kLoads = kStripCells / 2;
  GRAPHMEM_ROLLED
  for (u32 from = 0; from < strip.cells; from += kLoads) {
    if (!all_marked_from<kLoads>(strip, from, mark)) return false;
  }
  return true;
}

// Offers the mark to each cell that lacks it, whatever sizes were left there. Stops at a page that
// is in the way, and gives its state.
GRAPHMEM_DEVICE const Word* offer_again(Strip strip, Mark mark) {
  // Any more would add to the registers of every kernel that allocates.
  constexpr u32 kBatch = kPairs ? 2 : 4;
  GRAPHMEM_ROLLED
  for (u32 from = 0; from < strip.cells; from += kBatch) {
    Pair seen[kBatch];
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kBatch; ++i) {
      const Word* cell = strip.nearest(from + i);
      seen[i] = {cell[0].load_cached(), strip.paired ? cell[1].load_cached() : 0};
    }
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kBatch && from + i < strip.cells; ++i) {
      if (seen[i].first >> 32 == mark.name()) continue;
      Word* cell = strip.nearest(from + i);
      if (State{seen[i].first | seen[i].second}.claims() != 0) {
        return State{seen[i].first}.claims() != 0 ? cell : cell + 1;
      }
      offer(cell, strip.paired, seen[i], mark);
    }
  }
  return nullptr;
}

// Takes the pages from `head` up to the mark's top page, and gives that page. If another is in the
// way, gives that instead, and leaves some of the rest marked.
GRAPHMEM_DEVICE u32 mark_pages(const Layout& layout, u32 head, Mark mark) {
  u32 obstacle = mark.top_page;
  bool offered = false;
  for_each_strip<kPairs>(layout, head, mark.top_page, [&](Strip strip) {
    if (!offered) strip.paired ? offer_all<true>(strip, mark) : offer_all<false>(strip, mark);
    // Reading this strip brings its twin into the cache, so one trip to memory serves both.
    offered = strip.has_twin;
    if (strip.has_twin) offer_all<true>(strip.twin(), mark);
    // A second offer fails only if another thread has changed the cell.
    while (!all_marked(strip, mark)) {
      if (const Word* taken = offer_again(strip, mark)) {
        obstacle = layout.number(layout.page_of(taken));
        return false;
      }
    }
    return true;
  });
  return obstacle;
}

// Frees whichever cells from `head` up bear the mark.
GRAPHMEM_DEVICE void withdraw_marks(const Layout& layout, u32 head, Mark mark) {
  constexpr u32 kLoads = kStripCells / 4;
  Word::fence();
  for_each_strip<kPairs>(layout, head, mark.top_page, [&](Strip strip) {
    GRAPHMEM_ROLLED
    for (u32 from = 0; from < strip.cells; from += kLoads) {
      const bool all = all_marked_from<kLoads>(strip, from, mark);
      GRAPHMEM_ROLLED
      for (u32 i = from; i < lesser(from + kLoads, strip.cells); ++i) {
        Word* cell = strip.first + i * strip.step;
        if (!all && cell->load_upper_half_cached() != mark.name()) continue;
        cell[0].subtract_after_fence(mark.state());
        if (strip.paired) cell[1].subtract_after_fence(1);
      }
    }
    return true;
  });
}

// Leaves each marked page with its claim and a size of 0.
GRAPHMEM_DEVICE void keep_marked(const Layout& layout, u32 head, Mark mark) {
  for_each_strip<kPairs>(layout, head, mark.top_page, [&](Strip strip) {
    sweep<kPairs>(strip, [&](Word* cell) { cell->toggle(mark.size_bits()); });
    return true;
  });
}

}  // namespace detail
}  // namespace graphmem

#endif
