// Whether a launch was right to run out of memory.
#pragma once

#include <atomic>

#include "options.h"

// The bytes that live outputs may keep, over all threads. Both sums only grow, so their difference
// from before a call to after it is the most that was kept at any moment in between.
class Room {
 public:
  // On a nearly full device, what the driver may need for execs and its own buffers, and
  // placeholders for the graphs being built.
  static constexpr uint64_t kDriversShare = 384 * MiB;

  uint64_t returned() const { return returned_; }
  void keep(uint64_t bytes) { kept_ += bytes; }
  void give_back(uint64_t bytes) { returned_ += bytes; }

  // Whether `bytes` might not have fitted at some moment since `returned()` gave `before`.
  bool may_lack(uint64_t bytes, uint64_t before) const {
    const uint64_t wanted = bytes + kept_ - before;
    return (options.budget && wanted > options.budget * MiB) ||
           (options.leave && wanted + kDriversShare > options.leave * MiB);
  }

  // Live outputs must leave the driver its share, since only a launch may be refused.
  bool crowds_the_driver(uint64_t bytes) const {
    const uint64_t before = returned_;
    return options.leave && bytes + kept_ - before + kDriversShare > options.leave * MiB;
  }

 private:
  std::atomic<uint64_t> kept_{0}, returned_{0};
};
inline Room room;
