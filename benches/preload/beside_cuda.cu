// What servers run, in CUDA's own calls, with the preload library and without, as a Markdown table.
//
// Usage: beside_cuda LIBRARY [TEXT]    runs each case whose name has TEXT, in processes of its own
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <string>

#include "cases/outputs.h"
#include "cases/set_up.h"

struct Case {
  std::string name;
  std::function<Microseconds()> measure;
};

const Case cases[] = {
    {"16 graphs with outputs of 64 to 1,024 MiB, freed in turn", [] { return outputs_in_turn(16); }},
    {"33 graphs that each free the last one's output", [] { return piecewise(33); }},
    {"400 graphs with live outputs of 4 KiB", [] { return live_outputs(400, 4 * KiB); }},
    {"Serving on one stream, with outputs", [] { return serve({1, 32 * MiB}); }},
    {"Serving on four streams", [] { return serve({4, 0}); }},
    {"Serving on four streams, with outputs", [] { return serve({4, 32 * MiB}); }},
    {"Serving on four streams, graphs of 2 ms", [] { return serve({4, 0, 2000}); }},
    {"Capture, update and launch: the same 32 buffers", [] { return recapture_the_same(32); }},
    {"Capture, update and launch: three of other sizes", recapture_other_sizes},
    {"Capture and instantiate: 1 buffer", [] { return capture_and_instantiate(1); }},
    {"Capture and instantiate: 100 buffers", [] { return capture_and_instantiate(100); }},
    {"Capture and instantiate: 1,000 buffers", [] { return capture_and_instantiate(1000); }},
    {"Capture and instantiate: 10,000 buffers", [] { return capture_and_instantiate(10'000); }},
    {"Warm launch: 1 buffer", [] { return warm_launch(1); }},
    {"Warm launch: 1,000 buffers", [] { return warm_launch(1000); }},
    {"First launch: 10,000 buffers of up to 16 MiB on four streams",
     [] { return first_launch_of_branches(10'000, 16 * MiB); }},
    {"First launch: 10,000 buffers of up to 64 MiB on four streams",
     [] { return first_launch_of_branches(10'000, 64 * MiB); }},
};

struct Figures {
  Microseconds time;
  uint64_t most_reserved_bytes;
};

Figures measure(const Case& chosen) {
  // The first use of the device, the kernels and the library is not what is measured.
  const auto stream = new_stream();
  const auto exec = instantiate(capture(stream, [&] { check_and_free(make(4, stream), stream); }));
  run(exec, stream);
  OK(cudaGraphExecDestroy(exec));
  OK(cudaDeviceGraphMemTrim(0));
  Figures figures{0, 0};
  OK(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &figures.most_reserved_bytes));

  figures.time = chosen.measure();
  OK(cudaDeviceSynchronize());
  OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &figures.most_reserved_bytes));
  unsigned wrong;
  OK(cudaMemcpyFromSymbol(&wrong, wrong_words, sizeof wrong));
  OK(wrong);
  return figures;
}

// Runs this program again on one case, which writes its figures to standard output.
Figures measure_apart(size_t index, const char* library) {
  int ends[2];
  OK(pipe(ends));
  posix_spawn_file_actions_t actions;
  OK(posix_spawn_file_actions_init(&actions));
  OK(posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO));
  OK(setenv("LD_PRELOAD", library, true));
  std::string self = "/proc/self/exe", flag = "--case", number = std::to_string(index);
  char* const arguments[] = {self.data(), flag.data(), number.data(), nullptr};
  pid_t child;
  OK(posix_spawn(&child, self.c_str(), &actions, nullptr, arguments, environ));
  close(ends[1]);
  Figures figures;
  const bool has_failed = read(ends[0], &figures, sizeof figures) != sizeof figures;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  OK(has_failed);
  return figures;
}

int main(int count, char** arguments) {
  if (count == 3 && arguments[1] == std::string("--case")) {
    const Figures figures = measure(cases[std::stoul(arguments[2])]);
    return std::fwrite(&figures, sizeof figures, 1, stdout) != 1;
  }
  if (count < 2 || access(arguments[1], R_OK) != 0) {
    std::fputs("usage: beside_cuda PATH/libgraphmem_preload.so [TEXT]\n", stderr);
    return 2;
  }
  std::puts("| Case | graphmem, us | CUDA, us | Ratio | graphmem, MiB | CUDA, MiB |");
  std::puts("|---|--:|--:|--:|--:|--:|");
  for (size_t index = 0; index < std::size(cases); index++) {
    if (count > 2 && cases[index].name.find(arguments[2]) == std::string::npos) continue;
    const Figures ours = measure_apart(index, arguments[1]), theirs = measure_apart(index, "");
    std::printf("| %s | %.1f | %.1f | %.2f | %zu | %zu |\n", cases[index].name.c_str(), ours.time, theirs.time,
                ours.time / theirs.time, ours.most_reserved_bytes / MiB, theirs.most_reserved_bytes / MiB);
    std::fflush(stdout);
  }
}
