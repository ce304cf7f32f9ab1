//! Execs: graphs that are ready to launch.

use std::fmt;

use parking_lot::Mutex;

use super::Graph;
use super::driver_exec::DriverExec;
use super::schedule::ExecSchedule;
use crate::Result;
use crate::backend::ExecHandle;
use crate::memory::{ExecFlags, ExecMemory, Occasion};
use crate::plan::{Layout, NodeId};
use crate::pool::Fences;
use crate::runtime::{Stream, forbid_in_host_fn, tracked};

/// How to instantiate a graph.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExecOptions {
    auto_free_on_launch: bool,
    pinned: bool,
}

impl ExecOptions {
    /// No AutoFreeOnLaunch, and not pinned.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes each launch first free this graph's buffers that are still live. Other graphs' stay.
    #[must_use]
    pub fn auto_free_on_launch(self, auto_free_on_launch: bool) -> Self {
        Self { auto_free_on_launch, ..self }
    }

    /// Keeps the memory of the first launch or upload until the exec is dropped: its pages never
    /// change, and it never waits for another graph.
    #[must_use]
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }
}

impl From<ExecOptions> for ExecFlags {
    fn from(ExecOptions { auto_free_on_launch, pinned }: ExecOptions) -> Self {
        Self { auto_free_on_launch, pinned }
    }
}

/// A graph that is ready to launch. Its launches never overlap, whichever streams they are on.
///
/// Dropping it does not wait: launches finish, and escaped buffers stay live until they are freed.
pub struct Exec {
    /// The graph as it was instantiated or last updated.
    pub(super) graph: Graph,
    /// The nodes that it was instantiated with, which name their counterparts after an update.
    /// Empty until then.
    pub(super) first_nodes: Vec<NodeId>,
    options: ExecOptions,
    pub(super) schedule: ExecSchedule,
    pub(super) memory: ExecMemory,
    /// Only the holder of the lease locks it, so nobody waits here.
    pub(super) driver_exec: Mutex<DriverExec>,
}

impl Graph {
    /// Lays out the graph's memory, and makes an exec with default options.
    pub fn instantiate(&self) -> Result<Exec> {
        self.instantiate_with(ExecOptions::new())
    }

    /// Lays out the graph's memory, and makes an exec. Physical memory is taken at its first launch
    /// or upload. Later changes to the graph do not affect it.
    pub fn instantiate_with(&self, options: ExecOptions) -> Result<Exec> {
        let mut driver_exec = DriverExec::default();
        let (schedule, memory) =
            self.prepare(options, Occasion::Instantiation, &mut driver_exec, &Fences::default())?;
        Ok(Exec {
            graph: self.clone(),
            first_nodes: Vec::new(),
            options,
            schedule,
            memory,
            driver_exec: Mutex::new(driver_exec),
        })
    }

    /// Compiles the graph, and hands it to the driver if that is possible yet.
    fn prepare(
        &self,
        options: ExecOptions,
        occasion: Occasion,
        driver_exec: &mut DriverExec,
        running: &Fences,
    ) -> Result<(ExecSchedule, ExecMemory)> {
        forbid_in_host_fn("instantiate or update")?;
        let (schedule, memory) = self.compile(options.into(), occasion)?;
        driver_exec.is_current = false;
        if !schedule.needs_mappings() {
            let graveyard = self.device.graveyard();
            // SAFETY: it needs no mappings.
            let follow = || unsafe { driver_exec.follow(&schedule, graveyard, running) };
            self.device.pool().making_room(0, follow)?;
        }
        Ok((schedule, memory))
    }
}

impl Exec {
    /// Enqueues the graph on `stream`.
    ///
    /// It fails, with no node run, if memory is short, if one of its escaping buffers is still live
    /// (without AutoFreeOnLaunch), or if it uses or frees another graph's buffer that is not.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        let enqueue = || {
            // SAFETY: this runs under a launch's lease, which covers other graphs' buffers too.
            let Some(raw) = unsafe { self.current_raw() }? else { return Ok(()) };
            // SAFETY: the lease covers the graph buffers, and the driver's exec keeps the rest.
            unsafe { self.graph.device.execution().launch(raw, stream.raw()) }
        };
        let queue = stream.queue();
        tracked(&self.schedule.tracked, queue, || self.memory.launch(queue, enqueue)).map(drop)
    }

    /// Does the work of a first launch on `stream` ahead of time, and runs no node.
    ///
    /// While a changed clone's buffer is live at its addresses, that work is left to the launch.
    pub fn upload(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        self.memory.upload(stream.queue(), || {
            // Other graphs' buffers need not be live yet, and then the driver would refuse the graph.
            if self.memory.uses_foreign_buffers() {
                return Ok(());
            }
            // SAFETY: this runs under the lease, and it touches only its own buffers.
            let Some(raw) = unsafe { self.current_raw() }? else { return Ok(()) };
            // SAFETY: both handles are live.
            unsafe { self.graph.device.execution().upload(raw, stream.raw()) }
        })
    }

    /// The memory that it takes.
    pub fn layout(&self) -> &Layout {
        self.memory.layout()
    }

    fn check_stream(&self, stream: &Stream) -> Result<()> {
        self.graph.device.check_owns(stream.device(), "stream")?;
        stream.require_running("launching or uploading a graph")
    }

    /// The driver's exec, brought up to date with the schedule. None if there is no work to run.
    ///
    /// # Safety
    ///
    /// The graph buffers that the schedule touches are leased.
    unsafe fn current_raw(&self) -> Result<Option<ExecHandle>> {
        let mut driver_exec = self.driver_exec.lock();
        if !driver_exec.is_current {
            let (graveyard, running) = (self.graph.device.graveyard(), self.memory.launches());
            // SAFETY: the caller's promise.
            unsafe { driver_exec.follow(&self.schedule, graveyard, &running) }?;
        }
        Ok(driver_exec.raw())
    }

    /// Makes the exec run `graph`, or its own graph again. On failure it stays as it was.
    pub(super) fn rebuild(&mut self, graph: Option<&Graph>) -> Result<()> {
        let (source, running) = (graph.unwrap_or(&self.graph), self.memory.launches());
        let (schedule, memory) = source.prepare(
            self.options,
            self.memory.next_update(),
            self.driver_exec.get_mut(),
            &running,
        )?;
        self.schedule = schedule;
        self.memory.update(memory);
        if let Some(graph) = graph {
            if self.first_nodes.is_empty() {
                self.first_nodes = self.graph.nodes().collect();
            }
            self.graph = graph.clone();
        }
        self.graph.device.graveyard().collect_if_grown();
        Ok(())
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        let graveyard = self.graph.device.graveyard();
        self.driver_exec.get_mut().discard(graveyard, &self.memory.launches());
        graveyard.collect();
    }
}

impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec")
            .field("options", &self.options)
            .field("backing", &self.memory)
            .finish_non_exhaustive()
    }
}
