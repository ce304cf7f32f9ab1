// The device of device.h, on an NVIDIA GPU.
#pragma once

#include <cuda_runtime.h>

#define CUDA(call)                                                                 \
  do {                                                                             \
    const cudaError_t error = (call);                                              \
    if (error != cudaSuccess) fail(__FILE__, __LINE__, cudaGetErrorString(error)); \
  } while (false)

inline void* device_allocate(u64 bytes) {
  void* memory;
  CUDA(cudaMalloc(&memory, bytes));
  return memory;
}

inline void device_release(void* memory, u64) { CUDA(cudaFree(memory)); }

inline void device_fill(void* memory, int byte, u64 bytes) {
  CUDA(cudaMemsetAsync(memory, byte, bytes, cudaStreamPerThread));
  CUDA(cudaStreamSynchronize(cudaStreamPerThread));
}

inline void device_read(void* to, const void* memory, u64 bytes) {
  CUDA(cudaMemcpy(to, memory, bytes, cudaMemcpyDeviceToHost));
}

inline void device_reset() { CUDA(cudaDeviceReset()); }

#ifdef GRAPHMEM_HEAP_NEW
inline void set_current_heap(Heap heap) {
  CUDA(cudaMemcpyToSymbol(graphmem_current_heap, &heap, sizeof heap));
  CUDA(cudaDeviceSynchronize());
}
#endif

class Stream {
 public:
  Stream() { CUDA(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  Stream(const Stream&) = delete;
  ~Stream() { CUDA(cudaStreamDestroy(stream_)); }

  template <class... Parameters, class... Arguments>
  void launch(Shape shape, void (*kernel)(Parameters...), Arguments... arguments) {
    kernel<<<shape.blocks, shape.block_size, 0, stream_>>>(arguments...);
    CUDA(cudaGetLastError());
  }

  void zero(void* memory, u64 bytes) { CUDA(cudaMemsetAsync(memory, 0, bytes, stream_)); }
  void wait() { CUDA(cudaStreamSynchronize(stream_)); }
  cudaStream_t handle() const { return stream_; }

 private:
  cudaStream_t stream_;
};

class Graph {
 public:
  explicit Graph(const std::function<void(Stream&)>& record) {
    CUDA(cudaStreamBeginCapture(stream_.handle(), cudaStreamCaptureModeThreadLocal));
    record(stream_);
    cudaGraph_t graph;
    CUDA(cudaStreamEndCapture(stream_.handle(), &graph));
    CUDA(cudaGraphInstantiate(&executable_, graph));
    CUDA(cudaGraphDestroy(graph));
  }
  ~Graph() { CUDA(cudaGraphExecDestroy(executable_)); }

  void run() {
    CUDA(cudaGraphLaunch(executable_, stream_.handle()));
    stream_.wait();
  }

 private:
  Stream stream_;
  cudaGraphExec_t executable_;
};

class CodeObject {
 public:
  CodeObject(const std::string& name, Heap current) {
    const std::string path = program_folder + name + ".fatbin";
    CUDA(
        cudaLibraryLoadFromFile(&library_, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CUDA(cudaLibraryGetKernel(&kernel_, library_, name.c_str()));
    void* variable;
    size_t bytes;
    CUDA(cudaLibraryGetGlobal(&variable, &bytes, library_, "graphmem_current_heap"));
    EXPECT(bytes == sizeof current);
    CUDA(cudaMemcpy(variable, &current, bytes, cudaMemcpyHostToDevice));
    CUDA(cudaDeviceSynchronize());
  }
  CodeObject(const CodeObject&) = delete;
  ~CodeObject() { CUDA(cudaLibraryUnload(library_)); }

  template <class... Arguments>
  void launch(Stream& stream, Shape shape, Arguments... arguments) {
    void* pointers[] = {&arguments...};
    CUDA(cudaLaunchKernel(reinterpret_cast<const void*>(kernel_), shape.blocks, shape.block_size,
                          pointers, 0, stream.handle()));
  }

 private:
  cudaLibrary_t library_;
  cudaKernel_t kernel_;
};
