#include "glue/graph_memory.h"

#include <cstdio>

#include "device/settings.h"
#include "glue/callbacks.h"

namespace example::glue {

// Made at the first graph, and kept until the process ends.
static graphmem_pool* the_pool = nullptr;
static bool is_verbose = false;

static void print(void*, uint32_t, const char* text) { std::fprintf(stderr, "%s\n", text); }

static void check(graphmem_status status) {
  if (status == GRAPHMEM_SUCCESS) return;
  if (is_verbose) print(nullptr, 0, graphmem_last_error());
  throw hipError_t(status);
}

static graphmem_pool* pool() {
  if (the_pool) return the_pool;
  const graphmem_memory_ops ops = memory_ops();
  is_verbose = setting("GRAPHMEM_LOG", {"warn", "debug"}) == "debug";
  const bool is_lenient = setting("GRAPHMEM_FREES", {"strict", "lenient"}) == "lenient";
  const uint64_t flags = is_lenient ? GRAPHMEM_ALLOCATOR_LENIENT_FREES : 0;
  const uint32_t level = is_verbose ? GRAPHMEM_LOG_DEBUG : GRAPHMEM_LOG_WARN;
  graphmem::Pool made;
  check(graphmem_pool_create(&ops, GRAPHMEM_POLICY_PACKED, flags, made.put()));
  check(graphmem_pool_set(made.get(), GRAPHMEM_BUDGET, limit_setting("GRAPHMEM_BUDGET")));
  check(graphmem_pool_set_log(made.get(), level, print, nullptr));
  return the_pool = made.release();
}

static uint32_t key_of(hipGraphMemAttributeType attribute) {
  switch (attribute) {
    case hipGraphMemAttrUsedMemCurrent: return GRAPHMEM_MAPPED;
    case hipGraphMemAttrUsedMemHigh: return GRAPHMEM_PEAK_IN_USE;
    case hipGraphMemAttrReservedMemCurrent: return GRAPHMEM_RESERVED;
    case hipGraphMemAttrReservedMemHigh: return GRAPHMEM_PEAK_RESERVED;
  }
  throw hipErrorInvalidValue;
}

uint64_t get_attribute(hipGraphMemAttributeType attribute) {
  uint64_t value;
  check(graphmem_pool_get(pool(), key_of(attribute), &value));
  return value;
}

void set_attribute(hipGraphMemAttributeType attribute, uint64_t value) {
  check(graphmem_pool_set(pool(), key_of(attribute), value));
}

void trim() {
  if (the_pool) check(graphmem_pool_trim(the_pool));
}

void free_buffer(device::Queue* queue, uint64_t address) {
  const graphmem_queue on{queue, queue ? queue->id() : 0};
  check(graphmem_pool_free(pool(), queue ? &on : nullptr, address));
}

bool may_touch(Range range) {
  if (!the_pool) return true;
  graphmem_address found;
  check(graphmem_pool_find(the_pool, range.address, &found));
  if (found.state != GRAPHMEM_ADDRESS_LIVE) return found.state == GRAPHMEM_ADDRESS_FOREIGN;
  return range.size <= found.start + found.size - range.address;
}

Plan::Plan() { check(graphmem_plan_create_in(pool(), plan_.put())); }

Plan Plan::clone() const {
  graphmem_plan* copy;
  check(graphmem_plan_clone(get(), &copy));
  return Plan(copy);
}

Number Plan::add_work(const Numbers& before, const Ranges& uses) {
  Number node;
  check(graphmem_plan_add_work(get(), before.data(), before.size(), &node));
  const graphmem_status status = graphmem_plan_set_uses(get(), node, uses.data(), uses.size());
  if (status != GRAPHMEM_SUCCESS) remove_node(node);
  check(status);
  return node;
}

Number Plan::add_alloc(const Numbers& before, uint64_t size, void** address) {
  Number node;
  uint64_t start;
  check(graphmem_plan_add_alloc(get(), before.data(), before.size(), size, nullptr, &node, &start));
  *address = reinterpret_cast<void*>(start);
  return node;
}

Number Plan::add_free(const Numbers& before, uint64_t address) {
  Number node;
  check(graphmem_plan_add_free_address(get(), before.data(), before.size(), address, &node));
  return node;
}

Number Plan::add_child(const Numbers& before, const Plan& child) {
  Number node;
  check(graphmem_plan_add_child(get(), before.data(), before.size(), child.get(), &node));
  return node;
}

void Plan::set_child(Number node, const Plan& child) {
  check(graphmem_plan_set_child(get(), node, child.get()));
}

void Plan::set_uses(Number node, const Ranges& uses) {
  check(graphmem_plan_set_uses(get(), node, uses.data(), uses.size()));
}

void Plan::remove_node(Number node) { check(graphmem_plan_remove_node(get(), node)); }
void Plan::add_edge(Number from, Number to) { check(graphmem_plan_add_edge(get(), from, to)); }

void Plan::remove_edge(Number from, Number to) {
  check(graphmem_plan_remove_edge(get(), from, to));
}

Range Plan::buffer(Number node) const {
  graphmem_buffer buffer;
  check(graphmem_plan_buffer(get(), node, &buffer));
  return {buffer.address, buffer.size};
}

Backing::Backing(const Plan& plan, bool auto_frees) {
  const uint64_t flags = auto_frees ? GRAPHMEM_BACKING_AUTO_FREE : 0;
  check(graphmem_backing_create(plan.get(), flags, backing_.put()));
}

void Backing::launch(device::Queue& queue, const std::function<void()>& enqueue) {
  const graphmem_queue on{&queue, queue.id()};
  check(graphmem::launch(backing_.get(), &on, [&] {
    enqueue();
    return GRAPHMEM_SUCCESS;
  }));
}

void Backing::upload(device::Queue& queue) {
  const graphmem_queue on{&queue, queue.id()};
  check(graphmem_backing_upload(backing_.get(), &on, nullptr, nullptr));
}

void Backing::update(const Plan& plan) {
  check(graphmem_backing_update(backing_.get(), plan.get()));
}

}  // namespace example::glue
