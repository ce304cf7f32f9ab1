//! Allocating, freeing, reading and writing in stream order.

use std::slice;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::checked_size;
use super::block::{Block, tracked};
use super::operation::Memory;
use super::params::forbid_in_host_fn;
use super::{Address, Alloc, Extent, MemoryClass, NodeParams, Stream};
use crate::backend::{Command, Transfer};
use crate::{BackendKind, Error, Result};

impl Stream {
    /// Allocates memory for the work that follows on the stream. In a capture this adds an alloc
    /// node. Outside one, the memory is the back end's own: no graph counter includes it, and it
    /// can have no peers.
    ///
    /// In a capture, a size of zero adds no node and gives a null address, which may be freed.
    pub fn malloc_async(&self, alloc: impl Into<Alloc>) -> Result<Address> {
        forbid_in_host_fn("malloc_async")?;
        let alloc: Alloc = alloc.into();
        let captured = self.captured(|recording| {
            if alloc.size == 0 {
                return Ok(Address(self.device.0.empty_buffers.allocate()));
            }
            let node = recording.add(self.lane.id, alloc.clone().into())?;
            recording.graph.address(node)
        });
        if let Some(address) = captured {
            return address;
        }
        if !alloc.peers.is_empty() {
            return Err(Error::invalid("allocation", "only a graph's buffer can have peers"));
        }
        let (device, size) = (&self.device, checked_size(&[alloc.size])?);
        let ready = device.pool().prepare_fence(self.queue())?;
        // SAFETY: the stream is live.
        let allocate = || unsafe { device.execution().allocate_async(self.lane.raw, size) };
        let start = Address(if device.backend().kind() == BackendKind::Hip {
            device.pool().make_room_for(size);
            allocate()?
        } else {
            device.pool().making_room(size, allocate)?
        });
        let extent = Extent { start, size, class: MemoryClass::StreamOrdered };
        device.0.registry.insert(Block::new(extent, ready.record(), device.0.graveyard.clone()));
        Ok(start)
    }

    /// Frees memory after the work now on the stream. In a capture this adds a free node, so the
    /// memory must be a graph's. Outside one it takes a live graph buffer, or memory from
    /// [`Self::malloc_async`].
    pub fn free_async(&self, address: Address) -> Result<()> {
        forbid_in_host_fn("free_async")?;
        let captured = self.captured(|recording| match address {
            Address(0) => Ok(()),
            _ => recording.add(self.lane.id, NodeParams::Free(address)).map(drop),
        });
        if let Some(outcome) = captured {
            return outcome;
        }
        if self.device.0.empty_buffers.owns(address.0) {
            return Ok(());
        }
        let (device, queue) = (&self.device, self.queue());
        let Some(mut block) = device.take_stream_ordered(address)? else {
            return device.pool().free(queue, address.0);
        };
        let freed = match Arc::get_mut(&mut block) {
            // SAFETY: nothing else has the block, and the stream now follows all work on it.
            Some(block) => block.hand_back(queue, || unsafe {
                device.execution().free_async(self.lane.raw, address.0)
            }),
            // A node still names it, so it goes when that node does.
            None => tracked(slice::from_ref(&block), queue, || self.fence()).map(drop),
        };
        freed.inspect_err(|_| device.0.registry.insert(block))
    }

    /// Copies `len` elements from `src` after the work now on the stream, and waits for them.
    pub fn read<T: Pod>(&self, src: Address, len: usize) -> Result<Vec<T>> {
        let Some((memory, bytes)) = self.memory_for::<T>("read", src, len)? else {
            return Ok(Vec::new());
        };
        self.transfer_and_wait(vec![T::zeroed(); len], &memory, |host| {
            Transfer::linear(host, src.0, bytes)
        })
    }

    /// Copies `values` to `dst` after the work now on the stream, and waits for that.
    pub fn write<T: Pod>(&self, dst: Address, values: &[T]) -> Result<()> {
        let Some((memory, bytes)) = self.memory_for::<T>("write", dst, values.len())? else {
            return Ok(());
        };
        self.transfer_and_wait(values.to_vec(), &memory, |host| {
            Transfer::linear(dst.0, host, bytes)
        })
        .map(drop)
    }

    /// The memory of `len` elements with their size in bytes, or None if there are no elements.
    fn memory_for<T>(
        &self,
        call: &'static str,
        at: Address,
        len: usize,
    ) -> Result<Option<(Memory, u64)>> {
        self.require_running(call)?;
        if len == 0 {
            return Ok(None);
        }
        let (mut memory, bytes) =
            (Memory::default(), checked_size(&[len as u64, size_of::<T>() as u64])?);
        memory.add(&self.device, None, at, bytes)?;
        Ok(Some((memory, bytes)))
    }

    fn transfer_and_wait<T: Pod>(
        &self,
        mut host: Vec<T>,
        memory: &Memory,
        transfer: impl FnOnce(u64) -> Transfer,
    ) -> Result<Vec<T>> {
        let command = Command::Transfer(transfer(host.as_mut_ptr().expose_provenance() as u64));
        // SAFETY: one end is in `memory`. The other is `host`, which is not let go before the copy ends.
        let fence = unsafe { self.enqueue(&command, memory) }?;
        match self.synchronize() {
            Ok(()) => Ok(host),
            Err(error) => {
                if fence.wait().is_err() {
                    std::mem::forget(host);
                }
                Err(error)
            }
        }
    }
}
