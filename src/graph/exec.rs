//! Execs: graphs that are ready to launch.

use std::fmt;

use parking_lot::Mutex;

use super::block::tracked;
use super::compile::{Compiled, Program};
use super::lowered::Lowered;
use super::params::forbid_in_host_fn;
use super::{Graph, Stream};
use crate::Result;
use crate::plan::{Layout, NodeId};
use crate::pool::{Backing, Fences, LaunchOptions};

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

/// What a launch may change. Only the holder of the backing's lease locks it, so nobody waits here.
#[derive(Default)]
pub(super) struct Driven {
    pub(super) lowered: Lowered,
    /// Launches on the backings that it had before an update, until a launch has followed them.
    earlier: Fences,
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
    pub(super) program: Program,
    backing: Backing,
    pub(super) driven: Mutex<Driven>,
}

impl Graph {
    /// Lays out the graph's memory, and makes an exec with default options.
    pub fn instantiate(&self) -> Result<Exec> {
        self.instantiate_with(ExecOptions::new())
    }

    /// Lays out the graph's memory, and makes an exec. Physical memory is taken at its first launch
    /// or upload. Later changes to the graph do not affect it.
    pub fn instantiate_with(&self, options: ExecOptions) -> Result<Exec> {
        let mut driven = Driven::default();
        let (program, backing) = self.prepare(options, &mut driven.lowered, &Fences::default())?;
        let (graph, first_nodes) = (self.clone(), Vec::new());
        Ok(Exec { graph, first_nodes, options, program, backing, driven: Mutex::new(driven) })
    }

    /// Compiles the graph, and hands it to the driver if that is possible yet.
    fn prepare(
        &self,
        exec: ExecOptions,
        lowered: &mut Lowered,
        running: &Fences,
    ) -> Result<(Program, Backing)> {
        forbid_in_host_fn("instantiate or update")?;
        let Compiled { program, layout, reservations, options } = self.compile()?;
        let backing =
            self.device.pool().back(layout, &reservations, options.pinned(exec.pinned))?;
        lowered.current = false;
        if !program.needs_mappings() {
            // SAFETY: it needs no mappings.
            let follow = || unsafe { lowered.follow(&program, &self.device.0.graveyard, running) };
            self.device.pool().making_room(0, follow)?;
        }
        Ok((program, backing))
    }
}

impl Exec {
    /// Enqueues the graph on `stream`.
    ///
    /// It fails, with no node run, if memory is short, if one of its escaping buffers is still live
    /// (without AutoFreeOnLaunch), or if it uses or frees another graph's buffer that is not.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        self.submit(stream, true)
    }

    /// Does the work of a first launch on `stream` ahead of time, and runs no node.
    ///
    /// While a changed clone's buffer is live at its addresses, that work is left to the launch.
    pub fn upload(&self, stream: &Stream) -> Result<()> {
        self.submit(stream, false)
    }

    /// The memory that it takes.
    pub fn layout(&self) -> &Layout {
        self.backing.layout()
    }

    fn submit(&self, stream: &Stream, runs: bool) -> Result<()> {
        let (device, program, queue) = (&self.graph.device, &self.program, stream.queue());
        device.check_owns(&stream.device, "stream")?;
        stream.require_running("launching or uploading a graph")?;
        // Other graphs' buffers need not be live for an upload, and then the driver cannot have it yet.
        let lowers = runs || program.uses.is_empty();
        let enqueue = || {
            let driven = &mut *self.driven.lock();
            driven.earlier.iter().try_for_each(|fence| queue.wait(fence))?;
            if lowers && !driven.lowered.current {
                let running = running(&self.backing, driven);
                // SAFETY: this runs under the lease.
                unsafe { driven.lowered.follow(program, &device.0.graveyard, &running) }?;
            }
            match driven.lowered.raw().filter(|_| lowers) {
                // SAFETY: the lease covers the graph buffers, and `driven` keeps the rest until the fence.
                Some(raw) if runs => unsafe { device.execution().launch(raw, stream.lane.raw) }?,
                // SAFETY: both handles are live.
                Some(raw) => unsafe { device.execution().upload(raw, stream.lane.raw) }?,
                None => {}
            }
            driven.earlier = Fences::default();
            Ok(())
        };
        let options = LaunchOptions::new().auto_free(self.options.auto_free_on_launch);
        if runs {
            let options = options.uses(&program.uses).frees(&program.frees);
            tracked(&program.tracked, queue, || self.backing.launch(queue, options, enqueue))?;
        } else {
            self.backing.upload_or_leave(queue, options, enqueue)?;
        }
        Ok(())
    }

    /// The fences after every launch so far.
    pub(super) fn running(&mut self) -> Fences {
        running(&self.backing, self.driven.get_mut())
    }

    /// Makes the exec run `graph`, or its own graph again. On failure it stays as it was.
    pub(super) fn rebuild(&mut self, graph: Option<&Graph>) -> Result<()> {
        let running = self.running();
        let driven = self.driven.get_mut();
        let prepared =
            graph.unwrap_or(&self.graph).prepare(self.options, &mut driven.lowered, &running)?;
        (self.program, self.backing) = prepared;
        driven.earlier = running;
        if let Some(graph) = graph {
            if self.first_nodes.is_empty() {
                self.first_nodes = self.graph.nodes().collect();
            }
            self.graph = graph.clone();
        }
        self.graph.device.0.graveyard.collect_if_grown();
        Ok(())
    }
}

fn running(backing: &Backing, driven: &Driven) -> Fences {
    let mut fences = backing.launches();
    fences.add_all(&driven.earlier);
    fences
}

impl Drop for Exec {
    fn drop(&mut self) {
        let running = self.running();
        let graveyard = &self.graph.device.0.graveyard;
        self.driven.get_mut().lowered.discard(graveyard, &running);
        graveyard.collect();
    }
}

impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec")
            .field("options", &self.options)
            .field("backing", &self.backing)
            .finish_non_exhaustive()
    }
}
