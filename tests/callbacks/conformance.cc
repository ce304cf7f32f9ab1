// graphmem_check_ops names each fault that is planted in sound callbacks.
#include <sys/mman.h>

#include <mutex>
#include <set>

#include "harness.h"

template <class Plant>
static int check_with(Plant plant) {
  Stream first, second;
  Spy spy;
  graphmem_memory_ops ops = spy.ops();
  graphmem_check_rig rig = example::glue::check_rig(*first.work, *second.work);
  plant(ops, rig);
  return graphmem_check_ops(&ops, &rig);
}
#define CATCHES(rule, ...)                                                                 \
  REFUSED(check_with([](auto& ops, [[maybe_unused]] auto& rig) { (void)ops, __VA_ARGS__; }), 1, rule)

static device::Marker& marker_of(void* event) { return *static_cast<device::Marker*>(event); }

CASE(sound_callbacks_conform_and_get_everything_back) {
  Stream first, second;
  Spy spy;
  std::set<std::string> tried;
  spy.hook = [&](const std::string& name) { return tried.insert(name), 0; };
  const graphmem_memory_ops ops = spy.ops();
  const graphmem_check_rig rig = example::glue::check_rig(*first.work, *second.work);
  OK(graphmem_check_ops(&ops, &rig));
  HOLDS(spy.has_everything_back());
#define WAS_TRIED(name, kind, change) HOLDS(tried.count(#name));
  EACH_CALLBACK(WAS_TRIED)
}

CASE(a_callbacks_own_failure_passes_through_the_check) {
  REFUSED(check_with([](auto& ops, auto&) {
            ops.map = [](void*, uint64_t, uint64_t, void*) { return kOwnCode; };
          }),
          kOwnCode, "`map`");
}

CASE(a_base_off_a_page_is_caught) {
  CATCHES("multiple of the page size", ops.reserve = [](void*, uint64_t size, uint64_t* base) {
    const int status = device::reserve(size, base);
    return *base += 4096, status;
  });
}

// Puts private memory at the address, whichever chunk is asked for.
static int map_fresh(void*, uint64_t address, uint64_t size, void* chunk) {
  const int status = device::map(address, size, chunk);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  HOLDS(mmap(reinterpret_cast<void*>(address), size, PROT_NONE, flags, -1, 0) != MAP_FAILED);
  return status;
}

CASE(mappings_of_a_chunk_that_differ_are_caught) {
  CATCHES("two mappings of a chunk are the same memory", ops.map = map_fresh);
}

CASE(a_remap_that_loses_the_chunk_is_caught) {
  CATCHES("the chunk that was mapped last", ops.map = map_fresh, ops.flags |= GRAPHMEM_OPS_NO_ALIASING);
}

// Only the word that lies across two mappings is not aligned.
static void refuse_copies_across(graphmem_check_rig& rig) {
  static const auto copy = rig.copy;
  rig.copy = [](void* user, void* stream, uint64_t to, uint64_t from, uint64_t size) {
    return (to | from) % 8 ? 1 : copy(user, stream, to, from, size);
  };
}

CASE(a_copy_that_stops_at_a_mappings_end_is_caught) {
  CATCHES("needs whole transfers", refuse_copies_across(rig));
  OK(check_with([](auto& ops, auto& rig) {
    refuse_copies_across(rig);
    ops.flags |= GRAPHMEM_OPS_WHOLE_TRANSFERS;
  }));
}

CASE(running_out_with_another_code_is_caught) {
  CATCHES("`create` gives 2", ops.create = [](void*, uint64_t size, void** chunk) {
    return device::create(size, chunk) ? kOwnCode : 0;
  });
}

CASE(an_event_that_passes_early_is_caught) {
  CATCHES("`query_event` says passed only once",
          ops.query_event = [](void*, void*, int* passed) { return *passed = 1, 0; });
}

CASE(an_event_that_keeps_its_first_record_is_caught) {
  CATCHES("before the last record", ops.record_event = [](void* user, void* event, void* stream) {
    return marker_of(event).queue ? 0 : plain_ops.record_event(user, event, stream);
  });
}

CASE(a_query_that_blocks_is_caught) {
  CATCHES("`query_event` does not block", ops.query_event = [](void*, void* event, int* passed) {
    marker_of(event).wait();
    return *passed = 1, 0;
  });
}

CASE(a_synchronize_event_that_does_not_wait_is_caught) {
  CATCHES("`synchronize_event` waits", ops.synchronize_event = [](void*, void*) { return 0; });
}

CASE(a_wait_that_orders_nothing_is_caught) {
  CATCHES("`wait_event` makes later work", ops.wait_event = [](void*, void*, void*) { return 0; });
}

// As on CUDA, whose host functions all run on one thread.
static void run_host_functions_in_turn(graphmem_check_rig& rig) {
  rig.call = [](void*, void* stream, void (*function)(void*), void* data) {
    static_cast<device::Queue*>(stream)->push([=] {
      static std::mutex turn;
      const std::lock_guard held(turn);
      function(data);
    });
    return 0;
  };
}

CASE(host_functions_that_take_turns_hide_no_missing_wait) {
  OK(check_with([](auto&, auto& rig) { run_host_functions_in_turn(rig); }));
  CATCHES("`wait_event` makes later work", run_host_functions_in_turn(rig),
          ops.wait_event = [](void*, void*, void*) { return 0; });
}

CASE(a_wait_that_follows_later_records_is_caught) {
  CATCHES("whatever is recorded later", ops.wait_event = [](void*, void* stream, void* event) {
    static_cast<device::Queue*>(stream)->push([=] { device::Marker(marker_of(event)).wait(); });
    return 0;
  });
  // Its stream waits for itself for ever.
  std::_Exit(0);
}

CASE(a_synchronize_of_one_stream_is_caught) {
  static device::Queue* only;
  CATCHES("`synchronize` waits for every stream", only = static_cast<device::Queue*>(rig.streams[0]),
          ops.synchronize = [](void*) { return only->end().wait(), 0; });
}
