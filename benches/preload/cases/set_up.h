// Capturing, instantiating, updating, and first launches.
#pragma once

#include "rig.h"

// One step: a capture by `body`, an update and a launch. The body returns its output, if it has one.
template <class Body>
Microseconds recapture(Body body) {
  const auto stream = new_stream();
  Buffer output;
  const auto next_graph = [&] { return capture(stream, [&] { output = body(stream); }); };
  const auto exec = instantiate(next_graph());
  const auto launch = [&] {
    OK(cudaGraphLaunch(exec, stream));
    if (output.words) check_and_free(output, stream);
    OK(cudaStreamSynchronize(stream));
  };
  launch();
  const auto step = [&] {
    const auto graph = next_graph();
    cudaGraphExecUpdateResultInfo info;
    OK(cudaGraphExecUpdate(exec, graph, &info));
    OK(cudaGraphDestroy(graph));
    launch();
  };
  // Means over many steps, so that a remap now and then counts.
  constexpr int kSteps = 100;
  return median_of(5, [&] {
    return time_of([&] { for (int i = 0; i < kSteps; i++) step(); }) / kSteps;
  });
}

inline Microseconds recapture_the_same(size_t buffers) {
  return recapture([=](cudaStream_t stream) {
    for (size_t i = 0; i < buffers; i++) check_and_free(make((1 + i % 8) * MiB, stream), stream);
    return Buffer{};
  });
}

inline Microseconds recapture_other_sizes() {
  return recapture([](cudaStream_t stream) {
    const Buffer first = make(4 + below(24 * MiB), stream), second = make(4 + below(8 * MiB), stream);
    check_and_free(first, stream);
    const Buffer output = make(4 + below(3 * MiB), stream);
    check_and_free(second, stream);
    return output;
  });
}

// A chain in which each buffer has an alloc, a kernel and a free.
inline cudaGraph_t capture_chain(size_t buffers, cudaStream_t stream) {
  return capture(stream, [&] {
    for (size_t i = 0; i < buffers; i++) OK(cudaFreeAsync(make((1 + i % 7) * MiB / 2, stream).words, stream));
  });
}

// Each round starts with no graph memory held.
inline Microseconds capture_and_instantiate(size_t buffers) {
  const auto stream = new_stream();
  return median_of(buffers < 5000 ? 15 : 3, [&] {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    const Microseconds time = time_of([&] {
      graph = capture_chain(buffers, stream);
      OK(cudaGraphInstantiate(&exec, graph));
    });
    run(exec, stream);
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphExecDestroy(exec));
    OK(cudaDeviceGraphMemTrim(0));
    return time;
  });
}

inline Microseconds warm_launch(size_t buffers) {
  const auto stream = new_stream();
  const auto exec = instantiate(capture_chain(buffers, stream));
  run(exec, stream);
  constexpr int kLaunches = 5;
  const auto launches = [&] {
    for (int i = 1; i < kLaunches; i++) OK(cudaGraphLaunch(exec, stream));
    run(exec, stream);
  };
  return median_of(21, [&] { return time_of(launches) / kLaunches; });
}

// Four streams each keep four buffers of random sizes live, and all meet after every 64 allocs.
inline Microseconds first_launch_of_branches(size_t buffers, size_t largest) {
  const cudaStream_t streams[] = {new_stream(), new_stream(), new_stream(), new_stream()};
  const auto origin = streams[0];
  const auto event = new_event();
  const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    OK(cudaEventRecord(event, earlier));
    OK(cudaStreamWaitEvent(later, event));
  };
  const auto fork = [&] { for (int i = 1; i < 4; i++) follow(streams[i], origin); };
  const auto join = [&] { for (int i = 1; i < 4; i++) follow(origin, streams[i]); };
  const auto exec = instantiate(capture(origin, [&] {
    std::vector<Buffer> live[4];
    fork();
    for (size_t n = 1; n <= buffers; n++) {
      const size_t lane = below(4);
      if (live[lane].size() == 4) {
        const auto chosen = live[lane].begin() + below(4);
        check_and_free(*chosen, streams[lane]);
        live[lane].erase(chosen);
      }
      live[lane].push_back(make(4 + below(largest), streams[lane]));
      if (n % 64 == 0) join(), fork();
    }
    for (size_t lane = 0; lane < 4; lane++) {
      for (const Buffer buffer : live[lane]) check_and_free(buffer, streams[lane]);
    }
    join();
  }));
  return time_of([&] { run(exec, origin); });
}
