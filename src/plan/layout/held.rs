//! How many pages segments hold at each time.
//!
//! On a branching graph, an alloc may run before a free that comes earlier in the timeline. So a
//! segment counts until its end has *settled*: until every node from then on follows that end.
//! No run holds more than is counted at the latest node that it has done.
//!
//! A joined segment may end at a node where none ended before. That end may settle later than is
//! counted, so whoever joins segments must still compare the result.

use std::ops::Range;

use super::segments::{Segment, Segments};
use super::timeline::{Span, Time, Timeline};
use crate::plan::index::{IndexVec, TypedIndex};
use crate::plan::profile::Profile;
use crate::plan::tuning::SETTLING_STEPS;

pub(super) struct HeldPages {
    /// When each time has settled. On a chain that is at once, and there is no table.
    settled: Option<IndexVec<Time, Time>>,
    profile: Profile<Time>,
}

impl HeldPages {
    pub(super) fn new(timeline: &Timeline, segments: &Segments) -> Self {
        let settled = (!timeline.is_chain()).then(|| settling_times(timeline, segments));
        let changes = changes(timeline, segments, |end| settled.as_ref().map_or(end, |it| it[end]));
        Self { settled, profile: Profile::from_changes(changes.values()) }
    }

    /// Holds both segments for all of `span`, unless that would hold either for longer at a time
    /// when more than `capacity` pages are held. Returns whether it did.
    pub(super) fn extend_within(&mut self, pair: [&Segment; 2], span: Span, capacity: u64) -> bool {
        self.extend(pair, span, 1);
        let fits = |times: Range<Time>| {
            times.is_empty() || self.profile.most(times.start..self.settled(times.end)) <= capacity
        };
        let has_room =
            pair.iter().all(|it| fits(span.start..it.span.start) && fits(it.span.end..span.end));
        if !has_room {
            self.extend(pair, span, -1);
        }
        has_room
    }

    fn extend(&mut self, pair: [&Segment; 2], span: Span, sign: i64) {
        for Segment { span: old, pages, .. } in pair {
            let ends = [self.settled(old.end), self.settled(span.end)];
            for [from, to] in [[span.start, old.start], ends] {
                if from != to {
                    self.profile.add_from(from, sign * *pages as i64);
                    self.profile.add_from(to, -sign * *pages as i64);
                }
            }
        }
    }

    fn settled(&self, time: Time) -> Time {
        self.settled.as_ref().map_or(time, |settled| settled[time])
    }
}

/// The first time at which the most pages are held if the nodes run one at a time, and how many.
pub(super) fn serial_peak(timeline: &Timeline, segments: &Segments) -> (Time, u64) {
    let (mut held, mut peak) = (0, (Time::START, 0));
    for (time, change) in changes(timeline, segments, |end| end).iter() {
        held += change;
        if held as u64 > peak.1 {
            peak = (time, held as u64);
        }
    }
    peak
}

/// The change in pages held at each time, if a segment holds its own until `release` of its end.
fn changes(
    timeline: &Timeline,
    segments: &Segments,
    release: impl Fn(Time) -> Time,
) -> IndexVec<Time, i64> {
    let mut changes = IndexVec::filled(0, timeline.len());
    for segment in segments.values() {
        changes[segment.span.start] += segment.pages as i64;
        changes[release(segment.span.end)] -= segment.pages as i64;
    }
    changes
}

/// For each time, one from which on every node follows the ends of segments up to that time.
pub(super) fn settling_times(timeline: &Timeline, segments: &Segments) -> IndexVec<Time, Time> {
    let mut ends: Vec<Time> = segments.values().iter().map(|segment| segment.span.end).collect();
    ends.sort_unstable();
    ends.dedup();
    // For each time, how many of the first ends are known to precede it.
    let mut passed = IndexVec::filled(0, timeline.len());
    let mut settled: IndexVec<Time, Time> = passed.indices().collect();
    let mut steps = 0;
    for time in timeline.node_times() {
        steps += SETTLING_STEPS;
        let known = timeline.before(time).map(|dep| passed[dep]).max().unwrap_or(0);
        let more = ends[known..].iter().take(steps);
        let more = more.take_while(|&&end| timeline.ordered(end, time)).count();
        steps -= more;
        passed[time] = known + more;
        if let Some(&end) = ends.get(passed[time]).filter(|&&end| end < time) {
            settled[end] = time.next();
        }
    }
    for time in timeline.node_times() {
        settled[time.next()] = settled[time.next()].max(settled[time]);
    }
    settled
}
