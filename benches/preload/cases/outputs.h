// Many graphs with outputs. Each case gives the time of one launch, once all have run twice.
#pragma once

#include "rig.h"

constexpr unsigned long long kAutoFree = cudaGraphInstantiateFlagAutoFreeOnLaunch;

template <class Round>
Microseconds per_launch(size_t launches, Round round) {
  const auto finished_round = [&] {
    round();
    OK(cudaDeviceSynchronize());
  };
  finished_round();
  finished_round();
  return median_of(3, [&] { return time_of(finished_round) / launches; });
}

// Each output is freed before the next launch.
inline Microseconds outputs_in_turn(size_t count) {
  const auto stream = new_stream();
  std::vector<cudaGraphExec_t> execs;
  std::vector<Buffer> outputs(count);
  for (size_t i = 0; i < count; i++) {
    const auto body = [&] { outputs[i] = make((i + 1) * 64 * MiB, stream); };
    execs.push_back(instantiate(capture(stream, body), kAutoFree));
  }
  return per_launch(count, [&] {
    for (size_t i = 0; i < count; i++) {
      OK(cudaGraphLaunch(execs[i], stream));
      check_and_free(outputs[i], stream);
    }
  });
}

// Each graph frees the output of the one before.
inline Microseconds piecewise(size_t count) {
  const auto stream = new_stream();
  std::vector<cudaGraphExec_t> execs;
  Buffer last;
  while (execs.size() < count) {
    const auto body = [&] {
      const Buffer input = last;
      last = make(256 * MiB, stream);
      check_and_free(make(512 * MiB, stream), stream);
      if (input.words) check_and_free(input, stream);
    };
    execs.push_back(instantiate(capture(stream, body), kAutoFree));
  }
  return per_launch(count, [&] {
    for (const auto exec : execs) OK(cudaGraphLaunch(exec, stream));
    check_and_free(last, stream);
  });
}

inline Microseconds live_outputs(size_t count, size_t bytes) {
  const auto stream = new_stream();
  std::vector<cudaGraphExec_t> execs;
  std::vector<Buffer> outputs(count);
  for (Buffer& output : outputs) {
    const auto body = [&] {
      output = make(bytes, stream);
      check_and_free(make(8 * MiB, stream), stream);
    };
    execs.push_back(instantiate(capture(stream, body), kAutoFree));
  }
  const Microseconds time = per_launch(count, [&] {
    for (const auto exec : execs) OK(cudaGraphLaunch(exec, stream));
  });
  for (const Buffer& output : outputs) apply(output, true, stream);
  return time;
}

struct Server {
  size_t streams;
  // That of the largest graph. With 0, none has one.
  size_t output_bytes;
  unsigned spin_microseconds = 200;
};

// Sixteen models of six layers, launched at random on random streams. The host waits for one
// stream after every sixteenth launch.
inline Microseconds serve(Server server) {
  constexpr size_t kModels = 16;
  struct Model {
    cudaGraphExec_t exec;
    Buffer output;
    cudaEvent_t last_launch = new_event();
  };
  std::vector<cudaStream_t> streams(server.streams);
  std::generate(streams.begin(), streams.end(), new_stream);
  std::vector<Model> models(kModels);
  for (size_t i = 0; i < kModels; i++) {
    const auto stream = streams[0];
    const size_t unit = (i + 1) * 48 * MiB / kModels;
    models[i].exec = instantiate(capture(stream, [&] {
      Buffer state = make(unit, stream);
      for (int layer = 0; layer < 6; layer++) {
        const Buffer wide = make(4 * unit, stream), next = make(unit, stream);
        check_and_free(wide, stream);
        check_and_free(state, stream);
        state = next;
      }
      spin<<<1, 1, 0, stream>>>(server.spin_microseconds);
      if (server.output_bytes) models[i].output = make((i + 1) * server.output_bytes / kModels, stream);
      check_and_free(state, stream);
    }));
  }
  const size_t launches = std::max(128u, 128'000 / server.spin_microseconds);
  return per_launch(launches, [&] {
    for (size_t n = 1; n <= launches; n++) {
      const Model& model = models[below(kModels)];
      const auto stream = streams[below(streams.size())];
      OK(cudaStreamWaitEvent(stream, model.last_launch));
      OK(cudaGraphLaunch(model.exec, stream));
      if (model.output.words) check_and_free(model.output, stream);
      OK(cudaEventRecord(model.last_launch, stream));
      if (n % 16 == 0) OK(cudaStreamSynchronize(stream));
    }
  });
}
