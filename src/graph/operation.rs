//! Work that has been checked against the memory it names, for a stream or a node alike.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::block::Block;
use super::{Address, Device, Extent, MemoryClass, NodeParams};
use crate::backend::{Command, MemoryKind};
use crate::plan::Plan;
use crate::pool::Reservation;
use crate::{Error, Result};

/// While this exists, so does everything that its command refers to, graph buffers apart.
pub(super) struct Operation {
    pub(super) params: NodeParams,
    pub(super) command: Command,
    pub(super) memory: Memory,
}

/// The memory that an operation names.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) blocks: SmallVec<[Arc<Block>; 2]>,
    /// The bytes of graph buffers that a memset or copy touches. They must be live when it runs.
    pub(super) buffers: SmallVec<[Range<u64>; 2]>,
    /// The addresses of those that are other graphs'.
    reservations: Vec<Reservation>,
    /// For a copy, whether each end is on the host, destination first.
    pub(super) on_host: SmallVec<[bool; 2]>,
}

impl Memory {
    /// Adds `len` bytes at `address`, which must lie in one allocation or buffer.
    /// A graph passes its own plan, whose buffers no other graph can see once they have a free.
    pub(super) fn add(
        &mut self,
        device: &Device,
        plan: Option<&Plan>,
        address: Address,
        len: u64,
    ) -> Result<Extent> {
        let block = device.0.registry.block(address);
        let own = |plan: &Plan| {
            plan.buffer_holding(address.0, len).or_else(|| plan.buffer_holding(address.0, 1))
        };
        let extent = if let Some(block) = &block {
            block.extent
        } else if let Some(buffer) = plan.and_then(own) {
            Extent { start: Address(buffer.address), size: buffer.size, class: MemoryClass::Graph }
        } else {
            self.reservations.extend(device.pool().reservation_at(address.0));
            device.0.registry.buffer(device.pool(), address, len)?
        };
        extent.check_contains(address, len)?;
        match block {
            Some(block) => self.blocks.push(block),
            None => self.buffers.push(address.0..address.0 + len),
        }
        self.on_host.push(extent.class.kind() == MemoryKind::Host);
        Ok(extent)
    }
}

impl Operation {
    /// Checks the parameters of a kernel, memset, copy or host function.
    pub(super) fn new(device: &Device, plan: Option<&Plan>, params: NodeParams) -> Result<Self> {
        let mut memory = Memory::default();
        let command = match &params {
            NodeParams::Kernel(call) => {
                if !call.kernel().is_on(device) {
                    return Err(Error::WrongDevice { what: "kernel" });
                }
                call.validate()?;
                let blocks = call.pointers.iter().filter_map(|&at| device.0.registry.block(at));
                blocks.for_each(|block| memory.blocks.push(block));
                Command::Kernel(call.launch.clone())
            }
            NodeParams::Memset(memset) => {
                let (fill, span) = memset.lower()?;
                memset.check_declared_extent(&memory.add(device, plan, memset.dst, span)?)?;
                Command::Fill(fill)
            }
            NodeParams::Memcpy(memcpy) => {
                let (transfer, [written, read]) = memcpy.lower()?;
                memory.add(device, plan, memcpy.dst.address, written)?;
                memory.add(device, plan, memcpy.src.address, read)?;
                Command::Transfer(transfer)
            }
            NodeParams::HostFn(function) => Command::Host(function.task(device.0.panics.clone())),
            other => unreachable!("a {} node is no operation", other.kind()),
        };
        Ok(Self { params, command, memory })
    }
}
