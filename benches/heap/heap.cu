// The heap beside CUDA's built-in malloc, on the same GPU in the same run. Times are between events
// around one launch. Neither heap is reset between rounds, and every block is checked.
#include "../../tests/device_heap/harness/ledger.h"

namespace {

using graphmem::detail::Random;

constexpr Shape kGrid{512, 256};

struct Ours {
  Heap heap;
  __device__ void* allocate(u64 bytes) const { return graphmem::malloc(heap, bytes); }
  __device__ void release(void* block) const { graphmem::free(heap, block); }
};

struct BuiltIn {
  __device__ void* allocate(u64 bytes) const { return malloc(bytes); }
  __device__ void release(void* block) const { free(block); }
};

template <class... Parameters, class... Arguments>
float microseconds(Stream& stream, Shape shape, void (*kernel)(Parameters...),
                   Arguments... arguments) {
  cudaEvent_t start, stop;
  CUDA(cudaEventCreate(&start));
  CUDA(cudaEventCreate(&stop));
  CUDA(cudaEventRecord(start, stream.handle()));
  stream.launch(shape, kernel, arguments...);
  CUDA(cudaEventRecord(stop, stream.handle()));
  stream.wait();
  float milliseconds;
  CUDA(cudaEventElapsedTime(&milliseconds, start, stop));
  CUDA(cudaEventDestroy(start));
  CUDA(cudaEventDestroy(stop));
  return 1000 * milliseconds;
}

float median(std::vector<float> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

// Marks both ends of a block, and at least every 256th byte, with a value that is its own.
__device__ void stamp(void* block, u64 bytes, u64 value) {
  u64* words = static_cast<u64*>(block);
  for (u64 i = 0; i < bytes / 8; i += 32) words[i] = value;
  words[bytes / 8 - 1] = value;
}

__device__ bool is_stamped(const void* block, u64 bytes, u64 value) {
  const u64* words = static_cast<const u64*>(block);
  bool intact = words[bytes / 8 - 1] == value;
  for (u64 i = 0; i < bytes / 8; i += 32) intact &= words[i] == value;
  return intact;
}

template <class Allocator>
__global__ void allocate_each(Allocator allocator, u64 bytes, void** blocks) {
  blocks[thread_number()] = allocator.allocate(bytes);
}

template <class Allocator>
__global__ void release_each(Allocator allocator, void** blocks) {
  allocator.release(blocks[thread_number()]);
}

// Stamps or checks each block in `parts`, a thread for each.
template <bool kCheck>
__global__ void visit_parts(void** blocks, u64 bytes, u32 parts, Faults* faults) {
  const u32 owner = thread_number() / parts;
  if (blocks[owner] == nullptr) return add(&faults->refused, 1);
  char* part = static_cast<char*>(blocks[owner]) + thread_number() % parts * (bytes / parts);
  if (!kCheck) stamp(part, bytes / parts, owner);
  if (kCheck && !is_stamped(part, bytes / parts, owner)) add(&faults->corrupted, 1);
}

struct Times {
  float allocate;
  float release;
  float both;
  float worst;
  bool refused;
};

// Every thread allocates in one kernel and frees in another. The first round only warms up.
template <class Allocator>
Times time_one_size(Allocator allocator, Shape shape, u64 bytes, int rounds) {
  Stream stream;
  Buffer<void*> blocks(shape.threads());
  Buffer<Faults> faults(1);
  std::vector<float> allocating, releasing, both;
  const u32 parts = bytes % MiB == 0 ? 1024 : 1;
  const Shape visitors = parts == 1 ? shape : Shape{shape.threads() * parts / 256, 256};
  for (int round = 0; round <= rounds; ++round) {
    const float in =
        microseconds(stream, shape, allocate_each<Allocator>, allocator, bytes, blocks.data());
    stream.launch(visitors, visit_parts<false>, blocks.data(), bytes, parts, faults.data());
    stream.launch(visitors, visit_parts<true>, blocks.data(), bytes, parts, faults.data());
    stream.wait();
    const float out =
        microseconds(stream, shape, release_each<Allocator>, allocator, blocks.data());
    if (round == 0) continue;
    allocating.push_back(in);
    releasing.push_back(out);
    both.push_back(in + out);
  }
  const Faults found = faults.read()[0];
  EXPECT(found.corrupted == 0);
  return {median(allocating), median(releasing), median(both),
          *std::max_element(both.begin(), both.end()), found.refused != 0};
}

void report_one_size(const TestHeap& heap, Shape shape, u64 bytes, bool with_built_in) {
  const Times ours = time_one_size(Ours{heap.handle()}, shape, bytes, bytes < MiB ? 201 : 21);
  std::printf("%6u x %10llu B: %7.1f + %7.1f = %7.1f us, worst %7.1f", shape.threads(), bytes,
              ours.allocate, ours.release, ours.both, ours.worst);
  if (with_built_in) {
    const Times theirs = time_one_size(BuiltIn{}, shape, bytes, 5);
    std::printf("; built-in %.0f + %.0f = %.0f us, %.2f times as long", theirs.allocate,
                theirs.release, theirs.both, theirs.both / ours.both);
    if (theirs.refused) std::printf(", but it gave null");
  }
  std::printf("\n");
  EXPECT(!ours.refused && heap.clean());
}

// One thread from 1 MiB to most of the heap, then crowds that share half of it.
void report_large_sizes(const TestHeap& heap, bool with_built_in) {
  const u64 mebibytes = heap.handle().size / MiB;
  for (u64 each = 1; each < mebibytes / 2; each *= 4) {
    report_one_size(heap, kOneThread, each * MiB, with_built_in);
  }
  for (u64 each : {mebibytes / 2, mebibytes * 7 / 8}) {
    report_one_size(heap, kOneThread, each * MiB, with_built_in);
  }
  for (Shape shape : {Shape{2, 1}, Shape{1, 32}, Shape{128, 1}}) {
    const u64 each = mebibytes / 2 / shape.threads();
    if (each != 0) report_one_size(heap, shape, each * MiB, with_built_in);
  }
}

struct Held {
  void* block;
  u64 bytes;
};

constexpr u32 kHeldEach = 4;

// Each thread frees one of its blocks, chosen at random, and allocates another of 8 B to 4 KiB.
__global__ void replace_one(Heap heap, u32 round, Held* all, u64* wrong) {
  Random random((round * thread_count() + thread_number()) * 0x2545f491u);
  const u32 index = thread_number() * kHeldEach + random.below(kHeldEach);
  Held held = all[index];
  if (held.block != nullptr && !is_stamped(held.block, held.bytes, index)) add(wrong, 1);
  graphmem::free(heap, held.block);
  held.bytes = random_size(random, 9);
  held.block = graphmem::malloc(heap, held.bytes);
  if (held.block != nullptr) stamp(held.block, held.bytes, index);
  all[index] = held;
}

void report_mixed_sizes(const TestHeap& heap) {
  Stream stream;
  Buffer<Held> held(kGrid.threads() * kHeldEach);
  Buffer<u64> wrong(1);
  std::printf("mixed sizes, median us of each 100 rounds:");
  std::vector<float> times;
  for (u32 round = 0; round < 1000; ++round) {
    times.push_back(
        microseconds(stream, kGrid, replace_one, heap.handle(), round, held.data(), wrong.data()));
    if (times.size() < 100) continue;
    std::printf(" %.1f", median(times));
    times.clear();
  }
  std::printf("\n%llu MiB live, %llu corrupted, %llu refused\n", heap.bytes_in_use() / MiB,
              wrong.read()[0], heap.counters().failures);
  EXPECT(wrong.read()[0] == 0 && heap.counted(0, 0, 0));
}

}  // namespace

//   --alone       leaves out the built-in, which takes nearly all of the time
//   --large MIB   only blocks of 1 MiB and more, from heaps of that size
int main(int argc, char** argv) {
  bool with_built_in = true;
  bool only_large = false;
  u64 heap_bytes = GiB;
  for (int i = 1; i < argc; ++i) {
    if (argv[i] == std::string("--alone")) {
      with_built_in = false;
    } else {
      EXPECT(argv[i] == std::string("--large") && i + 1 < argc && std::atoi(argv[i + 1]) >= 4);
      only_large = true;
      heap_bytes = std::atoi(argv[++i]) * MiB;
    }
  }
  cudaDeviceProp device;
  CUDA(cudaGetDeviceProperties(&device, 0));
  CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, heap_bytes));
  std::printf("%s, heaps of %llu MiB; threads x size: malloc + free, medians\n", device.name,
              heap_bytes / MiB);

  const TestHeap heap(heap_bytes);
  if (!only_large) {
    for (u64 bytes : {16, 512, 4096}) report_one_size(heap, kGrid, bytes, with_built_in);
    for (u64 bytes : {48, 200, 1500}) report_one_size(heap, kGrid, bytes, false);
    report_one_size(heap, {8, 256}, 200000, with_built_in);
    report_one_size(heap, kOneThread, 64, with_built_in);
  }
  report_large_sizes(heap, with_built_in);
  if (!only_large) report_mixed_sizes(heap);
}
