// The tester's options, its random numbers, and its count of what it did.
#pragma once

#include <mutex>

#include "../harness.h"

struct Options {
  long seed = 1;
  long threads = 1;
  // Each thread stops at whichever comes first.
  long steps = 400;
  long seconds = 600;
  // The most operations in a graph, and the largest buffer in MiB.
  long operations = 40;
  long largest = 12;
  // In MiB, or 0 for no limit: the pool's budget, and how much of the device is left free.
  long budget = 0;
  long leave = 0;
  // Each plants a fault in the program itself, which the oracle must report.
  long use_after_free = 0;
  long lost_edge = 0;
};
inline Options options;

inline bool read_options(int count, char** arguments) {
  const std::map<std::string, long*> all = {
      {"seed", &options.seed},       {"threads", &options.threads},
      {"steps", &options.steps},     {"seconds", &options.seconds},
      {"largest", &options.largest}, {"operations", &options.operations},
      {"budget", &options.budget},   {"use_after_free", &options.use_after_free},
      {"leave", &options.leave},     {"lost_edge", &options.lost_edge},
  };
  for (int i = 1; i < count; i++) {
    const std::string argument = arguments[i];
    const size_t equals = argument.find('=');
    const auto found = all.find(argument.substr(0, equals));
    char* end = nullptr;
    if (found != all.end() && equals != std::string::npos && equals + 1 < argument.size()) {
      *found->second = std::strtol(argument.c_str() + equals + 1, &end, 10);
    }
    if (!end || *end || *found->second < 0) {
      std::printf("%s is not NAME=NUMBER; the names are in random/options.h\n", arguments[i]);
      return false;
    }
  }
  const bool is_usable = options.threads > 0 && options.operations > 0 && options.largest >= 2;
  if (!is_usable) std::puts("threads and operations must be at least 1, and largest at least 2");
  return is_usable;
}

// SplitMix64, which gives the same program for a seed with every standard library.
struct Random {
  uint64_t state;

  uint64_t next() {
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  uint64_t below(uint64_t limit) { return next() % limit; }
  bool chance(unsigned percent) { return below(100) < percent; }
  template <class List>
  auto& pick(List& list) {
    return list[below(std::size(list))];
  }
};

inline std::mutex counts_lock;
inline std::map<std::string, long> counts;

inline void count(const char* what) {
  const std::lock_guard<std::mutex> held(counts_lock);
  counts[what]++;
}
