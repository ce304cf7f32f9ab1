// Counts a host thread's operations on a heap, and lets other calls run between any two of them.
// Include it before the heap's header.
#pragma once

#include <functional>
#include <map>
#include <utility>

struct Steps {
  unsigned loads = 0;
  unsigned updates = 0;
  // Each runs once, before the operation with that number. Its own operations are not counted.
  std::map<unsigned, std::function<void()>> interruptions;

  unsigned total() const { return loads + updates; }
};

inline thread_local Steps* watched_steps = nullptr;

inline void step(unsigned Steps::*kind) {
  Steps* steps = std::exchange(watched_steps, nullptr);
  if (steps == nullptr) return;
  if (const auto due = steps->interruptions.extract(steps->total())) due.mapped()();
  ++(steps->*kind);
  watched_steps = steps;
}

// Interruptions that `call` did not reach run after it.
inline Steps watch(const std::function<void()>& call,
                   std::map<unsigned, std::function<void()>> interruptions = {}) {
  Steps steps{0, 0, std::move(interruptions)};
  watched_steps = &steps;
  call();
  watched_steps = nullptr;
  for (const auto& late : steps.interruptions) late.second();
  return steps;
}

#define UPDATE_STEP(operation) (step(&Steps::updates), operation)
#define __atomic_load_n(...) (step(&Steps::loads), __atomic_load_n(__VA_ARGS__))
#define __atomic_fetch_add(...) UPDATE_STEP(__atomic_fetch_add(__VA_ARGS__))
#define __atomic_fetch_and(...) UPDATE_STEP(__atomic_fetch_and(__VA_ARGS__))
#define __atomic_fetch_or(...) UPDATE_STEP(__atomic_fetch_or(__VA_ARGS__))
#define __atomic_fetch_xor(...) UPDATE_STEP(__atomic_fetch_xor(__VA_ARGS__))
#define __atomic_compare_exchange_n(...) UPDATE_STEP(__atomic_compare_exchange_n(__VA_ARGS__))
#define __sync_bool_compare_and_swap(...) UPDATE_STEP(__sync_bool_compare_and_swap(__VA_ARGS__))
