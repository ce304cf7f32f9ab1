// What a pool's plans and backings do that the example runtime has no call for.
#include "harness.h"

static uint64_t figure(const graphmem::Plan& plan, uint32_t key) {
  uint64_t value;
  OK(graphmem_plan_get(plan.get(), key, &value));
  return value;
}

CASE(an_address_is_foreign_reserved_or_live) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain chain(pool);
  const uint64_t output = chain.alloc(3000), scratch = chain.alloc(MiB);
  chain.free(scratch);
  const auto is = [&](uint64_t address, uint32_t state, uint64_t start, uint64_t size) {
    const graphmem_address found = find(pool, address);
    return found.state == state && found.start == start && found.size == size;
  };
  HOLDS(is(0, GRAPHMEM_ADDRESS_FOREIGN, 0, 0) && is(UINT64_MAX, GRAPHMEM_ADDRESS_FOREIGN, 0, 0));
  HOLDS(is(scratch, GRAPHMEM_ADDRESS_NOT_LIVE, 0, 0));
  const graphmem::Backing backing = chain.back();
  chain.plan.reset();
  HOLDS(is(output + 2999, GRAPHMEM_ADDRESS_NOT_LIVE, output, 3000));
  OK(launch_nothing(backing, nullptr));
  HOLDS(is(output + 2999, GRAPHMEM_ADDRESS_LIVE, output, 3000));
  HOLDS(is(output + 3000, GRAPHMEM_ADDRESS_NOT_LIVE, 0, 0));
  OK(graphmem_pool_free(pool.get(), nullptr, output));
  HOLDS(is(output, GRAPHMEM_ADDRESS_NOT_LIVE, output, 3000));
}

CASE(a_childs_output_can_be_named_while_only_the_parents_backing_is_left) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain child(pool), parent(pool), consumer(pool);
  const uint64_t output = child.alloc(MiB);
  OK(graphmem_plan_add_child(parent.plan.get(), nullptr, 0, child.plan.get(), &parent.last));
  const graphmem::Backing backing = parent.back();
  child.plan.reset();
  parent.plan.reset();
  consumer.free(output);
  OK(launch_nothing(backing, nullptr));
  OK(launch_nothing(consumer.back(), nullptr));
}

CASE(a_plans_figures_count_its_children_and_follow_its_changes) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain parent(pool), child(pool);
  parent.free(parent.alloc(4 * MiB));
  child.free(child.alloc(8 * MiB));
  graphmem_plan_node node;
  OK(graphmem_plan_add_child(parent.plan.get(), &parent.last, 1, child.plan.get(), &node));
  HOLDS(figure(parent.plan, GRAPHMEM_PLAN_FOOTPRINT) == 8 * MiB);
  OK(graphmem_plan_remove_edge(parent.plan.get(), parent.last, node));
  HOLDS(figure(parent.plan, GRAPHMEM_PLAN_FOOTPRINT) == 12 * MiB);
  child.free(child.alloc(10 * MiB));
  OK(graphmem_plan_set_child(parent.plan.get(), node, child.plan.get()));
  HOLDS(figure(parent.plan, GRAPHMEM_PLAN_PEAK) == 14 * MiB);
  OK(graphmem_plan_remove_node(parent.plan.get(), node));
  HOLDS(figure(parent.plan, GRAPHMEM_PLAN_FOOTPRINT) == 4 * MiB);
}

CASE(a_use_must_lie_within_its_buffers_life) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain late(pool), producer(pool), reader(pool);
  const graphmem_range scratch{late.alloc(MiB), MiB}, output{producer.alloc(MiB), MiB};
  late.free(scratch.address);
  late.use(scratch);
  graphmem::Backing backing;
  REFUSED(graphmem_backing_create(late.plan.get(), 0, backing.put()), 1, "may run after");
  OK(graphmem_plan_set_uses(late.plan.get(), late.last, nullptr, 0));
  late.back();

  reader.use(output);
  REFUSED(launch_nothing(reader.back(), nullptr), 1, "not live");
  OK(launch_nothing(producer.back(), nullptr));
  OK(launch_nothing(reader.back(), nullptr));
}

CASE(a_free_whose_edge_comes_later_is_still_its_allocs) {
  graphmem_memory_ops ops = plain_ops;
  ops.flags = GRAPHMEM_OPS_NO_ALIASING;
  Chain chain(new_pool(ops));
  graphmem_plan* const plan = chain.plan.get();
  for (int i = 0; i < 20; i++) {
    const uint64_t address = chain.alloc(8 * MiB);
    const graphmem_plan_node alloc = chain.last;
    OK(graphmem_plan_add_free_address(plan, nullptr, 0, address, &chain.last));
    graphmem_buffer buffer;
    OK(graphmem_plan_buffer(plan, alloc, &buffer));
    HOLDS(buffer.free == chain.last);
    HOLDS(graphmem_plan_remove_node(plan, alloc) == 1);
    OK(graphmem_plan_add_edge(plan, alloc, chain.last));
  }
  HOLDS(figure(chain.plan, GRAPHMEM_PLAN_FOOTPRINT) == 8 * MiB);
}

CASE(peers_and_the_largest_chunk_reach_the_callbacks) {
  static std::vector<uint32_t> granted;
  graphmem_memory_ops ops = plain_ops;
  ops.device = 1;
  ops.device_count = 3;
  ops.largest_chunk = 4 * MiB;
  ops.create = [](void*, uint64_t size, void** chunk) {
    return size > 4 * MiB ? kOwnCode : device::create(size, chunk);
  };
  ops.set_access = [](void*, uint64_t address, uint64_t size, const uint32_t* peers, size_t count) {
    granted.assign(peers, peers + count);
    return device::grant(address, size);
  };
  Chain chain(new_pool(ops));
  uint32_t peers[] = {1, 3};
  const graphmem_buffer_options options{sizeof options, 0, nullptr, peers, 2};
  uint64_t address;
  const auto add = [&] {
    return graphmem_plan_add_alloc(chain.plan.get(), nullptr, 0, 10 * MiB, &options, &chain.last, &address);
  };
  REFUSED(add(), 101, "no device 3");
  peers[1] = 2;
  OK(add());
  OK(launch_nothing(chain.back(), nullptr));
  HOLDS(granted == std::vector<uint32_t>{2});
}

CASE(a_pinned_backing_keeps_its_memory_through_a_trim) {
  const graphmem::Pool pool = new_pool(plain_ops);
  Chain chain(pool);
  chain.free(chain.alloc(4 * MiB));
  graphmem::Backing backing = chain.back(GRAPHMEM_BACKING_PINNED);
  OK(graphmem_backing_upload(backing.get(), nullptr, nullptr, nullptr));
  OK(graphmem_pool_trim(pool.get()));
  HOLDS(counter(pool, GRAPHMEM_RESERVED) == 4 * MiB);
  backing.reset();
  OK(graphmem_pool_trim(pool.get()));
  HOLDS(counter(pool, GRAPHMEM_RESERVED) == 0);
}

CASE(a_plan_with_no_device_can_be_cloned_and_edited) {
  graphmem::Plan plan, clone;
  OK(graphmem_plan_create(2 * MiB, GRAPHMEM_POLICY_UNALIASED, 2 * MiB, plan.put()));
  graphmem_plan_node alloc, free, next;
  uint64_t first, second;
  OK(graphmem_plan_add_alloc(plan.get(), nullptr, 0, 4 * MiB, nullptr, &alloc, &first));
  OK(graphmem_plan_add_free_address(plan.get(), &alloc, 1, first, &free));
  OK(graphmem_plan_add_alloc(plan.get(), &free, 1, 4 * MiB, nullptr, &next, &second));
  HOLDS(first == second);
  OK(graphmem_plan_clone(plan.get(), clone.put()));
  OK(graphmem_plan_remove_edge(clone.get(), free, next));
  HOLDS(graphmem_plan_get(clone.get(), GRAPHMEM_PLAN_FOOTPRINT, &first) == 1);
  OK(graphmem_plan_remove_node(clone.get(), next));
  HOLDS(figure(clone, GRAPHMEM_PLAN_FOOTPRINT) == figure(plan, GRAPHMEM_PLAN_FOOTPRINT));
}
