//! graphmem beside CUDA's own memory nodes and beside the floor, in one run, as Markdown tables.
//!
//! The floor is the same graph on addresses fixed beforehand, with no memory nodes, plus one event.

#[path = "../../src/bin/graphmem/chain.rs"]
mod chain;
mod contenders;
mod floor;
#[path = "../../kernels/pattern.rs"]
mod pattern;
mod raw;
#[allow(dead_code, reason = "the benchmarks read only traces")]
#[path = "../../src/bin/graphmem/recording.rs"]
mod recording;
#[path = "../support/mod.rs"]
mod support;
mod tables;
#[path = "../../src/bin/graphmem/vendor.rs"]
mod vendor;

use graphmem::{Backend, BackendKind, Error, Result};
use support::{Kit, models};
use tables::Tables;
use vendor::VendorDevice;

fn main() -> Result<()> {
    let backend = match Backend::open(BackendKind::Cuda, 0) {
        Err(error @ Error::Unavailable { .. }) => {
            println!("skipped: {error}");
            return Ok(());
        }
        opened => opened?,
    };
    println!("{}", backend.device_name());
    let (driver, kit) = (VendorDevice::open(BackendKind::Cuda)?, Kit::new(backend)?);
    let tables = Tables::new(&kit, &driver)?;
    let models = Vec::from_iter(models().into_iter().map(|(name, it)| (name, (&it).into())));
    tables.amd_cases()?;
    tables.models(&models)?;
    tables.large_buffers()?;
    tables.rotation(&models)?;
    assert!(!kit.saw_corruption()?, "a buffer lost its pattern");
    Ok(())
}
