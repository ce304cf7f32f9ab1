// Runs of pages, one operation at a time: where they lie, what they cost, and every place at which
// another call can cut in.
#define GRAPHMEM_HEAP_CHECKED
#include "harness/steps.h"
// After the steps, which it is to count.
#include "harness/device.h"

namespace {

using namespace graphmem::detail;

// A heap, and the blocks that it should hold.
class Model : public TestHeap {
 public:
  explicit Model(u64 size) : TestHeap(size), layout(handle()), page(u64{1} << layout.shift()) {}

  char* allocate(u64 bytes) { return record(graphmem::malloc(handle(), bytes), bytes); }

  // The `length` pages below `end`, if they are free.
  char* place(u32 length, u32 end) { return record(take_run(layout, length, end), length * page); }

  void release(char* block) {
    live_.erase(block);
    graphmem::free(handle(), block);
  }

  std::vector<char*> blocks() const {
    std::vector<char*> all;
    for (const auto& entry : live_) all.push_back(entry.first);
    return all;
  }

  void release_all() {
    while (!live_.empty()) release(live_.begin()->first);
  }

  // Checks every state and summary bit against the live blocks, whose sizes need no rounding.
  void expect_exact() const {
    std::vector<u64> states(layout.pages());
    for (const auto& [block, bytes] : live_) {
      const u64 head = layout.offset(block) / page;
      states[head] = make_state(bytes / 16, State{states[head]}.claims() + 1).bits;
      for (u64 i = 1; i < bytes / page; ++i) states[head + i] = 1;
    }
    for (u32 number = 0; number < layout.pages(); ++number) {
      const Page at = layout.page(number);
      const State found{layout.state(at).load()};
      const bool taken = states[number] != 0;
      EXPECT(taken ? found.bits == states[number] : found.claims() == 0);
      EXPECT((layout.taken_map()[number / 64].load() >> number % 64 & 1) == taken);
      EXPECT((layout.taken_rows(at.shard)[at.row / 64].load() >> at.row % 64 & 1) == taken);
    }
    EXPECT(counters().double_frees == 0 && counters().foreign_frees == 0);
  }

  const Layout layout;
  const u64 page;

 private:
  char* record(void* given, u64 bytes) {
    char* block = static_cast<char*>(given);
    if (block == nullptr) return nullptr;
    EXPECT(well_placed(handle(), block, bytes));
    for (const auto& [other, length] : live_) {
      EXPECT(other + length <= block || block + bytes <= other);
    }
    live_[block] = bytes;
    return block;
  }

  std::map<char*, u64> live_;
};

// Each page size, and from one shard to several strips' width.
constexpr u64 kSizes[] = {64 * KiB, MiB,       3 * MiB,   7 * MiB,   15 * MiB,
                          31 * MiB, 272 * MiB, 512 * MiB, 520 * MiB, 1100 * MiB};

// Any size that a free page may be left with.
void leave_sizes(const Layout& layout, Random& random) {
  for (u32 i = random.below(2) * random.below(layout.pages()); i != 0; --i) {
    Word& state = layout.state(layout.page(random.below(layout.pages())));
    const State seen{state.load()};
    if (seen.claims() == 0) state.toggle(seen.bits ^ make_state(1u << random.below(24), 0).bits);
  }
}

// Released headers leave and expect the same states, so each can free what the other allocated.
TEST(a_run_leaves_the_documented_states_wherever_it_lies) {
  Random random(1);
  for (u64 size : kSizes) {
    Model heap(size);
    const u32 pages = heap.layout.pages();
    const auto near_an_edge = [&] {
      const u32 units[] = {1, 64, heap.layout.shards(), 64 * heap.layout.shards()};
      const u32 unit = units[random.below(4)];
      return std::clamp(random.below(pages / unit + 2) * unit + random.below(3), 1u, pages + 1) - 1;
    };
    for (u32 round = 0; round < 300; ++round) {
      const u32 head = near_an_edge(), end = round % 2 ? near_an_edge() : head + 2 + round % 70;
      if (head + 2 > end || end > pages) continue;
      leave_sizes(heap.layout, random);
      if (head >= 2) EXPECT(heap.place(2, head) != nullptr);
      if (end + 2 <= pages) EXPECT(heap.place(2, end + 2) != nullptr);
      if (head >= 2) EXPECT(heap.place(end - head + 1, end) == nullptr);
      EXPECT(heap.place(end - head, end) == heap.layout.address(head));
      heap.expect_exact();
      heap.release_all();
      heap.expect_exact();
    }
    EXPECT(heap.clean());
  }
}

TEST(a_search_finds_the_highest_hole_that_fits) {
  Random random(2);
  for (u64 size : kSizes) {
    Model heap(size);
    const u32 pages = heap.layout.pages();
    std::vector<char*> owners(pages);
    for (u32 round = 0; round < 1000; ++round) {
      if (char* block = owners[random.below(pages)]; block != nullptr && random.below(2)) {
        heap.release(block);
        std::replace(owners.begin(), owners.end(), block, static_cast<char*>(nullptr));
      }
      const u32 length = 2 + random.below(pages >> random.below(6));
      u32 head = pages, free = 0;
      while (head != 0 && free < length) free = owners[--head] == nullptr ? free + 1 : 0;
      char* block = heap.allocate(length * heap.page);
      EXPECT(block == (free == length ? heap.layout.address(head) : nullptr));
      if (block != nullptr) std::fill_n(owners.begin() + head, length, block);
    }
    heap.expect_exact();
  }
}

using Call = std::function<void(Model&)>;

// Fills the heap but for one hole, which crosses words of the taken map, rows and shards. Then runs
// `second` before each operation of `first` in turn.
void interleave(const std::function<void(u32 length, u32 end, Call& first, Call& second)>& choose) {
  struct Hole {
    u64 heap_bytes;
    u32 head;
    u32 end;
  };
  for (Hole hole : {Hole{MiB, 59, 70}, Hole{3 * MiB, 180, 200}, Hole{520 * MiB, 60, 270}}) {
    Model heap(hole.heap_bytes);
    heap.place(hole.head, hole.head);
    heap.place(heap.layout.pages() - hole.end, heap.layout.pages());
    Call first, second;
    choose(hole.end - hole.head, hole.end, first, second);
    for (u32 at = 0, steps = 1; at < steps; ++at) {
      const auto before = heap.blocks();
      steps = watch([&] { first(heap); }, {{at, [&] { second(heap); }}}).total();
      heap.expect_exact();
      for (char* block : heap.blocks()) {
        if (std::count(before.begin(), before.end(), block) == 0) heap.release(block);
      }
    }
    heap.release_all();
    EXPECT(heap.empty());
  }
}

// What may compete for a hole of `length` pages below `end`.
constexpr u32 kRivals = 7;

Call rival(u32 kind, u32 length, u32 end) {
  return [=](Model& heap) {
    if (kind == 0) heap.allocate(16);
    if (kind == 1) heap.release(heap.allocate(heap.page / 2));
    if (kind == 2) heap.allocate(length * heap.page);
    if (kind == 3) heap.release(heap.allocate(length * heap.page));
    if (kind == 4) heap.place(length - 1, end - 1);
    if (kind == 5) heap.place(2, end - length / 3);
    if (kind == 6) heap.release(heap.place(length / 2, end - 2));
  };
}

TEST(a_rival_may_act_at_any_step_of_a_run) {
  for (u32 kind = 0; kind < 2 * kRivals; ++kind) {
    interleave([&](u32 length, u32 end, Call& first, Call& second) {
      first = rival(kind < kRivals ? 2 : 3, length, end);
      second = rival(kind % kRivals, length, end);
    });
  }
}

TEST(a_run_may_act_at_any_step_of_a_rival) {
  for (u32 kind = 0; kind < 2 * kRivals; ++kind) {
    interleave([&](u32 length, u32 end, Call& first, Call& second) {
      first = rival(kind % kRivals, length, end);
      second = rival(kind < kRivals ? 2 : 3, length, end);
    });
  }
}

// A claim is added to a page that was open when it was read. By then a run has the page, as its
// head or not, and the run is freed before or after the claim is taken back.
TEST(an_excess_claim_may_outlast_a_run) {
  for (u32 below : {0, 4}) {
    for (u32 taken_at = 0; taken_at < 20; ++taken_at) {
      for (u32 freed_at = taken_at + 1; freed_at < taken_at + 5; ++freed_at) {
        Model heap(MiB);
        char* filler = heap.place(4, 4);
        char* slot = heap.allocate(16);
        heap.release(filler);
        char* run = nullptr;
        const auto take = [&] {
          heap.release(slot);
          run = heap.place(8 + below, 12);
        };
        const auto give_back = [&] { heap.release(run); };
        watch([&] { heap.allocate(16); }, {{taken_at, take}, {freed_at, give_back}});
        heap.expect_exact();
        heap.release_all();
        EXPECT(heap.clean());
      }
    }
  }
}

// Each cell is offered, read and unmarked, and each page is freed. All else is for each word.
TEST(a_long_run_takes_few_operations_for_each_page) {
  for (u64 size : {16 * MiB, 256 * MiB, GiB, 8 * GiB}) {
    Model heap(size);
    for (u32 length : {heap.layout.pages() / 4, heap.layout.pages()}) {
      heap.release(heap.allocate(length * heap.page));
      char* block = nullptr;
      const Steps in = watch([&] { block = heap.allocate(length * heap.page); });
      const Steps out = watch([&] { heap.release(block); });
      const u32 cells = kPairs ? length / 2 + 2 * heap.layout.shards() : length;
      const u32 words = length / 32 + 4 * heap.layout.shards() + 8;
      EXPECT(block != nullptr);
      EXPECT(in.updates <= 2 * cells + words && in.loads <= cells + words + 8 * kStripCells);
      EXPECT(out.updates <= length + words && out.loads == 1);
    }
  }
}

}  // namespace

int main(int argc, char** argv) { return run_tests(argc, argv); }
