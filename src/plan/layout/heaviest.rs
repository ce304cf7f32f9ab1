//! The heaviest set of buffers that can be live together.
//!
//! In the network of `flow`, the nodes that can still reach an unmet demand are closed under
//! "precedes", so some run has done exactly those. They are a minimum cut, and so what is live then
//! is as heavy as all that must be new.

use super::flow;
use super::lives::{self, Life};
use super::timeline::{Time, Timeline};
use crate::plan::{Buffer, Error, Plan};

pub(in crate::plan) fn heaviest(plan: &Plan) -> Result<Vec<Buffer>, Error> {
    let timeline = Timeline::new(plan);
    let (lives, _) = lives::read(plan, &timeline)?;
    let done = if timeline.is_chain() { None } else { by_flow(&timeline, &lives) };
    let done = done.unwrap_or_else(|| in_order(&timeline, &lives));
    let is_done = |time: Time| done[time as usize];
    let live = lives.iter().filter(|life| is_done(life.span.start) && !is_done(life.span.end));
    Ok(live.map(|life| life.buffer).collect())
}

/// For each time, whether it has come at the peak.
fn by_flow(timeline: &Timeline, lives: &[Life]) -> Option<Vec<bool>> {
    let needs = lives.iter().map(|life| (life.span, life.buffer.size));
    // Buffers that take turns at an address can add up to more than any address space.
    needs.clone().try_fold(0u64, |total, (_, size)| total.checked_add(size))?;
    Some(flow::solve(timeline, needs)?.reaches_demand().collect())
}

/// As [`by_flow`], if the nodes run one at a time in the order of the timeline.
fn in_order(timeline: &Timeline, lives: &[Life]) -> Vec<bool> {
    let mut changes = vec![0i128; timeline.end() as usize + 1];
    for Life { span, buffer, .. } in lives {
        changes[span.start as usize] += i128::from(buffer.size);
        changes[span.end as usize] -= i128::from(buffer.size);
    }
    let (mut live, mut most, mut peak) = (0, 0, 0);
    for (time, change) in changes.iter().enumerate() {
        live += change;
        if live > most {
            (most, peak) = (live, time);
        }
    }
    (0..changes.len()).map(|time| time <= peak).collect()
}
