//! Who had the memory at the latest refusals.
//!
//! Programs match on the two fields of `Error::OutOfMemory`, so it can gain no third. Its message
//! finds the holders here instead, by those two figures.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// An error that is shown after this many others names no holders.
const MOST_REFUSALS: usize = 64;

struct Refusal {
    figures: (u64, u64),
    ending: String,
}

/// Newest first.
static REFUSALS: Mutex<VecDeque<Refusal>> = Mutex::new(VecDeque::new());

pub(super) fn remember(needed: u64, available: u64, holders: &[String]) {
    let ending = match holders {
        [] => String::new(),
        _ => format!("; the pool's largest holders are {}", holders.join(", ")),
    };
    let mut refusals = REFUSALS.lock();
    refusals.retain(|refusal| refusal.figures != (needed, available));
    refusals.truncate(MOST_REFUSALS - 1);
    refusals.push_front(Refusal { figures: (needed, available), ending });
}

/// The end of the message for a refusal with these figures.
pub(super) fn recall(needed: u64, available: u64) -> String {
    let refusals = REFUSALS.lock();
    let found = refusals.iter().find(|refusal| refusal.figures == (needed, available));
    found.map(|refusal| refusal.ending.clone()).unwrap_or_default()
}
