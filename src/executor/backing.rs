//! The memory that a runtime keeps beside each of its execs.

use std::fmt;
use std::sync::Arc;

use super::{GraphPool, PoolPlan};
use crate::memory::{ExecMemory, Occasion, Reserved};
use crate::plan::Layout;
use crate::pool::{Fence, Queue};
use crate::{Error, ExecOptions, Result};

/// The memory of one exec. Its launches never overlap, whichever queues they are on.
///
/// Dropping it does not wait: launches finish, and escaped buffers stay live until they are freed.
pub struct PlanBacking {
    pool: GraphPool,
    options: ExecOptions,
    memory: ExecMemory,
    /// They let other plans name its escaping buffers once its own plan is gone.
    reserved: Vec<Reserved>,
}

impl PlanBacking {
    /// Checks the plan and lays it out. It takes no memory until it is launched or uploaded, and
    /// later changes to the plan do not affect it.
    pub fn new(plan: &PoolPlan, options: ExecOptions) -> Result<Self> {
        Self::on(Occasion::Instantiation, plan, options)
    }

    fn on(occasion: Occasion, plan: &PoolPlan, options: ExecOptions) -> Result<Self> {
        let mut flat = plan.memory.flatten()?;
        let layout = flat.lay_out()?;
        let memory = flat.back(layout, options.into(), occasion)?;
        let reserved = plan.memory.reserved_with_children();
        Ok(Self { pool: plan.pool.clone(), options, memory, reserved })
    }

    /// The memory that it takes.
    pub fn layout(&self) -> &Layout {
        self.memory.layout()
    }

    /// Maps the memory, and calls `enqueue` to put all the graph's work on `queue`, or on streams
    /// that fork from it and join it again.
    ///
    /// It fails before that if memory is short, if one of its escaping buffers is still live
    /// (without AutoFreeOnLaunch), or if it uses or frees another plan's buffer that is not. The
    /// rules for `enqueue` are those of [`Backing::launch`](crate::pool::Backing::launch).
    pub fn launch(&self, queue: Queue, enqueue: impl FnOnce() -> Result<()>) -> Result<Fence> {
        self.memory.launch(queue, enqueue)
    }

    /// Maps the memory as a launch would, and calls `prepare` while it cannot move. No buffer becomes
    /// live. While a changed clone's buffer is live at its addresses, it does neither.
    pub fn upload(&self, queue: Queue, prepare: impl FnOnce() -> Result<()>) -> Result<()> {
        self.memory.upload(queue, prepare)
    }

    /// Takes the memory of `plan` for later launches, which follow the earlier ones. Buffers that
    /// escaped those stay live. Whether the two graphs match is for the runtime to say.
    pub fn update(&mut self, plan: &PoolPlan) -> Result<()> {
        if !Arc::ptr_eq(&self.pool.0, &plan.pool.0) {
            return Err(Error::WrongDevice { what: "plan" });
        }
        let new = Self::on(self.memory.next_update(), plan, self.options)?;
        self.memory.update(new.memory);
        self.reserved = new.reserved;
        Ok(())
    }
}

impl fmt::Debug for PlanBacking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PlanBacking").field(&self.options).field(&self.memory).finish()
    }
}
