#include "hip/work.h"

#include <test_calls.h>

#include "device/memory.h"
#include "hip/stream.h"

namespace example {
namespace {

// A kernel is a host function, which is called once for each launch.
struct Kernel : Object<Kernel, void*, hipErrorInvalidDeviceFunction> {
  void (*body)(void** arguments);
  std::vector<size_t> argument_sizes;
};

}  // namespace

Work kernel_work(const hipKernelNodeParams* params) {
  require(params && !params->extra);
  const Kernel& kernel = Kernel::from(params->func);
  require(params->kernelParams || kernel.argument_sizes.empty());
  std::vector<std::vector<char>> values;
  for (const size_t size : kernel.argument_sizes) {
    const char* const value = static_cast<char*>(params->kernelParams[values.size()]);
    values.emplace_back(value, value + size);
  }
  const auto run = [body = kernel.body, values] {
    std::vector<void*> arguments;
    for (const auto& value : values) arguments.push_back(const_cast<char*>(value.data()));
    body(arguments.data());
  };
  return {hipGraphNodeTypeKernel, run, {}};
}

Work memset_work(const hipMemsetParams* params) {
  require(params && params->dst && params->width > 0 && params->height > 0);
  require(params->height == 1, hipErrorNotSupported);
  const unsigned element = params->elementSize;
  require((element == 1 || element == 2 || element == 4) && params->width <= SIZE_MAX / element);
  const uint64_t to = address_of(params->dst);
  const auto run = [to, it = *params] { device::fill(to, it.value, it.elementSize, it.width); };
  return {hipGraphNodeTypeMemset, run, {{to, params->width * element}}};
}

Work copy_work(void* to, const void* from, size_t size) {
  require(to && from && size > 0);
  const auto run = [=] { device::copy(address_of(to), address_of(from), size); };
  return {hipGraphNodeTypeMemcpy, run, {{address_of(to), size}, {address_of(from), size}}};
}

Work host_work(hipHostFn_t function, void* data) {
  require(function);
  return {hipGraphNodeTypeHost, [=] { function(data); }, {}};
}

}  // namespace example

using namespace example;

void* testKernel(void (*body)(void**), size_t count, const size_t* sizes) {
  void* handle = nullptr;
  api([&] { handle = (new Kernel{{}, body, {sizes, sizes + count}})->handle(); });
  return handle;
}

hipError_t hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                           size_t shared_bytes, hipStream_t stream) {
  const hipKernelNodeParams params{block, nullptr,   const_cast<void*>(function),
                                   grid,  arguments, unsigned(shared_bytes)};
  return api([&] { find_stream(stream).submit(kernel_work(&params)); });
}

hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data) {
  return api([&] { find_stream(stream).submit(host_work(function, data)); });
}

hipError_t hipMemsetAsync(void* to, int value, size_t size, hipStream_t stream) {
  const hipMemsetParams params{to, 1, 1, 0, unsigned(value), size};
  return api([&] {
    if (size > 0) find_stream(stream).submit(memset_work(&params));
  });
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t size, hipMemcpyKind kind,
                          hipStream_t handle) {
  return api([&] {
    Stream& stream = find_stream(handle);
    if (size == 0) return;
    stream.submit(copy_work(to, from, size));
    // All host memory is pageable here, so the caller may reuse it when the call returns.
    if (kind != hipMemcpyDeviceToDevice && !stream.capture) stream.synchronize();
  });
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  const hipError_t error = hipMemcpyAsync(to, from, size, kind, nullptr);
  return error == hipSuccess ? hipStreamSynchronize(nullptr) : error;
}
