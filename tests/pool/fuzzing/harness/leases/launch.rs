//! One launch or upload, and whether the model agrees with its outcome.

use std::rc::Rc;

use graphmem::{Error, Result};

use super::model::{Anchor, Identity, Live};
use super::{PEER, Run};
use crate::harness::sim::{CALLER, PAGE, bytes_of, queue};
use crate::pool::LaunchOptions;

impl Run<'_> {
    pub(super) fn launch(&mut self) -> Result<()> {
        let Some(index) = self.choices.index(self.execs.len()) else { return Ok(()) };
        let (backing, identity) = (&self.execs[index].backing, self.execs[index].identity.clone());
        let (stream, runs) = (self.choices.below(CALLER + 1), !self.choices.one_in(8));
        let auto_free = self.choices.one_in(2);

        let buffers = self.model.live.values().map(|live| live.buffer);
        let others = buffers.filter(|&buffer| !identity.maps(&bytes_of(buffer)));
        let other = self.choices.pick(others).filter(|_| runs && self.choices.one_in(3));
        let uses = Vec::from_iter(other.map(bytes_of));
        let frees = Vec::from_iter(other.map(|it| it.address).filter(|_| self.choices.one_in(2)));
        let options = LaunchOptions::new().auto_free(auto_free).uses(&uses).frees(&frees);

        let auto_freed = |address| runs && auto_free && identity.escapes_at(address);
        let kept = self.model.kept(&self.sim, Some(&identity), auto_freed);
        let before = self.sim.device().launches;
        let outcome = if runs {
            self.sim.launch_with(backing, stream, options, &uses).map(Some)
        } else {
            backing.upload(queue(stream), options, || Ok(())).map(|_| None)
        };
        let tag = match outcome {
            Ok(tag) => tag,
            Err(error) => {
                assert_eq!(self.sim.device().launches, before, "a refused launch ran");
                return self.justify(error, &identity, kept, auto_freed);
            }
        };

        assert!(!self.model.has_anchor_in_the_way(&identity));
        let placement = self.sim.placement(backing).expect("it is mapped");
        if let Some(bytes) = &identity.peer {
            assert!(
                [bytes.start, bytes.end - 1]
                    .iter()
                    .all(|&at| self.sim.device().has_access(at, PEER))
            );
        }
        let pinned = self.execs.iter().any(|exec| exec.pinned && exec.identity == identity);
        if pinned && !self.model.is_anchored(&identity) {
            self.model.anchors.push(Anchor { identity: identity.clone(), placement });
        }
        self.model.live.retain(|address, _| !frees.contains(address));
        for (&buffer, tag) in identity.layout.escapes().iter().zip(tag.into_iter().cycle()) {
            let old = self
                .model
                .live
                .insert(buffer.address, Live { buffer, tag, maker: identity.clone() });
            assert!(old.is_none() || auto_free, "a launch overwrote its live buffer");
        }
        Ok(())
    }

    /// Checks that a refusal has its cause, and passes on an error that only a fault could explain.
    fn justify(
        &mut self,
        error: Error,
        identity: &Rc<Identity>,
        kept: u64,
        auto_freed: impl Fn(u64) -> bool,
    ) -> Result<()> {
        let (budget, capacity) = {
            let device = self.sim.device();
            (device.budget, device.capacity)
        };
        let footprint = identity.layout.footprint_bytes();
        if self.was_struck() || footprint + kept + self.also_kept().end() > capacity {
            // The driver's refusal may come after a relative's buffers have made way.
            self.model.live.retain(|&address, live| {
                let made_way = auto_freed(address) && live.maker != *identity;
                !made_way || self.sim.pool.live_buffer(address).is_ok()
            });
        }
        match error {
            Error::StillLive { address } => {
                let maker = &self.model.live[&address].maker;
                assert!(
                    !auto_freed(address) && (maker == identity || maker.is_relative_of(identity))
                );
            }
            Error::Pinned { .. } => {
                assert!(self.model.has_anchor_in_the_way(identity) || !self.exports.is_empty())
            }
            Error::OutOfMemory { needed, available } if !self.was_struck() => {
                // Each nook may have a place on a page that others keep.
                let common = (0..=identity.nooks.len() as u64).map(|pages| pages * PAGE);
                let mut others = common.filter_map(|bytes| kept.checked_sub(bytes));
                let (least, most) = self.also_kept().into_inner();
                let explains = |kept: u64| {
                    let left = |limit: u64| {
                        limit.saturating_sub(kept + most)..=limit.saturating_sub(kept + least)
                    };
                    left(budget).contains(&available) || left(capacity).contains(&available)
                };
                assert!(needed == footprint && needed > available, "{error}");
                assert!(others.any(explains), "{error}");
            }
            _ => return Err(error),
        }
        Ok(())
    }
}
