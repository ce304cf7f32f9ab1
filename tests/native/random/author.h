// Writes one random graph.
#pragma once

#include "builder.h"
#ifdef __CUDACC__
#include <cublas_v2.h>

#include "../cuda_features.h"
#endif

constexpr int kDeepest = 2;

// What one thread builds with. Each level of nesting captures on streams of its own.
struct Tools {
  std::array<Lanes, kDeepest + 1> lanes;
  // Plain memory, for nodes whose work does not matter.
  Buffer spare{nullptr, 8192};
#ifdef __CUDACC__
  cublasHandle_t blas;
#endif
};

// A buffer, whose first `valid` bytes hold a pattern or a constant.
struct Written {
  Buffer buffer;
  size_t valid = 0;
  uint32_t value = 0;
  Action check = kCheck;
  int lane = 0;

  Work checked_by(Work work) const {
    work.words = (uint32_t*)buffer.address;
    work.bytes = valid;
    work.value = value;
    work.action = check;
    return work;
  }
};

// Recipes that differ only in `data` give the same nodes and edges, so one can update the other.
struct Recipe {
  uint64_t shape, data;
  bool is_captured, has_outputs, frees_inputs;
  // Whoever runs it raises its entry counter first, and its first kernels check that.
  bool is_gated;
  // It may have what CUDA cannot clone: conditional nodes, cuBLAS calls and CUDA's own buffers.
  bool may_be_fixed;
  int depth = 0;
  // How often it runs for each time that its entry counter is raised.
  uint32_t rounds = 1;
};

struct Built {
  hipGraph_t graph = nullptr;
  std::vector<Written> outputs;
  uint32_t* entry_counter = nullptr;
  Waits ends;
  uint64_t runs = 0, most_bytes = 0;
  // Memsets, copies and kernels that may be disabled with no effect on the oracle.
  Nodes optional;
  bool has_transfers = false, has_vendor_buffers = false, is_fixed = false;
};

class Author {
 public:
  // A conditional's body comes with its graph, and with the counter that its gate raises.
  Author(Tools& tools, Recipe recipe, hipGraph_t into = nullptr, uint32_t* entry_counter = nullptr)
      : tools_(tools),
        recipe_(recipe),
        shape_{recipe.shape},
        data_{recipe.data},
        built_(begin(recipe, entry_counter)),
        builder_(recipe.is_captured ? &tools.lanes[recipe.depth] : nullptr, into, entry()),
        lanes_(shape_.chance(35) ? 1 : 1 + shape_.below(kLanes)) {}

  // Checks `inputs`, which are other graphs' buffers, and goes on at random.
  void write(const std::vector<Written>& inputs) {
    for (Written input : inputs) {
      input.lane = any_lane();
      check(input);
      if (recipe_.frees_inputs) live_.push_back(input);
      else if (shape_.chance(40)) copy(allocate(input.lane), input);
    }
    allocate(0);
    const uint64_t operations = 3 + shape_.below(options.operations) / (1 + 2 * recipe_.depth);
    for (uint64_t i = 0; i < operations; i++) operate(any_lane());

    for (const Written& it : std::vector(live_)) {
      const auto is_it = [&](const Written& input) { return input.buffer.address == it.buffer.address; };
      const bool is_input = std::any_of(inputs.begin(), inputs.end(), is_it);
      if (recipe_.has_outputs && !is_input && built_.outputs.size() < 3) built_.outputs.push_back(it);
      else release(it);
    }
  }

  void write_one_buffer() {
    allocate(0);
    release(take_any(-1));
  }

  Built finish() {
    built_.ends = builder_.ends();
    built_.runs = builder_.runs;
    built_.most_bytes = builder_.most_bytes;
    built_.graph = builder_.finish();
    return built_;
  }

 private:
  static Built begin(Recipe recipe, uint32_t* entry_counter) {
    Built built;
    if (recipe.is_gated) built.entry_counter = entry_counter ? entry_counter : oracle.new_counter();
    return built;
  }

  Waits entry() const {
    if (!built_.entry_counter) return {};
    return {{built_.entry_counter, 1, 1, recipe_.rounds, true}};
  }

  int any_lane() { return shape_.below(lanes_); }

  void operate(int lane) {
    const uint64_t kind = live_.empty() ? 0 : shape_.below(100);
    if (kind < 28) allocate(lane);
    else if (kind < 54) release(take_any(shape_.chance(40) ? lane : -1));
    else if (kind < 60) rewrite(moved_to(lane, shape_.pick(live_)));
    else if (kind < 67) copy_any(lane);
    else if (kind < 74) order(any_lane(), lane);
    else if (kind < 78) builder_.put(lane, dawdling(lane));
    else if (kind < 84) add_children(lane);
    else if (kind < 90) add_optional(lane);
    else add_cuda_feature(lane);
  }

  void order(int from, int to) {
    if (options.lost_edge) builder_.pretend_order(from, to);
    else builder_.order(from, to);
  }

  size_t pick_size() {
    const size_t most = options.largest * MiB;
    switch (data_.below(5)) {
      case 0: return 4 + data_.below(4096);
      case 1: return 4 + data_.below(MiB);
      case 2: return 2 * MiB * (1 + data_.below(most / (2 * MiB)));
      case 3: return 2 * MiB - 1024 + data_.below(2048);
      default: return 4 + data_.below(most);
    }
  }

  Work dawdling(int lane) {
    Work work = builder_.next_work(lane);
    work.microseconds = data_.chance(5) ? 200 : data_.below(20);
    return work;
  }

  Written& moved_to(int lane, Written& it) {
    builder_.order(it.lane, lane);
    it.lane = lane;
    return it;
  }

  // Takes a buffer off the list of live ones, and moves it to `lane` unless that is negative.
  Written take_any(int lane) {
    const auto place = live_.begin() + shape_.below(live_.size());
    Written taken = *place;
    live_.erase(place);
    return lane < 0 ? taken : moved_to(lane, taken);
  }

  void check(const Written& it) { builder_.put(it.lane, it.checked_by(dawdling(it.lane))); }

  void fill(Written& it) {
    it.valid = it.buffer.size;
    it.value = data_.next();
    it.check = shape_.chance(15) ? kCheckConstant : kCheck;
    if (it.check == kCheckConstant) {
      builder_.set(it.lane, it.buffer, it.value);
      it.value = uint8_t(it.value) * 0x01010101u;
      built_.has_transfers = true;
      return;
    }
    Work work = it.checked_by(dawdling(it.lane));
    work.action = kWrite;
    builder_.put(it.lane, work);
  }

  void rewrite(Written& it) {
    check(it);
    fill(it);
  }

  Written& allocate(int lane) {
    Written it{builder_.allocate(lane, pick_size())};
    it.lane = lane;
    fill(it);
    return live_.emplace_back(it);
  }

  void release(const Written& it) {
    if (options.use_after_free) {
      builder_.free(it.lane, it.buffer);
      Written next{builder_.allocate(it.lane, it.buffer.size)};
      next.lane = it.lane;
      fill(next);
      check(it);
      return builder_.free(it.lane, next.buffer);
    }
    check(it);
    if (shape_.chance(15)) add_trailer(it.lane);
    builder_.free(it.lane, it.buffer);
  }

  void copy(Written& to, const Written& from) {
    check(to);
    to.valid = std::min(to.buffer.size, from.valid);
    to.value = from.value;
    to.check = from.check;
    builder_.copy(to.lane, to.buffer.address, from.buffer.address, to.valid);
    built_.has_transfers = true;
  }

  void copy_any(int lane) {
    Written &to = shape_.pick(live_), &from = shape_.pick(live_);
    if (&to != &from) copy(moved_to(lane, to), moved_to(lane, from));
  }

  Recipe inner_recipe() {
    Recipe inner{shape_.next(), data_.next(), shape_.chance(50), false, false, true, false};
    inner.depth = recipe_.depth + 1;
    return inner;
  }

  // Puts a kernel on the lane that raises the entry counter of a child or a body.
  void open_gate(int lane, uint32_t* entry_counter) {
    Work gate = dawdling(lane);
    gate.entry_counter = entry_counter;
    builder_.put(lane, gate);
  }

  // Notes that the lane now follows `done` runs of `inner`, of the `total` in each run of this graph.
  void follow_runs(int lane, const Built& inner, uint32_t done, uint32_t total) {
    for (const Wait& end : inner.ends) {
      builder_.waits(lane).push_back({end.counter, end.times * total, end.times * done, 1, false});
    }
  }

  void absorb(const Built& inner, uint32_t runs) {
    builder_.runs += runs * inner.runs;
    builder_.most_bytes += inner.most_bytes;
    built_.has_transfers |= inner.has_transfers;
  }

  // A child runs twice, or frees a buffer of its parent's, or leaves buffers to its parent.
  void add_children(int lane) {
    if (recipe_.depth == kDeepest) return;
    const uint64_t sort = shape_.below(3);
    Recipe recipe = inner_recipe();
    recipe.frees_inputs = sort == 1;
    recipe.has_outputs = sort == 2;
    Author author(tools_, recipe);
    author.write(sort == 1 ? std::vector{take_any(lane)} : std::vector<Written>{});
    const Built child = author.finish();

    const uint32_t total = sort == 0 ? 2 : 1;
    for (uint32_t run = 1; run <= total; run++) {
      open_gate(lane, child.entry_counter);
      const Tail tail = builder_.tail(lane);
      builder_.go_on_from(lane, add_child(tail.graph, tail.nodes, child.graph));
      follow_runs(lane, child, run, total);
    }
    OK(hipGraphDestroy(child.graph));
    absorb(child, total);
    for (Written output : child.outputs) {
      output.lane = lane;
      live_.push_back(output);
    }
    count("child graphs");
  }

  // A run of nodes that do nothing of note.
  void add_optional(int lane) {
#ifdef UNDER_THE_RUNTIME
    // ThreadSanitizer sees these nodes there, so graphs that run at once must not share the bytes.
    char* const spare = reinterpret_cast<char*>(oracle.new_counters(32));
    const char* const source = spare + 64;
#else
    char* const spare = static_cast<char*>(tools_.spare.address);
    const char* const source = spare + 4096;
#endif
    for (uint64_t left = 1 + shape_.below(3); left > 0; left--) {
      const uint64_t sort = shape_.below(3);
      if (sort == 0) builder_.set(lane, {spare, 64}, 1);
      else if (sort == 1) builder_.copy(lane, spare, source, 64);
      else builder_.put(lane, Work{});
      built_.optional.push_back(builder_.tail(lane).nodes[0]);
    }
  }

  void add_trailer(int lane);
  void add_cuda_feature(int lane);
#ifdef __CUDACC__
  void add_programmatic_edge(int lane);
  void add_conditional_node(int lane);
  void add_count_down(cudaGraphConditionalHandle handle);
  void add_blas_call(int lane);
  void add_vendor_buffer(int lane);
#endif

  Tools& tools_;
  const Recipe recipe_;
  Random shape_, data_;
  Built built_;
  Builder builder_;
  const int lanes_;
  std::vector<Written> live_;
};

#ifdef __CUDACC__
#include "author_cuda.h"
#else
inline void Author::add_trailer(int) {}
inline void Author::add_cuda_feature(int) {}
#endif
