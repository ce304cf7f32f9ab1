//! What all the graphs of one pool have in common.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::escapes::DeviceEscapes;
use super::nook::DeviceNooks;
use super::spares::Spares;
use super::{Alloc, Bounds, Checker};
use crate::plan::{Plan, Policy, check_alignment};
use crate::pool::{EagerRequest, Pool, Queue};
use crate::unwind::log;
use crate::{Error, Result};

/// What the rules depend on in a device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceFacts {
    pub(crate) ordinal: u32,
    pub(crate) device_count: u32,
    /// Whether it cannot set or copy across two mappings. Such work may be aimed at an escaping
    /// buffer at any time, so those are all kept whole.
    pub(crate) needs_whole_escapes: bool,
    /// Whether a network card can use a buffer only if its memory has no alias.
    pub(crate) has_rdma_chunks: bool,
}

/// A pool, with the settings of its graphs and the buffers that escape them.
pub(crate) struct DeviceMemory {
    pool: Pool,
    page_size: u64,
    policy: Policy,
    facts: DeviceFacts,
    /// Whether it is harmless to free a buffer that is not live, as a garbage collector may.
    lenient_frees: bool,
    escapes: Arc<DeviceEscapes>,
    keeps_spares: bool,
    spares: Arc<Spares>,
    nooks: DeviceNooks,
    /// Whether null is some buffer's address. Until it is, freeing it is a mistake.
    has_empty_buffer: AtomicBool,
    /// Only in the checking mode.
    checker: Option<Arc<Checker>>,
}

impl DeviceMemory {
    pub(crate) fn new(pool: Pool, policy: Policy, facts: DeviceFacts) -> Self {
        let (escapes, spares, nooks, has_empty_buffer) = Default::default();
        Self {
            page_size: pool.page_size(),
            pool,
            policy,
            facts,
            lenient_frees: false,
            escapes,
            keeps_spares: true,
            spares,
            nooks,
            has_empty_buffer,
            checker: None,
        }
    }

    /// Whether a new graph may get addresses that are still mapped for an old one.
    #[cfg(any(feature = "cuda", feature = "hip"))]
    pub(crate) fn with_spares(self, keeps_spares: bool) -> Self {
        Self { keeps_spares, ..self }
    }

    /// A late free must not reach a stranger's buffer, so with lenient frees an escaping buffer's
    /// address stays reserved until it is freed, even once its graph is gone.
    pub(crate) fn with_lenient_frees(self, lenient_frees: bool) -> Self {
        Self { lenient_frees, ..self }
    }

    pub(crate) fn with_checking(self, is_checking: bool) -> Self {
        let checker = is_checking.then(|| Checker::new(self.pool.clone()));
        Self { checker, ..self }
    }

    #[inline]
    pub(crate) fn checker(&self) -> Option<&Arc<Checker>> {
        self.checker.as_ref()
    }

    /// In the checking mode, reports damage that finished work has done outside a launch.
    pub(crate) fn check(&self) -> Result<()> {
        self.checker().map_or(Ok(()), |checker| checker.check())
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(crate) fn policy(&self) -> Policy {
        self.policy
    }

    pub(crate) fn facts(&self) -> DeviceFacts {
        self.facts
    }

    pub(super) fn has_lenient_frees(&self) -> bool {
        self.lenient_frees
    }

    pub(super) fn escapes(&self) -> &Arc<DeviceEscapes> {
        &self.escapes
    }

    pub(super) fn keeps_spares(&self) -> bool {
        self.keeps_spares && self.checker.is_none()
    }

    pub(super) fn spares(&self) -> &Arc<Spares> {
        &self.spares
    }

    pub(super) fn nooks(&self) -> &DeviceNooks {
        &self.nooks
    }

    pub(super) fn new_plan(&self) -> Plan {
        Plan::new(self.pool.page_size(), self.policy).expect("a back end's page size suits a plan")
    }

    #[inline]
    pub(super) fn check_peers(&self, alloc: &Alloc) -> Result<()> {
        let count = self.facts.device_count;
        match alloc.peers.iter().find(|&&peer| peer >= count) {
            Some(&ordinal) => Err(Error::NoSuchDevice { ordinal, count }),
            None => Ok(()),
        }
    }

    /// The devices that must be granted access to a buffer. Its own has that already.
    pub(super) fn peers_of(&self, alloc: &Alloc) -> impl Iterator<Item = u32> {
        alloc.peers.iter().copied().filter(|&peer| peer != self.facts.ordinal)
    }

    /// The address of a buffer of no bytes. As with the vendors, it is null, and needs no node.
    pub(crate) fn empty_buffer(&self) -> u64 {
        self.has_empty_buffer.store(true, Relaxed);
        0
    }

    /// The buffer that contains `address`, if it is live or escapes its graph. Where edited clones
    /// have different buffers there, it is the one that best suits `len` bytes.
    pub(crate) fn find_buffer(&self, address: u64, len: u64) -> Result<Bounds> {
        self.live_buffer(address).or_else(|error| self.escapes.find(address, len).ok_or(error))
    }

    /// The live buffer that contains `address`.
    pub(crate) fn live_buffer(&self, address: u64) -> Result<Bounds> {
        let bytes = self.pool.live_bytes(address)?;
        let bounds = Bounds { start: bytes.start, size: bytes.end - bytes.start };
        match self.checker() {
            Some(checker) => checker.as_asked(bounds).ok_or(Error::NotLive { address }),
            None => Ok(bounds),
        }
    }

    /// Whether a buffer that escapes some graph starts at `address`.
    pub(crate) fn escapes_at(&self, address: u64) -> bool {
        self.escapes.find(address, 1).is_some_and(|bounds| bounds.start == address)
    }

    /// The start of every buffer that escapes some graph.
    pub(crate) fn escaping_addresses(&self) -> BTreeSet<u64> {
        self.escapes.starts()
    }

    /// Allocates outside any graph, for the work that follows on `queue`.
    pub(crate) fn allocate(&self, queue: Queue, alloc: Alloc) -> Result<u64> {
        self.check_peers(&alloc)?;
        check_alignment(alloc.alignment, self.page_size)?;
        if alloc.size == 0 {
            return self.pool.check_awake().map(|()| self.empty_buffer());
        }
        let request = EagerRequest {
            size: alloc.size,
            alignment: alloc.alignment,
            peers: self.peers_of(&alloc).collect(),
            is_private: alloc.whole,
            needs_one_mapping: self.facts.needs_whole_escapes,
            label: alloc.label,
        };
        match self.checker() {
            Some(checker) => checker.allocate(queue, request),
            None => self.pool.allocate(queue, request),
        }
    }

    /// Frees a live buffer. Its memory is reused only after its launch, and the work now on `queue`.
    pub(crate) fn free(&self, queue: Queue, address: u64) -> Result<()> {
        if address == 0 && self.has_empty_buffer.load(Relaxed) {
            return Ok(());
        }
        if let Some(checker) = self.checker()
            && checker.free(queue, address)?
        {
            self.note_free(address);
            return Ok(());
        }
        // Leniency is for graphs' buffers. An eager one's address soon recurs, so a second free is a fault.
        if let Some(outcome) = self.pool.free_if_eager(queue, address) {
            return outcome;
        }
        match self.pool.free(queue, address) {
            Err(Error::NotLive { .. }) if self.lenient_frees => {
                log!(debug, "ignoring a free of {address:#x}, which is not live");
            }
            outcome => outcome?,
        }
        self.note_free(address);
        Ok(())
    }

    /// The program has asked to free this buffer, so its address need not outlive its graph.
    #[inline]
    pub(crate) fn note_free(&self, address: u64) {
        if self.lenient_frees {
            self.escapes.let_go(address);
        }
    }
}
