//! The rules for reservations, chunks and mappings.

use super::bench::Bench;
use super::require;
use crate::{Result, hip_code};

/// So far beyond what the device has free that nothing released meanwhile makes it fit.
const FAR_TOO_MUCH: u64 = 1 << 40;

pub(super) fn check(bench: &mut Bench<'_>) -> Result<()> {
    let page = bench.memory.page_size();
    let (base, other) = (bench.reserve(5 * page)?, bench.reserve(3 * page)?);
    // Sizes that differ, so that none is aligned by luck.
    for pages in [1, 2] {
        bench.reserve(pages * page)?;
    }
    let (large, small, spare) = (bench.create(2 * page)?, bench.create(page)?, bench.create(page)?);
    // Not at the base, which a wrong `map` may take for any address in its reservation.
    let (large_at, small_at) = (base + page, base + 3 * page);
    bench.map(large_at, &[large, small])?;
    fill(bench, large_at, 2, 100)?;
    fill(bench, small_at, 1, 200)?;
    let is_intact = holds(bench, large_at, 2, 100)? && holds(bench, small_at, 1, 200)?;
    require(is_intact, "each page of each chunk is memory of its own")?;

    if bench.memory.can_alias() {
        let rule = "two mappings of a chunk are the same memory; if they cannot be, say that the device cannot alias";
        bench.map(other, &[large])?;
        require(holds(bench, other, 2, 100)?, rule)?;
        fill(bench, other, 2, 300)?;
        require(holds(bench, large_at, 2, 300)?, rule)?;
        bench.unmap(other)?;
        require(holds(bench, large_at, 2, 300)?, "`unmap` leaves a chunk's other mappings alone")?;
    }

    bench.unmap(small_at)?;
    bench.map(small_at, &[spare])?;
    fill(bench, small_at, 1, 400)?;
    bench.unmap(small_at)?;
    bench.map(small_at, &[small])?;
    let rule =
        "an address shows the chunk that was mapped last, which keeps its data between mappings";
    require(holds(bench, small_at, 1, 200)?, rule)?;

    if !bench.options.facts.needs_whole_escapes {
        check_copy_across(bench, small_at)?;
    }
    check_running_out(bench)
}

/// `edge` is where one mapping ends and the next begins.
fn check_copy_across(bench: &mut Bench<'_>, edge: u64) -> Result<()> {
    let (address, value) = (edge - 4, 0x0123_4567_89ab_cdef);
    let rule =
        "a copy may cross two mappings; if it cannot, say that the device needs whole transfers";
    match bench.write(address, value).and_then(|()| bench.read(address)) {
        Ok(found) => require(found == value, rule),
        Err(error) if error.hip_code() == hip_code::INVALID_VALUE => require(false, rule),
        Err(error) => Err(error),
    }
}

fn check_running_out(bench: &mut Bench<'_>) -> Result<()> {
    let page = bench.memory.page_size();
    let size = bench.memory.free_bytes()?.saturating_add(FAR_TOO_MUCH) / page * page;
    if bench.memory.largest_chunk().is_some_and(|largest| largest < size) {
        return Ok(());
    }
    // A device that promises more than it has does the pool no harm.
    let Err(error) = bench.create(size) else { return Ok(()) };
    let rule = format!("`create` gives 2 when the device has too little; here {error}");
    require(error.hip_code() == hip_code::OUT_OF_MEMORY, &rule)
}

/// The first and last word of each page, with a value for each.
fn samples(bench: &Bench<'_>, start: u64, pages: u64, seed: u64) -> Vec<(u64, u64)> {
    let page = bench.memory.page_size();
    let firsts = (0..pages).map(|index| start + index * page);
    firsts.flat_map(|first| [first, first + page - 8]).zip(seed..).collect()
}

fn fill(bench: &mut Bench<'_>, start: u64, pages: u64, seed: u64) -> Result<()> {
    for (address, value) in samples(bench, start, pages, seed) {
        bench.write(address, value)?;
    }
    Ok(())
}

fn holds(bench: &mut Bench<'_>, start: u64, pages: u64, seed: u64) -> Result<bool> {
    for (address, value) in samples(bench, start, pages, seed) {
        if bench.read(address)? != value {
            return Ok(false);
        }
    }
    Ok(true)
}
