// What the header promises of threads, locks, re-entry, fork and the log.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "harness.h"

// Calls that between them make every sort of callback but the pool's last.
static void use_fully(const graphmem::Pool& pool, Chain& chain, graphmem::Backing& backing,
                      const std::function<int()>& enqueue) {
  Stream first, second;
  const uint64_t output = chain.alloc(4 * MiB);
  backing = chain.back(GRAPHMEM_BACKING_AUTO_FREE);
  OK(graphmem::upload(backing.get(), &first.queue, enqueue));
  OK(graphmem::launch(backing.get(), &second.queue, enqueue));
  OK(graphmem_pool_free(pool.get(), nullptr, output));
  OK(graphmem_pool_set(pool.get(), GRAPHMEM_RELEASE_THRESHOLD, 0));
  OK(graphmem_pool_trim(pool.get()));
}

CASE(callbacks_run_on_the_calling_thread_and_under_no_lock) {
  Spy spy;
  const graphmem::Pool pool = new_pool(spy.ops());
  Chain chain(pool), spare(pool);
  graphmem::Backing backing;
  const auto caller = std::this_thread::get_id();
  thread_local bool is_prober = false;
  int probes = 0;
  // Another thread takes each of graphmem's locks. If the caller held one, it would never return.
  const auto probe = [&] {
    if (is_prober) return 0;
    HOLDS(std::this_thread::get_id() == caller);
    auto done = std::async(std::launch::async, [&] {
      is_prober = true;
      uint64_t value;
      find(pool, 0);
      OK(graphmem_pool_set(pool.get(), GRAPHMEM_BUDGET, UINT64_MAX));
      graphmem_plan_get(chain.plan.get(), GRAPHMEM_PLAN_PEAK, &value);
      graphmem_backing_update(backing.get(), chain.plan.get());
      spare.back();
    });
    HOLDS(done.wait_for(std::chrono::seconds(30)) == std::future_status::ready);
    return probes++, 0;
  };
  spy.hook = [&](const std::string&) { return probe(); };
  const auto log = [](void* user, uint32_t, const char*) { (*static_cast<decltype(&probe)>(user))(); };
  OK(graphmem_pool_set_log(pool.get(), GRAPHMEM_LOG_DEBUG, log, (void*)&probe));
  use_fully(pool, chain, backing, probe);
  HOLDS(probes > 10);
  is_prober = true;
  spy.hook = Spy().hook;
}

CASE(a_callback_may_ask_and_use_other_pools_but_not_call_back_into_its_own) {
  Spy spy;
  const graphmem::Pool pool = new_pool(spy.ops()), other = new_pool(plain_ops);
  Chain chain(pool), spare(pool), elsewhere(other);
  elsewhere.free(elsewhere.alloc(MiB));
  graphmem::Backing backing, own = spare.back(), others = elsewhere.back();
  int entries = 0;
  const auto reenter = [&] {
    uint64_t value;
    REFUSED(launch_nothing(own, nullptr), 401, "same pool's callbacks");
    REFUSED(graphmem_pool_trim(pool.get()), 401, "same pool's callbacks");
    REFUSED(spare.try_alloc(MiB, &value), 401, "same pool's callbacks");
    HOLDS(find(pool, 0).state == GRAPHMEM_ADDRESS_FOREIGN);
    spare.back();
    // Nor by way of another pool.
    OK(graphmem::launch(others.get(), nullptr, [&] { return graphmem_pool_trim(pool.get()) - 401; }));
    return entries++, 0;
  };
  spy.hook = [&](const std::string&) { return reenter(); };
  use_fully(pool, chain, backing, reenter);
  HOLDS(entries > 10);
  spy.hook = Spy().hook;
}

CASE(a_backing_may_be_destroyed_but_not_updated_during_its_launch) {
  Spy spy;
  graphmem::Pool pool = new_pool(spy.ops());
  Chain chain(pool);
  const graphmem_range scratch{chain.alloc(2 * MiB), 2 * MiB};
  graphmem::Backing backing = chain.back();
  bool has_warned = false;
  const auto log = [](void* user, uint32_t, const char*) { *static_cast<bool*>(user) = true; };
  OK(graphmem_pool_set_log(pool.get(), GRAPHMEM_LOG_WARN, log, &has_warned));
  OK(graphmem::launch(backing.get(), nullptr, [&] {
    REFUSED(graphmem_backing_update(backing.get(), chain.plan.get()), 401, "another call is using it");
    backing.reset();
    chain.plan.reset();
    pool.reset();
    write(scratch, 1);
    return 0;
  }));
  // The buffer was never freed.
  HOLDS(spy.has_everything_back() && has_warned);
}

CASE(a_forked_child_is_refused_and_makes_no_callback) {
  Spy spy;
  graphmem::Pool pool = new_pool(spy.ops());
  Chain chain(pool);
  const graphmem_range output{chain.alloc(2 * MiB), 2 * MiB};
  graphmem::Backing backing = chain.back();
  OK(graphmem::launch(backing.get(), nullptr, [&] { return write(output, 5), 0; }));
  if (fork() == 0) {
    spy.hook = [](const std::string&) { return HOLDS(false), 0; };
    uint64_t value;
    REFUSED(graphmem_pool_free(pool.get(), nullptr, output.address), 401, "fork");
    REFUSED(chain.try_alloc(MiB, &value), 401, "fork");
    REFUSED(launch_nothing(backing, nullptr), 401, "fork");
    REFUSED(graphmem_backing_destroy(backing.get()), 401, "fork");
    REFUSED(graphmem_plan_destroy(chain.plan.get()), 401, "fork");
    REFUSED(graphmem_pool_destroy(pool.get()), 401, "fork");
    HOLDS(counter(new_pool(plain_ops), GRAPHMEM_RESERVED) == 0);
    std::exit(0);
  }
  int status;
  HOLDS(wait(&status) > 0 && status == 0);
  HOLDS(holds(output, 5));
}

CASE(each_pool_logs_to_its_own_callback_at_its_own_level) {
  const auto log = [](void* user, uint32_t level, const char* message) {
    *static_cast<std::string*>(user) += std::to_string(level) + ": " + message + "\n";
  };
  std::string logs[3];
  graphmem::Pool pools[] = {new_pool(plain_ops), new_pool(plain_ops), new_pool(plain_ops)};
  OK(graphmem_pool_set_log(pools[0].get(), GRAPHMEM_LOG_DEBUG, log, &logs[0]));
  OK(graphmem_pool_set_log(pools[1].get(), GRAPHMEM_LOG_WARN, log, &logs[1]));
  OK(graphmem_pool_set_log(pools[2].get(), GRAPHMEM_LOG_DEBUG, log, &logs[2]));
  OK(graphmem_pool_set_log(pools[2].get(), 0, nullptr, nullptr));
  for (graphmem::Pool& pool : pools) {
    Chain chain(pool);
    pool.reset();
    chain.alloc(2 * MiB);
    OK(launch_nothing(chain.back(), nullptr));
  }
  context = logs[0] + logs[1];
  HOLDS(logs[0].find("2: remap bytes=2097152") == 0);
  HOLDS(logs[0].find("1: never freed") != std::string::npos);
  HOLDS(logs[1].find("1: never freed") == 0);
  HOLDS(logs[2].empty());
}

// With no lock of the runtime's, unlike the example.
CASE(threads_launch_at_once_under_a_budget) {
  Spy spy;
  graphmem::Pool pool = new_pool(spy.ops());
  OK(graphmem_pool_set(pool.get(), GRAPHMEM_BUDGET, 24 * MiB));
  const auto act = [&](uint64_t thread) {
    Stream stream;
    for (uint64_t round = 0; round < 40; round++) {
      Chain chain(pool);
      const uint64_t size = (1 + (thread + round) % 4) * 2 * MiB, value = thread << 32 | round;
      const graphmem_range scratch{chain.alloc(size), size};
      chain.free(scratch.address);
      const graphmem::Backing backing = chain.back();
      for (int launch = 0; launch < 3; launch++) {
        OK(graphmem::launch(backing.get(), &stream.queue, [&] {
          stream.work->push([=] { write(scratch, value); });
          stream.work->push([] { std::this_thread::sleep_for(std::chrono::microseconds(100)); });
          stream.work->push([=] { HOLDS(holds(scratch, value)); });
          return 0;
        }));
      }
      if (round % 8 == thread) OK(graphmem_pool_trim(pool.get()));
    }
  };
  std::vector<std::thread> threads;
  for (uint64_t thread = 0; thread < 8; thread++) threads.emplace_back(act, thread);
  for (std::thread& thread : threads) thread.join();
  HOLDS(counter(pool, GRAPHMEM_PEAK_RESERVED) <= 24 * MiB);
  pool.reset();
  HOLDS(spy.has_everything_back());
}
