// The planner alone, with no device: why two buffers do not share, and the edge that lets them.
//   cc plan.c $(pkg-config --cflags --libs graphmem)
#include <graphmem.h>
#include <stdio.h>
#include <stdlib.h>

static void check(graphmem_status status) {
  if (status == GRAPHMEM_SUCCESS) return;
  fprintf(stderr, "%s\n", graphmem_last_error());
  exit(1);
}

static int footprint_mib(const graphmem_plan* plan) {
  uint64_t bytes;
  check(graphmem_plan_get(plan, GRAPHMEM_PLAN_FOOTPRINT, &bytes));
  return (int)(bytes >> 20);
}

int main(void) {
  graphmem_plan* plan;
  check(graphmem_plan_create(2 << 20, GRAPHMEM_POLICY_PACKED, 0, &plan));

  // Two branches, each an alloc, some work and a free.
  graphmem_plan_node allocs[2], work, freed;
  for (int i = 0; i < 2; i++) {
    uint64_t address;
    check(graphmem_plan_add_alloc(plan, NULL, 0, 64 << 20, NULL, &allocs[i], &address));
    check(graphmem_plan_add_work(plan, &allocs[i], 1, &work));
    check(graphmem_plan_add_free(plan, &work, 1, allocs[i], &freed));
  }

  graphmem_sharing sharing;
  check(graphmem_plan_sharing(plan, allocs[0], allocs[1], &sharing));
  printf("%d MiB: %s\n", footprint_mib(plan), sharing.text);
  check(graphmem_plan_add_edge(plan, sharing.from, sharing.to));
  printf("%d MiB with that edge\n", footprint_mib(plan));
  check(graphmem_plan_destroy(plan));
  return 0;
}
