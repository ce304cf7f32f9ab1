//! The vendors' handles, and checked access to what C points at.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use library::native::{RawGraph, RawNode, RawStream};
use library::{Alloc, Policy};

use crate::status::{CallResult, invalid};
use crate::table::read_sized;

/// A hipStream_t, cudaStream_t or CUstream. Null is the legacy default stream.
pub type graphmem_stream = *mut c_void;
/// A hipGraph_t, cudaGraph_t or CUgraph.
pub type graphmem_graph = *mut c_void;
/// A hipGraphNode_t, cudaGraphNode_t or CUgraphNode.
pub type graphmem_node = *mut c_void;

/// Any buffers that are never live together share memory.
pub const GRAPHMEM_POLICY_PACKED: u32 = 0;
/// Buffers of a page or more share memory only at equal sizes, as on ROCm.
pub const GRAPHMEM_POLICY_EXACT_SIZE: u32 = 1;
/// No memory is mapped twice, so buffers share it only by having the same addresses.
pub const GRAPHMEM_POLICY_UNALIASED: u32 = 2;

/// The buffer lies in a single mapping, as one that is exported or registered with a library
/// must. That costs memory, so mark few.
pub const GRAPHMEM_BUFFER_WHOLE: u64 = 1;

/// Where GRAPHMEM_BUFFER_ALIGN_LOG2, in cbindgen.toml, puts its argument.
const ALIGNMENT_BITS: u64 = 63 << 8;

/// More about a buffer. Zero it, set `struct_size`, and then set what you need.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct graphmem_buffer_options {
    /// sizeof(graphmem_buffer_options), by which later versions can add fields.
    pub struct_size: usize,
    /// GRAPHMEM_BUFFER_ flags.
    pub flags: u64,
    /// Its name in explanations and reports, or null. It is copied.
    pub label: *const c_char,
    /// Other devices that may use it, by number.
    pub peers: *const u32,
    pub peer_count: usize,
}

pub(crate) fn word(pointer: *const c_void) -> u64 {
    pointer.expose_provenance() as u64
}

pub(crate) fn pointer(word: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(word as usize)
}

pub(crate) fn raw_stream(stream: graphmem_stream) -> RawStream {
    RawStream(word(stream))
}

pub(crate) fn raw_graph(graph: graphmem_graph) -> RawGraph {
    RawGraph(word(graph))
}

pub(crate) fn to_policy(policy: u32) -> CallResult<Policy> {
    match policy {
        GRAPHMEM_POLICY_PACKED => Ok(Policy::Packed),
        GRAPHMEM_POLICY_EXACT_SIZE => Ok(Policy::ExactSize),
        GRAPHMEM_POLICY_UNALIASED => Ok(Policy::Unaliased),
        _ => Err(invalid(format!("{policy} is not a GRAPHMEM_POLICY_ value"))),
    }
}

pub(crate) fn check_flags(flags: u64, known: u64) -> CallResult {
    match flags & !known {
        0 => Ok(()),
        others => Err(invalid(format!("this version has no flags {others:#x}"))),
    }
}

/// A place for one result. C passes it as a plain pointer, which is null or valid for a write.
pub(crate) struct Output<T>(NonNull<T>);

impl<T> Output<T> {
    /// # Safety
    ///
    /// The pointer is null, or valid for a write while the result exists.
    pub(crate) unsafe fn new(pointer: *mut T, name: &str) -> CallResult<Self> {
        NonNull::new(pointer).map(Self).ok_or_else(|| invalid(format!("`{name}` is null")))
    }

    pub(crate) fn set(self, value: T) -> CallResult {
        // SAFETY: its maker's promise.
        unsafe { self.0.write(value) };
        Ok(())
    }
}

/// Checks an output pointer, under its own name. Its function's contract makes it null or valid.
macro_rules! output {
    ($name:ident) => {
        // SAFETY: the header asks for a valid pointer.
        unsafe { $crate::arguments::Output::new($name, stringify!($name)) }?
    };
}
pub(crate) use output;

/// # Safety
///
/// The pointer is null, or points to `count` of `T` that outlast the call.
pub(crate) unsafe fn list<'a, T>(first: *const T, count: usize, name: &str) -> CallResult<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(invalid(format!("`{name}` is null, but its count is {count}"))),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(invalid(format!("`{name}` cannot have a count of {count}")))
        }
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

/// # Safety
///
/// As for [`list`].
pub(crate) unsafe fn nodes<'a>(
    first: *const graphmem_node,
    count: usize,
) -> CallResult<&'a [RawNode]> {
    // SAFETY: the caller's promise, and a `RawNode` is a pointer's bits.
    unsafe { list(first.cast(), count, "dependencies") }
}

/// Writes as many items as there is room for, and their full number.
///
/// # Safety
///
/// `first` is null or has room for `capacity` of `T`, and `count` is null or valid.
pub(crate) unsafe fn fill<T>(
    items: impl Iterator<Item = T>,
    first: *mut T,
    capacity: usize,
    count: *mut usize,
) -> CallResult {
    let (count, mut total) = (output!(count), 0);
    if first.is_null() && capacity > 0 {
        return Err(invalid(format!("the list is null, but its capacity is {capacity}")));
    }
    for item in items {
        if total < capacity {
            // SAFETY: this is within the room that the caller promised.
            unsafe { first.wrapping_add(total).write(item) };
        }
        total += 1;
    }
    count.set(total)
}

/// # Safety
///
/// `options` is null, or points to `struct_size` bytes whose pointers are as their comments say.
pub(crate) unsafe fn to_alloc(
    size: u64,
    options: *const graphmem_buffer_options,
) -> CallResult<Alloc> {
    let mut alloc = Alloc::new(size);
    if options.is_null() {
        return Ok(alloc);
    }
    let least = size_of::<graphmem_buffer_options>();
    // SAFETY: the caller's promise.
    let options = unsafe { read_sized(options, "graphmem_buffer_options", least) }?;
    check_flags(options.flags, GRAPHMEM_BUFFER_WHOLE | ALIGNMENT_BITS)?;
    alloc.whole = options.flags & GRAPHMEM_BUFFER_WHOLE != 0;
    // SAFETY: the caller's promise.
    alloc.peers = unsafe { list(options.peers, options.peer_count, "peers") }?.to_vec();
    let log2 = (options.flags & ALIGNMENT_BITS) >> ALIGNMENT_BITS.trailing_zeros();
    alloc.alignment = alloc.alignment.max(1 << log2);
    if !options.label.is_null() {
        // SAFETY: the caller's promise.
        alloc = alloc.label(unsafe { CStr::from_ptr(options.label) }.to_string_lossy());
    }
    Ok(alloc)
}
