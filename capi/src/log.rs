//! Passing a pool's `tracing` events to its log callback.

use std::ffi::{c_char, c_void};
use std::fmt::{Debug, Write as _};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};

use crate::pool::{find_pool, graphmem_pool};
use crate::scope::current_logger;
use crate::status::{c_string, graphmem_status, guard, invalid};

/// A leak, or a failure that no call can return.
pub const GRAPHMEM_LOG_WARN: u32 = 1;
/// A steal, a remap, a trim, or a launch that failed. A warm launch logs nothing.
pub const GRAPHMEM_LOG_DEBUG: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Logger {
    level: u32,
    log: unsafe extern "C" fn(*mut c_void, u32, *const c_char),
    user: *mut c_void,
}

// SAFETY: the header says that any calling thread may run a callback, with its `user`.
unsafe impl Send for Logger {}

/// Sends the pool's messages up to `level`, a GRAPHMEM_LOG_ value, to `log`; or if that is null,
/// nowhere, as at first. It is a callback like the others. `message` is valid during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn graphmem_pool_set_log(
    pool: *mut graphmem_pool,
    level: u32,
    log: Option<unsafe extern "C" fn(user: *mut c_void, level: u32, message: *const c_char)>,
    user: *mut c_void,
) -> graphmem_status {
    guard(|| {
        let pool = find_pool(pool)?;
        if log.is_some() && ![GRAPHMEM_LOG_WARN, GRAPHMEM_LOG_DEBUG].contains(&level) {
            return Err(invalid(format!("{level} is not a GRAPHMEM_LOG_ value")));
        }
        // This library has its own copy of `tracing`, so only an earlier call here can have set one.
        let _ = tracing::subscriber::set_global_default(ToCallback);
        pool.scope.set_logger(log.map(|log| Logger { level, log, user }));
        Ok(())
    })
}

fn level_of(metadata: &Metadata<'_>) -> u32 {
    if *metadata.level() <= Level::WARN { GRAPHMEM_LOG_WARN } else { GRAPHMEM_LOG_DEBUG }
}

struct ToCallback;

impl Subscriber for ToCallback {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && current_logger().is_some_and(|it| level_of(metadata) <= it.level)
    }

    fn event(&self, event: &Event<'_>) {
        let Some(logger) = current_logger() else { return };
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let message = c_string(line.trim_start());
        // SAFETY: the header asks for a valid callback.
        unsafe { (logger.log)(logger.user, level_of(event.metadata()), message.as_ptr()) };
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
