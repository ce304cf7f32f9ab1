//! Allocators.

use library::BackendKind;
use library::native::{Allocator, AllocatorOptions};

use crate::arguments::{check_flags, output, to_policy};
use crate::handles::ObjectTable;
use crate::keys;
use crate::status::{CallResult, graphmem_status, guard, invalid};

/// HIP if the program has loaded it and a device is there, else CUDA.
pub const GRAPHMEM_BACKEND_AUTO: u32 = 0;
pub const GRAPHMEM_BACKEND_CUDA: u32 = 1;
pub const GRAPHMEM_BACKEND_HIP: u32 = 2;

/// Freeing a buffer that is not live is harmless, as a garbage collector needs. That holds for a
/// free node too, so a graph that uses such a buffer and then frees it is not refused.
pub const GRAPHMEM_ALLOCATOR_LENIENT_FREES: u64 = 1;

/// The checking mode, which is slow and shares no memory within a graph. A launch, a free or a check
/// then gives GRAPHMEM_ERROR_ILLEGAL_ADDRESS for an overrun or a write after a free. Each waits for its stream.
pub const GRAPHMEM_ALLOCATOR_CHECKING: u64 = 2;

pub(crate) const ALLOCATOR_FLAGS: u64 =
    GRAPHMEM_ALLOCATOR_LENIENT_FREES | GRAPHMEM_ALLOCATOR_CHECKING;

/// The graph memory of one CUDA context or HIP device.
#[derive(Debug)]
pub struct graphmem_allocator(Allocator);

static ALLOCATORS: ObjectTable<graphmem_allocator> = ObjectTable::new("allocator");

pub(crate) fn find(handle: *const graphmem_allocator) -> CallResult<Allocator> {
    Ok(ALLOCATORS.get(handle)?.0.clone())
}

/// Makes an allocator for the calling thread's current context or device. Destroy it, and its execs
/// and heaps, before that context is destroyed or reset. `flags` are GRAPHMEM_ALLOCATOR_ flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_create(
    backend: u32,
    policy: u32,
    flags: u64,
    allocator: *mut *mut graphmem_allocator,
) -> graphmem_status {
    guard(|| {
        let out = output!(allocator);
        let kind = match backend {
            GRAPHMEM_BACKEND_AUTO => BackendKind::Auto,
            GRAPHMEM_BACKEND_CUDA => BackendKind::Cuda,
            GRAPHMEM_BACKEND_HIP => BackendKind::Hip,
            _ => return Err(invalid(format!("{backend} is not a GRAPHMEM_BACKEND_ value"))),
        };
        check_flags(flags, ALLOCATOR_FLAGS)?;
        let options = AllocatorOptions::new().policy(to_policy(policy)?);
        let options = options.lenient_frees(flags & GRAPHMEM_ALLOCATOR_LENIENT_FREES != 0);
        let options = options.checking(flags & GRAPHMEM_ALLOCATOR_CHECKING != 0);
        // SAFETY: the header asks that the context outlive it.
        let allocator = unsafe { Allocator::new(kind, options) }?;
        out.set(ALLOCATORS.add(graphmem_allocator(allocator)))
    })
}

/// Its execs and heaps go on working. After the last of them, it waits for their work and releases
/// all its memory, live buffers included.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_destroy(
    allocator: *mut graphmem_allocator,
) -> graphmem_status {
    guard(|| ALLOCATORS.remove(allocator).map(drop))
}

/// Reads a counter or a setting. All finished work is taken into account.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_allocator_get(
    allocator: *const graphmem_allocator,
    key: u32,
    value: *mut u64,
) -> graphmem_status {
    guard(|| {
        let (object, value) = (ALLOCATORS.get(allocator)?, output!(value));
        value.set(keys::get(object.0.pool(), key)?)
    })
}

/// Changes a setting, or resets a peak. Memory in use stays, even above a new budget.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_set(
    allocator: *mut graphmem_allocator,
    key: u32,
    value: u64,
) -> graphmem_status {
    guard(|| keys::set(ALLOCATORS.get(allocator)?.0.pool(), key, value))
}

/// Gives all idle memory back to the driver. Live buffers, pinned execs, and launches that are
/// queued or running keep theirs. Addresses do not change.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_trim(allocator: *mut graphmem_allocator) -> graphmem_status {
    guard(|| Ok(find(allocator)?.trim()?))
}

/// With GRAPHMEM_ALLOCATOR_CHECKING, reports what finished work has done to live or lately freed
/// buffers, and to those of a series. Synchronize first.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_check(allocator: *mut graphmem_allocator) -> graphmem_status {
    guard(|| Ok(find(allocator)?.check()?))
}

/// Gives another device, by number, access to all eager buffers and those of every series, live or to come.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_allocator_add_peer(
    allocator: *mut graphmem_allocator,
    device: u32,
) -> graphmem_status {
    guard(|| Ok(find(allocator)?.add_peer(device)?))
}
