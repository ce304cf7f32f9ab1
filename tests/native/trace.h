// A trace of benches/traces as its allocs and frees, in the order that the command gives them.
#pragma once

#include <algorithm>
#include <fstream>
#include <tuple>

#include "harness.h"

struct Trace {
  struct Step {
    long time;
    bool is_alloc;
    size_t buffer;
  };
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

inline Trace read_trace(const char* path) {
  Trace trace;
  std::ifstream file(path);
  std::string line;
  HOLDS(std::getline(file, line));
  while (std::getline(file, line)) {
    long lower, upper;
    size_t size;
    EQUAL(std::sscanf(line.c_str(), "%*[^,],%ld,%ld,%zu", &lower, &upper, &size), 3);
    trace.steps.push_back({lower, true, trace.buffers.size()});
    trace.steps.push_back({upper, false, trace.buffers.size()});
    trace.buffers.push_back({nullptr, size});
  }
  HOLDS(!trace.buffers.empty());
  std::stable_sort(trace.steps.begin(), trace.steps.end(), [](auto a, auto b) {
    return std::tie(a.time, a.is_alloc) < std::tie(b.time, b.is_alloc);
  });
  return trace;
}
