// Many threads on one heap at once.
#include <numeric>

#include "harness/ledger.h"

namespace {

using graphmem::detail::Random;

constexpr Shape kCrowd = kOnGpu ? Shape{128, 128} : Shape{1, 16};

// Under a sanitizer, HEAP_TEST_DIVISOR divides the rounds and the heaps that are filled.
u32 divisor() {
  const char* text = std::getenv("HEAP_TEST_DIVISOR");
  return text != nullptr ? std::max(1, std::atoi(text)) : 1;
}

struct Churn {
  u32 rounds;
  u32 doublings;
  // One block in this many is up to 256 KiB instead.
  u32 large_every;
  u32 shelves;
};

// Each round puts a new block on a random shelf, and frees the one that some thread left there.
__global__ void churn(Ledger ledger, Churn plan, u64* shelves, u64* served) {
  Random random(thread_number() * 0x2545f491u);
  for (u32 round = 0; round < plan.rounds; ++round) {
    const u64 bytes = random_size(random, random.below(plan.large_every) ? plan.doublings : 15);
    u64* block = nullptr;
    // Lanes that sit a round out make for ragged waves.
    if (random.below(8) != 0) {
      block = ledger.check_in(graphmem::malloc(ledger.heap, bytes), bytes, random.below(~0u));
    }
    add(served + round, block != nullptr);
    u64* shelf = shelves + random.below(plan.shelves);
    block = reinterpret_cast<u64*>(swap_ordered(shelf, reinterpret_cast<u64>(block)));
    ledger.check_out(block);
    graphmem::free(ledger.heap, block);
  }
}

__global__ void clear_shelves(Ledger ledger, u64* shelves, u32 count) {
  for (u32 i = thread_number(); i < count; i += thread_count()) {
    u64* block = reinterpret_cast<u64*>(shelves[i]);
    ledger.check_out(block);
    graphmem::free(ledger.heap, block);
  }
}

// Gives the number of refusals.
u64 run_churn(u64 heap_bytes, Churn plan) {
  plan.rounds /= divisor();
  const AuditedHeap heap(heap_bytes);
  Buffer<u64> shelves(plan.shelves), served(plan.rounds);
  run(kCrowd, churn, heap.ledger(), plan, shelves.data(), served.data());
  const std::vector<u64> by_round = served.read();
  EXPECT(std::accumulate(by_round.begin(), by_round.end(), u64{0}) >= plan.rounds);
  run(kCrowd, clear_shelves, heap.ledger(), shelves.data(), plan.shelves);
  heap.expect_sound_and_empty();
  return heap.faults().refused;
}

TEST(live_blocks_never_overlap_and_none_is_refused) {
  const Churn plan = kOnGpu ? Churn{1000, 9, 4096, 65536} : Churn{20000, 9, 256, 16384};
  EXPECT(run_churn(kOnGpu ? 256 * MiB : 64 * MiB, plan) == 0);
}

TEST(live_blocks_never_overlap_in_a_heap_that_keeps_running_out) {
  EXPECT(run_churn(MiB, {kOnGpu ? 200u : 20000u, 9, 64, 4096}) != 0);
}

TEST(live_blocks_never_overlap_while_pages_keep_changing_size) {
  run_churn(graphmem::kMinHeapBytes, {kOnGpu ? 200u : 100000u, 10, ~0u, kOnGpu ? 64u : 8u});
}

TEST(live_blocks_never_overlap_when_runs_and_slots_compete) {
  run_churn(2 * MiB, {kOnGpu ? 200u : 10000u, 6, 2, 32});
}

struct Held {
  char* block;
  u32 pages;
};

// Each thread keeps two blocks: slots, or runs of up to `longest` pages. The ledger is told of the
// start of each page of a run, which is where a page's first slot would be.
__global__ void churn_long_runs(Ledger ledger, u32 longest, u32 rounds, u64* runs) {
  const u64 page = u64{1} << graphmem::detail::page_shift(ledger.heap.size);
  Random random(thread_number() * 0x2545f491u);
  Held kept[2] = {};
  for (u32 round = 0; round < rounds + 2; ++round) {
    Held& held = kept[round % 2];
    for (u32 i = 0; i < held.pages; ++i) {
      ledger.check_out(reinterpret_cast<u64*>(held.block + i * page));
    }
    graphmem::free(ledger.heap, held.block);
    if (round >= rounds) continue;

    const u32 pages = random.below(2) ? 1 : 2 + random.below(longest >> random.below(4));
    const u64 bytes = pages > 1 ? pages * page : page >> random.below(4);
    held.block = static_cast<char*>(graphmem::malloc(ledger.heap, bytes));
    held.pages = held.block != nullptr ? pages : 0;
    if (held.block == nullptr) add(&ledger.faults->refused, 1);
    for (u32 i = 0; i < held.pages; ++i) ledger.check_in(held.block + i * page, 16, round);
    add(runs, held.pages > 1);
  }
}

// From one shard to more than a strip is wide, with runs that cross words of both summaries.
TEST(live_blocks_never_overlap_when_long_runs_and_slots_compete) {
  constexpr Shape kShape = kOnGpu ? Shape{64, 4} : Shape{1, 8};
  for (u64 size : {MiB, 3 * MiB, 72 * MiB, 520 * MiB}) {
    const AuditedHeap heap(size);
    const u32 pages = heap.capacity() >> graphmem::detail::page_shift(size);
    Buffer<u64> runs(1);
    const u32 rounds = (kOnGpu ? 160 : 8000) / divisor();
    run(kShape, churn_long_runs, heap.ledger(), pages / 3, rounds, runs.data());
    heap.expect_sound_and_empty();
    EXPECT(runs.read()[0] != 0);
  }
}

__global__ void hold_briefly(Ledger ledger, u64 bytes, u32 rounds) {
  for (u32 round = 0; round < rounds; ++round) {
    u64* block = ledger.check_in(graphmem::malloc(ledger.heap, bytes), bytes, round);
    ledger.check_out(block);
    graphmem::free(ledger.heap, block);
  }
}

// The smaller the heap, the more searches lose the same page, and none may take that for the end.
TEST(a_crowd_that_needs_half_the_heap_is_never_refused) {
  for (u64 bytes : {16, 48, 512, 4096}) {
    const AuditedHeap heap(std::max(2 * bytes * kCrowd.threads(), 4 * graphmem::kMinHeapBytes));
    run(kCrowd, hold_briefly, heap.ledger(), bytes, (kOnGpu ? 1000 : 4000) / divisor());
    heap.expect_sound_and_empty();
    EXPECT(heap.faults().refused == 0);
  }
}

__global__ void overlap_on_purpose(Ledger ledger) {
  char* block = static_cast<char*>(graphmem::malloc(ledger.heap, 64));
  u64* first = ledger.check_in(block, 48, 1);
  ledger.check_in(block + 32, 32, 2);
  ledger.check_in(block + 8, 8, 3);
  ledger.check_out(first);
}

TEST(the_ledger_finds_planted_faults) {
  const AuditedHeap heap(MiB);
  run(kOneThread, overlap_on_purpose, heap.ledger());
  const Faults found = heap.faults();
  EXPECT(found.overlapped == 1 && found.corrupted == 1 && found.misplaced == 1);
  EXPECT(!heap.empty());
}

// Each thread chains blocks until it is refused. A block given twice would break a chain.
__global__ void take_all(Heap heap, u64 bytes, void** chains, u64* taken) {
  void* chain = nullptr;
  u64 length = 0;
  while (void* block = graphmem::malloc(heap, bytes)) {
    *static_cast<void**>(block) = chain;
    chain = block;
    ++length;
  }
  chains[thread_number()] = chain;
  add(taken, length);
}

__global__ void free_all(Heap heap, void** chains, u64* freed) {
  u64 length = 0;
  for (void* block = chains[thread_number()]; block != nullptr; ++length) {
    void* next = *static_cast<void**>(block);
    graphmem::free(heap, block);
    block = next;
  }
  add(freed, length);
}

// Gives the bytes handed out.
u64 fill_and_empty(const TestHeap& heap, u64 bytes) {
  constexpr Shape kShape = kOnGpu ? Shape{512, 256} : kCrowd;
  Buffer<void*> chains(kShape.threads());
  Buffer<u64> taken(1), freed(1);
  const u64 failures = heap.counters().failures;
  run(kShape, take_all, heap.handle(), bytes, chains.data(), taken.data());
  const u64 total = taken.read()[0] * bytes;
  EXPECT(heap.bytes_in_use() == total);
  EXPECT(heap.counters().failures == failures + kShape.threads());
  run(kShape, free_all, heap.handle(), chains.data(), freed.data());
  EXPECT(freed.read() == taken.read());
  EXPECT(heap.empty());
  return total;
}

TEST(the_whole_heap_serves_each_size_in_turn) {
  const u64 size = (kOnGpu ? GiB : 64 * MiB) / divisor();
  const TestHeap heap(size);
  for (u64 bytes : {u64{16}, u64{512}, 4 * KiB, 128 * KiB, 320 * KiB, heap.capacity(), u64{48}}) {
    const double share = static_cast<double>(fill_and_empty(heap, bytes)) / size;
    std::printf("%llu B blocks fill %.2f%% of %llu MiB\n", bytes, 100 * share, size / MiB);
    EXPECT(share >= 0.9);
  }
}

__global__ void take_one_each(Heap heap, u64 bytes, void** blocks) {
  blocks[thread_number()] = graphmem::malloc(heap, bytes);
}

__global__ void free_one_each(Heap heap, void** blocks) {
  graphmem::free(heap, blocks[thread_number()]);
}

TEST(a_crowd_of_long_runs_that_needs_half_the_heap_is_never_refused) {
  const TestHeap heap(GiB);
  for (Shape shape : {Shape{1, 2}, Shape{1, 16}, Shape{16, 1}, Shape{4, 32}}) {
    Buffer<void*> blocks(shape.threads());
    const u64 bytes = GiB / 2 / shape.threads();
    for (int round = 0; round < 10; ++round) {
      run(shape, take_one_each, heap.handle(), bytes, blocks.data());
      std::vector<void*> taken = blocks.read();
      std::sort(taken.begin(), taken.end());
      for (u64 i = 1; i < taken.size(); ++i) {
        EXPECT(reinterpret_cast<u64>(taken[i]) - reinterpret_cast<u64>(taken[i - 1]) >= bytes);
      }
      run(shape, free_one_each, heap.handle(), blocks.data());
      EXPECT(heap.clean());
    }
  }
}

__global__ void keep_small_blocks(Heap heap, u32 each) {
  Random random(thread_number() * 0x2545f491u);
  for (u32 i = 0; i < each; ++i) graphmem::malloc(heap, random_size(random, 7));
}

__global__ void keep_one_block(Heap heap, u64 bytes) { graphmem::malloc(heap, bytes); }

TEST(small_blocks_leave_room_for_a_large_one) {
  for (Shape shape : {kOneThread, kCrowd}) {
    const TestHeap heap(256 * MiB);
    run(shape, keep_small_blocks, heap.handle(), 32768 / shape.threads());
    run(kOneThread, keep_one_block, heap.handle(), 128 * MiB);
    EXPECT(heap.counted(0, 0, 0));
  }
}

}  // namespace

int main(int argc, char** argv) { return run_tests(argc, argv); }
