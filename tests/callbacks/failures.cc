// One program, run with callback N failing, for every N.
#include <set>

#include "harness.h"

class FailingRun {
 public:
  FailingRun(int failing, int code, uint64_t flags) : left_(failing), code_(code) {
    spy_.hook = [this](const std::string& name) { return strike(name); };
    graphmem_memory_ops ops = spy_.ops();
    ops.flags = flags;
    pool_ = new_pool(ops);
    run_program();
    pool_.reset();
    HOLDS(spy_.has_everything_back());
  }

  // The callback that failed, or "" if the program has too few.
  const std::string& struck() const { return struck_; }

 private:
  int strike(const std::string& name) {
    if (left_-- != 0) return 0;
    struck_ = name;
    context += ", which is " + name;
    return code_;
  }

  // A failure has the callback's code and name, and changes nothing. Then a retry succeeds.
  void step(const std::function<int()>& call) {
    const bool was_struck = !struck_.empty(), was_live = is_live();
    const int launches = launches_;
    if (const int status = call()) {
      HOLDS(!was_struck && status == code_);
      HOLDS(last_error_has("`" + struck_ + "`") || code_ == GRAPHMEM_ERROR_OUT_OF_MEMORY);
      HOLDS(launches_ == launches && is_live() == was_live);
      HOLDS(!was_live || holds(output_, written_));
      OK(call());
    }
    // So that each run makes the same callbacks until one fails.
    for (const Stream& stream : streams_) stream.finish();
    HOLDS(!is_live() || holds(output_, written_));
  }

  bool is_live() const { return find(pool_, output_.address).state == GRAPHMEM_ADDRESS_LIVE; }

  graphmem_range alloc(Chain& chain, uint64_t size) {
    graphmem_range buffer{0, size};
    const graphmem_plan_node expected = chain.last + 1;
    step([&] { return chain.try_alloc(size, &buffer.address); });
    HOLDS(chain.last == expected);
    return buffer;
  }

  graphmem_range scratch(Chain& chain, uint64_t size) {
    const graphmem_range buffer = alloc(chain, size);
    chain.free(buffer.address);
    return buffer;
  }

  // The graph's work writes `buffer`.
  void launch(const graphmem::Backing& backing, const Stream& stream, graphmem_range buffer) {
    const int expected = launches_ + 1;
    step([&] {
      return graphmem::launch(backing.get(), &stream.queue, [&] {
        if (const int status = strike("enqueue")) return status;
        const uint64_t value = ++launches_;
        if (buffer.address == output_.address) written_ = value;
        stream.work->push([=] { write(buffer, value); });
        return 0;
      });
    });
    HOLDS(launches_ == expected);
  }

  void run_program() {
    const auto& [first, second] = streams_;
    Chain producer(pool_), small(pool_), large(pool_), consumer(pool_), keeper(pool_);
    scratch(producer, 6 * MiB);
    output_ = alloc(producer, 4 * MiB);
    const graphmem_range little = scratch(small, 4 * MiB), much = scratch(large, 16 * MiB);
    const graphmem_range copy = alloc(consumer, 4 * MiB), kept = alloc(keeper, 6 * MiB);
    consumer.use(output_);
    consumer.free(output_.address);
    consumer.free(copy.address);
    const graphmem::Backing produce = producer.back(GRAPHMEM_BACKING_AUTO_FREE);
    const graphmem::Backing work = small.back(), consume = consumer.back();

    step([&] { return graphmem::upload(produce.get(), &first.queue, [&] { return strike("prepare"); }); });
    launch(produce, first, output_);
    launch(produce, second, output_);
    launch(work, first, little);
    step([&] { return graphmem_pool_trim(pool_.get()); });
    launch(work, second, little);
    launch(consume, second, copy);
    HOLDS(!is_live());

    // The larger graph fills the device. A pinned one wants memory of its own, and is refused that.
    device::set_capacity(16 * MiB);
    OK(graphmem_backing_update(work.get(), large.plan.get()));
    launch(work, first, much);
    launch(keeper.back(GRAPHMEM_BACKING_PINNED), second, kept);
    step([&] { return graphmem_pool_free(pool_.get(), &second.queue, kept.address); });
    device::set_capacity(1024 * MiB);

    launch(produce, first, output_);
    step([&] { return graphmem_pool_free(pool_.get(), nullptr, output_.address); });
    launch(produce, second, output_);
    step([&] { return graphmem_pool_free(pool_.get(), &first.queue, output_.address); });
    uint64_t value;
    step([&] { return graphmem_pool_set(pool_.get(), GRAPHMEM_RELEASE_THRESHOLD, 0); });
    step([&] { return graphmem_pool_get(pool_.get(), GRAPHMEM_RESERVED, &value); });
    HOLDS(value == 0 && device::usage().in_chunks == 0);
    // It is left live, for the pool's end to deal with.
    launch(produce, first, output_);
  }

  int left_;
  const int code_;
  std::string struck_;
  Spy spy_;
  Stream streams_[2];
  graphmem::Pool pool_;
  graphmem_range output_{};
  uint64_t written_ = 0;
  int launches_ = 0;
};

static void fail_each_callback(uint64_t flags) {
  std::set<std::string> failed;
  for (const int code : {kOwnCode, GRAPHMEM_ERROR_OUT_OF_MEMORY}) {
    int failing = 0;
    for (;; failing++) {
      context = "with code " + std::to_string(code) + " from callback " + std::to_string(failing);
      const std::string struck = FailingRun(failing, code, flags).struck();
      if (struck.empty()) break;
      failed.insert(struck);
    }
    std::printf("each of %d callbacks failed with %d\n", failing, code);
  }
#define HAS_FAILED(name, kind, change) HOLDS(failed.count(#name));
  EACH_CALLBACK(HAS_FAILED)
  HOLDS(failed.count("enqueue") && failed.count("prepare"));
}

CASE(a_failed_callback_leaks_nothing_and_a_retry_succeeds) { fail_each_callback(0); }
CASE(the_same_with_no_aliasing) { fail_each_callback(GRAPHMEM_OPS_NO_ALIASING); }
CASE(the_same_with_whole_transfers) { fail_each_callback(GRAPHMEM_OPS_WHOLE_TRANSFERS); }
