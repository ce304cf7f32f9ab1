// Gives the C ABI null, stale and mistyped handles, null outputs and bad values. Each call must fail
// with a message and write nothing. tests/callbacks/arguments.cc has the calls over callbacks, and
// .ci/native checks that no call of the header is left out.
#include <graphmem.h>
#include <hip/hip_runtime_api.h>
#include <test_calls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Every output of the calls under test.
static struct {
  graphmem_allocator* allocator;
  graphmem_exec* exec;
  graphmem_plan* plan;
  graphmem_lasting_heap* owner;
  graphmem_heap heap;
  graphmem_node node;
  void* address;
  uint64_t value;
  size_t count;
  graphmem_plan_node step;
  graphmem_mapping mapping;
  graphmem_buffer buffer;
  graphmem_sharing sharing;
  graphmem_paused paused;
  graphmem_share* share;
  graphmem_series* series;
  int descriptor;
} out, untouched;

static void require(int holds, const char* text, int line) {
  if (holds) return;
  printf("handles.c:%d: %s. The last error is: %s\n", line, text, graphmem_last_error());
  exit(1);
}
#define HOLDS(condition) require(condition, #condition, __LINE__)
#define OK(call) HOLDS((call) == 0)

// A failure whose message no call under test has, so that a stale one cannot pass.
static void forget_error(void) { graphmem_plan_create(3, 0, 0, &out.plan); }

static void refused(int status, int wanted, const char* call, int line) {
  require(wanted ? status == wanted : status != 0, call, line);
  require(*graphmem_last_error() && !strstr(graphmem_last_error(), "page size"), call, line);
  require(memcmp(&out, &untouched, sizeof out) == 0, "an output was written", line);
}
#define GIVES(status, call) (forget_error(), refused(call, status, #call, __LINE__))
#define BAD_HANDLE(call) GIVES(GRAPHMEM_ERROR_INVALID_HANDLE, call)
#define BAD_VALUE(call) GIVES(GRAPHMEM_ERROR_INVALID_VALUE, call)
// The code is the runtime's own.
#define FAILS(call) GIVES(0, call)

enum { SIZE = 1 << 20 };

// Good objects, to go with each bad one.
static graphmem_allocator* a;
static graphmem_exec* exec;
static graphmem_series* series;
static graphmem_plan *plan, *read_plan;
static graphmem_heap heap;
static hipStream_t stream;
static hipGraph_t graph;
static graphmem_node node;
static void* buffer;

static void unreached(void* user, const graphmem_holder* holder) { HOLDS(user && !holder); }

static void try_own_handle(void* bad) {
  BAD_HANDLE(graphmem_allocator_pause(bad, GRAPHMEM_LIVE_DATA_SAVE, &out.paused));
  BAD_HANDLE(graphmem_allocator_resume(bad));
  BAD_HANDLE(graphmem_allocator_report(bad, unreached, NULL));
  BAD_HANDLE(graphmem_allocator_export(bad, buffer, &out.share, &out.descriptor));
  BAD_HANDLE(graphmem_allocator_import(bad, 0, &out.share, &out.address, &out.value));
  BAD_HANDLE(graphmem_share_destroy(bad));
  BAD_HANDLE(graphmem_malloc_eager(bad, stream, SIZE, NULL, &out.address));
  BAD_HANDLE(graphmem_allocator_add_peer(bad, 0));
  BAD_HANDLE(graphmem_series_create(bad, 0, &out.series));
  BAD_HANDLE(graphmem_series_destroy(bad));
  BAD_HANDLE(graphmem_series_begin_capture(bad, stream));
  BAD_HANDLE(graphmem_series_malloc(bad, stream, SIZE, &out.address));
  BAD_HANDLE(graphmem_series_malloc_at(bad, stream, buffer, SIZE));
  BAD_HANDLE(graphmem_series_record_stream(bad, buffer, stream));
  BAD_HANDLE(graphmem_series_free(bad, buffer));
  BAD_HANDLE(graphmem_series_lend(bad));
  BAD_HANDLE(graphmem_series_reclaim(bad));
  BAD_HANDLE(graphmem_series_footprint(bad, &out.value));
  BAD_HANDLE(graphmem_allocator_destroy(bad));
  BAD_HANDLE(graphmem_allocator_get(bad, GRAPHMEM_MAPPED, &out.value));
  BAD_HANDLE(graphmem_allocator_set(bad, GRAPHMEM_BUDGET, 1));
  BAD_HANDLE(graphmem_allocator_trim(bad));
  BAD_HANDLE(graphmem_allocator_check(bad));
  BAD_HANDLE(graphmem_malloc_async(bad, stream, SIZE, NULL, &out.address));
  BAD_HANDLE(graphmem_free_async(bad, stream, buffer));
  BAD_HANDLE(graphmem_free(bad, buffer));
  BAD_HANDLE(graphmem_add_alloc_node(bad, graph, NULL, 0, SIZE, NULL, &out.node, &out.address));
  BAD_HANDLE(graphmem_add_free_node(bad, graph, NULL, 0, buffer, &out.node));
  BAD_HANDLE(graphmem_declare_bodies(bad, graph, node, NULL, 0));
  BAD_HANDLE(graphmem_prepare_address(bad, buffer));
  BAD_HANDLE(graphmem_instantiate(bad, graph, 0, 0, &out.exec));
  BAD_HANDLE(graphmem_exec_launch(bad, stream));
  BAD_HANDLE(graphmem_exec_upload(bad, stream));
  BAD_HANDLE(graphmem_exec_update(bad, graph));
  BAD_HANDLE(graphmem_exec_find_node(bad, node, &out.address, &out.node));
  BAD_HANDLE(graphmem_exec_destroy(bad));
  BAD_HANDLE(graphmem_lasting_heap_create(bad, SIZE, &out.owner, &out.heap));
  BAD_HANDLE(graphmem_lasting_heap_destroy(bad));
  BAD_HANDLE(graphmem_heap_async(bad, stream, SIZE, NULL, &out.heap));
  BAD_HANDLE(graphmem_add_heap_node(bad, graph, NULL, 0, SIZE, NULL, &out.node, &out.heap));
  BAD_HANDLE(graphmem_heap_get(bad, stream, heap, GRAPHMEM_HEAP_BYTES_IN_USE, &out.value));
  BAD_HANDLE(graphmem_plan_from_graph(bad, graph, &out.plan));
  BAD_HANDLE(graphmem_plan_destroy(bad));
  BAD_HANDLE(graphmem_plan_add_work(bad, NULL, 0, &out.step));
  BAD_HANDLE(graphmem_plan_add_alloc(bad, NULL, 0, SIZE, NULL, &out.step, &out.value));
  BAD_HANDLE(graphmem_plan_add_free(bad, NULL, 0, 0, &out.step));
  BAD_HANDLE(graphmem_plan_add_edge(bad, 0, 1));
  BAD_HANDLE(graphmem_plan_get(bad, GRAPHMEM_PLAN_PEAK, &out.value));
  BAD_HANDLE(graphmem_plan_list_mappings(bad, &out.mapping, 1, &out.count));
  BAD_HANDLE(graphmem_plan_list_buffers(bad, &out.step, 1, &out.count));
  BAD_HANDLE(graphmem_plan_list_peak(bad, &out.step, 1, &out.count));
  BAD_HANDLE(graphmem_plan_buffer(bad, 0, &out.buffer));
  BAD_HANDLE(graphmem_plan_sharing(bad, 0, 0, &out.sharing));
  BAD_HANDLE(graphmem_plan_native_node(bad, 0, &out.node));
}

static void try_graph(graphmem_graph bad) {
  FAILS(graphmem_add_alloc_node(a, bad, NULL, 0, SIZE, NULL, &out.node, &out.address));
  FAILS(graphmem_add_free_node(a, bad, NULL, 0, buffer, &out.node));
  FAILS(graphmem_add_heap_node(a, bad, NULL, 0, SIZE, NULL, &out.node, &out.heap));
  FAILS(graphmem_declare_bodies(a, bad, node, NULL, 0));
  FAILS(graphmem_instantiate(a, bad, 0, 0, &out.exec));
  FAILS(graphmem_exec_update(exec, bad));
  FAILS(graphmem_plan_from_graph(a, bad, &out.plan));
}

static void try_node(graphmem_node bad_node) {
  FAILS(graphmem_add_alloc_node(a, graph, &bad_node, 1, SIZE, NULL, &out.node, &out.address));
  FAILS(graphmem_add_free_node(a, graph, &bad_node, 1, buffer, &out.node));
  FAILS(graphmem_add_heap_node(a, graph, &bad_node, 1, SIZE, NULL, &out.node, &out.heap));
  FAILS(graphmem_declare_bodies(a, graph, bad_node, NULL, 0));
  FAILS(graphmem_exec_find_node(exec, bad_node, &out.address, &out.node));
}

static void try_stream(graphmem_stream bad) {
  FAILS(graphmem_malloc_async(a, bad, SIZE, NULL, &out.address));
  FAILS(graphmem_malloc_eager(a, bad, SIZE, NULL, &out.address));
  FAILS(graphmem_series_begin_capture(series, bad));
  FAILS(graphmem_series_malloc(series, bad, SIZE, &out.address));
  FAILS(graphmem_heap_async(a, bad, SIZE, NULL, &out.heap));
  FAILS(graphmem_free_async(a, bad, buffer));
  FAILS(graphmem_exec_launch(exec, bad));
  FAILS(graphmem_exec_upload(exec, bad));
  FAILS(graphmem_heap_get(a, bad, heap, GRAPHMEM_HEAP_BYTES_IN_USE, &out.value));
}

static void try_null_pointers(void) {
  BAD_VALUE(graphmem_allocator_create(0, 0, 0, NULL));
  BAD_VALUE(graphmem_allocator_get(a, GRAPHMEM_MAPPED, NULL));
  BAD_VALUE(graphmem_malloc_async(a, stream, SIZE, NULL, NULL));
  BAD_VALUE(graphmem_malloc_eager(a, stream, SIZE, NULL, NULL));
  BAD_VALUE(graphmem_allocator_pause(a, GRAPHMEM_LIVE_DATA_SAVE, NULL));
  BAD_VALUE(graphmem_allocator_report(a, NULL, NULL));
  BAD_VALUE(graphmem_series_create(a, 0, NULL));
  BAD_VALUE(graphmem_series_create(a, 2, &out.series));
  BAD_VALUE(graphmem_series_malloc(series, stream, SIZE, NULL));
  BAD_VALUE(graphmem_series_footprint(series, NULL));
  BAD_VALUE(graphmem_allocator_export(a, buffer, NULL, &out.descriptor));
  BAD_VALUE(graphmem_allocator_export(a, buffer, &out.share, NULL));
  BAD_VALUE(graphmem_allocator_import(a, 0, NULL, &out.address, &out.value));
  BAD_VALUE(graphmem_free_async(a, stream, NULL));
  BAD_VALUE(graphmem_free(a, NULL));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, NULL, 0, SIZE, NULL, NULL, &out.address));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, NULL, 0, SIZE, NULL, &out.node, NULL));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, NULL, 1, SIZE, NULL, &out.node, &out.address));
  BAD_VALUE(graphmem_add_free_node(a, graph, &node, 1, buffer, NULL));
  BAD_VALUE(graphmem_add_free_node(a, graph, &node, 1, NULL, &out.node));
  BAD_VALUE(graphmem_declare_bodies(a, graph, node, NULL, 1));
  BAD_VALUE(graphmem_instantiate(a, graph, 0, 0, NULL));
  BAD_VALUE(graphmem_exec_find_node(exec, node, NULL, &out.node));
  BAD_VALUE(graphmem_exec_find_node(exec, node, &out.address, NULL));
  BAD_VALUE(graphmem_lasting_heap_create(a, SIZE, NULL, &out.heap));
  BAD_VALUE(graphmem_lasting_heap_create(a, SIZE, &out.owner, NULL));
  BAD_VALUE(graphmem_heap_async(a, stream, SIZE, NULL, NULL));
  BAD_VALUE(graphmem_add_heap_node(a, graph, NULL, 0, SIZE, NULL, NULL, &out.heap));
  BAD_VALUE(graphmem_add_heap_node(a, graph, NULL, 0, SIZE, NULL, &out.node, NULL));
  BAD_VALUE(graphmem_heap_get(a, stream, heap, GRAPHMEM_HEAP_CAPACITY, NULL));
  BAD_VALUE(graphmem_plan_create(4096, 0, 0, NULL));
  BAD_VALUE(graphmem_plan_from_graph(a, graph, NULL));
  BAD_VALUE(graphmem_plan_add_work(plan, NULL, 0, NULL));
  BAD_VALUE(graphmem_plan_add_work(plan, NULL, 1, &out.step));
  BAD_VALUE(graphmem_plan_add_alloc(plan, NULL, 0, SIZE, NULL, NULL, &out.value));
  BAD_VALUE(graphmem_plan_add_alloc(plan, NULL, 0, SIZE, NULL, &out.step, NULL));
  BAD_VALUE(graphmem_plan_add_free(plan, NULL, 0, 0, NULL));
  BAD_VALUE(graphmem_plan_get(plan, GRAPHMEM_PLAN_PEAK, NULL));
  BAD_VALUE(graphmem_plan_list_mappings(plan, NULL, 1, &out.count));
  BAD_VALUE(graphmem_plan_list_buffers(plan, &out.step, 1, NULL));
  BAD_VALUE(graphmem_plan_list_peak(plan, NULL, 0, NULL));
  BAD_VALUE(graphmem_plan_buffer(plan, 0, NULL));
  BAD_VALUE(graphmem_plan_sharing(plan, 0, 0, NULL));
  BAD_VALUE(graphmem_plan_native_node(read_plan, 0, NULL));
}

static void try_options(const graphmem_buffer_options* bad) {
  BAD_VALUE(graphmem_malloc_eager(a, stream, SIZE, bad, &out.address));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, NULL, 0, SIZE, bad, &out.node, &out.address));
  BAD_VALUE(graphmem_plan_add_alloc(plan, NULL, 0, SIZE, bad, &out.step, &out.value));
}

static void try_bad_values(void) {
  const graphmem_node twice[] = {node, node};
  const graphmem_plan_node absent = 7;
  const graphmem_heap stray = {NULL, (uint64_t)1 << 40};
  BAD_VALUE(graphmem_allocator_create(9, 0, 0, &out.allocator));
  BAD_VALUE(graphmem_allocator_create(0, 9, 0, &out.allocator));
  BAD_VALUE(graphmem_allocator_create(0, 0, 8, &out.allocator));
  BAD_VALUE(graphmem_allocator_pause(a, 2, &out.paused));
  BAD_VALUE(graphmem_allocator_export(a, &out, &out.share, &out.descriptor));
  BAD_VALUE(graphmem_allocator_import(a, -1, &out.share, &out.address, &out.value));
  BAD_VALUE(graphmem_allocator_import(a, 1 << 20, &out.share, &out.address, &out.value));
  GIVES(GRAPHMEM_ERROR_OUT_OF_MEMORY, graphmem_malloc_eager(a, stream, UINT64_MAX, NULL, &out.address));
  GIVES(GRAPHMEM_ERROR_OUT_OF_MEMORY, graphmem_series_malloc(series, stream, UINT64_MAX, &out.address));
  GIVES(GRAPHMEM_ERROR_INVALID_DEVICE, graphmem_allocator_add_peer(a, 1000));
  BAD_VALUE(graphmem_series_malloc_at(series, stream, buffer, SIZE));
  BAD_VALUE(graphmem_series_record_stream(series, buffer, stream));
  BAD_VALUE(graphmem_series_free(series, buffer));
  BAD_VALUE(graphmem_allocator_get(a, GRAPHMEM_PLAN_PEAK, &out.value));
  BAD_VALUE(graphmem_allocator_set(a, GRAPHMEM_MAPPED, 0));
  BAD_VALUE(graphmem_allocator_set(a, GRAPHMEM_PEAK_IN_USE, 1));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, NULL, 0, 0, NULL, &out.node, &out.address));
  GIVES(GRAPHMEM_ERROR_OUT_OF_MEMORY,
        graphmem_add_alloc_node(a, graph, NULL, 0, UINT64_MAX, NULL, &out.node, &out.address));
  BAD_VALUE(graphmem_add_alloc_node(a, graph, twice, 2, SIZE, NULL, &out.node, &out.address));
  BAD_VALUE(graphmem_add_free_node(a, graph, twice, 2, buffer, &out.node));
  BAD_VALUE(graphmem_add_free_node(a, graph, twice, SIZE_MAX, buffer, &out.node));
  BAD_VALUE(graphmem_declare_bodies(a, graph, node, NULL, 0));
  BAD_VALUE(graphmem_instantiate(a, graph, 0, 2, &out.exec));
  BAD_VALUE(graphmem_instantiate(a, graph, 1 << 20, 0, &out.exec));
  BAD_VALUE(graphmem_exec_find_node(exec, node, &out.address, &out.node));
  BAD_VALUE(graphmem_lasting_heap_create(a, 1, &out.owner, &out.heap));
  BAD_VALUE(graphmem_add_heap_node(a, graph, NULL, 0, 1, NULL, &out.node, &out.heap));
  BAD_VALUE(graphmem_heap_get(a, stream, heap, GRAPHMEM_MAPPED, &out.value));
  BAD_VALUE(graphmem_heap_get(a, stream, stray, GRAPHMEM_HEAP_BYTES_IN_USE, &out.value));
  BAD_VALUE(graphmem_plan_create(4096, 0, 512, &out.plan));
  BAD_VALUE(graphmem_plan_add_work(plan, &absent, 1, &out.step));
  BAD_VALUE(graphmem_plan_add_work(read_plan, NULL, 0, &out.step));
  BAD_VALUE(graphmem_plan_add_free(plan, NULL, 0, 0, &out.step));
  BAD_VALUE(graphmem_plan_add_edge(plan, 0, 0));
  BAD_VALUE(graphmem_plan_get(plan, GRAPHMEM_MAPPED, &out.value));
  BAD_VALUE(graphmem_plan_buffer(plan, GRAPHMEM_NO_NODE, &out.buffer));
  BAD_VALUE(graphmem_plan_sharing(plan, 0, absent, &out.sharing));
  BAD_VALUE(graphmem_plan_native_node(plan, 0, &out.node));

  struct {
    graphmem_buffer_options known;
    uint64_t newer;
  } options = {{0, 0, NULL, NULL, 0}, 1};
  try_options(&options.known);
  options.known.struct_size = sizeof options;
  try_options(&options.known);
  options.newer = 0;
  options.known.flags = 2;
  try_options(&options.known);
  options.known.flags = 0;
  options.known.peer_count = 1;
  try_options(&options.known);
}

int main(void) {
  graphmem_allocator* stale_allocator;
  graphmem_exec* stale_exec;
  graphmem_plan* stale_plan;
  graphmem_lasting_heap *stale_owner, *owner;
  hipStream_t stale_stream;
  hipGraph_t stale_graph;
  graphmem_node stale_node;
  graphmem_plan_node step;
  uint64_t value;
  size_t count;
  int version;

  HOLDS(*graphmem_version() && !*graphmem_last_error());
  OK(graphmem_allocator_create(GRAPHMEM_BACKEND_HIP, GRAPHMEM_POLICY_PACKED, 0, &a));
  OK(graphmem_allocator_create(GRAPHMEM_BACKEND_HIP, GRAPHMEM_POLICY_PACKED, 0, &stale_allocator));
  OK(graphmem_series_create(a, 0, &series));
  OK(hipStreamCreate(&stream));
  OK(hipStreamCreate(&stale_stream));
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphCreate(&stale_graph, 0));
  OK(graphmem_add_alloc_node(a, stale_graph, NULL, 0, SIZE, NULL, &stale_node, &buffer));
  OK(graphmem_add_alloc_node(a, graph, NULL, 0, SIZE, NULL, &node, &buffer));
  OK(graphmem_instantiate(a, stale_graph, 0, 0, &stale_exec));
  OK(graphmem_instantiate(a, graph, 0, 0, &exec));
  OK(graphmem_lasting_heap_create(a, SIZE, &stale_owner, &heap));
  OK(graphmem_lasting_heap_create(a, SIZE, &owner, &heap));
  OK(graphmem_plan_from_graph(a, graph, &stale_plan));
  OK(graphmem_plan_from_graph(a, graph, &read_plan));
  OK(graphmem_plan_create(4096, GRAPHMEM_POLICY_PACKED, 1 << 30, &plan));
  OK(graphmem_plan_add_alloc(plan, NULL, 0, SIZE, NULL, &step, &value));

  OK(graphmem_allocator_destroy(stale_allocator));
  OK(graphmem_exec_destroy(stale_exec));
  OK(graphmem_plan_destroy(stale_plan));
  OK(graphmem_lasting_heap_destroy(stale_owner));
  OK(hipGraphDestroy(stale_graph));

  memset(&out, 0xA5, sizeof out);
  memset(&untouched, 0xA5, sizeof out);
  void* const bad_handles[] = {NULL, stale_allocator, stale_exec, stale_plan, stale_owner, &out};
  for (size_t i = 0; i < sizeof bad_handles / sizeof *bad_handles; i++) try_own_handle(bad_handles[i]);
  BAD_HANDLE(graphmem_exec_destroy((graphmem_exec*)a));
  BAD_HANDLE(graphmem_allocator_destroy((graphmem_allocator*)plan));
  // ROCm does not check for a destroyed graph.
  try_graph(NULL);
  try_node(NULL);
  try_node(stale_node);
  OK(hipStreamDestroy(stale_stream));
  try_stream(stale_stream);
  try_null_pointers();
  try_bad_values();

  // None of that changed anything.
  OK(hipGraphGetNodes(graph, NULL, &count));
  HOLDS(count == 1);
  OK(graphmem_plan_list_mappings(plan, &out.mapping, 1, &count));
  HOLDS(count == 1 && out.mapping.address == 1 << 30 && out.mapping.size == SIZE);
  OK(graphmem_plan_list_buffers(plan, NULL, 0, &count));
  HOLDS(count == 1);
  OK(graphmem_add_free_node(a, graph, &node, 1, buffer, &out.node));
  OK(graphmem_exec_launch(exec, stream));
  OK(graphmem_free(a, buffer));
  OK(graphmem_exec_destroy(exec));
  OK(graphmem_lasting_heap_destroy(owner));
  OK(graphmem_series_destroy(series));
  OK(graphmem_allocator_destroy(a));
  HOLDS(testCount("chunk_bytes") == 0 && testCount("mappings") == 0);
  // On ROCm 6 addresses are kept for reuse.
  OK(hipRuntimeGetVersion(&version));
  HOLDS(version < 70000000 || testCount("reservations") == 0);
#ifndef __HIP_PLATFORM_AMD__
  // Only the stand-in can count them.
  HOLDS(testCount("execs") == 0);
#endif
  return 0;
}
