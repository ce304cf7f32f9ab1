// Captures a model's trace with a kernel after each alloc, launches it, and prints what that took.
// Usage: models TRACE
//
// With THROUGH_C it calls the C ABI. Without, it measures the preload library if that is loaded, and
// otherwise AMD's own allocator. Through graphmem it fails if it ever holds too much of the device.
#include <algorithm>

#include "trace.h"
#include "vendor.h"
#include "way_in.h"

constexpr int kLaunches = 5;

static size_t most_allowed(size_t peak) { return peak + peak / 10 + 300 * MiB; }

// The device memory taken since it was made. Soft HSA keeps the high-water mark. The stand-in is
// sampled after each call, which misses what a call takes and gives back.
class Meter {
 public:
  Meter() : before_(in_use()), most_(before_) {
    if (!is_stand_in()) testSet("most_bytes", 0);
  }

  void sample() { most_ = std::max<size_t>(most_, is_stand_in() ? in_use() : testCount("most_bytes")); }
  size_t now() const { return std::max(in_use(), before_) - before_; }
  size_t most() const { return most_ - before_; }

 private:
  static size_t in_use() {
    if (!is_stand_in()) return testCount("bytes");
    size_t free, total;
    OK(hipMemGetInfo(&free, &total));
    return total - free;
  }

  size_t before_, most_;
};

// The memory calls of one launch, as "creates/maps/unmaps/grants". The stand-in counts none.
static std::string run_counting(Exec exec, hipStream_t stream) {
  std::vector<std::pair<const char*, unsigned long long>> before;
  for (const char* name : {"creates", "maps", "unmaps", "grants"}) {
    if (!is_stand_in()) before.emplace_back(name, testCount(name));
  }
  run(exec, stream);
  std::string calls;
  for (const auto& [name, count] : before) calls += "/" + std::to_string(testCount(name) - count);
  return calls.empty() ? "-" : calls.substr(1);
}

static bool is_through_graphmem() {
#ifdef THROUGH_C
  return true;
#else
  return dlsym(RTLD_DEFAULT, "hipMallocAsync") != vendor_function("hipMallocAsync");
#endif
}

int main(int count, char** arguments) {
  if (count != 2) {
    std::puts("usage: models TRACE");
    return 2;
  }
  Trace trace = read_trace(arguments[1]);
  make_differs();
  const auto stream = new_stream();
  // What the runtime takes for its first graph is no allocator's.
  run(instantiate(capture(stream, [&] { enqueue(stream, Buffer{}.written(0)); })), stream);

  Meter meter;
  size_t live = 0, peak = 0;
  const Exec exec = instantiate(capture(stream, [&] {
    for (const Trace::Step step : trace.steps) {
      Buffer& buffer = trace.buffers[step.buffer];
      if (step.is_alloc) {
        OK(try_malloc(stream, buffer));
        enqueue(stream, Buffer{buffer.address, 4}.written(1));
        peak = std::max(peak, live += buffer.size);
      } else {
        OK(try_free(stream, buffer));
        live -= buffer.size;
      }
      meter.sample();
    }
  }));
  meter.sample();
  std::vector<std::string> calls;
  for (int launch = 0; launch < kLaunches; launch++) {
    calls.push_back(run_counting(exec, stream));
    meter.sample();
  }

  const auto mib = [](size_t bytes) { return (bytes + MiB / 2) / MiB; };
  std::printf("peak_mib=%zu most_mib=%zu footprint_mib=%zu first_launch=%s warm_launch=%s\n", mib(peak),
              mib(meter.most()), mib(meter.now()), calls.front().c_str(), calls.back().c_str());
  if (!is_through_graphmem()) return leave(0);
  const bool fits = meter.most() <= most_allowed(peak);
  std::printf("%s: through graphmem it may hold %zu MiB\n", fits ? "passed" : "FAILED", mib(most_allowed(peak)));
  return leave(fits ? 0 : 1);
}
