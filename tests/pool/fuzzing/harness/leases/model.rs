//! What the pool should believe, worked out from layouts. Only the device knows which nooks share a page.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use graphmem::plan::{Buffer, Layout};

use crate::harness::sim::{Frame, PAGE, Sim, Tag, bytes_of, ranges};

/// Backings with equal identities are one to the pool.
#[derive(PartialEq)]
pub(super) struct Identity {
    pub(super) layout: Layout,
    pub(super) peer: Option<Range<u64>>,
    pub(super) nooks: Vec<Range<u64>>,
}

pub(super) struct Live {
    pub(super) buffer: Buffer,
    pub(super) tag: Tag,
    pub(super) maker: Rc<Identity>,
}

/// A pinned backing that has been placed, with the pages that it must keep.
pub(super) struct Anchor {
    pub(super) identity: Rc<Identity>,
    pub(super) placement: Vec<Vec<Frame>>,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) live: BTreeMap<u64, Live>,
    pub(super) anchors: Vec<Anchor>,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Identity {
    pub(super) fn escapes_at(&self, address: u64) -> bool {
        self.layout.escapes().iter().any(|buffer| buffer.address == address)
    }

    pub(super) fn maps(&self, bytes: &Range<u64>) -> bool {
        ranges(&self.layout).any(|range| overlap(&range, bytes))
    }

    /// Whether they are different backings with addresses in common.
    pub(super) fn is_relative_of(&self, other: &Self) -> bool {
        self != other && ranges(&other.layout).any(|range| self.maps(&range))
    }
}

impl Model {
    pub(super) fn is_anchored(&self, identity: &Identity) -> bool {
        self.anchors.iter().any(|anchor| *anchor.identity == *identity)
    }

    pub(super) fn has_anchor_in_the_way(&self, identity: &Identity) -> bool {
        self.anchors.iter().any(|anchor| anchor.identity.is_relative_of(identity))
    }

    /// The bytes that no end of work gives back, apart from those of `taker` and of `freed` buffers.
    pub(super) fn kept(
        &self,
        sim: &Sim,
        taker: Option<&Identity>,
        freed: impl Fn(u64) -> bool,
    ) -> u64 {
        let makers = self.live.values().map(|live| &*live.maker);
        let mut keepers = Vec::new();
        for keeper in makers.chain(self.anchors.iter().map(|anchor| &*anchor.identity)) {
            if Some(keeper) != taker && !keepers.contains(&keeper) {
                keepers.push(keeper);
            }
        }
        let (mut bytes, mut common_pages) = (0, BTreeSet::new());
        for keeper in keepers {
            let under_live = |range: Range<u64>| {
                self.live.iter().any(|(&address, live)| {
                    *live.maker == *keeper
                        && !freed(address)
                        && overlap(&range, &bytes_of(live.buffer))
                })
            };
            let kept = keeper.layout.pieces().iter().filter(|piece| {
                self.is_anchored(keeper)
                    || piece.addresses.iter().any(|&at| under_live(at..at + piece.size))
            });
            for piece in kept {
                let first = piece.addresses[0]..piece.addresses[0] + piece.size;
                if keeper.nooks.iter().any(|nook| overlap(nook, &first)) {
                    common_pages.insert(sim.device().frames(&first).expect("it is mapped"));
                } else {
                    bytes += piece.size;
                }
            }
        }
        bytes + common_pages.len() as u64 * PAGE
    }
}
