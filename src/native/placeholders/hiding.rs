//! Taking read-only placeholders away while graphs are launched, and not built.
//!
//! They are there for graphs that copy from an output which has yet to be made. A launch that read
//! one would compute on nonsense, where with the vendor's buffers it faults.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::{Placeholders, Sort};

#[derive(Default)]
pub(super) struct Hiding {
    /// Held while `is_hidden` changes, and the regions follow. It comes before their locks.
    change: Mutex<()>,
    is_hidden: AtomicBool,
    is_capturing: AtomicBool,
}

impl Placeholders {
    pub(super) fn is_hidden(&self) -> bool {
        self.hiding.is_hidden.load(SeqCst)
    }

    /// A launch is next. Unless some graph is being built, the read-only placeholders go.
    pub(in crate::native) fn hide(&self) {
        let may_hide = || {
            let is_building =
                self.chunks.has(Sort::Writable) || self.hiding.is_capturing.load(SeqCst);
            self.chunks.has(Sort::ReadOnly) && !is_building && self.backend.nodes_need_access()
        };
        if may_hide() {
            let _change = self.hiding.change.lock();
            if may_hide() {
                self.set_hidden(true);
            }
        }
    }

    /// Some graph is being built.
    pub(in crate::native) fn show(&self) {
        let _change = self.hiding.change.lock();
        if self.is_hidden() {
            self.set_hidden(false);
        }
    }

    /// Whether any capture is under way, for a caller who sees them all.
    pub(in crate::native) fn note_captures(&self, is_capturing: bool) {
        self.hiding.is_capturing.store(is_capturing, SeqCst);
        if is_capturing {
            self.show();
        }
    }

    fn set_hidden(&self, is_hidden: bool) {
        self.hiding.is_hidden.store(is_hidden, SeqCst);
        self.all().iter().for_each(|listed| self.settle(&mut listed.region.lock()));
    }
}
