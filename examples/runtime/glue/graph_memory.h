// All that the runtime asks of graphmem. Each call is made under the API lock. One that fails
// changes nothing, and throws its status as a `hipError_t`.
#pragma once

#include <hip/hip_runtime_api.h>

#include <graphmem.hpp>

#include "device/queue.h"

namespace example::glue {

using Number = graphmem_plan_node;
using Numbers = std::vector<Number>;
using Range = graphmem_range;
using Ranges = std::vector<Range>;

uint64_t get_attribute(hipGraphMemAttributeType attribute);
void set_attribute(hipGraphMemAttributeType attribute, uint64_t value);
void trim();
// Frees an escaped buffer after the work now on `queue`. With none, its work is over already.
void free_buffer(device::Queue* queue, uint64_t address);
// False for graph memory that is not within one live buffer.
bool may_touch(Range range);

// One graph's nodes and edges, as they bear on its memory.
class Plan {
 public:
  Plan();
  Plan clone() const;
  Number add_work(const Numbers& before, const Ranges& uses);
  Number add_alloc(const Numbers& before, uint64_t size, void** address);
  Number add_free(const Numbers& before, uint64_t address);
  Number add_child(const Numbers& before, const Plan& child);
  void set_child(Number node, const Plan& child);
  void set_uses(Number node, const Ranges& uses);
  void remove_node(Number node);
  void add_edge(Number from, Number to);
  void remove_edge(Number from, Number to);
  // The buffer of an alloc or a free.
  Range buffer(Number node) const;
  graphmem_plan* get() const { return plan_.get(); }

 private:
  explicit Plan(graphmem_plan* plan) : plan_(plan) {}
  graphmem::Plan plan_;
};

// One exec's memory.
class Backing {
 public:
  Backing(const Plan& plan, bool auto_frees);
  // Calls `enqueue` once the memory is there, or not at all.
  void launch(device::Queue& queue, const std::function<void()>& enqueue);
  void upload(device::Queue& queue);
  void update(const Plan& plan);

 private:
  graphmem::Backing backing_;
};

}  // namespace example::glue
