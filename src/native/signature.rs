//! Telling a marker from a program's own memset, whoever made it.
//!
//! Its allocator may be gone, or belong to another copy of this library in the process. So a marker
//! shows what it is by itself: by its word's place in a page, and the top bits of its value.

const PAGE: u64 = 4096;
const PLACE: u64 = 0xA9C;
const TAG: u32 = 0b10_1101 << SERIAL_BITS;
const SERIAL_BITS: u32 = 26;

/// Any memory of this size has a word in the right place.
pub(super) const SCRATCH_BYTES: u64 = PAGE;

/// How many different values markers can have.
pub(super) const TOKENS: u32 = 1 << SERIAL_BITS;

/// The word for markers to name, in memory at `base` that is aligned to a word.
pub(super) fn scratch_word(base: u64) -> u64 {
    base + PLACE.wrapping_sub(base) % PAGE
}

pub(super) fn token_after(token: u32) -> u32 {
    TAG | (token.wrapping_add(1) % TOKENS)
}

pub(super) fn is_marker(address: u64, value: u32) -> bool {
    address % PAGE == PLACE && value ^ TAG < TOKENS
}
