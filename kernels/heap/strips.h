// Visits the metadata of many pages in a row, at the pace that one thread can issue instructions.
//
// Pages are dealt to shards, so pages in a row form up to three rectangles of shards and rows. With
// four shards, pages 2 to 12 are:
//
//   row 3    12  .  .  .     part of a row
//   row 2     8  9 10 11     whole rows
//   row 1     4  5  6  7
//   row 0     .  .  2  3     part of a row
//
// Within a rectangle the words lie at even steps, so finding each takes no arithmetic.
#ifndef GRAPHMEM_HEAP_STRIPS_H
#define GRAPHMEM_HEAP_STRIPS_H

#include "layout.h"

namespace graphmem {
namespace detail {

struct Rectangle {
  Page lowest;
  u32 shards;
  u32 rows;
};

// Removes the highest rectangle from the pages from `head` up to `end`.
GRAPHMEM_DEVICE Rectangle cut_rectangle(const Layout& layout, u32 head, u32& end) {
  const Page top = layout.page(end - 1);
  const u32 pages = end - head;
  const u32 shards = lesser(pages, top.shard + 1);
  const u32 rows = shards == layout.shards() ? pages / layout.shards() : 1;
  end -= shards * rows;
  return {{top.shard + 1 - shards, top.row + 1 - rows}, shards, rows};
}

// The bits of a map's word that lie from `from` up to `to`. `first` is the number of its bit 0.
GRAPHMEM_DEVICE u64 bits_between(u32 first, u32 from, u32 to) {
  return low_bits(to - first) & ~low_bits(from - lesser(from, first));
}

// Toggles the pages in both summaries of taken pages, a word at a time. Were a run seen in part, a
// rival would place its own against that part, and leave a gap too small for either.
GRAPHMEM_DEVICE void toggle_run(const Layout& layout, u32 head, u32 end) {
  GRAPHMEM_ROLLED
  for (u32 first = head / 64 * 64; first < end; first += 64) {
    layout.taken_map()[first / 64].toggle(bits_between(first, head, end));
  }
  while (end != head) {
    const Rectangle area = cut_rectangle(layout, head, end);
    const u32 top = area.lowest.row + area.rows;
    GRAPHMEM_ROLLED
    for (u32 first = area.lowest.row / 64 * 64; first < top; first += 64) {
      const u64 bits = bits_between(first, area.lowest.row, top);
      Word* word = layout.taken_rows(area.lowest.shard) + first / 64;
      for (u32 i = 0; i < area.shards; ++i, word += kSummaryWords) word->toggle(bits);
    }
  }
}

// A strip's loads are in flight at once, and each needs a register. An AMD instruction's offset is
// too short to reach along a row, so there each address needs two more, whatever the strip's shape.
#ifdef GRAPHMEM_HEAP_HIP
constexpr u32 kStripCells = 8;
constexpr bool kShapeHelps = false;
#else
constexpr u32 kStripCells = 32;
constexpr bool kShapeHelps = true;
#endif

// Up to kStripCells cells, of one row or of one shard. A cell is a page's state, or in a paired
// strip that and the next row's, which lies beside it.
struct Strip {
  Word* first;
  u32 step;
  u32 cells;
  bool paired;
  // This is a whole strip of pairs along a row, and the next is the other half of the same 32-byte
  // sectors, which is what a cache fetches.
  bool has_twin = false;

  GRAPHMEM_DEVICE Strip twin() const { return {first - 2, kShardPages, kStripCells, true}; }

  // Cell `i`, or the last if there are too few, so that a batch of loads needs no branch.
  GRAPHMEM_DEVICE Word* nearest(u32 i) const { return first + lesser(i, cells - 1) * step; }

  // Most strips of a long run are whole. Code for one `known_step` finds their cells at no cost.
  GRAPHMEM_DEVICE bool is_whole(u32 known_step) const {
    return kShapeHelps && step == known_step && cells == kStripCells;
  }
  GRAPHMEM_DEVICE Strip whole(u32 known_step) const {
    return {first, known_step, kStripCells, paired};
  }

  template <class Visit>
  GRAPHMEM_DEVICE void for_each_cell(Visit visit) const {
    Word* cell = first;
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kStripCells && i < cells; ++i, cell += step) visit(cell);
  }
};

// The step between a shard's cells.
GRAPHMEM_DEVICE constexpr u32 shard_step(bool paired) { return paired ? 2 : 1; }

// Visits a strip's cells, with one instruction for each visit if it is whole.
template <bool kPair, class Visit>
GRAPHMEM_DEVICE void sweep(Strip strip, Visit visit) {
  if (strip.is_whole(kShardPages)) {
    strip.whole(kShardPages).for_each_cell(visit);
  } else if (strip.is_whole(shard_step(kPair))) {
    strip.whole(shard_step(kPair)).for_each_cell(visit);
  } else {
    for (u32 i = 0; i < strip.cells; ++i) visit(strip.first + i * strip.step);
  }
}

// Visits strips that cover the pages from `head` up to `end`, until a visit gives false. Each lies
// beside the last, so that strips of a row share its cache lines. With `kPair`, pages are paired
// where they can be; the same pages always give the same cells.
template <bool kPair, class Visit>
GRAPHMEM_DEVICE void for_each_strip(const Layout& layout, u32 head, u32 end, Visit visit) {
  while (end != head) {
    Rectangle area = cut_rectangle(layout, head, end);
    // A pair starts at an even row. Rows left out go back, to be the next rectangle.
    const bool paired = kPair && area.rows > 1 && (area.lowest.row + area.rows) % 2 == 0;
    const u32 left_out = !kPair ? 0 : paired ? area.rows % 2 : area.rows - 1;
    end += left_out * area.shards;
    area.lowest.row += left_out;
    const u32 tiers = (area.rows - left_out) >> paired;

    const bool by_row = area.shards >= lesser(tiers, kStripCells);
    const u32 along = by_row ? kShardPages : shard_step(paired);
    const u32 across = by_row ? shard_step(paired) : kShardPages;
    GRAPHMEM_ROLLED
    for (u32 left = by_row ? area.shards : tiers; left != 0;) {
      const u32 cells = lesser(left, kStripCells);
      left -= cells;
      GRAPHMEM_ROLLED
      for (u32 line = by_row ? tiers : area.shards; line-- != 0;) {
        Word* first = &layout.state(area.lowest) + (left * along + line * across);
        const bool upper_half = (area.lowest.row + 2 * line) % 4 != 0;
        const bool has_twin = paired && by_row && cells == kStripCells && line != 0 && upper_half;
        if (!visit(Strip{first, along, cells, paired, has_twin})) return;
      }
    }
  }
}

}  // namespace detail
}  // namespace graphmem

#endif
