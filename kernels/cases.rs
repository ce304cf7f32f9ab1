//! The kernels of cases.cu for every back end. The tests and the benchmarks include this.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use graphmem::{HostLaunch, ModuleSource};

/// The kernel's first two arguments: an array of `u32`, and its length.
fn output<'a>(launch: &HostLaunch<'a>) -> &'a mut [u32] {
    // SAFETY: whoever described the launch vouched for the array, and only this kernel has it now.
    unsafe { std::slice::from_raw_parts_mut(launch.pointer(0), launch.arg::<u64>(1) as usize) }
}

/// Each element of the output with that of the input, which is the third argument.
fn pairs<'a>(launch: &HostLaunch<'a>) -> impl Iterator<Item = (&'a mut u32, &'a u32)> {
    let output = output(launch);
    // SAFETY: as for the output; the input is as long.
    let input = unsafe { std::slice::from_raw_parts(launch.pointer::<u32>(2), output.len()) };
    output.iter_mut().zip(input)
}

fn churn(launch: &HostLaunch<'_>) {
    let rounds: u32 = launch.arg(2);
    for (out, index) in output(launch).iter_mut().zip(0u32..) {
        *out = (0..rounds).fold(index, |value, _| value.wrapping_mul(value).wrapping_add(1));
    }
}

fn hold(launch: &HostLaunch<'_>) {
    // SAFETY: the argument is two flags, which both sides use only atomically.
    let [open, gave_up] = unsafe { &*launch.pointer::<[AtomicU32; 2]>(0) };
    let start = Instant::now();
    while open.load(Ordering::Acquire) == 0 {
        if start.elapsed() > Duration::from_secs(120) {
            return gave_up.store(1, Ordering::Release);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub(crate) fn source() -> ModuleSource {
    ModuleSource::new()
        .cuda(include_str!("cases.ptx"))
        .hip(include_str!("cases.cu"))
        .host("fill", |launch| output(launch).fill(launch.arg(2)))
        .host("increment", |launch| output(launch).iter_mut().for_each(|n| *n = n.wrapping_add(1)))
        .host("accumulate", |launch| pairs(launch).for_each(|(sum, n)| *sum = sum.wrapping_add(*n)))
        .host("square", |launch| pairs(launch).for_each(|(out, n)| *out = n.wrapping_mul(*n)))
        .host("churn", churn)
        .host("hold", hold)
}
