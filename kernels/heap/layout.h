// Where everything lies in a heap. It all follows from the heap's size, so nothing is stored, and
// metadata of all zeros is an empty heap.
//
//   counters    512 bytes
//   states      one word for each page (page.h)
//   summaries   for each shard, which pages are taken, and which are open to each size class
//   taken map   which pages are taken, in address order
//   slot maps   for each page, which of its slots hold a block
//   pages
//
// Pages are dealt to shards in turn: page = row * shards + shard. Low rows of every shard are thus
// the bottom of the heap, and small blocks gather there whichever shard they come from.
#ifndef GRAPHMEM_HEAP_LAYOUT_H
#define GRAPHMEM_HEAP_LAYOUT_H

#include "platform.h"
#include "word.h"

namespace graphmem {

// A heap: `size` bytes at `base`, which is aligned to kHeapAlignment. Copy it freely.
struct Heap {
  void* base;
  u64 size;
};

// The first bytes of a heap. Only the checked build counts bad frees.
struct HeapCounters {
  u64 failures;
  u64 double_frees;
  u64 foreign_frees;
};

constexpr u64 kHeapAlignment = 512;
constexpr u64 kMinHeapBytes = 64 * 1024;

namespace detail {

// Block sizes and addresses are multiples of a granule.
constexpr u32 kGranuleShift = 4;
constexpr u32 kSizeClasses = 44;
constexpr u32 kShardPages = 256;
constexpr u32 kShardWords = kShardPages / 64;
constexpr u32 kCounterWords = 64;
// A multiple of 64 words, which keeps the pages aligned as the heap is.
constexpr u32 kIndexWords = 192;
constexpr u32 kSummaryWords = kIndexWords - kShardWords;
static_assert(kSummaryWords >= (1 + kSizeClasses) * kShardWords, "a summary for each class");

enum Counter : u32 { kFailures, kDoubleFrees, kForeignFrees };

// Pages are 64 KiB. Heaps under 32 MiB halve them, down to 4 KiB, so as to have enough for every
// size class at once.
GRAPHMEM_ANYWHERE constexpr u32 page_shift(u64 size) {
  return 12 + (size >= 4u << 20) + (size >= 8u << 20) + (size >= 16u << 20) + (size >= 32u << 20);
}

GRAPHMEM_ANYWHERE constexpr u64 shard_count(u64 size) {
  return (((size - 1) >> page_shift(size)) / kShardPages) + 1;
}

GRAPHMEM_ANYWHERE constexpr u32 slot_map_words(u64 size) {
  return (1u << (page_shift(size) - kGranuleShift)) / 64;
}

}  // namespace detail

// Zeroing this many bytes at its base makes a heap empty. `size` is at least kMinHeapBytes.
GRAPHMEM_ANYWHERE constexpr u64 metadata_bytes(u64 size) {
  using namespace detail;
  const u64 shard_words = kShardPages + kIndexWords + kShardPages * slot_map_words(size);
  return (kCounterWords + shard_count(size) * shard_words) * sizeof(Word);
}

// The largest block that an empty heap gives.
GRAPHMEM_ANYWHERE constexpr u64 capacity_bytes(u64 size) {
  return (size - metadata_bytes(size)) >> detail::page_shift(size) << detail::page_shift(size);
}

// The counters and page states lie within this many bytes of the base.
GRAPHMEM_ANYWHERE constexpr u64 report_bytes(u64 size) {
  using namespace detail;
  return (kCounterWords + shard_count(size) * kShardPages) * sizeof(Word);
}

namespace detail {

struct Page {
  u32 shard;
  u32 row;
};

class Layout {
 public:
  GRAPHMEM_DEVICE explicit Layout(Heap heap)
      : words_(static_cast<Word*>(heap.base)),
        data_(static_cast<char*>(heap.base) + metadata_bytes(heap.size)),
        shift_(page_shift(heap.size)),
        shards_(static_cast<u32>(shard_count(heap.size))),
        pages_(static_cast<u32>(capacity_bytes(heap.size) >> shift_)) {}

  GRAPHMEM_DEVICE u32 shards() const { return shards_; }
  GRAPHMEM_DEVICE u32 pages() const { return pages_; }
  GRAPHMEM_DEVICE u32 shift() const { return shift_; }
  GRAPHMEM_DEVICE u32 page_granules() const { return 1u << (shift_ - kGranuleShift); }
  GRAPHMEM_DEVICE u64 capacity() const { return static_cast<u64>(pages_) << shift_; }
  GRAPHMEM_DEVICE u32 rows(u32 shard) const { return (pages_ - shard + shards_ - 1) / shards_; }

  GRAPHMEM_DEVICE Page page(u32 number) const { return {number % shards_, number / shards_}; }
  GRAPHMEM_DEVICE u32 number(Page page) const { return page.row * shards_ + page.shard; }

  GRAPHMEM_DEVICE char* address(u32 number) const {
    return data_ + (static_cast<u64>(number) << shift_);
  }

  // At least `capacity()` for a pointer outside the pages, on either side.
  GRAPHMEM_DEVICE u64 offset(const void* pointer) const {
    return reinterpret_cast<u64>(pointer) - reinterpret_cast<u64>(data_);
  }

  GRAPHMEM_DEVICE Word& counter(Counter which) const { return words_[which]; }

  // Stored by shard, so that the pages in demand in different shards share no cache line.
  GRAPHMEM_DEVICE Word& state(Page page) const {
    return words_[kCounterWords + page.shard * kShardPages + page.row];
  }

  GRAPHMEM_DEVICE Page page_of(const Word* state) const {
    const u32 index = static_cast<u32>(state - words_) - kCounterWords;
    return {index / kShardPages, index % kShardPages};
  }

  GRAPHMEM_DEVICE Word* taken_rows(u32 shard) const {
    return words_ + (kCounterWords + shards_ * kShardPages + shard * kSummaryWords);
  }

  GRAPHMEM_DEVICE Word* open_rows(u32 shard, u32 size_class) const {
    return taken_rows(shard) + (1 + size_class) * kShardWords;
  }

  GRAPHMEM_DEVICE Word* taken_map() const { return taken_rows(shards_); }

  GRAPHMEM_DEVICE Word* slot_map(u32 number) const {
    return taken_map() + shards_ * kShardWords + static_cast<u64>(number) * (page_granules() / 64);
  }

 private:
  Word* words_;
  char* data_;
  u32 shift_;
  u32 shards_;
  u32 pages_;
};

}  // namespace detail
}  // namespace graphmem

#endif
