// The parts of a random graph that only CUDA has. author.h includes this.
#pragma once

#include <cstring>

// A kernel that may start, and end, while the one before it runs. The free that follows must still
// wait for both.
inline void Author::add_trailer(int lane) {
  if (!builder_.is_capturing()) return;
  launch_early(builder_.stream(lane), do_nothing);
  count("frees behind a programmatic edge");
}

inline void Author::add_cuda_feature(int lane) {
  const uint64_t kind = shape_.below(recipe_.may_be_fixed ? 5 : 1);
  if (kind == 1 || kind == 2) return add_conditional_node(lane);
  if (!builder_.is_capturing()) return;
  if (kind == 0) add_programmatic_edge(lane);
  if (kind == 3) add_blas_call(lane);
  if (kind == 4) add_vendor_buffer(lane);
}

// The second kernel starts early, and waits for the first by itself.
inline void Author::add_programmatic_edge(int lane) {
  const Written& it = moved_to(lane, shape_.pick(live_));
  check(it);
  launch_early(builder_.stream(lane), work_kernel, it.checked_by(dawdling(lane)));
  count("programmatic edges");
}

// An `if` or a loop, whose body reads a buffer from outside and has buffers of its own.
inline void Author::add_conditional_node(int lane) {
  Recipe recipe = inner_recipe();
  const bool is_loop = shape_.chance(50);
  recipe.rounds = is_loop ? 1 + shape_.below(3) : 1;
  const Written input = moved_to(lane, shape_.pick(live_));

  uint32_t* const entry_counter = oracle.new_counter();
  open_gate(lane, entry_counter);
  const Tail tail = builder_.tail(lane);
  const auto type = is_loop ? cudaGraphCondTypeWhile : cudaGraphCondTypeIf;
  const Conditional node = add_conditional(tail.graph, tail.nodes, type, 1);
  builder_.go_on_from(lane, node.node);

  Author author(tools_, recipe, node.bodies[0], entry_counter);
  author.write({input});
  if (is_loop) author.add_count_down(node.handle);
  const Built body = author.finish();
  follow_runs(lane, body, recipe.rounds, recipe.rounds);
  absorb(body, recipe.rounds);
  built_.is_fixed = true;
  count("conditional nodes");
}

inline void Author::add_count_down(cudaGraphConditionalHandle handle) {
  uint32_t *rounds = oracle.new_counter(), limit = recipe_.rounds;
  void* arguments[] = {&handle, &rounds, &limit};
  cudaKernelNodeParams params{};
  params.func = (void*)count_down;
  params.gridDim = params.blockDim = {1, 1, 1};
  params.kernelParams = arguments;
  const Tail tail = builder_.tail(0);
  cudaGraphNode_t node;
  OK(cudaGraphAddKernelNode(&node, tail.graph, tail.nodes.data(), tail.nodes.size(), &params));
  builder_.go_on_from(0, node);
}

// A dot product from one of our buffers into another. cuBLAS adds memory nodes of its own for it.
inline void Author::add_blas_call(int lane) {
  constexpr float kElement = 3.00392151f;  // Every byte is 0x40.
  const size_t elements = (MiB + pick_size()) / 4;
  const Buffer vector = builder_.allocate(lane, elements * 4);
  Written result{builder_.allocate(lane, 4), 4, 0, kCheckFloat, lane};
  const float product = double(elements) * kElement * kElement;
  std::memcpy(&result.value, &product, 4);

  builder_.set(lane, vector, 0x40);
  const float* const x = static_cast<float*>(vector.address);
  OK(cublasSetStream(tools_.blas, builder_.stream(lane)));
  OK(cublasSdot(tools_.blas, elements, x, 1, x, 1, static_cast<float*>(result.buffer.address)));
  builder_.free(lane, vector);
  live_.push_back(result);
  built_.has_transfers = built_.has_vendor_buffers = built_.is_fixed = true;
  count("cuBLAS calls");
}

// One of CUDA's own buffers, which is live while one of ours comes or goes.
inline void Author::add_vendor_buffer(int lane) {
  Written it{vendor_allocate(builder_.stream(lane), 4 + data_.below(2 * MiB))};
  it.lane = lane;
  fill(it);
  if (shape_.chance(50)) allocate(lane);
  else release(take_any(lane));
  check(it);
  vendor_free(builder_.stream(lane), it.buffer);
  built_.has_vendor_buffers = built_.is_fixed = true;
  count("buffers of CUDA's own");
}
