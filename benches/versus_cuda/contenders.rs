//! The three ways to run a workload, behind one interface.

use graphmem::driver::Handle;
use graphmem::{Address, Alloc, Exec, Graph, NodeParams, Result, Stream};

use crate::chain::Builder;
use crate::floor::Script;
use crate::raw::{CudaEvent, CudaGraph};
use crate::support::{Kit, Workload};
use crate::vendor::{VendorDevice, VendorExec, VendorStream};

/// Each has two streams, numbered 0 and 1.
pub(crate) trait Contender {
    /// Builds the graph and instantiates it. The graph is kept, so that its destruction is not timed.
    fn prepare(&self, workload: Workload<'_>) -> Result<Box<dyn Ready + '_>>;
    fn synchronize(&self, stream: usize) -> Result<()>;
    fn reserved_bytes(&self) -> Result<u64>;
    fn trim(&self) -> Result<()>;
}

pub(crate) trait Ready {
    fn upload(&self) -> Result<()>;
    fn launch(&self, stream: usize) -> Result<()>;
    /// Frees the buffers that its finished launches have left live.
    fn free_outputs(&self) -> Result<()>;
}

pub(crate) struct Ours<'a> {
    pub(crate) kit: &'a Kit,
    pub(crate) streams: [Stream; 2],
}

struct OurExec<'a> {
    exec: Exec,
    _graph: Graph,
    streams: &'a [Stream; 2],
}

impl Contender for Ours<'_> {
    fn prepare(&self, workload: Workload<'_>) -> Result<Box<dyn Ready + '_>> {
        let graph = workload.build(self.kit)?;
        Ok(Box::new(OurExec {
            exec: workload.instantiate(&graph)?,
            _graph: graph,
            streams: &self.streams,
        }))
    }

    fn synchronize(&self, stream: usize) -> Result<()> {
        self.streams[stream].synchronize()
    }

    fn reserved_bytes(&self) -> Result<u64> {
        self.kit.device.backend().physical_bytes()
    }

    fn trim(&self) -> Result<()> {
        self.kit.device.pool().trim()
    }
}

impl Ready for OurExec<'_> {
    fn upload(&self) -> Result<()> {
        self.exec.upload(&self.streams[0])
    }

    fn launch(&self, stream: usize) -> Result<()> {
        self.exec.launch(&self.streams[stream])
    }

    fn free_outputs(&self) -> Result<()> {
        let mut outputs = self.exec.layout().escapes().iter();
        outputs.try_for_each(|buffer| self.streams[0].free_async(Address(buffer.address)))?;
        self.streams[0].synchronize()
    }
}

/// CUDA's memory nodes; or with a script, the floor of that script's workload.
pub(crate) struct Cuda<'a> {
    pub(crate) kit: &'a Kit,
    pub(crate) driver: &'a VendorDevice,
    pub(crate) streams: &'a [VendorStream<'a>; 2],
    pub(crate) floor: Option<(Script, CudaEvent)>,
}

struct CudaExec<'a> {
    exec: VendorExec<'a>,
    _graph: CudaGraph<'a>,
    streams: &'a [VendorStream<'a>; 2],
    event: Option<CudaEvent>,
    outputs: Vec<Address>,
}

/// Notes the address of each buffer.
struct Noting<'g, 'd>(&'g mut CudaGraph<'d>, &'g mut Vec<Address>);

impl Builder for Noting<'_, '_> {
    type Node = Handle;

    fn join(&mut self, deps: &[Handle]) -> Result<Handle> {
        self.0.join(deps)
    }

    fn alloc(&mut self, deps: &[Handle], alloc: Alloc) -> Result<(Handle, Address)> {
        self.0.alloc(deps, alloc).inspect(|&(_, buffer)| self.1.push(buffer))
    }

    fn free(&mut self, _: &[Handle], _: Address) -> Result<Handle> {
        unreachable!("a workload for AutoFreeOnLaunch frees nothing")
    }

    fn work(&mut self, deps: &[Handle], work: impl Into<NodeParams>) -> Result<Handle> {
        self.0.work(deps, work)
    }
}

impl Contender for Cuda<'_> {
    fn prepare(&self, workload: Workload<'_>) -> Result<Box<dyn Ready + '_>> {
        let (mut graph, mut outputs) = (CudaGraph::new(self.driver)?, Vec::new());
        match &self.floor {
            Some((script, _)) => script.add_to(&mut graph)?,
            None if workload.auto_frees() => {
                workload.add_to(&mut Noting(&mut graph, &mut outputs), self.kit)?
            }
            None => workload.add_to(&mut graph, self.kit)?,
        }
        // SAFETY: the kit and the script outlive the result, and each measurement ends with a synchronize.
        let exec = unsafe { graph.graph.instantiate(!outputs.is_empty()) }?;
        let event = self.floor.as_ref().map(|(_, event)| *event);
        Ok(Box::new(CudaExec { exec, _graph: graph, streams: self.streams, event, outputs }))
    }

    fn synchronize(&self, stream: usize) -> Result<()> {
        self.streams[stream].synchronize()
    }

    fn reserved_bytes(&self) -> Result<u64> {
        self.driver.reserved_bytes()
    }

    fn trim(&self) -> Result<()> {
        self.driver.trim()
    }
}

impl Ready for CudaExec<'_> {
    fn upload(&self) -> Result<()> {
        self.exec.upload(&self.streams[0])
    }

    fn launch(&self, stream: usize) -> Result<()> {
        self.exec.launch(&self.streams[stream])?;
        match self.event {
            Some(event) => event.record(&self.streams[stream]),
            None => Ok(()),
        }
    }

    fn free_outputs(&self) -> Result<()> {
        for buffer in &self.outputs {
            // SAFETY: the driver checks that it is a live allocation, and no work uses it.
            unsafe { self.exec.driver.free(buffer.0) }.check()?;
        }
        Ok(())
    }
}
