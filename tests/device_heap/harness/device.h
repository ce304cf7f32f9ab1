// The host side of a test: memory, launches, and a heap that can be inspected.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "kernel.h"
#include "suite.h"

struct Shape {
  u32 blocks;
  u32 block_size;

  constexpr u32 threads() const { return blocks * block_size; }
};

#ifdef __CUDACC__
#include "device_cuda.h"
#else
#include "device_host.h"
#endif

constexpr u64 KiB = 1024;
constexpr u64 MiB = 1024 * KiB;
constexpr u64 GiB = 1024 * MiB;
constexpr Shape kOneThread{1, 1};

template <class... Parameters, class... Arguments>
void run(Shape shape, void (*kernel)(Parameters...), Arguments... arguments) {
  Stream stream;
  stream.launch(shape, kernel, arguments...);
  stream.wait();
}

template <class T>
std::vector<T> read_array(const void* memory, u64 length) {
  std::vector<T> copy(length);
  device_read(copy.data(), memory, length * sizeof(T));
  return copy;
}

// Starts as zeros.
template <class T>
class Buffer {
 public:
  explicit Buffer(u64 length)
      : data_(static_cast<T*>(device_allocate(length * sizeof(T)))), length_(length) {
    clear();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { device_release(data_, length_ * sizeof(T)); }

  T* data() const { return data_; }
  void clear() { device_fill(data_, 0, length_ * sizeof(T)); }
  std::vector<T> read() const { return read_array<T>(data_, length_); }

 private:
  T* data_;
  u64 length_;
};

class TestHeap {
 public:
  explicit TestHeap(u64 size) : heap_{device_allocate(size), size} {
    // Only the metadata may need to be zero.
    device_fill(heap_.base, 0xa5, std::min(size, metadata_bytes() + 16 * MiB));
    device_fill(heap_.base, 0, metadata_bytes());
  }
  TestHeap(const TestHeap&) = delete;
  ~TestHeap() { device_release(heap_.base, heap_.size); }

  Heap handle() const { return heap_; }
  u64 metadata_bytes() const { return graphmem::metadata_bytes(heap_.size); }
  u64 capacity() const { return graphmem::capacity_bytes(heap_.size); }

  graphmem::HeapCounters counters() const {
    return read_array<graphmem::HeapCounters>(heap_.base, 1)[0];
  }

  u64 bytes_in_use() const {
    return graphmem::bytes_in_use(read_array<u64>(heap_.base, report_words()).data(), heap_.size);
  }

  // No claim, summary bit or slot bit is left over.
  bool empty() const {
    const std::vector<u64> words = read_array<u64>(heap_.base, metadata_bytes() / 8);
    for (u64 i = graphmem::detail::kCounterWords; i < words.size(); ++i) {
      if (i < report_words() ? graphmem::detail::State{words[i]}.claims() : words[i]) return false;
    }
    return true;
  }

  bool counted(u64 failures, u64 double_frees, u64 foreign_frees) const {
    const graphmem::HeapCounters found = counters();
    return found.failures == failures && found.double_frees == double_frees &&
           found.foreign_frees == foreign_frees;
  }

  bool clean() const { return empty() && counted(0, 0, 0); }

 private:
  u64 report_words() const { return graphmem::report_bytes(heap_.size) / 8; }

  Heap heap_;
};
