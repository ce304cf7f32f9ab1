// Finds pages with room for blocks of one size class.
//
// A search starts in a random shard and wants its lowest open page, or failing that its lowest free
// one, which keeps the heap compact. Thousands of searches may want the same page, so each loss
// widens the choice. Pages are thus opened only as fast as they fill, yet a crowd disperses in a
// logarithmic number of steps.
#ifndef GRAPHMEM_HEAP_SEARCH_H
#define GRAPHMEM_HEAP_SEARCH_H

#include "page.h"

namespace graphmem {
namespace detail {

// Some of a shard's rows. Words are picked by unrolled loops, so that they stay in registers.
struct Rows {
  u64 words[kShardWords];

  GRAPHMEM_DEVICE u32 size() const {
    u32 size = 0;
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kShardWords; ++i) size += count_ones(words[i]);
    return size;
  }

  GRAPHMEM_DEVICE u32 nth(u32 n) const {
    u64 word = words[0];
    u32 first = 0;
    GRAPHMEM_UNROLL
    for (u32 i = 1; i < kShardWords; ++i) {
      if (n >= count_ones(word)) {
        n -= count_ones(word);
        word = words[i];
        first += 64;
      }
    }
    return first + nth_one(word, n);
  }

  GRAPHMEM_DEVICE void remove(u32 row) {
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kShardWords; ++i) words[i] &= ~(i == row / 64 ? bit(row % 64) : 0);
  }
};

// Claims on `slots` slots of a page, which are likely to be those from `first` on.
struct Grant {
  u32 page;
  u32 first;
  u32 slots;
};

class Search {
 public:
  GRAPHMEM_DEVICE Search(const Layout& layout, SizeClass size)
      : random_(entropy()), size_(size), shards_left_(layout.shards()) {
    enter(layout, random_.below(layout.shards()));
  }

  // Between 1 and `wanted` slots, or none when every page has been ruled out.
  GRAPHMEM_DEVICE Grant next(const Layout& layout, u32 wanted) {
    while (shards_left_ != 0) {
      Rows open, free;
      read_summaries(layout, open, free);
      const bool join = open.size() != 0;
      const Rows choices = join ? open : free;
      if (choices.size() == 0) {
        --shards_left_;
        enter(layout, shard_ + 1 == layout.shards() ? 0 : shard_ + 1);
        continue;
      }

      const Page page{shard_, choices.nth(choose(join, choices.size()))};
      const Claim claim = claim_slots(layout, page, size_.granules, wanted);
      if (claim.slots != wanted) {
        untried_.remove(page.row);
        widen(join, claim.foreign);
      }
      if (claim.slots != 0) return {layout.number(page), claim.earlier, claim.slots};
    }
    return {0, 0, 0};
  }

 private:
  static constexpr u32 kGrowth = 4;
  // Enough to part the size classes in a few steps without reaching far up the heap.
  static constexpr u32 kMaxRivals = 16;

  GRAPHMEM_DEVICE void enter(const Layout& layout, u32 shard) {
    shard_ = shard;
    const u32 rows = layout.rows(shard);
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kShardWords; ++i) untried_.words[i] = low_bits(rows - lesser(rows, 64 * i));
  }

  GRAPHMEM_DEVICE void read_summaries(const Layout& layout, Rows& open, Rows& free) const {
    const Word* open_rows = layout.open_rows(shard_, size_.index);
    const Word* taken_rows = layout.taken_rows(shard_);
    GRAPHMEM_UNROLL
    for (u32 i = 0; i < kShardWords; ++i) {
      open.words[i] = open_rows[i].load() & untried_.words[i];
      free.words[i] = ~taken_rows[i].load() & untried_.words[i];
    }
  }

  GRAPHMEM_DEVICE u32 choose(bool join, u32 choices) {
    if (join) return random_.below(lesser(open_window_, choices));
    // Searches for one class step aside by the same amount, and so still share the page they open.
    const u32 aside = size_.index & (rivals_ - 1);
    return (aside + random_.below(lesser(free_window_, choices))) % choices;
  }

  GRAPHMEM_DEVICE void widen(bool join, bool foreign) {
    if (join) {
      open_window_ = lesser(open_window_ * kGrowth, kShardPages);
    } else if (foreign) {
      rivals_ = lesser(rivals_ * kGrowth, kMaxRivals);
    } else {
      free_window_ = lesser(free_window_ * kGrowth, kShardPages);
    }
  }

  Random random_;
  SizeClass size_;
  u32 shards_left_;
  u32 shard_;
  // No page is lost twice, so a summary that a stalled thread has yet to correct holds no one up.
  Rows untried_;
  u32 open_window_ = 1;
  u32 free_window_ = 1;
  u32 rivals_ = 1;
};

}  // namespace detail
}  // namespace graphmem

#endif
