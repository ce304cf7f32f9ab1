//! How often launches may remap in order to run beside one another.
//!
//! Graphs that keep to their streams remap once, and are warm from then on. Graphs that wander
//! between streams would remap at most launches, which costs a short graph more than it gains.

use std::time::{Duration, Instant};

/// Replacing a mapping takes a driver about 64 us, so these remaps get a sixteenth of the time.
const TIME_FOR_A_MAPPING: Duration = Duration::from_millis(1);

/// After a quiet time, this many mappings may be replaced at once.
const BURST: u32 = 512;

/// The moment at which all remaps so far will have been paid for.
#[derive(Default)]
pub(crate) struct RemapPace(Option<Instant>);

impl RemapPace {
    pub(super) fn allows_more(&self, now: Instant) -> bool {
        self.0.is_none_or(|paid| paid <= now + BURST * TIME_FOR_A_MAPPING)
    }

    pub(crate) fn spend(&mut self, mappings: usize, now: Instant) {
        let cost = u32::try_from(mappings).unwrap_or(u32::MAX) * TIME_FOR_A_MAPPING;
        self.0 = Some(self.0.map_or(now, |paid| paid.max(now)) + cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_a_thousand_mappings_a_second_however_long_it_was_quiet() {
        let (mut pace, mut now) = (RemapPace::default(), Instant::now());
        for _ in 0..2 {
            let mut remaps = 0;
            for _ in 0..100_000 {
                now += Duration::from_micros(100);
                if pace.allows_more(now) {
                    pace.spend(10, now);
                    remaps += 1;
                }
            }
            assert_eq!(remaps, 1000 + BURST.div_ceil(10));
            now += Duration::from_secs(3600);
        }
    }
}
