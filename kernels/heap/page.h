// Who owns a page, and how the summaries follow.
//
// The state is one word: a block size, and a count of claims. A page with no claims is free, and
// the size left in it means nothing. Only a free page changes size, so a claim pins the size.
//
//   slots of a size class   the class's size; a claim for each slot
//   head of a run           the run's size; one claim
//   rest of a run           size 0; one claim
//   being taken for a run   a mark (marks.h); one claim
//
// Claims are added blindly, since compare-and-swap would serve a crowd one at a time. An adder
// that finds it went past the last slot, or that the size has changed, takes its excess back. So
// the count never falls below the blocks that are live, and equals them when no call is running.
//
// The summaries only say where to look. The one thread whose update takes a page across a boundary
// toggles the bit. Toggles commute, so the bits are exact once all have landed, in any order.
// A run instead toggles all its pages once it has them, and again when it is freed. An excess claim
// on such a page toggles nothing, even if it outlasts the run, so a free need not look for one.
#ifndef GRAPHMEM_HEAP_PAGE_H
#define GRAPHMEM_HEAP_PAGE_H

#include "layout.h"
#include "size_class.h"

namespace graphmem {
namespace detail {

// Wide enough for a full page and an excess claim from every thread a device can hold.
constexpr u32 kClaimBits = 24;

struct State {
  u64 bits;

  GRAPHMEM_ANYWHERE u32 claims() const { return bits & ((1u << kClaimBits) - 1); }
  GRAPHMEM_ANYWHERE u64 granules() const { return bits >> kClaimBits; }
};

GRAPHMEM_DEVICE State make_state(u64 granules, u32 claims) {
  return {granules << kClaimBits | claims};
}

// Whether some but not all of a page's slots are claimed.
GRAPHMEM_DEVICE bool is_open(const Layout& layout, u32 granules, u32 claims) {
  return claims != 0 && static_cast<u64>(claims + 1) * granules <= layout.page_granules();
}

GRAPHMEM_DEVICE void toggle_taken(const Layout& layout, Page page) {
  const u32 number = layout.number(page);
  layout.taken_rows(page.shard)[page.row / 64].toggle(bit(page.row % 64));
  layout.taken_map()[number / 64].toggle(bit(number % 64));
}

// The two states have the same size, unless `before` is free.
GRAPHMEM_DEVICE void summarize(const Layout& layout, Page page, State before, State after) {
  const bool has_slots = after.granules() - 1 < layout.page_granules();
  if (!has_slots) return;
  const u32 granules = static_cast<u32>(after.granules());
  if (is_open(layout, granules, before.claims()) != is_open(layout, granules, after.claims())) {
    const u32 index = size_class(granules).index;
    layout.open_rows(page.shard, index)[page.row / 64].toggle(bit(page.row % 64));
  }
  if ((before.claims() == 0) != (after.claims() == 0)) toggle_taken(layout, page);
}

GRAPHMEM_DEVICE void drop_claims(const Layout& layout, Page page, u32 claims) {
  const State before{layout.state(page).subtract_release(claims)};
  summarize(layout, page, before, State{before.bits - claims});
}

// Gives the page the state `wanted` if it is free. Either way `seen` ends as the state it had.
GRAPHMEM_DEVICE bool take_if_free(const Layout& layout, Page page, State wanted, State& seen) {
  seen.bits = layout.state(page).load();
  while (seen.claims() == 0) {
    const u64 expected = seen.bits;
    seen.bits = layout.state(page).replace_acquire(expected, wanted.bits);
    if (seen.bits == expected) return true;
  }
  return false;
}

struct Claim {
  u32 slots;
  // How many were claimed already: in a page that fills in order, the first free slot.
  u32 earlier;
  // The page belongs to another size.
  bool foreign;
};

// Claims up to `wanted` slots of `granules` each. `wanted` is no more than a page holds.
GRAPHMEM_DEVICE Claim claim_slots(const Layout& layout, Page page, u32 granules, u32 wanted) {
  State seen;
  const State opened = make_state(granules, wanted);
  if (take_if_free(layout, page, opened, seen)) {
    summarize(layout, page, seen, opened);
    return {wanted, 0, false};
  }
  if (seen.granules() != granules) return {0, 0, true};

  const u32 capacity = layout.page_granules() / granules;
  if (seen.claims() >= capacity) return {0, 0, false};
  const u32 added = lesser(wanted, capacity - seen.claims());
  seen.bits = layout.state(page).add_acquire(added);
  summarize(layout, page, seen, State{seen.bits + added});

  const bool foreign = seen.granules() != granules;
  const u32 room = foreign ? 0 : capacity - lesser(seen.claims(), capacity);
  const u32 kept = lesser(added, room);
  if (kept != added) drop_claims(layout, page, added - kept);
  return {kept, seen.claims(), foreign};
}

}  // namespace detail
}  // namespace graphmem

#endif
