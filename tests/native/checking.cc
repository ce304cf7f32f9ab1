// The checking mode, through the C ABI and the preload library.
#include "way_in.h"

constexpr int kIllegalAddress = 700;

#ifdef THROUGH_C
#define CHECKED_CASE(name)                         \
  static void name##_body();                       \
  CASE(name) {                                     \
    allocator_flags = GRAPHMEM_ALLOCATOR_CHECKING; \
    name##_body();                                 \
  }                                                \
  static void name##_body()
#define SAID(text) HOLDS(last_refusal.find(text) != std::string::npos)

static int wait_and_check(hipStream_t stream) {
  OK(hipStreamSynchronize(stream));
  return told(graphmem_allocator_check(allocator()));
}
#else
#define CHECKED_CASE(name) CASE_WITH("GRAPHMEM_CHECK=1", name)
// The library says it on standard error, which .ci/native reads.
#define SAID(text)

static int wait_and_check(hipStream_t stream) { return hipStreamSynchronize(stream); }
#endif

// It writes one word.
static Pattern word_at(Buffer buffer, size_t offset) { return Buffer{(char*)buffer.address + offset, 4}.written(1); }

CHECKED_CASE(checking_reports_an_overrun) {
  const hipStream_t stream = new_stream();
  const Exec exec = instantiate(capture(stream, [&] {
    use_scratch(stream, 3 * MiB);
    const Buffer buffer = allocate(stream, 1000);
    enqueue(stream, word_at(buffer, 1012));
    OK(try_free(stream, buffer));
    use_scratch(stream, 1000);
  }));
  EQUAL(try_launch(exec, stream), kIllegalAddress);
  SAID("overrun: bytes 1012 to 1015 were written, past the end of the 1000-byte buffer");
  SAID("number 1 of its graph");
}

CHECKED_CASE(checking_reports_a_write_after_a_free_in_a_child) {
  const hipStream_t stream = new_stream();
  const hipGraph_t parent = new_graph(), child = capture(stream, [&] {
    const Buffer buffer = allocate(stream, 5 * MiB);
    OK(try_free(stream, buffer));
    enqueue(stream, word_at(buffer, 3 * MiB));
  });
  add_child(parent, {add_scratch(parent, {}, MiB)}, child);
  EQUAL(try_launch(instantiate(parent), stream), kIllegalAddress);
  SAID("use after free: bytes 3145728 to 3145731");
}

CHECKED_CASE(checking_refuses_a_memset_that_may_follow_the_free) {
  const hipGraph_t graph = new_graph();
  Buffer buffer;
  hipGraphNode_t memset;
  const hipGraphNode_t alloc = add_alloc(graph, {}, 1000, buffer);
  const hipMemsetParams params = memset_params(buffer, 1);
  OK(hipGraphAddMemsetNode(&memset, graph, &alloc, 1, &params));
  add_free(graph, {alloc}, buffer);
  Exec exec;
  EQUAL(try_instantiate(graph, 0, &exec), 1);
  SAID("may run after the free of the 1000-byte buffer");
}

CHECKED_CASE(checking_refuses_a_memset_of_what_another_graph_has_had) {
  const hipStream_t stream = new_stream();
  Buffer scratch, output;
  const Exec first = instantiate(capture(stream, [&] {
    OK(try_free(stream, scratch = allocate(stream, 4096)));
    output = allocate(stream, 4096);
  }));
  run(first, stream);
  Exec exec;
  const auto set = [&](Buffer buffer) { OK(hipMemsetAsync(buffer.address, 0, 64, stream)); };
  EQUAL(try_instantiate(capture(stream, [&] { set(scratch); }), 0, &exec), 1);
  SAID("another graph's memory");
  const hipGraph_t late = capture(stream, [&] {
    OK(try_free(stream, output));
    set(output);
  });
  EQUAL(try_instantiate(late, 0, &exec), 1);
  SAID("may run after the free of the 4096-byte buffer");
  OK(try_free(stream, output));
}

CHECKED_CASE(checking_watches_an_output_until_after_its_free) {
  const hipStream_t stream = new_stream();
  Buffer output;
  const Exec exec = instantiate(producer(stream, 1000, 1, output));
  run(exec, stream);
  enqueue(stream, word_at(output, 1000));
  EQUAL(wait_and_check(stream), kIllegalAddress);
  SAID("overrun: bytes 1000 to 1003");
  OK(try_free(stream, output));
  enqueue(stream, word_at(output, 0));
  EQUAL(wait_and_check(stream), kIllegalAddress);
  SAID("use after free: bytes 0 to 3");
  run(exec, stream);
  OK(try_free(stream, output));
}

CHECKED_CASE(checking_passes_branches_outputs_and_updates) {
  const hipStream_t stream = new_stream(), side = new_stream();
  Buffer output;
  const auto step = [&](uint32_t seed) {
    return capture(stream, [&] {
      follow(side, stream);
      use_scratch(side, 3 * MiB, seed);
      use_scratch(stream, 4096, seed);
      output = allocate(stream, 2 * MiB);
      OK(hipMemsetAsync(output.address, 0, output.size, stream));
      enqueue(stream, output.written(seed));
      follow(stream, side);
    });
  };
  const Exec exec = instantiate(step(0));
  for (uint32_t seed = 0; seed < 3; seed++) {
    run(exec, stream);
    enqueue(stream, output.checked(seed));
    OK(try_free(stream, output));
    OK(wait_and_check(stream));
    OK(try_update(exec, step(seed + 1)));
  }
}

#ifdef __CUDACC__
static __global__ void copy_word(uint32_t* to, const uint32_t* from) { *to = *from; }

CHECKED_CASE(checking_refuses_a_kernel_that_is_given_a_freed_buffer) {
  const hipStream_t stream = new_stream();
  const hipGraph_t graph = capture(stream, [&] {
    const Buffer buffer = allocate(stream, 1000);
    OK(try_free(stream, buffer));
    copy_word<<<1, 1, 0, stream>>>(differs, (uint32_t*)buffer.address);
  });
  Exec exec;
  EQUAL(try_instantiate(graph, 0, &exec), 1);
  SAID("copy_word");
  SAID("may run after the free of the 1000-byte buffer");
}
#endif

#ifdef THROUGH_C
CHECKED_CASE(checking_reports_an_overrun_in_a_series) {
  const hipStream_t stream = new_stream();
  graphmem_series* series;
  OK(graphmem_series_create(allocator(), 0, &series));
  Buffer first{nullptr, 1000}, second{nullptr, 3 * MiB};
  const hipGraph_t graph = capture(stream, [&] {
    OK(graphmem_series_malloc(series, stream, first.size, &first.address));
    enqueue(stream, word_at(first, 1000));
    OK(graphmem_series_free(series, first.address));
    OK(graphmem_series_malloc(series, stream, second.size, &second.address));
    enqueue(stream, second.written(1));
  });
  EQUAL(graphmem_series_free(series, first.address), 1);
  OK(graphmem_series_malloc_at(series, stream, first.address, first.size));
  hipGraphExec_t exec;
  OK(hipGraphInstantiateWithFlags(&exec, graph, 0));
  OK(wait_and_check(stream));
  OK(hipGraphLaunch(exec, stream));
  EQUAL(wait_and_check(stream), kIllegalAddress);
  SAID("overrun: bytes 1000 to 1003");
  OK(graphmem_series_free(series, first.address));
  OK(graphmem_series_malloc_at(series, stream, first.address, 1024));
  OK(hipGraphLaunch(exec, stream));
  OK(wait_and_check(stream));
  OK(graphmem_series_destroy(series));
  trim();
  OK(wait_and_check(stream));
}

CASE(a_buffer_gets_the_alignment_that_its_options_ask_for) {
  const hipStream_t stream = new_stream();
  graphmem_buffer_options options{};
  options.struct_size = sizeof options;
  const auto allocate_three = [&] {
    options.flags = GRAPHMEM_BUFFER_ALIGN_LOG2(12);
    for (int index = 0; index < 3; index++) {
      void* address;
      OK(told(graphmem_malloc_eager(allocator(), stream, 1000, &options, &address)));
      EQUAL(uintptr_t(address) % 4096, 0);
    }
  };
  allocate_three();
  capture(stream, allocate_three);

  void* address;
  options.flags = GRAPHMEM_BUFFER_ALIGN_LOG2(40);
  EQUAL(told(graphmem_malloc_eager(allocator(), stream, 1000, &options, &address)), 1);
  SAID("up to the page size");
}
#endif
