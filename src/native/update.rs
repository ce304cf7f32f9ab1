//! Making an exec run another graph of the same shape.

use super::lowered::Lowered;
use super::prepare::Prepared;
use super::sketch::Sketch;
use super::{Exec, RawGraph, UpdateReport};
use crate::Result;

impl Exec {
    /// Takes every node's parameters from `graph`, under the vendor's rules, for later launches.
    ///
    /// Buffers may differ in address and size, so a fresh capture will do. Those that escaped earlier
    /// launches stay live until they are freed, AutoFreeOnLaunch or not. A refused update leaves the exec's memory as it was.
    ///
    /// # Safety
    ///
    /// The graph is live, and no other thread is using it.
    pub unsafe fn update(&mut self, graph: RawGraph) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.update_reporting(graph, &mut UpdateReport::default()) }
    }

    /// As [`Self::update`], and if the driver refuses, `report` has its answer.
    ///
    /// # Safety
    ///
    /// As for [`Self::update`].
    #[doc(hidden)]
    pub unsafe fn update_reporting(
        &mut self,
        graph: RawGraph,
        report: &mut UpdateReport,
    ) -> Result<()> {
        let allocator = &self.allocator.0;
        // SAFETY: the caller vouches for the graph, and the exec is ours.
        let calls = unsafe { allocator.driver.enter() }?;
        let (raw, first, options) = (self.raw, &self.lowered, self.options);
        let occasion = self.memory.next_update();
        let device = self.renewal.as_ref().map(|renewal| renewal.device);
        let mut update = |sketch: &Sketch, new: &Lowered| {
            let outcome = match &mut self.renewal {
                Some(renewal) => {
                    let instantiate = || options.instantiate(&calls, sketch, new);
                    renewal.update(&calls, raw, [first, new], instantiate, report)
                }
                None => match calls.update(raw, new.graph, report) {
                    Ok(()) => Ok(None),
                    Err(error) => Err(report.explain(error)),
                },
            };
            if outcome.is_err() {
                for node in [&mut report.node, &mut report.from_node] {
                    *node = new.original(&calls, graph, *node);
                }
            }
            outcome
        };
        let mut prepare = || {
            allocator.fitting(|fit| {
                allocator.prepare(&calls, graph, options, occasion, fit, &mut update)
            })
        };
        let (renewed, Prepared { lowered, memory, bases, vendor_buffers }) = match device {
            Some(device) => calls.with_device(device, prepare)?,
            None => prepare()?,
        };
        let launches = self.memory.launches();
        self.memory.update(memory);
        (self.bases, self.vendor_buffers) = (bases, vendor_buffers);
        if let (Some(renewed), Some(renewal)) = (renewed, &mut self.renewal) {
            self.raw = renewed;
            renewal.renewed(lowered);
            allocator.retired.add(raw, launches);
        }
        Ok(())
    }
}
