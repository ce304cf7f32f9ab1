// Captures a trace. It must reserve what the command's plan says, and then launch with events alone.
// Usage: graphmem plan TRACE --json | traces TRACE
#include <graphmem.h>

#include <iostream>
#include <utility>

#include "trace.h"
#include "way_in.h"

constexpr int kWarmLaunches = 10;

static graphmem_memory_ops uncounted;
static int event_calls, other_calls;

template <auto Member>
static void count_in(graphmem_memory_ops& ops, int& counter) {
  static int& calls = counter;
  ops.*Member = [](auto... arguments) {
    calls++;
    return (uncounted.*Member)(arguments...);
  };
}

// The linker puts this between the runtime and graphmem, so that every callback is counted.
extern "C" decltype(graphmem_pool_create) __real_graphmem_pool_create;
extern "C" graphmem_status __wrap_graphmem_pool_create(const graphmem_memory_ops* given, uint32_t policy,
                                                       uint64_t flags, graphmem_pool** pool) {
  using Ops = graphmem_memory_ops;
  Ops ops = uncounted = *given;
  count_in<&Ops::free_bytes>(ops, other_calls);
  count_in<&Ops::reserve>(ops, other_calls);
  count_in<&Ops::unreserve>(ops, other_calls);
  count_in<&Ops::create>(ops, other_calls);
  count_in<&Ops::release>(ops, other_calls);
  count_in<&Ops::map>(ops, other_calls);
  count_in<&Ops::set_access>(ops, other_calls);
  count_in<&Ops::unmap>(ops, other_calls);
  count_in<&Ops::synchronize>(ops, other_calls);
  count_in<&Ops::create_event>(ops, event_calls);
  count_in<&Ops::destroy_event>(ops, event_calls);
  count_in<&Ops::record_event>(ops, event_calls);
  count_in<&Ops::query_event>(ops, event_calls);
  count_in<&Ops::synchronize_event>(ops, event_calls);
  count_in<&Ops::wait_event>(ops, event_calls);
  return __real_graphmem_pool_create(&ops, policy, flags, pool);
}

static uint64_t read_footprint() {
  const std::string key = "\"footprint_bytes\":";
  std::string json;
  std::getline(std::cin, json, '\0');
  HOLDS(json.find(key) != std::string::npos);
  return std::stoull(json.substr(json.find(key) + key.size()));
}

int main(int count, char** arguments) {
  EQUAL(count, 2);
  const uint64_t footprint = read_footprint();
  Trace trace = read_trace(arguments[1]);
  make_differs();
  const auto stream = new_stream();
  const Exec exec = instantiate(capture(stream, [&] {
    for (const Trace::Step step : trace.steps) {
      Buffer& buffer = trace.buffers[step.buffer];
      if (step.is_alloc) OK(try_malloc(stream, buffer));
      // Only its first word, so that the host need not have the model's gigabytes.
      const Buffer word{buffer.address, 4};
      enqueue(stream, step.is_alloc ? word.written(step.buffer) : word.checked(step.buffer));
      if (!step.is_alloc) OK(try_free(stream, buffer));
    }
  }));
  run(exec, stream);
  const int cold_calls = std::exchange(other_calls, 0);
  HOLDS(cold_calls > 0);

  event_calls = 0;
  for (int launch = 0; launch < kWarmLaunches; launch++) run(exec, stream);
  std::printf("footprint %zu; %d memory callbacks up to the first launch; %d in %d more, and %d for events\n",
              footprint, cold_calls, other_calls, kWarmLaunches, event_calls);
  EQUAL(other_calls, 0);
  HOLDS(event_calls >= kWarmLaunches && event_calls <= 3 * kWarmLaunches);
  EQUAL(counter(hipGraphMemAttrReservedMemHigh), footprint);
  EQUAL(reserved(), footprint);
  EQUAL(physical_bytes(), footprint);
}
