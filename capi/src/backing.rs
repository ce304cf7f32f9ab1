//! Backings: the memory of a runtime's own execs.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use library::ExecOptions;
use library::executor::PlanBacking;
use parking_lot::RwLock;

use crate::arguments::{check_flags, output};
use crate::callbacks::outcome;
use crate::handles::ObjectTable;
use crate::plan::{graphmem_plan, using_plan, with_plan};
use crate::pool::{graphmem_queue, to_queue};
use crate::scope::PoolScope;
use crate::status::{
    CallResult, Failure, GRAPHMEM_ERROR_ILLEGAL_STATE, graphmem_status, guard, invalid,
};

/// As GRAPHMEM_EXEC_PINNED.
pub const GRAPHMEM_BACKING_PINNED: u64 = 1;
/// AutoFreeOnLaunch: each launch first frees the plan's own buffers that are still live.
pub const GRAPHMEM_BACKING_AUTO_FREE: u64 = 2;

/// The memory of one of a runtime's execs.
#[derive(Debug)]
pub struct graphmem_backing {
    /// An update only tries for it, so nobody ever waits here for a launch's callbacks.
    backing: RwLock<PlanBacking>,
    scope: Arc<PoolScope>,
}

static BACKINGS: ObjectTable<graphmem_backing> = ObjectTable::new("backing");

fn find_backing(handle: *const graphmem_backing) -> CallResult<Arc<graphmem_backing>> {
    let backing = BACKINGS.get(handle)?;
    backing.scope.check_process()?;
    Ok(backing)
}

fn calling_back(
    handle: *const graphmem_backing,
    call: impl FnOnce(&PlanBacking) -> CallResult,
) -> graphmem_status {
    guard(|| {
        let found = find_backing(handle)?;
        let scope = found.scope.clone();
        let outcome = scope.calling_back(|| call(&found.backing.read()));
        scope.drop_user(found);
        outcome
    })
}

/// Checks a pool's plan and lays it out, for hipGraphInstantiate. It takes no memory until it is
/// launched or uploaded, and needs the plan no longer. `flags` are GRAPHMEM_BACKING_ flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_backing_create(
    plan: *const graphmem_plan,
    flags: u64,
    backing: *mut *mut graphmem_backing,
) -> graphmem_status {
    with_plan(plan, |state| {
        let (out, (plan, scope)) = (output!(backing), state.source.pooled()?);
        check_flags(flags, GRAPHMEM_BACKING_PINNED | GRAPHMEM_BACKING_AUTO_FREE)?;
        let options = ExecOptions::new()
            .pinned(flags & GRAPHMEM_BACKING_PINNED != 0)
            .auto_free_on_launch(flags & GRAPHMEM_BACKING_AUTO_FREE != 0);
        let backing = RwLock::new(PlanBacking::new(plan, options)?);
        out.set(BACKINGS.add(graphmem_backing { backing, scope: scope.clone() }))
    })
}

/// Maps the memory, orders `queue` after whatever used it last, and calls `enqueue`. That puts all the
/// graph's work on the queue, or on streams that fork from it and join it again. If it returns a code
/// other than 0 it must have enqueued nothing. Launches of one backing never overlap.
///
/// It fails before `enqueue` if memory is short, if one of its escaping buffers is still live (without
/// GRAPHMEM_BACKING_AUTO_FREE), or if it uses or frees another plan's buffer that is not. A launch that
/// fails changes nothing, but for a changed clone's live buffer that it had to free first.
///
/// Calls back; once warm, only for its event.
/// May wait, where it must remap memory that is in use, or for up to GRAPHMEM_PATIENCE_US at its first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_backing_launch(
    backing: *mut graphmem_backing,
    queue: *const graphmem_queue,
    enqueue: Option<unsafe extern "C" fn(user: *mut c_void) -> c_int>,
    user: *mut c_void,
) -> graphmem_status {
    calling_back(backing, |backing| {
        let enqueue = enqueue.ok_or_else(|| invalid("`enqueue` is null"))?;
        // SAFETY: the header asks for a valid callback.
        let enqueue = || outcome("the callback `enqueue`", unsafe { enqueue(user) });
        // SAFETY: and for a valid queue.
        backing.launch(unsafe { to_queue(queue) }, enqueue)?;
        Ok(())
    })
}

/// Maps the memory as a launch would, and calls `prepare`, unless that is null, while it cannot move.
/// No buffer becomes live. While a changed clone's buffer is live at its addresses, it does neither.
/// Calls back. May wait, as a launch does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_backing_upload(
    backing: *mut graphmem_backing,
    queue: *const graphmem_queue,
    prepare: Option<unsafe extern "C" fn(user: *mut c_void) -> c_int>,
    user: *mut c_void,
) -> graphmem_status {
    calling_back(backing, |backing| {
        let prepare = || match prepare {
            // SAFETY: the header asks for a valid callback.
            Some(prepare) => outcome("the callback `prepare`", unsafe { prepare(user) }),
            None => Ok(()),
        };
        // SAFETY: and for a valid queue.
        Ok(backing.upload(unsafe { to_queue(queue) }, prepare)?)
    })
}

/// Takes the memory of `plan` for later launches, which follow the earlier ones. Buffers that escaped
/// those stay live. Whether the two graphs match is yours to check first. It gives 401 while another
/// call is using the backing.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_backing_update(
    backing: *mut graphmem_backing,
    plan: *const graphmem_plan,
) -> graphmem_status {
    guard(|| {
        // Found first, so that it is let go last: it may be the last user of another pool.
        let found = find_backing(backing)?;
        using_plan(plan, |state| {
            let Some(mut backing) = found.backing.try_write() else {
                let message = "the backing cannot be updated while another call is using it";
                return Err(Failure(GRAPHMEM_ERROR_ILLEGAL_STATE, message.into()));
            };
            Ok(backing.update(state.source.pooled()?.0)?)
        })
    })
}

/// Launches finish, and escaped buffers stay live until they are freed.
#[unsafe(no_mangle)]
pub extern "C" fn graphmem_backing_destroy(backing: *mut graphmem_backing) -> graphmem_status {
    guard(|| {
        let scope = find_backing(backing)?.scope.clone();
        scope.drop_user(BACKINGS.remove(backing)?);
        Ok(())
    })
}
