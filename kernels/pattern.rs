//! The kernels of pattern.cu for every back end. The command, the tests and the fuzzer include this.

use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};

use graphmem::{Address, Device, HostLaunch, Kernel, KernelCall, ModuleSource, Result};

const BLOCK: u32 = 256;
const MOST_BLOCKS: u64 = 4096;

fn word(seed: u64, index: usize) -> [u8; 8] {
    let first = seed.wrapping_add(1).wrapping_mul(0xD134_2543_DE82_EF95);
    first.wrapping_add((index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)).to_le_bytes()
}

fn write_on_host(launch: &HostLaunch<'_>) {
    let (bytes, seed) = (launch.arg::<u64>(1) as usize, launch.arg(2));
    // SAFETY: the caller of `Pattern::write` vouched for the buffer.
    let buffer = unsafe { slice::from_raw_parts_mut(launch.pointer::<u8>(0), bytes) };
    let (words, tail) = buffer.as_chunks_mut::<8>();
    words.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(seed, index));
    tail.copy_from_slice(&word(seed, words.len())[..tail.len()]);
}

fn check_on_host(launch: &HostLaunch<'_>) {
    let (bytes, seed) = (launch.arg::<u64>(1) as usize, launch.arg(2));
    // SAFETY: the caller of `Pattern::check` vouched for the buffer.
    let buffer = unsafe { slice::from_raw_parts(launch.pointer::<u8>(0), bytes) };
    let (words, tail) = buffer.as_chunks::<8>();
    let intact = words.iter().enumerate().all(|(index, bytes)| *bytes == word(seed, index));
    if !(intact && word(seed, words.len()).starts_with(tail)) {
        // SAFETY: that caller vouched for the flag too.
        unsafe { AtomicU32::from_ptr(launch.pointer(3)) }.store(1, Ordering::Relaxed);
    }
}

fn blocks(bytes: u64) -> u32 {
    bytes.div_ceil(8 * u64::from(BLOCK)).clamp(1, MOST_BLOCKS) as u32
}

/// Writes and checks a pattern that depends on a seed and on the position.
#[derive(Clone)]
pub(crate) struct Pattern {
    write: Kernel,
    check: Kernel,
}

impl Pattern {
    pub(crate) fn load(device: &Device) -> Result<Self> {
        let source = ModuleSource::new()
            .cuda(include_str!("pattern.ptx"))
            .hip(include_str!("pattern.cu"))
            .host("write_pattern", write_on_host)
            .host("check_pattern", check_on_host);
        // SAFETY: PTX is text, not a binary image.
        let module = unsafe { device.load(&source) }?;
        Ok(Self { write: module.kernel("write_pattern")?, check: module.kernel("check_pattern")? })
    }

    /// # Safety
    ///
    /// Wherever the call runs, it alone uses `bytes` valid bytes at `buffer`, which is aligned to 8.
    pub(crate) unsafe fn write(&self, buffer: Address, bytes: u64, seed: u64) -> KernelCall {
        // SAFETY: these are the kernel's parameters, and it touches only the buffer.
        unsafe { self.write.call(blocks(bytes), BLOCK, &[&buffer, &bytes, &seed]) }
    }

    /// Sets the `u32` at `corrupt` to 1 if the buffer does not hold the pattern.
    ///
    /// # Safety
    ///
    /// Wherever the call runs, the buffer and the flag are valid, and nothing is writing the buffer.
    pub(crate) unsafe fn check(
        &self,
        buffer: Address,
        bytes: u64,
        seed: u64,
        corrupt: Address,
    ) -> KernelCall {
        // SAFETY: these are the kernel's parameters, and it touches only the buffer and the flag.
        unsafe { self.check.call(blocks(bytes), BLOCK, &[&buffer, &bytes, &seed, &corrupt]) }
    }
}
