// A graph and its changed clone, which take turns on the same addresses.
#include "way_in.h"

struct Relatives {
  Buffer output;
  Exec execs[2];
};

static Relatives original_and_changed_clone(hipStream_t stream) {
  Relatives made;
  hipGraph_t graph = producer(stream, 8 * MiB, 1, made.output), clone;
  OK(hipGraphClone(&clone, graph));
  add_scratch(clone, {}, 8 * MiB, 7);
  made.execs[0] = instantiate(graph, kAutoFree);
  made.execs[1] = instantiate(clone, kAutoFree);
  return made;
}

CASE(a_clone_waits_for_a_kernel_that_reads_the_output_it_replaces) {
  const auto stream = new_stream();
  const Relatives relatives = original_and_changed_clone(stream);
  for (int i = 0; i < 6; i++) {
    run(relatives.execs[i % 2], stream);
    OK(hipLaunchHostFunc(stream, [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }, nullptr));
    enqueue(stream, relatives.output.checked(1));
    OK(try_launch(relatives.execs[1 - i % 2], stream));
  }
  FINISH(stream);
}

CASE(a_clone_is_uploaded_while_the_originals_output_is_live) {
  const auto stream = new_stream();
  const Relatives relatives = original_and_changed_clone(stream);
  run(relatives.execs[0], stream);
  OK(try_upload(relatives.execs[1], stream));
  enqueue(stream, relatives.output.checked(1));
  run(relatives.execs[1], stream);
  enqueue(stream, relatives.output.checked(1));
}

CASE(a_clones_output_may_be_freed_by_another_graph_once_the_original_frees_its_own) {
  const auto stream = new_stream();
  const auto graph = new_graph();
  Buffer buffer;
  const auto alloc = add_alloc(graph, {}, MiB, buffer);
  hipGraph_t clone;
  OK(hipGraphClone(&clone, graph));
  add_free(graph, {alloc}, buffer);
  const Exec maker = instantiate(clone);
  const Exec freer = instantiate(capture(stream, [&] { OK(try_free(stream, buffer)); }));
  for (const Exec exec : {maker, freer, maker}) run(exec, stream);
}
