// Changing an exec.
#include <cstring>

#include "way_in.h"

CASE(updates_from_fresh_captures_take_bounded_memory) {
  const auto stream = new_stream();
  Buffer output;
  const auto step = [&](uint32_t seed) {
    return capture(stream, [&] {
      use_scratch(stream, (2 + seed % 3 * 2) * MiB);
      enqueue(stream, (output = allocate(stream, 2 * MiB)).written(seed));
    });
  };
  const Exec exec = instantiate(step(0));
  for (uint32_t seed = 1; seed <= 200; seed++) {
    const auto graph = step(seed);
    OK(try_update(exec, graph));
    OK(hipGraphDestroy(graph));
    OK(try_launch(exec, stream));
    enqueue(stream, output.checked(seed));
    OK(try_free(stream, output));
    FINISH(stream);
    HOLDS(reserved() <= 8 * MiB);
  }
#ifdef THROUGH_C
  HOLDS(soon([] { return counter(GRAPHMEM_ADDRESS_SPACE) <= 4 * 128 * MiB; }));
#endif
}

CASE(a_refused_update_leaves_the_exec_as_it_was) {
  const auto stream = new_stream();
  Buffer output;
  const Exec exec = instantiate(producer(stream, 4 * MiB, 1, output));
  const auto longer = capture(stream, [&] { use_scratch(stream, 64 * MiB); });
  EQUAL(try_update(exec, longer), hipErrorGraphExecUpdateFailure);
#ifdef THROUGH_C
  HOLDS(std::strstr(graphmem_last_error(), "differ in their nodes or edges"));
#else
  int result;
  try_update(exec, longer, &result);
  EQUAL(result, hipGraphExecUpdateErrorTopologyChanged);
#endif
  run(exec, stream);
  enqueue(stream, output.checked(1));
  EQUAL(reserved(), 4 * MiB);
  // The fallback that programs take.
  run(instantiate(longer), stream);
}

CASE(one_node_of_an_exec_can_change) {
  const auto stream = new_stream();
  const auto graph = new_graph();
  Buffer set, written;
  const auto first = add_alloc(graph, {}, 4 * MiB, set);
  const auto second = add_alloc(graph, {first}, 4 * MiB, written);
  hipGraphNode_t memset;
  hipMemsetParams params = memset_params(set, 1);
  OK(hipGraphAddMemsetNode(&memset, graph, &second, 1, &params));
  const auto kernel = add_kernel(graph, {memset}, written.written(1));
  const Exec exec = instantiate(graph, kAutoFree);

  for (uint32_t value = 2; value < 4; value++) {
    params.value = value;
    prepare(set);
    const auto [vendor_exec, memset_there] = in_exec(exec, memset);
    OK(hipGraphExecMemsetNodeSetParams(vendor_exec, memset_there, &params));
    Pattern pattern = written.written(value);
    void* arguments[] = {&pattern};
    const hipKernelNodeParams launch = kernel_params(arguments);
    OK(hipGraphExecKernelNodeSetParams(vendor_exec, in_exec(exec, kernel).second, &launch));

    run(exec, stream);
    EQUAL(read_word(stream, set.address), value);
    enqueue(stream, written.checked(value));
    for (const Buffer buffer : {set, written}) OK(try_free(stream, buffer));
    FINISH(stream);
    trim();
  }
}
