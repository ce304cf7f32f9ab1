//! The code of a module, in the form that each back end runs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::Launch;
use crate::unwind::Contained;

pub(crate) type HostKernel = Arc<dyn Fn(&HostLaunch<'_>) + Send + Sync>;

/// A set of kernels, written for one or more back ends. Each back end loads its own form.
#[derive(Clone, Default)]
pub struct ModuleSource {
    pub(crate) cuda: Option<Vec<u8>>,
    pub(crate) hip: Option<Vec<u8>>,
    pub(crate) hip_options: Vec<String>,
    pub(crate) host: BTreeMap<String, HostKernel>,
}

impl ModuleSource {
    /// A module with no code yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the code for CUDA: PTX, a cubin or a fatbin.
    #[must_use]
    pub fn cuda(mut self, image: impl Into<Vec<u8>>) -> Self {
        self.cuda = Some(image.into());
        self
    }

    /// Sets the code for HIP: a code object or a bundle of them, or else source, which hipRTC
    /// compiles for the device that loads it.
    #[must_use]
    pub fn hip(mut self, code: impl Into<Vec<u8>>) -> Self {
        self.hip = Some(code.into());
        self
    }

    /// Adds an option for hipRTC, such as `-Ikernels` or `-DWIDTH=8`. It follows the target and `-O3`.
    #[must_use]
    pub fn hip_option(mut self, option: impl Into<String>) -> Self {
        self.hip_options.push(option.into());
        self
    }

    /// Adds a kernel for the host back end. It is called once for each launch, and does the whole grid's work.
    #[must_use]
    pub fn host(
        mut self,
        name: &str,
        kernel: impl Fn(&HostLaunch<'_>) + Send + Sync + 'static,
    ) -> Self {
        let kernel = Contained::new(kernel);
        self.host.insert(name.to_owned(), Arc::new(move |launch| (*kernel)(launch)));
        self
    }
}

impl fmt::Debug for ModuleSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModuleSource").field("host", &self.host.keys()).finish_non_exhaustive()
    }
}

/// What a kernel on the host back end is launched with.
#[derive(Debug)]
pub struct HostLaunch<'a>(pub(crate) &'a Launch);

impl HostLaunch<'_> {
    /// The number of blocks in each dimension.
    pub fn grid(&self) -> [u32; 3] {
        self.0.grid
    }

    /// The number of threads of a block in each dimension.
    pub fn block(&self) -> [u32; 3] {
        self.0.block
    }

    /// The argument at `index`.
    ///
    /// # Panics
    ///
    /// If there is no such argument, or its size is not `T`'s. The stream reports the panic.
    pub fn arg<T: Pod>(&self, index: usize) -> T {
        let size = size_of::<T>();
        self.0.arguments.get(index).unwrap_or_else(|| panic!("no argument {index} of {size} bytes"))
    }

    /// The argument at `index`, which is an address, as a pointer. It panics as [`Self::arg`] does.
    pub fn pointer<T>(&self, index: usize) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.arg::<u64>(index) as usize)
    }
}
