//! The runtime's streams: a thread each, which runs jobs in order.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use parking_lot::{Condvar, Mutex};

pub(crate) type Job = Box<dyn FnOnce() + Send>;

/// A point in a stream's work.
#[derive(Clone, Default)]
pub(crate) struct Marker(Arc<(Mutex<bool>, Condvar)>);

impl Marker {
    pub(crate) fn has_passed(&self) -> bool {
        *self.0.0.lock()
    }

    pub(crate) fn wait(&self) {
        let (has_passed, changed) = &*self.0;
        changed.wait_while(&mut has_passed.lock(), |has_passed| !*has_passed);
    }

    fn pass(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }
}

pub(crate) struct Stream(Sender<Job>);

impl Stream {
    pub(crate) fn new() -> Self {
        let (sender, jobs) = channel::<Job>();
        std::thread::spawn(move || {
            for job in jobs {
                job();
            }
        });
        Self(sender)
    }

    pub(crate) fn push(&self, job: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(job)).expect("its thread lasts as long as it does");
    }

    /// The point after all that it has now.
    pub(crate) fn end(&self) -> Marker {
        let marker = Marker::default();
        let copy = marker.clone();
        self.push(move || copy.pass());
        marker
    }
}
