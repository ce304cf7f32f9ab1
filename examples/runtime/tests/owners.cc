// graphmem.hpp. It is built with exceptions and without.
#include <cstdio>
#include <cstdlib>
#include <graphmem.hpp>
#include <type_traits>

#include "device/memory.h"
#include "glue/callbacks.h"

#define HOLDS(condition) \
  if (!(condition)) std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)

template <class... Owners>
constexpr bool kOnlyMove = ((!std::is_copy_constructible_v<Owners> && !std::is_copy_assignable_v<Owners> &&
                             std::is_nothrow_move_constructible_v<Owners>) && ...);
static_assert(kOnlyMove<graphmem::Allocator, graphmem::Backing, graphmem::Exec, graphmem::LastingHeap,
                        graphmem::Plan, graphmem::Pool>);

static bool exists(graphmem_plan* plan) {
  uint64_t bytes;
  return graphmem_plan_get(plan, GRAPHMEM_PLAN_PEAK, &bytes) == GRAPHMEM_SUCCESS;
}

static graphmem_plan* renew(graphmem::Plan& plan) {
  HOLDS(graphmem_plan_create(4096, GRAPHMEM_POLICY_PACKED, 4096, plan.put()) == GRAPHMEM_SUCCESS);
  return plan.get();
}

static void a_handle_goes_with_its_last_owner() {
  graphmem::Plan first, second;
  graphmem_plan* const replaced = renew(first);
  graphmem_plan* const moved = renew(first);
  graphmem_plan* const overwritten = renew(second);
  second = std::move(first);
  HOLDS(!first && second.get() == moved);
  HOLDS(!exists(replaced) && !exists(overwritten) && exists(moved));
  {
    const graphmem::Plan last(std::move(second));
    HOLDS(!second && exists(moved));
  }
  HOLDS(!exists(moved));

  renew(first);
  graphmem_plan* const released = first.release();
  first.reset();
  HOLDS(graphmem_plan_destroy(released) == GRAPHMEM_SUCCESS);
}

// The buffer escapes, so a launch that took effect would make the next one fail.
static void a_lambda_that_fails_launches_nothing() {
  const graphmem_memory_ops ops = example::glue::memory_ops();
  graphmem::Pool pool;
  graphmem::Plan plan;
  graphmem::Backing backing;
  graphmem_plan_node alloc;
  uint64_t address;
  HOLDS(graphmem_pool_create(&ops, GRAPHMEM_POLICY_PACKED, 0, pool.put()) == 0);
  HOLDS(graphmem_plan_create_in(pool.get(), plan.put()) == 0);
  HOLDS(graphmem_plan_add_alloc(plan.get(), nullptr, 0, 4, nullptr, &alloc, &address) == 0);
  HOLDS(graphmem_backing_create(plan.get(), 0, backing.put()) == 0);

  HOLDS(graphmem::upload(backing.get(), nullptr, [] { return 718; }) == 718);
  HOLDS(graphmem::launch(backing.get(), nullptr, [] { return 719; }) == 719);
#ifdef __cpp_exceptions
  int caught = 0;
  try {
    graphmem::launch(backing.get(), nullptr, []() -> int { throw 7; });
  } catch (const int thrown) {
    caught = thrown;
  }
  HOLDS(caught == 7);
#endif
  int calls = 0;
  const auto write = [&] {
    *reinterpret_cast<int*>(address) = ++calls;
    return 0;
  };
  HOLDS(graphmem::launch(backing.get(), nullptr, write) == GRAPHMEM_SUCCESS);
  HOLDS(graphmem::launch(backing.get(), nullptr, write) == GRAPHMEM_ERROR_INVALID_VALUE);
  HOLDS(calls == 1);
}

int main() {
  a_handle_goes_with_its_last_owner();
  a_lambda_that_fails_launches_nothing();
  HOLDS(example::device::usage().in_chunks == 0);
}
