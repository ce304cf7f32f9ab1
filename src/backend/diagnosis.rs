//! What is known of a device: its versions, its self-test, and its driver's restrictions.

use super::{BackendKind, Execution};
use crate::{Error, Result};

/// A description of a device, from [`Backend::diagnose`](super::Backend::diagnose).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The back end; never `Auto`.
    pub kind: BackendKind,
    /// The device's name, for people.
    pub device_name: String,
    /// The versions of the driver's parts, each with its name.
    pub versions: Vec<(&'static str, String)>,
    /// The checks made on first use. The host needs none.
    pub self_tests: Vec<SelfTest>,
    /// What the driver does not allow, and what is done about it, for people.
    pub restrictions: &'static [&'static str],
}

/// One check of something that graph memory relies on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SelfTest {
    /// What is checked.
    pub name: &'static str,
    /// What went wrong, or None if the device passed.
    pub failure: Option<String>,
}

impl Diagnosis {
    pub(super) fn of(device: &(impl Execution + ?Sized)) -> Self {
        Self {
            kind: device.kind(),
            device_name: device.device_name(),
            versions: Vec::new(),
            self_tests: Vec::new(),
            restrictions: &[],
        }
    }

    /// Refuses a device that failed a self-test.
    pub(super) fn verdict(&self) -> Result<()> {
        let mut tests = self.self_tests.iter();
        match tests.find_map(|test| Some((test.name, test.failure.as_ref()?))) {
            None => Ok(()),
            Some((test, failure)) => Err(Error::Unavailable {
                backend: self.kind.name(),
                reason: format!(
                    "{} failed the self-test of {test}: {failure}; `graphmem doctor` has the details",
                    self.device_name
                ),
            }),
        }
    }
}
