//! From steps or bytes to positions in a picture.

use std::ops::Range;

const MOST_TICKS: u64 = 10;

pub(super) struct Scale {
    values: Range<u64>,
    pixels: Range<f64>,
}

impl Scale {
    pub(super) fn new(values: Range<u64>, pixels: Range<f64>) -> Self {
        Self { values, pixels }
    }

    pub(super) fn at(&self, value: u64) -> f64 {
        let direction = (self.pixels.end - self.pixels.start).signum();
        self.pixels.start + direction * self.length(value - self.values.start)
    }

    /// The pixels that a difference of values takes.
    pub(super) fn length(&self, difference: u64) -> f64 {
        difference as f64 / self.span().max(1) as f64 * (self.pixels.end - self.pixels.start).abs()
    }

    /// A few values that are round in `base`, which is 2 or 10. There are fewer if they are long.
    pub(super) fn ticks(&self, base: u64) -> impl Iterator<Item = u64> {
        let most =
            if base == 10 && self.values.end > 1 << 36 { MOST_TICKS / 2 } else { MOST_TICKS };
        let powers = std::iter::successors(Some(1u64), |power| power.checked_mul(base));
        let factors = [1, 2, 5].into_iter().filter(|&factor| factor < base);
        let mut gaps =
            powers.flat_map(|power| factors.clone().map(move |n| power.saturating_mul(n)));
        let gap = gaps.find(|&gap| self.span() / gap < most).unwrap_or(u64::MAX);
        (self.values.start.div_ceil(gap)..=self.values.end / gap).map(move |index| index * gap)
    }

    fn span(&self) -> u64 {
        self.values.end - self.values.start
    }
}
