//! A program as the driver has it: one native graph with no memory nodes.
//!
//! Drivers refuse a memset or copy node on an unmapped address. So a program with such nodes on graph
//! buffers reaches the driver at its first launch or upload, under the lease, and so do its updates.

use std::sync::Arc;

use super::compile::Program;
use super::graveyard::{Graveyard, Remains};
use super::operation::Operation;
use crate::Result;
use crate::backend::{RawExec, Step};
use crate::pool::Fences;

struct Native {
    raw: RawExec,
    dependencies: Arc<[Vec<usize>]>,
    /// What each of the driver's nodes runs now.
    operations: Vec<Option<Arc<Operation>>>,
}

/// `running` in its methods is the fences after every launch so far.
#[derive(Default)]
pub(super) struct Lowered {
    /// None while there is no work to run.
    native: Option<Native>,
    /// It matches the exec's program.
    pub(super) current: bool,
}

impl Lowered {
    pub(super) fn raw(&self) -> Option<RawExec> {
        self.native.as_ref().map(|native| native.raw)
    }

    /// Makes the native graph run `program`: by patching it, or else by making a new one.
    ///
    /// # Safety
    ///
    /// If the program needs mappings, its memory is leased.
    pub(super) unsafe fn follow(
        &mut self,
        program: &Program,
        graveyard: &Graveyard,
        running: &Fences,
    ) -> Result<()> {
        self.current = false;
        let same_shape = self.native.as_ref().is_some_and(|native| {
            let kind = |operation: &Option<Arc<Operation>>| {
                operation.as_ref().map(|work| work.params.kind())
            };
            native.dependencies == program.dependencies
                && native.operations.iter().map(kind).eq(program.operations.iter().map(kind))
        });
        let mut changes = program
            .operations
            .iter()
            .enumerate()
            .filter_map(|(step, work)| Some((step, work.as_ref()?)));
        // SAFETY: the caller's promise.
        let patch = |(step, work)| unsafe { self.patch(step, work, graveyard, running) };
        if !(same_shape && changes.all(patch)) {
            // SAFETY: the caller's promise.
            let native = unsafe { instantiate(program, graveyard) }?;
            self.discard(graveyard, running);
            self.native = native;
        }
        self.current = true;
        Ok(())
    }

    /// Makes one step run `operation`, which is of the step's kind, and tells whether that worked.
    ///
    /// # Safety
    ///
    /// If the operation touches graph buffers, they are leased.
    pub(super) unsafe fn patch(
        &mut self,
        step: usize,
        operation: &Arc<Operation>,
        graveyard: &Graveyard,
        running: &Fences,
    ) -> bool {
        let Some(native) = &mut self.native else { return false };
        let slot = &mut native.operations[step];
        if slot.as_ref().is_some_and(|old| Arc::ptr_eq(old, operation)) {
            return true;
        }
        // SAFETY: the exec is live, and `slot` keeps what the command refers to.
        let patched =
            unsafe { graveyard.backend.patch(native.raw, step, &operation.command) }.is_ok();
        if patched {
            graveyard
                .bury(running.clone(), Remains::Value(Box::new(slot.replace(operation.clone()))));
        }
        patched
    }

    pub(super) fn discard(&mut self, graveyard: &Graveyard, running: &Fences) {
        if let Some(native) = self.native.take() {
            graveyard.bury(running.clone(), Remains::Exec(native.raw, Box::new(native.operations)));
        }
    }
}

unsafe fn instantiate(program: &Program, graveyard: &Graveyard) -> Result<Option<Native>> {
    if program.operations.is_empty() {
        return Ok(None);
    }
    let steps =
        program.operations.iter().zip(&*program.dependencies).map(|(operation, dependencies)| {
            Step { command: operation.as_ref().map(|operation| &operation.command), dependencies }
        });
    // SAFETY: the result keeps the operations, and the caller vouches for the mappings.
    let raw = unsafe { graveyard.backend.instantiate(&steps.collect::<Vec<_>>()) }?;
    Ok(Some(Native {
        raw,
        dependencies: program.dependencies.clone(),
        operations: program.operations.clone(),
    }))
}
