//! Which devices may use a native graph's buffer.

use super::{chain, marker};
use crate::backend::HostOptions;
use crate::memory::{DeviceMemory, ExecFlags, Occasion};
use crate::native::flatten::flatten;
use crate::native::records::Meaning;
use crate::native::sketch::Role;
use crate::plan::Policy;
use crate::pool::{Pool, PoolOptions, Queue};
use crate::{Alloc, Backend, Result};

#[test]
fn a_buffers_own_device_may_be_among_its_peers() -> Result<()> {
    let backend = Backend::host(HostOptions::new().device(1, 3))?;
    let pool = Pool::new(backend.memory(), PoolOptions::new());
    let device = DeviceMemory::new(pool, Policy::Packed, backend.facts());
    let reservation = device.pool().reserve(1)?;
    let address = reservation.addresses().start;
    let alloc = marker(address, Meaning::Alloc(Alloc::new(1).peer(1).peer(2), reservation));
    let sketch = chain([Role::Child(chain([alloc]))]);

    let (flat, _) = flatten(&device, &sketch)?;
    let layout = flat.plan().layout()?;
    flat.back(layout, ExecFlags::default(), Occasion::Instantiation)?
        .launch(Queue::CALLER, || Ok(()))?;
    assert_eq!([0, 1, 2].map(|it| backend.has_access(address, it)), [false, true, true]);
    device.free(Queue::CALLER, address)
}
