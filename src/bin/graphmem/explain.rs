//! `graphmem plan --peak` and `--why`: the planner's explanations, in a trace's own terms.

use std::collections::HashMap;
use std::fmt::{self, Display};

use graphmem::Sharing;
use serde::Serialize;

use crate::Outcome;
use crate::planned::Planned;
use crate::report::Bytes;

/// People get this many of the peak's buffers. JSON has them all.
const MOST_LISTED: usize = 20;

#[derive(Serialize)]
struct PeakRow {
    id: String,
    lower: u64,
    upper: u64,
    size: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip)]
    row: usize,
}

#[derive(Serialize)]
pub(crate) struct PeakReport {
    /// The last of their allocs. On a chain, all of them are live then.
    pub(crate) step: u64,
    /// Largest first.
    buffers: Vec<PeakRow>,
    #[serde(skip)]
    is_chain: bool,
}

impl PeakReport {
    pub(crate) fn new(planned: &Planned) -> Outcome<Self> {
        let nodes = planned.buffers.iter().map(|buffer| buffer.node);
        let rows: HashMap<_, _> = nodes.zip(0..).collect();
        let peak = planned.plan.peak()?;
        let buffers = Vec::from_iter(peak.buffers.iter().map(|live| {
            let index: usize = rows[&live.buffer.node];
            let row = &planned.recording.buffers[index];
            PeakRow {
                id: row.id.clone(),
                lower: row.lower,
                upper: row.upper,
                size: Bytes(row.size),
                label: row.label.as_deref().map(str::to_owned),
                row: index,
            }
        }));
        let step = buffers.iter().map(|row| row.lower).max().unwrap_or(0);
        Ok(Self { step, buffers, is_chain: planned.recording.is_chain() })
    }

    pub(crate) fn when(&self) -> String {
        match self.is_chain {
            true => format!("at step {}", self.step),
            false => "when its branches run at once".to_owned(),
        }
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = usize> {
        self.buffers.iter().map(|buffer| buffer.row)
    }
}

impl Display for PeakReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "live at the peak, {}: {} buffers", self.when(), self.buffers.len())?;
        let (listed, rest) = self.buffers.split_at(self.buffers.len().min(MOST_LISTED));
        for PeakRow { id, lower, upper, size, label, .. } in listed {
            let steps = format!("steps {lower}..{upper}");
            write!(f, "{size:>13}  {steps:<18} {}", id.escape_debug())?;
            if let Some(label) = label {
                write!(f, "  {}", label.escape_debug())?;
            }
            writeln!(f)?;
        }
        if !rest.is_empty() {
            let bytes = Bytes(rest.iter().map(|row| row.size.0).sum());
            writeln!(f, "{bytes:>13}  in {} smaller buffers; --json lists them all", rest.len())?;
        }
        Ok(())
    }
}

/// An order that a trace lacks: the free of one buffer before the alloc of another.
#[derive(Serialize)]
struct MissingEdge {
    free: String,
    alloc: String,
}

#[derive(Serialize)]
pub(crate) struct WhyReport {
    shared_bytes: Bytes,
    /// What would let them share, if they are live together.
    edge: Option<MissingEdge>,
    explanation: String,
}

impl WhyReport {
    pub(crate) fn new(planned: &Planned, ids: [&str; 2]) -> Outcome<Self> {
        let Planned { name, recording, plan, buffers, layout, .. } = planned;
        let find = |id: &str| {
            let row = recording.buffers.iter().position(|row| row.id == id);
            row.ok_or_else(|| {
                format!("{name} has no buffer with the id {id:?}; --peak shows some ids")
            })
        };
        let mut rows = [find(ids[0])?, find(ids[1])?];
        if rows[0] == rows[1] {
            return Err(
                format!("--why takes two different buffers, and got {:?} twice", ids[0]).into()
            );
        }
        rows.sort_unstable_by_key(|&row| {
            (recording.buffers[row].lower, recording.buffers[row].upper)
        });
        let [first, second] = rows.map(|row| &recording.buffers[row]);
        let (a, b) = (&first.id, &second.id);
        let (mut shared_bytes, mut edge) = (Bytes(0), None);
        let explanation = match plan.sharing(
            layout,
            buffers[rows[0]].node,
            buffers[rows[1]].node,
        )? {
            Sharing::Shared { bytes } => {
                shared_bytes = Bytes(bytes);
                format!("{a:?} and {b:?} share {shared_bytes}")
            }
            Sharing::Unordered { alloc, .. } => {
                let [freed, later] =
                    if alloc == buffers[rows[1]].node { [first, second] } else { [second, first] };
                edge = Some(MissingEdge { free: freed.id.clone(), alloc: later.id.clone() });
                format!(
                    "{a:?} and {b:?} share nothing: they may be live together. They could with an \
                     edge from {:?}, the free of {:?}, to {:?}",
                    freed.free_id.as_deref().unwrap_or_default(),
                    freed.id,
                    later.id
                )
            }
            Sharing::LiveTogether if !first.is_freed => {
                edge = Some(MissingEdge { free: a.clone(), alloc: b.clone() });
                format!(
                    "{a:?} and {b:?} share nothing: {a:?} is never freed. They could if it were, \
                     before {b:?} is allocated"
                )
            }
            Sharing::LiveTogether if recording.is_chain() => {
                edge = Some(MissingEdge { free: a.clone(), alloc: b.clone() });
                let (from, to) = (second.lower, first.upper.min(second.upper));
                format!(
                    "{a:?} and {b:?} share nothing: both are live in steps {from}..{to}. They could \
                     if {a:?}, now freed at step {}, were freed before {b:?} is allocated at step {from}",
                    first.upper
                )
            }
            reason => format!("{a:?} and {b:?} share nothing: {reason}"),
        };
        Ok(Self { shared_bytes, edge, explanation })
    }
}

impl Display for WhyReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.explanation)
    }
}
