//! Growing the long tables without doubling them.

/// Below this length doubling wastes little, and is quicker.
const SHORT: usize = 4096;

/// Pushes `value`. A long table grows by an eighth, so a large plan's memory follows its size.
#[inline]
pub(super) fn push<T>(table: &mut Vec<T>, value: T) {
    if table.len() == table.capacity() && table.len() >= SHORT {
        table.reserve_exact(table.len() / 8);
    }
    table.push(value);
}
