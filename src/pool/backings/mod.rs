//! Backings: the holders that have a layout. This is where a launch gets its memory.
//!
//! | Step of a launch | In |
//! |---|---|
//! | The whole, from claim to fence | `lease` |
//! | Claiming, or waiting until it can | `claim`, `wait` |
//! | Getting a chunk for every byte | `take`, with `relatives`, `steal`, `homes`, `outputs` and `choice` |
//! | Mapping those chunks | `remap` |
//! | Giving them up, once the work has ended | `retire`, unless `keeping` says that they stay |
//!
//! `commons` has the pages that many hold at once, and `reuse` hands a backing on to another graph.
//! `spans` and `blocks` make the arena's and a series' memory out of backings, `exports` keeps pieces for other processes,
//! `slumber` takes all chunks away and puts them back, and `holders` says who has what.
//!
//! No step visits the chunks that other backings keep, or the backings that have settled. So a
//! launch costs the same however many buffers are live.

mod best_home;
mod blocks;
mod buffers;
mod choice;
mod claim;
mod commons;
mod exports;
mod handle;
mod holders;
mod homes;
mod keeping;
mod lease;
mod outputs;
mod piece_set;
mod relatives;
mod remap;
mod request;
mod retire;
mod reuse;
mod slumber;
mod spans;
mod status;
mod steal;
mod table;
mod take;
mod tiling;
mod validate;
mod visit;
mod wait;
mod work;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::blocks::{BlockKind, BlockMemory};
pub(crate) use self::commons::CommonPages;
use self::commons::Nooks;
pub(crate) use self::exports::ExportedPiece;
pub use self::handle::Backing;
pub use self::holders::{Holder, HolderKind};
pub(crate) use self::homes::Homes;
use self::homes::StreamHistory;
use self::keeping::KeptPieces;
pub(crate) use self::outputs::FreeCredit;
use self::outputs::OutputHistory;
use self::piece_set::PieceSet;
pub(crate) use self::request::LeasePurpose;
pub(crate) use self::slumber::ChunkMemo;
pub(crate) use self::spans::span_layout;
use self::status::BackingStatus;
pub(crate) use self::table::Backings;
use self::tiling::Tiling;
pub(crate) use self::wait::PATIENT_POLL;
use self::work::WorkFences;
use super::addresses::{EscapeIndex, LiveBuffers, PeerRanges, PieceIndex};
use super::options::Labels;
use super::{Fence, LaunchOptions, Queue};
use crate::plan::{Layout, Piece};

slotmap::new_key_type! { pub(crate) struct BackingKey; }

/// One piece of one backing's layout. This is the name under which it uses and holds chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PieceId {
    backing: BackingKey,
    index: PieceIndex,
}

/// One escaping buffer of one backing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EscapeId {
    backing: BackingKey,
    index: EscapeIndex,
}

/// One request for a lease, with what its attempts so far have found out.
struct LeaseRequest<'a> {
    purpose: LeasePurpose,
    queue: Queue,
    options: LaunchOptions<'a>,
    /// The most that the driver turned out to give, if it has refused memory.
    driver_limit: Option<u64>,
    /// Fences were polled just before this attempt.
    polled: bool,
    /// It may still wait in order not to grow the pool.
    patient: bool,
    /// When it first did.
    patient_since: Option<Instant>,
    /// All the work that was on its queue when it began has ended.
    queue_has_finished: bool,
    /// No other launch can take memory before it.
    has_turn: bool,
}

impl<'a> LeaseRequest<'a> {
    fn new(purpose: LeasePurpose, queue: Queue, options: LaunchOptions<'a>) -> Self {
        Self {
            purpose,
            queue,
            options,
            driver_limit: None,
            polled: false,
            patient: true,
            patient_since: None,
            queue_has_finished: false,
            has_turn: false,
        }
    }
}

/// What a backing is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Graph,
    /// An in-kernel heap that lasts. Its metadata must survive a pause.
    Heap,
    /// Some of the arena's pages.
    Span,
    /// Those of one eager buffer that was allocated as whole.
    PrivateSpan,
    /// Part of a series' memory.
    Block,
    /// The same, but a pause leaves it while the series holds it.
    ResidentBlock,
}

/// The pool's record of a layout. All [`Backing`]s of equal layouts share one, and it outlasts them
/// while it has unfinished work or a live buffer.
pub(crate) struct BackingRecord {
    layout: Arc<Layout>,
    role: Role,
    labels: Labels,
    peers: PeerRanges,
    nooks: Nooks,
    /// The bases of the reservations that the layout lies in, in order.
    reservations: Vec<u64>,
    status: BackingStatus,
    tiling: Tiling,
    live: LiveBuffers,
    outputs: OutputHistory,
    streams: StreamHistory,
    work: WorkFences,
    kept: KeptPieces,
    /// The piece of each export.
    exports: Vec<PieceIndex>,
    /// The pieces that may have chunks to give up when its work ends. None of them is kept.
    to_retire: PieceSet,
}

impl BackingRecord {
    fn new(layout: Arc<Layout>, reservations: Vec<u64>, peers: PeerRanges, nooks: Nooks) -> Self {
        let pieces = layout.pieces().len();
        Self {
            role: Role::Graph,
            labels: Labels::default(),
            exports: Vec::new(),
            peers,
            nooks,
            reservations,
            status: BackingStatus::default(),
            tiling: Tiling::new(pieces),
            live: LiveBuffers::new(&layout),
            outputs: OutputHistory::default(),
            streams: StreamHistory::default(),
            work: WorkFences::default(),
            kept: KeptPieces::new(pieces),
            to_retire: PieceSet::new(pieces),
            layout,
        }
    }

    fn pieces(&self) -> impl Iterator<Item = PieceIndex> + use<> {
        (0..self.layout.pieces().len()).map(PieceIndex)
    }

    fn piece(&self, index: PieceIndex) -> &Piece {
        &self.layout.pieces()[index.0]
    }

    fn lies_in(&self, reservation: u64) -> bool {
        self.reservations.binary_search(&reservation).is_ok()
    }

    /// The fences after all work that it put on a piece.
    fn fences_on(&self, piece: PieceIndex) -> impl Iterator<Item = &Fence> {
        let visits = if self.live.any_on(piece) { self.work.visits().as_slice() } else { &[] };
        self.work.launches().iter().chain(visits)
    }

    fn has_finished_on(&self, piece: PieceIndex) -> bool {
        self.fences_on(piece).all(Fence::has_passed)
    }

    /// Whether the piece's chunks stay with it for a time that no fence ends.
    fn keeps(&self, piece: PieceIndex) -> bool {
        self.is_fixed(piece) || self.live.any_live_on(piece)
    }
}
