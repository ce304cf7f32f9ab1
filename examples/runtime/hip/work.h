// What a stream or a node runs. Each maker checks its parameters, and copies them.
#pragma once

#include <vector>

#include "glue/graph_memory.h"
#include "hip/api.h"

namespace example {

struct Work {
  hipGraphNodeType type = hipGraphNodeTypeEmpty;
  // Null if it runs nothing. It is called on a queue's thread, without the API lock.
  std::function<void()> run;
  // The bytes of a memset or a copy. What a kernel touches is not known.
  glue::Ranges uses;
};

Work kernel_work(const hipKernelNodeParams* params);
Work memset_work(const hipMemsetParams* params);
Work copy_work(void* to, const void* from, size_t size);
Work host_work(hipHostFn_t function, void* data);

}  // namespace example
