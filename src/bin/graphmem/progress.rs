//! A line on the terminal that says what is going on. It is silent if standard error is no terminal.

use std::borrow::Cow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The line is erased when this is dropped, so drop it before printing.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self(bar.with_style(style.expect("the template is valid")))
    }

    pub(crate) fn stage(&self, what: impl Into<Cow<'static, str>>) {
        self.0.set_message(what);
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(Duration::from_millis(100));
        }
    }

    /// Erases the line while `wait` may be reading from the same terminal.
    pub(crate) fn aside<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.suspend(wait)
    }
}
