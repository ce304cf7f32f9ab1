// Eager allocation and pausing through the C ABI, beside CUDA's own calls, as Markdown tables.
#include <cuda_runtime.h>
#include <graphmem.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define OK(call) check(call, #call)

static void check(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s gave %d: %s\n", call, status, graphmem_last_error());
  std::exit(1);
}

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;
constexpr int kSamples = 21, kPairsInASample = 4096;

static graphmem_allocator* allocator;
static cudaStream_t stream;

struct Ours {
  static void* allocate(size_t size) {
    void* address;
    OK(graphmem_malloc_eager(allocator, stream, size, nullptr, &address));
    return address;
  }
  static void free(void* address) { OK(graphmem_free_async(allocator, stream, address)); }
};

struct Theirs {
  static void* allocate(size_t size) {
    void* address;
    OK(cudaMallocAsync(&address, size, stream));
    return address;
  }
  static void free(void* address) { OK(cudaFreeAsync(address, stream)); }
};

// Each step allocates `batch` of the sizes, and then frees them in the same order.
struct Load {
  const char* name;
  std::vector<size_t> sizes;
  size_t batch;
};

static std::vector<size_t> random_sizes(size_t count, size_t largest) {
  std::mt19937_64 random(count);
  std::vector<size_t> sizes(count);
  for (size_t& size : sizes) size = 1 + random() % largest;
  return sizes;
}

template <class Body>
static double microseconds(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

static double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

template <class Side>
static double time_of_a_pair(const Load& load) {
  std::vector<void*> batch(load.batch);
  OK(cudaStreamSynchronize(stream));
  const auto pairs = [&] {
    for (size_t next = 0; next < kPairsInASample;) {
      for (void*& address : batch) address = Side::allocate(load.sizes[next++ % load.sizes.size()]);
      for (void* address : batch) Side::free(address);
    }
  };
  return microseconds(pairs) / kPairsInASample;
}

// Twice as many are allocated, and every other is freed, so there are as many holes as buffers.
template <class Side>
static std::vector<void*> keep_live(size_t count) {
  std::vector<void*> all, live;
  for (const size_t size : random_sizes(2 * count, 8 * KiB)) all.push_back(Side::allocate(size));
  for (size_t index = 0; index < all.size(); index += 2) {
    Side::free(all[index]);
    live.push_back(all[index + 1]);
  }
  return live;
}

static void print_pairs(size_t live_count) {
  const Load loads[] = {{"4 KiB", {4 * KiB}, 1},
                        {"8 MiB", {8 * MiB}, 1},
                        {"16 sizes of up to 4 MiB, live together", random_sizes(16, 4 * MiB), 16},
                        {"A new size of up to 4 MiB each time", random_sizes(4096, 4 * MiB), 1}};
  const auto our_live = keep_live<Ours>(live_count), their_live = keep_live<Theirs>(live_count);
  for (const Load& load : loads) {
    std::vector<double> ours, theirs;
    for (int sample = 0; sample < kSamples; sample++) {
      ours.push_back(time_of_a_pair<Ours>(load));
      theirs.push_back(time_of_a_pair<Theirs>(load));
    }
    std::printf("| %s | %zu | %.2f | %.2f |\n", load.name, live_count, median(ours), median(theirs));
  }
  std::for_each(our_live.begin(), our_live.end(), Ours::free);
  std::for_each(their_live.begin(), their_live.end(), Theirs::free);
}

static __global__ void touch(char* buffer, size_t size) {
  if (buffer) buffer[0] = buffer[size - 1] = 1;
}

// With a count of 0 it has one kernel and no memory.
static cudaGraph_t capture_scratch(size_t count, size_t size) {
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  std::vector<void*> buffers(count);
  for (void*& buffer : buffers) buffer = Ours::allocate(size);
  touch<<<1, 1, 0, stream>>>(count > 0 ? static_cast<char*>(buffers[0]) : nullptr, size);
  std::for_each(buffers.begin(), buffers.end(), Ours::free);
  cudaGraph_t graph;
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

static graphmem_exec* run_once(cudaGraph_t graph) {
  graphmem_exec* exec;
  OK(graphmem_instantiate(allocator, graph, 0, 0, &exec));
  OK(cudaGraphDestroy(graph));
  OK(graphmem_exec_launch(exec, stream));
  OK(cudaStreamSynchronize(stream));
  return exec;
}

// The floor is the same kernel with no memory, and one event record.
static void print_launches() {
  graphmem_exec* const exec = run_once(capture_scratch(1, 256 * MiB));
  cudaGraphExec_t plain;
  cudaEvent_t event;
  OK(cudaGraphInstantiate(&plain, capture_scratch(0, 0)));
  OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const auto launch = [&] { OK(graphmem_exec_launch(exec, stream)); };
  const auto launch_plain = [&] {
    OK(cudaGraphLaunch(plain, stream));
    OK(cudaEventRecord(event, stream));
  };
  const auto time = [](auto enqueue) {
    OK(cudaStreamSynchronize(stream));
    return microseconds([&] {
      enqueue();
      OK(cudaStreamSynchronize(stream));
    });
  };
  std::vector<double> after_eager, warm, floor;
  for (int sample = 0; sample < 1001; sample++) {
    Ours::free(Ours::allocate(200 * MiB));
    after_eager.push_back(time(launch));
    warm.push_back(time(launch));
    floor.push_back(time(launch_plain));
  }
  std::printf("\nA launch and a wait: %.1f us warm, %.1f after eager work on its memory, floor %.1f.\n",
              median(warm), median(after_eager), median(floor));
  OK(graphmem_exec_destroy(exec));
}

static long long free_mebibytes() {
  size_t free, total;
  OK(cudaMemGetInfo(&free, &total));
  return free / MiB;
}

static void print_pauses(size_t count, size_t size) {
  OK(cudaStreamSynchronize(stream));
  OK(graphmem_allocator_trim(allocator));
  graphmem_exec* const exec = run_once(capture_scratch(count, size));
  std::vector<double> pauses, resumes;
  long long freed = 0, taken = 0;
  for (int sample = 0; sample < 5; sample++) {
    graphmem_paused paused;
    const long long before = free_mebibytes();
    pauses.push_back(microseconds([&] { OK(graphmem_allocator_pause(allocator, 0, &paused)); }));
    freed = free_mebibytes() - before;
    resumes.push_back(microseconds([&] { OK(graphmem_allocator_resume(allocator)); }));
    taken = before + freed - free_mebibytes();
    OK(graphmem_exec_launch(exec, stream));
    OK(cudaStreamSynchronize(stream));
  }
  std::printf("| %zu of %zu MiB | %.1f | %lld | %.1f | %lld |\n", count, size / MiB,
              median(pauses) / 1000, freed, median(resumes) / 1000, taken);
  OK(graphmem_exec_destroy(exec));
}

int main() {
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  OK(graphmem_allocator_create(GRAPHMEM_BACKEND_CUDA, GRAPHMEM_POLICY_PACKED, 0, &allocator));
  // Like graphmem, CUDA's pool then keeps its memory through a synchronize.
  cudaMemPool_t pool;
  uint64_t threshold = UINT64_MAX;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));

  std::puts("| Scratch | Pause, ms | MiB freed | Resume, ms | MiB taken |\n|---|--:|--:|--:|--:|");
  print_pauses(1, 8192 * MiB);
  print_pauses(1024, 8 * MiB);
  OK(graphmem_allocator_trim(allocator));
  print_launches();
  std::puts("\n| Alloc and free | Live buffers | graphmem, us | CUDA, us |\n|---|--:|--:|--:|");
  print_pairs(10);
  print_pairs(100'000);
}
