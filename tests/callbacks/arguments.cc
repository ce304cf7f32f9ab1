// Bad tables, handles and values. Each is refused with its cause, and writes nothing.
#include <cstddef>

#include "harness.h"

static void both_refuse(const graphmem_memory_ops* ops, const std::string& text) {
  Stream first, second;
  const graphmem_check_rig rig = example::glue::check_rig(*first.work, *second.work);
  graphmem_pool* pool = nullptr;
  context = text;
  REFUSED(graphmem_pool_create(ops, GRAPHMEM_POLICY_PACKED, 0, &pool), 1, text);
  REFUSED(graphmem_check_ops(ops, &rig), 1, text);
  HOLDS(!pool);
}

CASE(a_null_entry_or_a_short_table_is_refused_by_name) {
  graphmem_memory_ops ops;
#define TRY_WITHOUT(name, kind, change)                  \
  ops = plain_ops;                                       \
  ops.name = nullptr;                                    \
  both_refuse(&ops, "`" #name "` of `ops` is null");     \
  ops = plain_ops;                                       \
  ops.struct_size = offsetof(graphmem_memory_ops, name); \
  both_refuse(&ops, "lacks `" #name "`");
  EACH_CALLBACK(TRY_WITHOUT)
  ops.struct_size = 0;
  both_refuse(&ops, "set it to sizeof(graphmem_memory_ops)");
  both_refuse(nullptr, "`ops` is null");
}

CASE(a_longer_table_serves_unless_it_sets_what_this_version_lacks) {
  struct {
    graphmem_memory_ops known = plain_ops;
    uint64_t later = 0;
  } ops;
  ops.known.struct_size = sizeof ops;
  new_pool(ops.known);
  ops.later = 1;
  both_refuse(&ops.known, "a field that this version does not have");
}

CASE(a_table_with_impossible_values_is_refused) {
  const auto with = [](auto graphmem_memory_ops::*field, uint64_t value) {
    graphmem_memory_ops ops = plain_ops;
    ops.*field = value;
    return ops;
  };
  graphmem_memory_ops ops;
  for (const uint64_t size : {0 * MiB, 3 * MiB, 2048 * MiB}) {
    both_refuse(&(ops = with(&graphmem_memory_ops::page_size, size)), "page size");
  }
  both_refuse(&(ops = with(&graphmem_memory_ops::largest_chunk, MiB)), "largest_chunk");
  both_refuse(&(ops = with(&graphmem_memory_ops::flags, 4)), "no flags 0x4");

  graphmem_pool* pool;
  ops = with(&graphmem_memory_ops::device_count, 0);
  REFUSED(graphmem_pool_create(&ops, 0, 0, &pool), 1, "`device_count`");
  ops = with(&graphmem_memory_ops::flags, GRAPHMEM_OPS_NO_ALIASING);
  REFUSED(graphmem_pool_create(&ops, GRAPHMEM_POLICY_EXACT_SIZE, 0, &pool), 1, "maps memory twice");
}

CASE(a_bad_rig_is_refused_by_name) {
  Stream first, second;
  const graphmem_check_rig good = example::glue::check_rig(*first.work, *second.work);
  REFUSED(graphmem_check_ops(&plain_ops, nullptr), 1, "`rig` is null");
  graphmem_check_rig rig = good;
  rig.call = nullptr;
  REFUSED(graphmem_check_ops(&plain_ops, &rig), 1, "`call` of `rig` is null");
  rig = good;
  rig.streams[1] = rig.streams[0];
  REFUSED(graphmem_check_ops(&plain_ops, &rig), 1, "are the same");
}

CASE(a_reservation_off_a_page_is_refused_and_given_back) {
  static uint64_t returned;
  graphmem_memory_ops ops = plain_ops;
  ops.reserve = [](void*, uint64_t, uint64_t* base) { return *base = 4096, 0; };
  ops.unreserve = [](void*, uint64_t base, uint64_t) { return returned = base, 0; };
  uint64_t address;
  REFUSED(Chain(new_pool(ops)).try_alloc(MiB, &address), 1, "multiple of the page size");
  HOLDS(returned == 4096);
}

// It passes for a handle of any type.
struct AnyHandle {
  void* value;

  template <class T>
  operator T*() const {
    return static_cast<T*>(value);
  }
};

CASE(null_stale_and_mistyped_handles_are_refused) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain chain(pool);
  const graphmem::Backing backing = chain.back();
  graphmem_plan *const plan = chain.plan.get(), *new_plan = nullptr;
  graphmem_backing* new_backing = nullptr;
  graphmem_plan_node node = 7;
  uint64_t value = 7;
  graphmem_address found{};
  graphmem_paused paused;
  graphmem_share* share = nullptr;
  int handle;
  const auto each = [](void*, const graphmem_holder*) {};
  const auto enqueue = [](void*) { return 0; };
#define BAD_HANDLE(call) HOLDS((call) == GRAPHMEM_ERROR_INVALID_HANDLE)

  void* const stale[] = {new_pool(plain_ops).get(), Chain(pool).plan.get(), chain.back().get()};
  for (const AnyHandle bad : {AnyHandle{nullptr}, {stale[0]}, {plan}, {backing.get()}}) {
    BAD_HANDLE(graphmem_pool_destroy(bad));
    BAD_HANDLE(graphmem_pool_get(bad, GRAPHMEM_MAPPED, &value));
    BAD_HANDLE(graphmem_pool_set(bad, GRAPHMEM_BUDGET, 1));
    BAD_HANDLE(graphmem_pool_trim(bad));
    BAD_HANDLE(graphmem_pool_check(bad));
    BAD_HANDLE(graphmem_pool_find(bad, 0, &found));
    BAD_HANDLE(graphmem_pool_free(bad, nullptr, 0));
    BAD_HANDLE(graphmem_pool_set_log(bad, GRAPHMEM_LOG_WARN, nullptr, nullptr));
    BAD_HANDLE(graphmem_plan_create_in(bad, &new_plan));
    BAD_HANDLE(graphmem_pool_malloc_eager(bad, nullptr, MiB, nullptr, &value));
    BAD_HANDLE(graphmem_pool_pause(bad, GRAPHMEM_LIVE_DATA_SAVE, &paused));
    BAD_HANDLE(graphmem_pool_resume(bad));
    BAD_HANDLE(graphmem_pool_report(bad, each, nullptr));
    BAD_HANDLE(graphmem_pool_export(bad, 0, &share, &handle));
    BAD_HANDLE(graphmem_pool_import(bad, 0, &share, &value, &value));
  }
  for (const AnyHandle bad : {AnyHandle{nullptr}, {stale[1]}, {pool.get()}, {backing.get()}}) {
    BAD_HANDLE(graphmem_plan_clone(bad, &new_plan));
    BAD_HANDLE(graphmem_plan_add_free_address(bad, nullptr, 0, 0, &node));
    BAD_HANDLE(graphmem_plan_add_child(bad, nullptr, 0, plan, &node));
    BAD_HANDLE(graphmem_plan_add_child(plan, nullptr, 0, bad, &node));
    BAD_HANDLE(graphmem_plan_set_child(bad, 0, plan));
    BAD_HANDLE(graphmem_plan_set_child(plan, 0, bad));
    BAD_HANDLE(graphmem_plan_set_uses(bad, 0, nullptr, 0));
    BAD_HANDLE(graphmem_plan_remove_edge(bad, 0, 1));
    BAD_HANDLE(graphmem_plan_remove_node(bad, 0));
    BAD_HANDLE(graphmem_backing_create(bad, 0, &new_backing));
    BAD_HANDLE(graphmem_backing_update(backing.get(), bad));
  }
  for (const AnyHandle bad : {AnyHandle{nullptr}, {stale[2]}, {pool.get()}, {plan}}) {
    BAD_HANDLE(graphmem_backing_launch(bad, nullptr, enqueue, nullptr));
    BAD_HANDLE(graphmem_backing_upload(bad, nullptr, nullptr, nullptr));
    BAD_HANDLE(graphmem_backing_update(bad, plan));
    BAD_HANDLE(graphmem_backing_destroy(bad));
  }
  HOLDS(!new_plan && !new_backing && !share && node == 7 && value == 7);
}

CASE(bad_values_are_refused_with_their_cause) {
  const graphmem::Pool pool = new_pool(plain_ops), other = new_pool(plain_ops);
  Chain chain(pool), stranger(other);
  const uint64_t address = chain.alloc(MiB);
  const graphmem::Backing backing = chain.back();
  graphmem_plan* const plan = chain.plan.get();
  graphmem_backing* new_backing;
  graphmem_plan_node node;
  const graphmem_range wrapping{address, UINT64_MAX};
  const auto log = [](void*, uint32_t, const char*) {};

  REFUSED(graphmem_pool_create(&plain_ops, 0, 0, nullptr), 1, "`pool` is null");
  REFUSED(graphmem_pool_find(pool.get(), address, nullptr), 1, "`found` is null");
  REFUSED(graphmem_pool_set_log(pool.get(), 3, log, nullptr), 1, "GRAPHMEM_LOG_");
  REFUSED(graphmem_pool_free(pool.get(), nullptr, address), 1, "not live");
  REFUSED(graphmem_backing_create(plan, 4, &new_backing), 1, "no flags 0x4");
  REFUSED(graphmem_backing_launch(backing.get(), nullptr, nullptr, nullptr), 1, "`enqueue` is null");
  REFUSED(graphmem_backing_update(backing.get(), stranger.plan.get()), 101, "another device");
  REFUSED(graphmem_plan_add_child(plan, nullptr, 0, stranger.plan.get(), &node), 101, "another device");
  REFUSED(graphmem_plan_set_child(plan, 0, plan), 1, "has no child");
  REFUSED(graphmem_plan_set_uses(plan, 0, nullptr, 0), 1, "not a work node");
  REFUSED(graphmem_plan_set_uses(plan, 0, &wrapping, 1), 1, "past the last address");
  REFUSED(graphmem_plan_add_free_address(plan, nullptr, 0, address + 512, &node), 1, "any buffer");
  uint64_t unused;
  REFUSED(chain.try_alloc(UINT64_MAX, &unused), 2, "out of memory");

  graphmem::Plan deviceless;
  OK(graphmem_plan_create(4096, GRAPHMEM_POLICY_PACKED, 4096, deviceless.put()));
  REFUSED(graphmem_backing_create(deviceless.get(), 0, &new_backing), 1, "graphmem_plan_create_in");
}
