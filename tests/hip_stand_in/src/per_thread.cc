// The calls of programs built with -fgpu-default-stream=per-thread.
#include "runtime.h"

namespace {

hipStream_t or_own(hipStream_t stream) { return stream ? stream : hipStreamPerThread; }

}  // namespace

hipError_t hipStreamBeginCapture_spt(hipStream_t stream, hipStreamCaptureMode mode) {
  return hipStreamBeginCapture(or_own(stream), mode);
}

hipError_t hipStreamEndCapture_spt(hipStream_t stream, hipGraph_t* graph) {
  return hipStreamEndCapture(or_own(stream), graph);
}

hipError_t hipStreamSynchronize_spt(hipStream_t stream) {
  return hipStreamSynchronize(or_own(stream));
}

hipError_t hipGraphLaunch_spt(hipGraphExec_t exec, hipStream_t stream) {
  return hipGraphLaunch(exec, or_own(stream));
}
