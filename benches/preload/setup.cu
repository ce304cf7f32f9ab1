// What a chain of N x (alloc, kernel, free) costs to set up and to launch. Run it with and without
// the preload library:
//   nvcc -O2 -cudart shared setup.cu -o setup && ./setup && LD_PRELOAD=libgraphmem_preload.so ./setup
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define OK(call) \
  if (const int status = call) std::printf("%s gave %d\n", #call, status), std::exit(1)

__global__ void touch(char* buffer) { *buffer = 1; }

template <class Body>
double microseconds(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int main() {
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  const auto launch = [&](cudaGraphExec_t exec, int times) {
    for (int i = 0; i < times; i++) OK(cudaGraphLaunch(exec, stream));
    OK(cudaStreamSynchronize(stream));
  };
  std::printf("%8s %10s %12s %13s %12s  (us, medians)\n", "buffers", "capture", "instantiate",
              "first launch", "warm launch");
  for (const int count : {1, 100, 1000, 10000}) {
    std::vector<double> captures, instantiations, firsts, warm;
    for (int round = 0; round < 3; round++) {
      cudaGraph_t graph;
      cudaGraphExec_t exec;
      captures.push_back(microseconds([&] {
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int i = 0; i < count; i++) {
          char* buffer;
          OK(cudaMallocAsync(&buffer, (1 + i % 7) << 19, stream));
          touch<<<1, 1, 0, stream>>>(buffer);
          OK(cudaFreeAsync(buffer, stream));
        }
        OK(cudaStreamEndCapture(stream, &graph));
      }));
      instantiations.push_back(microseconds([&] { OK(cudaGraphInstantiate(&exec, graph)); }));
      firsts.push_back(microseconds([&] { launch(exec, 1); }));
      for (int i = 0; i < 7; i++) warm.push_back(microseconds([&] { launch(exec, 5); }) / 5);
      OK(cudaGraphExecDestroy(exec));
      OK(cudaGraphDestroy(graph));
      OK(cudaDeviceGraphMemTrim(0));
    }
    std::printf("%8d %10.0f %12.0f %13.0f %12.1f\n", count, median(captures), median(instantiations),
                median(firsts), median(warm));
  }
}
