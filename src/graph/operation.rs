//! Work that has been checked against the memory it names, for a stream or a node alike.

use std::ops::Range;
use std::sync::Arc;

use super::NodeParams;
use crate::backend::Command;
use crate::memory::NodeWork;
use crate::plan::Plan;
use crate::runtime::{Device, Operands};
use crate::{Error, Result};

/// While this exists, so does everything that its command refers to, graph buffers apart.
pub(super) struct Operation {
    pub(super) params: NodeParams,
    pub(super) command: Command,
    pub(super) operands: Operands,
    needs_whole: bool,
}

impl NodeWork for Arc<Operation> {
    fn touched(&self) -> &[Range<u64>] {
        &self.operands.buffers
    }

    fn needs_whole(&self) -> bool {
        self.needs_whole
    }
}

impl Operation {
    /// Checks the parameters of a kernel, memset, copy or host function.
    pub(super) fn new(device: &Device, plan: Option<&Plan>, params: NodeParams) -> Result<Self> {
        let mut operands = Operands::default();
        let command = match &params {
            NodeParams::Kernel(call) => {
                if !call.kernel().is_on(device) {
                    return Err(Error::WrongDevice { what: "kernel" });
                }
                call.validate()?;
                for &pointer in &call.pointers {
                    operands.add_pointer(device, plan, pointer)?;
                }
                Command::Kernel(call.launch.clone())
            }
            NodeParams::Memset(memset) => {
                let (fill, span) = memset.lower()?;
                memset.check_declared_extent(&operands.add(device, plan, memset.dst, span)?)?;
                Command::Fill(fill)
            }
            NodeParams::Memcpy(memcpy) => {
                let (transfer, [written, read]) = memcpy.lower()?;
                operands.add(device, plan, memcpy.dst.address, written)?;
                operands.add(device, plan, memcpy.src.address, read)?;
                Command::Transfer(transfer)
            }
            NodeParams::HostFn(function) => Command::Host(function.task(device.panics().clone())),
            other => unreachable!("a {} node is no operation", other.kind()),
        };
        let needs_whole = device.execution().needs_whole(&command);
        Ok(Self { params, command, operands, needs_whole })
    }
}
