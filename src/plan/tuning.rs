//! The planner's tuning constants, each with its reason.
//!
//! Whatever their values, a layout is sound. They trade memory, mappings and planning time against
//! one another. `docs/planner.md` lists the heuristics that use them, and where each is tested.

// Addresses: choosing a regime.

/// After this many allocs in series, a graph is taken to go on as a chain. A short branch, such as
/// one expert of a layer, has fewer, so it does not pass for one.
pub(super) const LONG_SERIES: u32 = 16;

/// A branching graph is crowded after this many detours: allocs that took new addresses by choice.
/// Its exact layout can need tens of mappings for each, which soon costs more than it saves.
pub(super) const CROWDED_DETOURS: u64 = 2048;

// Addresses: streams.

/// A graph with more streams than this gets no lanes. An alloc's time grows with their number.
pub(super) const MOST_STREAMS: usize = 32;

/// Buffers that have been passed from stream to stream this often are an item in a pipeline. A
/// shorter pipeline keeps its streams busy, so a lane for each of those serves it better.
pub(super) const PIPELINE_HANDOVERS: u32 = 3;

/// Allocs outside long series before streams get lanes. A graph with fewer is cheap to lay out
/// exactly, and would pay for a reservation and a partly used page in each lane.
pub(super) const WARM_UP: u64 = 32;

/// That grows by this factor whenever lanes are given up, since each move costs mappings.
pub(super) const WARM_UP_GROWTH: u64 = 4;

/// Streams get lanes only if two have this many buffers live, on average. A branch of one buffer
/// has nothing to pack, and its lane would only grow to the largest size that it ever saw.
pub(super) const BUFFERS_FOR_TWO_LANES: u64 = 3;

/// What lanes may together hold above the peak before one is evicted, in thousandths of the peak.
pub(super) const LANE_SLACK_PERMILLE: u64 = 10;

/// Evictions that do not widen that slack. Each costs about ten mappings, and each further one
/// widens it by a thousandth, so that mappings stay bounded.
pub(super) const FREE_EVICTIONS: u64 = 128;

/// Past those, lanes are given up if one is evicted in this many allocs. Streams whose loads vary
/// that much do better with addresses in common.
pub(super) const THRASHING_ALLOCS: u64 = 8;

/// Lanes do not count as churning before this many detours, which is enough to show a rate.
pub(super) const CHURNING_DETOURS: u64 = 16;

/// Nor if fewer than one in this many allocs is a detour. Those of a model are rare, though large.
pub(super) const CHURNING_ALLOCS: u64 = 16;

/// Lanes also count as churning after this many detours, which cost about [`MANY_MAPPINGS`].
pub(super) const MOST_LANE_DETOURS: u64 = 4096;

/// Slots replace lanes only if they take at most this share of the peak so far. That peak is seen
/// early, and slots for sizes that are spread evenly end at 110% to 130% of the final one.
pub(super) const SLOTS_OPEN_PERCENT: u64 = 160;

/// Slots are left again above this share. The gap between the two keeps a graph from going to and fro.
pub(super) const SLOTS_CLOSE_PERCENT: u64 = 200;

/// A slot has addresses for this many times the largest buffer so far. Unused ones cost no memory.
pub(super) const SLOT_HEADROOM: u64 = 2;

// Addresses: series.

/// Series get shelves once the unused parts of busy pages come to the peak divided by this, and
/// [`FRAGMENTED_PAGES`]. The recorded models stay below that, and so pay nothing for series.
pub(super) const FRAGMENTED_DIVISOR: u64 = 50;

/// What a few holes strand in any graph. A shelf would strand as much.
pub(super) const FRAGMENTED_PAGES: u64 = 2;

/// Buffers under a page divided by this get no shelf. They leave next to nothing of a hole unused.
pub(super) const TINY_DIVISOR: u64 = 64;

/// Buffers of one size are taken to last once there are this many, with at most one free for as
/// many allocs. The activations that a model saves are fewer, or have temporaries of their size.
pub(super) const LASTING_ROW: u64 = 32;

/// A row of this many may be replaced by one of a larger size: two caches in each of eight layers.
pub(super) const LONG_ROW: u64 = 16;

/// A row may replace one that is smaller by up to its size divided by this: a cache of 16 tokens
/// that gains one.
pub(super) const ROW_GROWTH_DIVISOR: u64 = 16;

/// The series that are followed at once. Every alloc and free looks at each.
pub(super) const RECENT_SERIES: usize = 8;

/// A series gets no more shelves once it has needed this many for rows that did not slide. Each
/// such row costs a mapping for every buffer. One that can slide needs three to begin.
pub(super) const MOST_SHELVES: u32 = 4;

// Addresses: what reuse may cost.

/// The memory that reuse may cost, in thousandths of the peak, on top of one page. It leaves most
/// of [`NEAR_PEAK_PERMILLE`] for rounding to pages.
pub(super) const SLACK_PERMILLE: u64 = 2;

/// Detours that do not widen the slack. Their mappings cost little, so memory comes first.
pub(super) const FREE_DETOURS: u64 = 512;

/// Further detours that widen the slack by a thousandth, so that mappings stay bounded on any chain.
pub(super) const DETOURS_PER_PERMILLE: u64 = 64;

/// How often idle pages may be refused before they are given up. Until then a higher peak can make
/// them free to reuse; afterwards they no longer use up the tries of every search.
pub(super) const MOST_REFUSALS: u32 = 32;

/// A remainder under a page divided by this is too small to be worth keeping a hole for.
pub(super) const NEAR_MISS_DIVISOR: u64 = 16;

// Addresses: bounds on a search, which keep an alloc's time independent of the size of the graph.

/// Holes tried in order of size. On a wide graph most belong to other branches.
pub(super) const HOLE_TRIES: usize = 32;

/// Holes tried in order of address. One buffer may need a run of many, so this is the larger.
pub(super) const RUN_TRIES: usize = 128;

/// Under `Policy::ExactSize`, idle ranges tried from each end: the newest may be of the alloc's own
/// branch, and the oldest from before that branch forked.
pub(super) const EXACT_TRIES: usize = 16;

// Addresses: reservations.

/// The first reservation, in pages. At 128 MiB it serves a small graph with one call to the driver,
/// and thousands of such graphs do not exhaust the addresses.
pub(super) const FIRST_RESERVATION_PAGES: u64 = 64;

/// A reservation is this many times all before it. No hole or mapping spans two, so few are best.
pub(super) const RESERVATION_GROWTH: u64 = 3;

/// Reservations stop growing at 256 GiB, which is about the memory of the largest device.
pub(super) const LARGEST_RESERVATION: u64 = 1 << 38;

// Layout: memory against mappings.

/// Past this many mappings, which take over half a second to make, memory is spent to have fewer.
pub(super) const MANY_MAPPINGS: usize = 1 << 14;

/// A graph of up to this many buffers cannot be crowded, so its addresses allow an exact layout.
pub(super) const SMALL_GRAPH: usize = CROWDED_DETOURS as usize;

/// Such a graph stays exact for as long as a Linux process, with its 65,530 mappings, could run it.
/// Past this many, any graph spends whatever memory it takes.
pub(super) const TOO_MANY_MAPPINGS: usize = 3 << 14;

/// Short of that, the memory spent is at most the smallest layout divided by this, and
/// [`THRIFT_PAGES`]. Mappings cost time once, but memory is held for as long as the graph runs.
pub(super) const THRIFT_DIVISOR: u64 = 16;

/// Pages that even a small layout may spend: 32 MiB is what CUDA takes for any graph at all.
pub(super) const THRIFT_PAGES: u64 = 16;

/// While there are too many mappings, sweeps are tried in which one block may lead to at most this
/// many. The milder goes first, since it costs less memory.
pub(super) const TOLERANCES: [u64; 2] = [16, 4];

/// Such a sweep is kept only if it leaves at most this many thirds of the mappings. A smaller
/// saving is not worth its memory.
pub(super) const THRIFTY_THIRDS: usize = 2;

/// A layout within this many thousandths of the peak, and [`NEAR_PEAK_PAGES`], is good enough: the
/// search for gaps is quadratic, and could save little.
pub(super) const NEAR_PEAK_PERMILLE: u64 = 5;

/// What rounding to pages costs even a small graph.
pub(super) const NEAR_PEAK_PAGES: u64 = 3;

/// The mappings that one page saved by using gaps is worth: about a millisecond of the first launch.
pub(super) const MAPPINGS_PER_PAGE: usize = 32;

// Layout: bounds on a search, which keep the time for a layout near-linear.

/// Idle blocks that a sweep tries in each order.
pub(super) const BLOCK_TRIES: usize = 16;

/// Steps for each node in finding when ends have settled. Each stream passes each end once, so this
/// is enough for as many streams as get lanes.
pub(super) const SETTLING_STEPS: usize = 2 * MOST_STREAMS;

/// Steps for a maximum flow: enough for the graphs that are small enough to be exact.
pub(super) const FLOW_BUDGET: usize = 1 << 25;

/// Steps for the search for gaps: enough for a few thousand segments.
pub(super) const GAPS_BUDGET: usize = 1 << 22;

/// That search is not begun if the square of its segments, divided by this, is over its budget. It
/// compares each segment with each block, and there are seldom many times fewer blocks.
pub(super) const GAPS_SEGMENTS_PER_BLOCK: usize = 16;

/// It gets its budget divided by this at once, and the rest segment by segment. Later segments cost
/// more than earlier ones, so a search that is ahead of its share would run out in the end.
pub(super) const GAPS_ADVANCE_DIVISOR: usize = 16;

// Order.

/// The cells that vector clocks may take in any graph: 128 MiB. A graph so tangled that it needs
/// more is searched instead.
pub(super) const CLOCK_BUDGET: usize = 1 << 22;

/// Further cells for each node, so that size alone never exhausts the budget: raising one count
/// copies at most ten.
pub(super) const CLOCK_BUDGET_PER_NODE: usize = 16;

/// Cells that a merge may compare for the price of one stored, so that the budget bounds time too.
pub(super) const COMPARISONS_PER_CELL: usize = 8;

/// After an edit, a query looks this many edges back before it pays to rebuild the clocks. Most
/// queries are about near neighbours.
pub(super) const SHORT_SEARCH: usize = 64;

/// Edges that a query looks back from a node with no clock, if it may miss a path. That finds a free
/// just before an alloc, at a constant cost.
pub(super) const GLANCE: usize = 2;

/// An edit renews the clock of a node with up to this many dependencies. That reads them all, so
/// doing it for each edge of a wide join would be quadratic.
pub(super) const RESTAMPED_DEPENDENCIES: usize = 16;

/// Contraction drops dependencies that others imply from lists up to this long. The test is quadratic.
pub(super) const PRUNED_DEPENDENCIES: usize = 8;

// Tables.

/// Below this length a table doubles, which is quick and wastes little.
pub(super) const DOUBLING_LENGTH: usize = 4096;

/// A longer one grows by its length divided by this, since a plan may have millions of nodes.
pub(super) const GROWTH_DIVISOR: usize = 8;
