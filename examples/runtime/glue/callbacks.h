// The device layer as graphmem's callbacks. A stream is a `device::Queue*`.
#pragma once

#include <graphmem.h>

#include "device/queue.h"

namespace example::glue {

graphmem_memory_ops memory_ops();
// What graphmem_check_ops needs besides. The queues must outlive its use.
graphmem_check_rig check_rig(device::Queue& first, device::Queue& second);

}  // namespace example::glue
