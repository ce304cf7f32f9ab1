// The code that lanes run together, in waves of both widths, with a host thread for each lane.
#include "harness/ledger.h"

namespace {

using graphmem::detail::Random;

// Where the lanes of one wave meet.
class Exchange {
 public:
  explicit Exchange(u64 lanes) : lanes_(lanes) {
    pthread_barrier_init(&barrier_, nullptr, graphmem::detail::count_ones(lanes));
  }
  ~Exchange() { pthread_barrier_destroy(&barrier_); }

  bool has(u32 lane) const { return lanes_ >> lane & 1; }

  // Every lane's value. Turns alternate between two rows, so one barrier is enough.
  const u64* share(u32 lane, u64 value) {
    u64* row = values_[turns_[lane]++ % 2];
    row[lane] = value;
    pthread_barrier_wait(&barrier_);
    return row;
  }

 private:
  u64 lanes_;
  pthread_barrier_t barrier_;
  u32 turns_[64] = {};
  u64 values_[2][64] = {};
};

struct Lane {
  Exchange* exchange;
  u32 number;

  u32 lane() const { return number; }
  bool any(bool condition) const { return lanes_with(condition, true) != 0; }
  u64 matching(u64 key) const { return lanes_with(key, key); }
  void sync() const { exchange->share(number, 0); }

  u32 read(u32 value, u32 from) const {
    EXPECT(exchange->has(from));
    return static_cast<u32>(exchange->share(number, value)[from]);
  }

  u64 lanes_with(u64 value, u64 sought) const {
    const u64* values = exchange->share(number, value);
    u64 lanes = 0;
    for (u32 i = 0; i < 64; ++i) lanes |= u64{exchange->has(i) && values[i] == sought} << i;
    return lanes;
  }
};

// In odd rounds all lanes ask for the same size. Blocks live for a random few rounds.
void churn(Lane lane, Ledger ledger, u32 seed) {
  Random together(seed), alone(seed + 0x2545f491u * (lane.number + 1));
  u64* kept[4] = {};
  const auto release = [&](u64* block) {
    ledger.check_out(block);
    graphmem::detail::deallocate<true>(lane, ledger.heap, block);
  };
  for (u32 round = 0; round < 60; ++round) {
    const u64 bytes = random_size(round % 2 ? together : alone, 11);
    u64*& block = kept[alone.below(4)];
    release(block);
    block = ledger.check_in(graphmem::detail::allocate(lane, ledger.heap, bytes), bytes, round);
  }
  for (u64* block : kept) release(block);
}

// A full wave and a ragged one share a heap. Gives the number of refusals.
u64 run_waves(u32 width, u64 heap_bytes) {
  const AuditedHeap heap(heap_bytes);
  const u64 all = graphmem::detail::low_bits(width);
  Exchange waves[] = {Exchange(all), Exchange(all & 0xd00f31a6b0c2f418)};
  run_grid({1, 2 * width}, [&](Place at) {
    const Lane lane{&waves[at.thread / width], at.thread % width};
    if (lane.exchange->has(lane.number)) churn(lane, heap.ledger(), at.thread / width);
  });
  heap.expect_sound_and_empty();
  return heap.faults().refused;
}

void check_waves(u32 width) {
  EXPECT(run_waves(width, 8 * MiB - 1) == 0);
  EXPECT(run_waves(width, 128 * KiB) != 0);
}

TEST(waves_of_32_lanes_share_searches) { check_waves(32); }
TEST(waves_of_64_lanes_share_searches) { check_waves(64); }

}  // namespace

int main(int argc, char** argv) { return run_tests(argc, argv); }
