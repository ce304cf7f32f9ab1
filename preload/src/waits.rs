//! What follows when the program has waited for a stream, an event or the device.

use graphmem::Result;

use crate::call::{Code, ProgramCall};
use crate::pools;
use crate::settings::is_checking;

pub(crate) fn synchronize(call: &ProgramCall) -> Result<Code> {
    let code = call.real();
    pools::apply_thresholds(call.runtime);
    if code == 0 && is_checking() {
        for allocator in call.runtime.all() {
            allocator.check()?;
        }
    }
    Ok(code)
}
