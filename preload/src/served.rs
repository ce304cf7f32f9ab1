//! What this library has made for the program: an allocator for each context, and execs.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmem::driver::{Api, Context, output};
use graphmem::native::{Allocator, AllocatorOptions, Exec};
use graphmem::pool::PoolOptions;
use graphmem::{BackendKind, Result};
use parking_lot::RwLock;

use crate::decoy::Decoy;
use crate::pools::DefaultPool;
use crate::settings::Settings;
use crate::summary;

/// An exec with graphmem's buffers.
pub(crate) struct ServedExec {
    pub(crate) exec: RwLock<Exec>,
    pub(crate) allocator: Arc<ServedContext>,
    pub(crate) flags: u64,
    /// What the program has in place of the exec's own handle.
    pub(crate) decoy: Option<Decoy>,
}

impl ServedExec {
    /// The program has destroyed it behind our back, so its handle may be another exec's by now.
    pub(crate) fn is_stale(&self) -> bool {
        self.decoy.as_ref().is_some_and(Decoy::is_gone)
    }
}

/// The allocator of one CUDA context or HIP device.
pub(crate) struct ServedContext {
    allocator: Allocator,
    pub(crate) context: Context,
    /// Some if allocations outside captures are served.
    pub(crate) default_pool: Option<DefaultPool>,
    /// The most memory that the summary has been told of.
    peak: AtomicU64,
    /// It comes after the allocator, which needs the context to go.
    primary: Option<PrimaryReference>,
}

impl ServedContext {
    /// The context is the thread's current one.
    pub(crate) fn open(kind: BackendKind, context: Context, settings: &Settings) -> Result<Self> {
        let primary = PrimaryReference::if_primary(context);
        let options = AllocatorOptions::new().interposed().policy(settings.policy);
        let options = options.lenient_frees(settings.lenient_frees).checking(settings.is_checking);
        let options = options.pool(PoolOptions::new().budget(settings.budget));
        // SAFETY: `contexts` drops this before any call that ends the context.
        let allocator = unsafe { Allocator::new(kind, options) }?;
        let default_pool = DefaultPool::if_eager(context);
        Ok(Self { allocator, context, default_pool, peak: AtomicU64::new(0), primary })
    }

    pub(crate) fn device(&self) -> u32 {
        self.context.ordinal
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.primary.is_some()
    }

    /// After a call that may have taken memory.
    pub(crate) fn note_growth(&self) {
        let bytes = self.backend().physical_bytes().unwrap_or_default();
        if bytes > self.peak.load(Relaxed) && bytes > self.peak.fetch_max(bytes, Relaxed) {
            summary::note_memory(self.device(), bytes);
        }
    }
}

impl Deref for ServedContext {
    type Target = Allocator;

    fn deref(&self) -> &Allocator {
        &self.allocator
    }
}

/// Keeps a primary context of CUDA's from ending at a release. The driver does not tell which is the last.
struct PrimaryReference(Context);

impl PrimaryReference {
    fn if_primary(context: Context) -> Option<Self> {
        let Context { binding, ordinal, handle } = context;
        if binding.api != Api::CudaDriver {
            return None;
        }
        // SAFETY: the outputs are valid.
        let state =
            output(|out| unsafe { binding.primary_context_state(ordinal as c_int, &mut 0, out) });
        // A reference to one that is not active would start it.
        state.ok().filter(|&is_active| is_active != 0)?;
        let reference = Self(Context::primary(binding, ordinal).ok()?);
        (reference.0.handle == handle).then_some(reference)
    }
}

impl Drop for PrimaryReference {
    fn drop(&mut self) {
        // SAFETY: this is the reference that was taken.
        let _ = unsafe { self.0.binding.release_primary_context(self.0.ordinal as c_int) };
    }
}
