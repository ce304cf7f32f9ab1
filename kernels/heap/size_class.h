// The sizes that blocks of up to a page are rounded to: every granule up to 128 bytes, then four
// steps to each doubling.
#ifndef GRAPHMEM_HEAP_SIZE_CLASS_H
#define GRAPHMEM_HEAP_SIZE_CLASS_H

#include "platform.h"

namespace graphmem {
namespace detail {

struct SizeClass {
  u32 index;
  u32 granules;
};

// The smallest class that holds `granules`, which is at least 1.
GRAPHMEM_DEVICE SizeClass size_class(u32 granules) {
  const u32 last = granules - 1;
  const u32 step_shift = highest_one(last | 4) - 2;
  const u32 steps = last >> step_shift;
  return {4 * step_shift + steps, (steps + 1) << step_shift};
}

}  // namespace detail
}  // namespace graphmem

#endif
