// The ends of the ranges, the counters, and the checked build's guards.
#define GRAPHMEM_HEAP_CHECKED
#define GRAPHMEM_HEAP_NEW
#include "harness/ledger.h"

namespace {

__global__ void malloc_kernel(Heap heap, u64 bytes, void** out) {
  out[thread_number()] = graphmem::malloc(heap, bytes);
}

__global__ void free_kernel(Heap heap, void* block) { graphmem::free(heap, block); }

char* allocate(Heap heap, u64 bytes) {
  Buffer<void*> out(1);
  run(kOneThread, malloc_kernel, heap, bytes, out.data());
  return static_cast<char*>(out.read()[0]);
}

void release(Heap heap, void* block) { run(kOneThread, free_kernel, heap, block); }

// Three neighbours at a time, of sizes on and beside every step of the size classes.
__global__ void try_sizes(Ledger ledger, u64 limit) {
  const u64 n = thread_number();
  for (u64 bytes = 16; bytes <= limit; bytes += bytes < 256 ? 16 : bytes / 8 / 16 * 16) {
    u64* block = ledger.check_in(graphmem::malloc(ledger.heap, bytes + n - 1), bytes + n - 1, n);
    __syncthreads();
    ledger.check_out(block);
    graphmem::free(ledger.heap, block);
  }
}

TEST(blocks_hold_their_size_at_every_page_size) {
  for (u64 size : {2 * MiB, 4 * MiB, 8 * MiB, 16 * MiB, 33 * MiB + 1}) {
    const AuditedHeap heap(size);
    run(Shape{1, 3}, try_sizes, heap.ledger(), 200 * KiB);
    heap.expect_sound_and_empty();
    EXPECT(heap.faults().refused == 0);
  }
}

__global__ void check_size_classes(u64* wrong) {
  using namespace graphmem::detail;
  SizeClass previous{0, 1};
  for (u32 granules = 1; granules <= 4096; ++granules) {
    const SizeClass size = size_class(granules);
    const bool next = granules > previous.granules;
    add(wrong, size.granules < granules || size.granules > granules + granules / 4 ||
                   size.index != previous.index + next || size.index >= kSizeClasses ||
                   (size.granules != previous.granules) != next);
    previous = size;
  }
}

TEST(size_classes_are_distinct_and_add_at_most_a_quarter) {
  Buffer<u64> wrong(1);
  run(kOneThread, check_size_classes, wrong.data());
  EXPECT(wrong.read()[0] == 0);
}

TEST(a_heap_of_any_size_gives_its_capacity_and_no_more) {
  for (u64 size : {64 * KiB, 64 * KiB + 4097, MiB + 1, 4 * MiB - 1, 48 * MiB + 512, 5 * GiB}) {
    const TestHeap heap(size);
    for (u64 bytes : {heap.capacity() + 1, u64{1} << 36, ~u64{0}}) {
      EXPECT(allocate(heap.handle(), bytes) == nullptr);
    }
    char* block = allocate(heap.handle(), heap.capacity());
    EXPECT(well_placed(heap.handle(), block, heap.capacity()));
    EXPECT(heap.bytes_in_use() == heap.capacity());
    EXPECT(allocate(heap.handle(), 1) == nullptr);
    release(heap.handle(), block);
    EXPECT(heap.empty() && heap.counted(4, 0, 0));
  }
}

TEST(a_run_fits_a_hole_exactly_and_joins_its_neighbours) {
  constexpr u64 kPage = 4 * KiB;
  const TestHeap heap(2 * MiB);
  const Heap handle = heap.handle();
  char* upper = allocate(handle, 3 * kPage);
  char* middle = allocate(handle, 130 * kPage);
  EXPECT(allocate(handle, heap.capacity() - 133 * kPage) != nullptr);
  release(handle, middle);
  EXPECT(allocate(handle, 130 * kPage + 1) == nullptr);
  EXPECT(allocate(handle, 130 * kPage) == middle);
  release(handle, middle);
  release(handle, upper);
  EXPECT(allocate(handle, 133 * kPage) == middle);
}

TEST(no_bytes_is_a_block_and_null_is_none) {
  const TestHeap heap(MiB);
  char* first = allocate(heap.handle(), 0);
  char* second = allocate(heap.handle(), 0);
  EXPECT(first != nullptr && second != nullptr && first != second);
  for (char* block : {first, static_cast<char*>(nullptr), second}) release(heap.handle(), block);
  EXPECT(heap.clean());
}

TEST(a_heap_below_the_minimum_is_never_touched) {
  for (Heap heap : {Heap{}, Heap{nullptr, graphmem::kMinHeapBytes - 1}}) {
    EXPECT(allocate(heap, 1) == nullptr);
    release(heap, &heap);
  }
}

TEST(a_memset_node_empties_the_heap_at_each_launch) {
  constexpr Shape kShape{4, 64};
  const TestHeap heap(MiB);
  Buffer<void*> blocks(kShape.threads());
  Graph graph([&](Stream& stream) {
    stream.zero(heap.handle().base, heap.metadata_bytes());
    stream.launch(kShape, malloc_kernel, heap.handle(), 2 * KiB, blocks.data());
  });
  for (int launch = 0; launch < 4; ++launch) {
    graph.run();
    EXPECT(heap.bytes_in_use() == kShape.threads() * 2 * KiB && heap.counted(0, 0, 0));
  }
}

__global__ void alternate_heaps(Ledger even, Ledger odd) {
  const Ledger ledger = thread_number() % 2 ? odd : even;
  u64* block = ledger.check_in(graphmem::malloc(ledger.heap, 32), 32, thread_number());
  ledger.check_out(block);
  graphmem::free(ledger.heap, block);
}

TEST(lanes_of_one_wave_may_use_different_heaps) {
  const AuditedHeap even(MiB), odd(8 * MiB);
  run(Shape{8, 64}, alternate_heaps, even.ledger(), odd.ledger());
  even.expect_sound_and_empty();
  odd.expect_sound_and_empty();
  EXPECT(even.clean() && odd.clean());
}

struct Counted {
  __device__ explicit Counted(u64* constructions) { add(constructions, 1); }
  char bytes[40 * KiB];
};

// There is room for one of these objects.
__global__ void new_until_refused(Heap heap, u64* constructions, void** out) {
  Counted* first = new (heap) Counted(constructions);
  out[0] = first;
  out[1] = new (heap) Counted(constructions);
  out[2] = new (heap) int[10 * KiB];
  out[3] = new int[10 * KiB];
  delete first;
}

TEST(new_gives_null_when_the_heap_is_full) {
  const TestHeap heap(64 * KiB);
  set_current_heap(heap.handle());
  Buffer<u64> constructions(1);
  Buffer<void*> out(4);
  run(kOneThread, new_until_refused, heap.handle(), constructions.data(), out.data());
  const std::vector<void*> blocks = out.read();
  EXPECT(blocks[0] && !blocks[1] && !blocks[2] && !blocks[3]);
  EXPECT(constructions.read()[0] == 1 && heap.empty() && heap.counted(3, 0, 0));
}

TEST(a_double_free_is_counted_and_ignored) {
  for (u64 bytes : {u64{16}, 3 * KiB, 100 * KiB}) {
    const TestHeap heap(MiB);
    char* kept = allocate(heap.handle(), bytes);
    const u64 in_use = heap.bytes_in_use();
    char* block = allocate(heap.handle(), bytes);
    run(Shape{2, 64}, free_kernel, heap.handle(), block);
    release(heap.handle(), block);
    EXPECT(heap.counted(0, 128, 0) && heap.bytes_in_use() == in_use);
    release(heap.handle(), kept);
    EXPECT(heap.empty());
  }
}

TEST(a_foreign_free_is_counted_and_ignored) {
  const TestHeap heap(MiB), other(MiB);
  char* base = static_cast<char*>(heap.handle().base);
  // The first slot of a 4 KiB page, whose 85 slots leave 16 bytes over.
  char* small = allocate(heap.handle(), 48);
  char* large = allocate(heap.handle(), 100 * KiB);
  const u64 in_use = heap.bytes_in_use();
  const std::vector<char*> strangers = {allocate(other.handle(), 48),
                                        base,
                                        base + MiB,
                                        base + MiB / 2,
                                        small + 1,
                                        small + 16,
                                        small + 85 * 48,
                                        large + 16,
                                        large + 4 * KiB};
  for (char* stranger : strangers) release(heap.handle(), stranger);
  EXPECT(heap.counted(0, 0, strangers.size()) && heap.bytes_in_use() == in_use);
  release(heap.handle(), small);
  release(heap.handle(), large);
  EXPECT(heap.empty());
}

}  // namespace

int main(int argc, char** argv) { return run_tests(argc, argv); }
