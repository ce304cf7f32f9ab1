// What programs expect of a vendor's in-kernel heap: the eleven device allocation cases of AMD's
// HIP tests, in behaviour.
#define GRAPHMEM_HEAP_NEW
#include <thread>

#include "harness/device.h"
// After the device, which gives host threads their barrier.
#include "cases/kernels.h"

namespace {

constexpr Shape kGrid{32, 64};
constexpr Api kApis[] = {Api::kMalloc, Api::kNew};

// Runs one section on the given heap, and demands that it leaves nothing behind.
void section(const TestHeap& heap, Api api, const std::function<void(Source)>& body) {
  set_current_heap(heap.handle());
  body({heap.handle(), api});
  EXPECT(heap.clean());
}

void with_api(Api api, const std::function<void(Source)>& body) {
  section(TestHeap(16 * MiB), api, body);
}

void with_each_api(const std::function<void(Source)>& body) {
  const TestHeap heap(16 * MiB);
  for (Api api : kApis) section(heap, api, body);
}

template <class Body>
void with_each_primitive(Body body) {
  body(char{});
  body(short{});
  body(int{});
  body(float{});
  body(double{});
}

template <class T>
void expect_samples(const Buffer<T>& out) {
  const std::vector<T> values = out.read();
  for (u32 n = 0; n < values.size(); ++n) EXPECT(is_sample(values[n], n));
}

template <class T>
void in_every_thread(Source source, u32 length) {
  Buffer<T> out(kGrid.threads() * length);
  run(kGrid, per_thread<T>, source, length, out.data());
  expect_samples(out);
}

template <class T>
void in_every_block(Source source) {
  Buffer<T*> arrays(kGrid.blocks);
  Buffer<T> out(kGrid.threads());
  run(kGrid, per_block<T>, source, arrays.data(), out.data());
  expect_samples(out);
}

// The three kernels that pass one array along, for the sections to order in their several ways.
template <class T>
struct Relay {
  Source source;
  Buffer<T*> shared{1};
  Buffer<T> out{kGrid.threads()};

  void enqueue(int step, Stream& stream) {
    if (step == 0) stream.launch(kGrid, begin_kernel<T>, source, shared.data());
    if (step == 1) stream.launch(kGrid, write_kernel<T>, shared.data());
    if (step == 2) stream.launch(kGrid, end_kernel<T>, source, shared.data(), out.data());
  }

  void enqueue_all(Stream& stream) {
    for (int step = 0; step < 3; ++step) enqueue(step, stream);
  }
};

template <class T>
void across_kernels(Source source) {
  Relay<T> relay{source};
  Stream stream;
  relay.enqueue_all(stream);
  stream.wait();
  expect_samples(relay.out);
}

template <class T>
void across_streams(Source source) {
  Relay<T> relay{source};
  Stream streams[3];
  for (int step = 0; step < 3; ++step) {
    relay.enqueue(step, streams[step]);
    streams[step].wait();
  }
  expect_samples(relay.out);
}

template <class T>
void across_host_threads(Source source) {
  Relay<T> relay{source};
  Stream stream;
  for (int step = 0; step < 3; ++step) std::thread([&] { relay.enqueue(step, stream); }).join();
  stream.wait();
  expect_samples(relay.out);
}

template <class T>
void across_graph_nodes(Source source) {
  Relay<T> relay{source};
  Graph graph([&](Stream& stream) { relay.enqueue_all(stream); });
  for (int launch = 0; launch < 2; ++launch) {
    relay.out.clear();
    graph.run();
    expect_samples(relay.out);
  }
}

void graphs_of_each_primitive(Source source) {
  with_each_primitive([&](auto type) { across_graph_nodes<decltype(type)>(source); });
}

void in_one_code_object(Source source) {
  constexpr u32 kLength = 128;
  CodeObject whole("whole", source.heap);
  Buffer<int> out(kGrid.threads() * kLength);
  Stream stream;
  whole.launch(stream, kGrid, source, kLength, out.data());
  stream.wait();
  expect_samples(out);
}

void across_code_objects(Source source) {
  // Each code object has a current heap of its own, and needs no other's.
  set_current_heap({});
  CodeObject producer("producer", source.heap);
  CodeObject writer("writer", {});
  CodeObject consumer("consumer", source.heap);
  Buffer<int*> shared(1);
  Buffer<int> out(kGrid.threads());
  Stream stream;
  producer.launch(stream, kGrid, source, shared.data());
  writer.launch(stream, kGrid, shared.data());
  consumer.launch(stream, kGrid, source, shared.data(), out.data());
  stream.wait();
  expect_samples(out);
}

void in_device_functions(Source source) {
  Buffer<int> out(kGrid.threads() * kInnerLength);
  run(kGrid, through_table, source, out.data());
  expect_samples(out);
}

TEST(primitive_types) {
  with_each_api([](Source source) {
    with_each_primitive([&](auto type) {
      using T = decltype(type);
      in_every_thread<T>(source, 128);
      in_every_block<T>(source);
      across_kernels<T>(source);
      across_graph_nodes<T>(source);
      across_host_threads<T>(source);
    });
  });
}

TEST(compound_types) {
  with_each_api([](Source source) {
    in_every_thread<Record>(source, 64);
    in_every_block<Variant>(source);
    Buffer<Owner*> owners(kGrid.blocks);
    Buffer<Record> out(kGrid.threads());
    run(kGrid, per_block_owner, source, owners.data(), out.data());
    expect_samples(out);
  });
}

TEST(code_objects_and_streams) {
  with_each_api(in_one_code_object);
  with_each_api(across_code_objects);
  with_each_api([](Source source) {
    with_each_primitive([&](auto type) { across_streams<decltype(type)>(source); });
  });
}

TEST(malloc_in_a_graph) { with_api(Api::kMalloc, graphs_of_each_primitive); }

TEST(new_in_a_graph) { with_api(Api::kNew, graphs_of_each_primitive); }

TEST(device_function_pointers) { with_each_api(in_device_functions); }

TEST(virtual_functions) {
  with_each_api([](Source source) {
    Buffer<int> out(kGrid.threads() * kInnerLength);
    run(kGrid, through_virtual_calls, source, out.data());
    expect_samples(out);
  });
}

TEST(one_kernel_from_many_host_threads) {
  with_each_api([](Source source) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 5; ++i) threads.emplace_back(in_every_block<int>, source);
    for (std::thread& thread : threads) thread.join();
  });
}

TEST(malloc_across_code_objects) { with_api(Api::kMalloc, across_code_objects); }

TEST(new_across_code_objects) { with_api(Api::kNew, across_code_objects); }

TEST(device_reset_after_use) {
  with_api(Api::kMalloc, in_device_functions);
  device_reset();
  with_each_api(in_device_functions);
}

}  // namespace

int main(int argc, char** argv) { return run_tests(argc, argv); }
