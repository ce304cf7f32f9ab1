//! A back-end wrapper that fails call N, and counts what was made and not given back.

use std::collections::BTreeMap;
use std::sync::Arc;

use graphmem::backend::Call;
use graphmem::{Backend, Error, Result};
use parking_lot::Mutex;

/// Chunks are not here: the device's own count of physical memory covers them.
const PAIRS: [(Call, Call); 7] = [
    (Call::Reserve, Call::Unreserve),
    (Call::Map, Call::Unmap),
    (Call::CreateEvent, Call::DestroyEvent),
    (Call::CreateStream, Call::DestroyStream),
    (Call::Allocate, Call::Free),
    (Call::LoadModule, Call::UnloadModule),
    (Call::Instantiate, Call::DestroyExec),
];

/// The code of a fault that is a panic in the hook.
pub(crate) const PANIC: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lasts {
    Once,
    /// Until the library has reported it, and the test heals it.
    ForItsKind,
    /// As `ForItsKind`, for every later call.
    ForAllCalls,
    ForEver,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) call: usize,
    pub(crate) lasts: Lasts,
    pub(crate) code: i32,
}

#[derive(Default)]
struct Record {
    calls: usize,
    made: BTreeMap<Call, usize>,
    struck: Option<Call>,
    failing: bool,
    teardown_from: Option<usize>,
}

pub(crate) struct Injector {
    fault: Fault,
    record: Mutex<Record>,
}

impl Injector {
    pub(crate) fn new(fault: Fault) -> Arc<Self> {
        Arc::new(Self { fault, record: Mutex::default() })
    }

    pub(crate) fn wrap(self: &Arc<Self>, backend: &Backend) -> Backend {
        let injector = self.clone();
        backend.intercept(move |call| injector.admit(call))
    }

    fn admit(&self, call: Call) -> Result<()> {
        let (mut record, Fault { lasts, code, .. }) = (self.record.lock(), self.fault);
        let first = record.calls == self.fault.call;
        record.calls += 1;
        if first {
            (record.struck, record.failing) = (Some(call), lasts != Lasts::Once);
        }
        if first || (record.failing && (lasts != Lasts::ForItsKind || record.struck == Some(call)))
        {
            assert_ne!(code, PANIC, "injected");
            return Err(Error::Driver { call: "the driver", code, message: "injected".into() });
        }
        // An imported chunk is released like any other.
        let call = if call == Call::ImportChunk { Call::Create } else { call };
        *record.made.entry(call).or_default() += 1;
        Ok(())
    }

    /// Ends the fault, and tells whether it could be ended.
    pub(crate) fn heal(&self) -> bool {
        let heals = self.fault.lasts != Lasts::ForEver;
        self.record.lock().failing &= !heals;
        heals
    }

    /// Notes that no later call can report a fault.
    pub(crate) fn begin_teardown(&self) {
        self.heal();
        let mut record = self.record.lock();
        record.teardown_from = Some(record.calls);
    }

    pub(crate) fn struck(&self) -> Option<Call> {
        self.record.lock().struck
    }

    pub(crate) fn struck_in_teardown(&self) -> bool {
        self.record.lock().teardown_from.is_some_and(|from| from <= self.fault.call)
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.record.lock().failing
    }

    /// The calls that made more objects, or fewer, than were given back.
    pub(crate) fn unbalanced(&self) -> Vec<Call> {
        let made = &self.record.lock().made;
        let unequal = PAIRS.iter().filter(|(make, undo)| made.get(make) != made.get(undo));
        unequal.map(|&(make, _)| make).collect()
    }
}
