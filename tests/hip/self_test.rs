//! The self-test disturbs nothing. doctor.rs has the devices that fail it.

use graphmem::*;

use crate::stand_in::{OwnStream, StandIn, current_device, hipGetLastError};

#[test]
#[ignore = "needs the stand-in"]
fn it_leaves_nothing_behind_and_is_in_no_counter() {
    let hip = StandIn::take();
    let before = hip.holdings();
    let device = Device::new(hip.open(4), DeviceOptions::new());
    assert_eq!(hip.holdings()[..3], before[..3]);
    assert_eq!(device.backend().physical_bytes(), Ok(0));
    assert_eq!(device.pool().counters().unwrap().peak_reserved, 0);
    assert_eq!((current_device(), hipGetLastError()), (0, 0));
    drop(device);
    assert_eq!(hip.holdings(), before);
}

#[test]
#[ignore = "needs the stand-in"]
fn it_spares_a_global_capture_on_this_thread_or_another() {
    let hip = StandIn::take();
    OwnStream::new(true).capturing(|| {
        hip.open(5);
        std::thread::spawn(|| Backend::open(BackendKind::Hip, 6)).join().unwrap().unwrap();
    });
}

#[test]
#[ignore = "needs the stand-in"]
fn it_runs_once_for_each_device() {
    let hip = StandIn::take();
    hip.open(7);
    hip.set(c"lose_map_every", 1);
    hip.open(7);
    let error = Backend::open(BackendKind::Hip, 8).unwrap_err().to_string();
    assert!(error.contains("HIP stand-in 8 failed the self-test"), "{error}");
}

#[test]
#[ignore = "needs the stand-in"]
fn a_device_that_is_only_full_is_tested_again() {
    let hip = StandIn::take();
    let before = hip.holdings();
    hip.set(c"memory_mib", 2);
    let full = Backend::open(BackendKind::Hip, 9);
    hip.set(c"memory_mib", 192 << 10);
    assert_eq!(full.unwrap_err().hip_code(), hip_code::OUT_OF_MEMORY);
    assert_eq!(hip.holdings(), before);
    hip.open(9);
}
