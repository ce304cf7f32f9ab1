// Two buffers in one capture, on the same memory. It is written for HIP; -DUSE_CUDA builds it for CUDA.
//   cc capture.c $(pkg-config --cflags --libs graphmem) -D__HIP_PLATFORM_AMD__ -lamdhip64
//   cc capture.c $(pkg-config --cflags --libs graphmem) -DUSE_CUDA -lcudart
#include <graphmem.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef USE_CUDA
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#else
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#endif

static void check(int status, const char* call) {
  if (status == 0) return;
  fprintf(stderr, "%s gave %d. %s\n", call, status, graphmem_last_error());
  exit(1);
}
#define CHECK(call) check(call, #call)

int main(void) {
  const size_t size = 128 << 20;
  GPU(Stream_t) stream;
  CHECK(GPU(StreamCreate)(&stream));
  unsigned char* answers;
  CHECK(GPU(Malloc)((void**)&answers, 2));
  graphmem_allocator* allocator;
  CHECK(graphmem_allocator_create(GRAPHMEM_BACKEND_AUTO, GRAPHMEM_POLICY_PACKED, 0, &allocator));

  // Capture as usual, with graphmem's calls in place of the vendor's MallocAsync and FreeAsync.
  CHECK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  for (int i = 0; i < 2; i++) {
    void* buffer;
    CHECK(graphmem_malloc_async(allocator, stream, size, NULL, &buffer));
    CHECK(GPU(MemsetAsync)(buffer, 41 + i, size, stream));
    CHECK(GPU(MemcpyAsync)(answers + i, buffer, 1, GPU(MemcpyDeviceToDevice), stream));
    CHECK(graphmem_free_async(allocator, stream, buffer));
  }
  GPU(Graph_t) graph;
  CHECK(GPU(StreamEndCapture)(stream, &graph));

  graphmem_exec* exec;
  CHECK(graphmem_instantiate(allocator, graph, 0, 0, &exec));
  CHECK(GPU(GraphDestroy)(graph));
  CHECK(graphmem_exec_launch(exec, stream));
  CHECK(GPU(StreamSynchronize)(stream));

  unsigned char found[2];
  uint64_t reserved;
  CHECK(GPU(Memcpy)(found, answers, 2, GPU(MemcpyDeviceToHost)));
  CHECK(graphmem_allocator_get(allocator, GRAPHMEM_RESERVED, &reserved));
  printf("read %d and %d, in %d MiB\n", found[0], found[1], (int)(reserved >> 20));

  CHECK(graphmem_exec_destroy(exec));
  CHECK(graphmem_allocator_destroy(allocator));
  return 0;
}
