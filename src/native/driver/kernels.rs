//! What a kernel node's arguments may point to.

use std::ffi::CStr;
use std::ptr::null;

use super::Calls;
use crate::Result;
use crate::driver::{node_type, output};
use crate::native::RawNode;

impl Calls {
    /// A kernel node's name, and those of its arguments that are as large as a pointer. None for any
    /// other node, and where the driver does not tell their sizes: HIP, and CUDA before 12.4.
    ///
    /// A larger argument is passed over, since a struct's unused bytes may hold stale pointers.
    pub(in crate::native) fn kernel_words(
        &self,
        node: RawNode,
    ) -> Result<Option<(String, Vec<u64>)>> {
        if !self.is_cuda() || self.node_type(node)? != node_type::KERNEL {
            return Ok(None);
        }
        // SAFETY: it is a kernel node, and the output is valid.
        let params = output(|out| unsafe { self.driver.cuda_kernel_params(node.0, out) });
        let Some(params) = params.ok().filter(|it| it.function != 0 && it.arguments != 0) else {
            return Ok(None);
        };
        let arguments: *const *const u64 =
            std::ptr::with_exposed_provenance(params.arguments as usize);
        let mut words = Vec::new();
        for index in 0.. {
            // SAFETY: the function is live, and the outputs are valid. It fails past the last argument.
            let ask =
                |out| unsafe { self.driver.argument_info(params.function, index, &mut 0, out) };
            let Ok(size) = output(ask) else { break };
            if size == size_of::<u64>() {
                // SAFETY: the node has a pointer for each of its arguments.
                let argument = unsafe { arguments.wrapping_add(index).read() };
                // SAFETY: the argument has this size.
                words.push(unsafe { argument.read_unaligned() });
            }
        }
        let mut name = null();
        // SAFETY: the function is live, and the output is valid.
        let is_named = unsafe { self.driver.function_name(&mut name, params.function) }.is_ok();
        // SAFETY: the driver's name lasts as long as the function.
        let name = if is_named { unsafe { CStr::from_ptr(name) } } else { c"" };
        Ok(Some((name.to_string_lossy().into_owned(), words)))
    }
}
