// Eager buffers, pauses, reports and shares, over a runtime's callbacks.
#include <unistd.h>

#include <cstddef>

#include "harness.h"

static graphmem_range eager(const graphmem::Pool& pool, const graphmem_queue* queue, uint64_t size,
                            uint64_t flags = 0) {
  graphmem_buffer_options options{};
  options.struct_size = sizeof options;
  options.flags = flags;
  options.label = "cache";
  graphmem_range buffer{0, size};
  OK(graphmem_pool_malloc_eager(pool.get(), queue, size, &options, &buffer.address));
  return buffer;
}

static graphmem::Backing scratch_of(const graphmem::Pool& pool, uint64_t size) {
  Chain chain(pool);
  chain.free(chain.alloc(size));
  return chain.back();
}

CASE(eager_work_and_a_graph_take_turns_on_one_memory) {
  Spy spy;
  {
    const Stream stream;
    const graphmem::Pool pool = new_pool(spy.ops());
    OK(graphmem_pool_set(pool.get(), GRAPHMEM_BUDGET, 66 * MiB));
    const graphmem::Backing backing = scratch_of(pool, 64 * MiB);
    for (int round = 0; round < 3; round++) {
      OK(launch_nothing(backing, &stream.queue));
      const graphmem_range buffer = eager(pool, &stream.queue, 48 * MiB);
      stream.finish();
      write(buffer, round);
      REFUSED(launch_nothing(backing, &stream.queue), 2, "cache");
      HOLDS(holds(buffer, round));
      OK(graphmem_pool_free(pool.get(), &stream.queue, buffer.address));
      REFUSED(graphmem_pool_free(pool.get(), &stream.queue, buffer.address), 1, "not live");
    }
    stream.finish();
  }
  HOLDS(spy.has_everything_back());
}

CASE(a_pause_that_a_callback_fails_loses_nothing) {
  Spy spy;
  const graphmem::Pool pool = new_pool(spy.ops());
  const graphmem::Backing backing = scratch_of(pool, 64 * MiB);
  const graphmem_range buffer = eager(pool, nullptr, 8 * MiB);
  write(buffer, 5);
  OK(launch_nothing(backing, nullptr));
  std::string failing = "copy_to_host";
  spy.hook = [&](const std::string& callback) { return callback == failing ? kOwnCode : 0; };
  graphmem_paused paused;
  REFUSED(graphmem_pool_pause(pool.get(), GRAPHMEM_LIVE_DATA_SAVE, &paused), kOwnCode, failing);
  OK(launch_nothing(backing, nullptr));

  failing = "copy_from_host";
  OK(graphmem_pool_pause(pool.get(), GRAPHMEM_LIVE_DATA_SAVE, &paused));
  HOLDS(paused.released == 72 * MiB && paused.kept == 0 && paused.saved == 8 * MiB);
  HOLDS(device::usage().in_chunks == 0);
  REFUSED(graphmem_pool_resume(pool.get()), kOwnCode, failing);
  REFUSED(launch_nothing(backing, nullptr), GRAPHMEM_ERROR_ILLEGAL_STATE, "paused");
  failing.clear();
  OK(graphmem_pool_resume(pool.get()));
  OK(launch_nothing(backing, nullptr));
  HOLDS(holds(buffer, 5));
}

CASE(a_table_without_the_optional_callbacks_refuses_only_what_needs_them) {
  graphmem_memory_ops ops = plain_ops;
  ops.struct_size = offsetof(graphmem_memory_ops, copy_to_host);
  const graphmem::Pool pool = new_pool(ops);
  const graphmem_range buffer = eager(pool, nullptr, 2 * MiB, GRAPHMEM_BUFFER_WHOLE);
  write(buffer, 5);
  graphmem_paused paused;
  graphmem::Share share;
  int handle;
  HOLDS(graphmem_pool_pause(pool.get(), GRAPHMEM_LIVE_DATA_SAVE, &paused) == 801);
  HOLDS(graphmem_pool_export(pool.get(), buffer.address, share.put(), &handle) == 801);
  HOLDS(holds(buffer, 5));
  OK(graphmem_pool_pause(pool.get(), GRAPHMEM_LIVE_DATA_DISCARD, &paused));
  HOLDS(paused.released == 2 * MiB && paused.saved == 0);
  OK(graphmem_pool_resume(pool.get()));
  write(buffer, 6);
}

CASE(a_share_outlasts_both_pools_and_gives_everything_back) {
  Spy spy;
  graphmem::Pool first = new_pool(spy.ops()), second = new_pool(spy.ops());
  const graphmem_range buffer = eager(first, nullptr, 3 * MiB, GRAPHMEM_BUFFER_WHOLE);
  write(buffer, 5);
  graphmem::Share exported, imported;
  graphmem_range seen;
  int handle;
  OK(graphmem_pool_export(first.get(), buffer.address, exported.put(), &handle));
  OK(graphmem_pool_import(second.get(), handle, imported.put(), &seen.address, &seen.size));
  HOLDS(seen.size == buffer.size && counter(second, GRAPHMEM_RESERVED) == 0);
  first.reset();
  second.reset();
  HOLDS(holds(seen, 5));
  imported.reset();
  exported.reset();
  HOLDS(spy.has_everything_back());
}

CASE(a_report_may_call_graphmem_from_its_callback) {
  static const graphmem::Pool pool = new_pool(plain_ops);
  static uint64_t total;
  eager(pool, nullptr, 3 * MiB);
  OK(launch_nothing(scratch_of(pool, 8 * MiB), nullptr));
  const auto add = [](void*, const graphmem_holder* holder) {
    total += holder->bytes;
    HOLDS(total <= counter(pool, GRAPHMEM_RESERVED));
  };
  OK(graphmem_pool_report(pool.get(), add, nullptr));
  HOLDS(total == 12 * MiB);
}

CASE(the_checking_mode_finds_stray_writes_with_the_two_copies) {
  Spy spy;
  {
    const graphmem::Pool pool = new_pool(spy.ops(), GRAPHMEM_ALLOCATOR_CHECKING);
    Chain chain(pool);
    const uint64_t scratch = chain.alloc(1000);
    chain.free(scratch);
    const graphmem::Backing backing = chain.back();
    const auto filling = [&](uint64_t size) {
      return graphmem::launch(backing.get(), nullptr, [&] {
        std::memset(reinterpret_cast<void*>(scratch), 0, size);
        return 0;
      });
    };
    OK(filling(1000));
    REFUSED(filling(1016), GRAPHMEM_ERROR_ILLEGAL_ADDRESS, "overrun: bytes 1000 to 1015");

    const graphmem_range buffer = eager(pool, nullptr, 4096);
    OK(graphmem_pool_free(pool.get(), nullptr, buffer.address));
    HOLDS(find(pool, buffer.address).state == GRAPHMEM_ADDRESS_NOT_LIVE);
    OK(graphmem_pool_check(pool.get()));
    write(buffer, 1);
    REFUSED(graphmem_pool_check(pool.get()), GRAPHMEM_ERROR_ILLEGAL_ADDRESS, "after the free of \"cache\"");
  }
  HOLDS(spy.has_everything_back());

  const graphmem_memory_ops ops = example::glue::memory_ops();
  graphmem::Pool pool;
  REFUSED(graphmem_pool_create(&ops, GRAPHMEM_POLICY_PACKED, GRAPHMEM_ALLOCATOR_CHECKING, pool.put()), 1, "copy_to_host");
}
