//! A random graph on two lanes, in which every buffer gets a pattern and has it checked.

use fastrand::Rng;
use graphmem::*;

use crate::support::Rig;

const MOST_BUFFERS: u64 = 6;
const MOST_BUFFER_PAGES: u64 = 4;

/// No graph needs more.
pub(crate) const MOST_PAGES: u64 = MOST_BUFFERS * (MOST_BUFFER_PAGES + 1);

#[derive(Clone, Copy)]
struct Patterned {
    address: Address,
    size: u64,
    seed: u64,
}

pub(crate) struct RandomGraph {
    exec: Exec,
    output: Option<Patterned>,
}

impl RandomGraph {
    pub(crate) fn new(rig: &Rig, rng: &mut Rng, may_escape: bool) -> Self {
        Self::build(rig, rng, may_escape).unwrap()
    }

    fn build(rig: &Rig, rng: &mut Rng, may_escape: bool) -> Result<Self> {
        let (mut graph, page) = (Graph::new(&rig.device), rig.device.pool().page_size());
        let mut lanes = [graph.add_empty(&[])?; 2];
        let (mut live, mut to_come) = (Vec::new(), rng.u64(1..=MOST_BUFFERS));
        let escaping = usize::from(may_escape && rng.u8(..3) == 0);
        while to_come > 0 || live.len() > escaping {
            let lane = &mut lanes[rng.usize(..2)];
            *lane = if to_come > 0 && (live.is_empty() || rng.bool()) {
                let most = MOST_BUFFER_PAGES * page;
                let size = if rng.bool() { rng.u64(1..=most) } else { most >> rng.u8(..3) };
                let ((alloc, address), seed) = (graph.add_alloc(&[*lane], size)?, rng.u64(..));
                let written = graph.add_kernel(&[alloc], rig.write(address, size, seed))?;
                live.push((written, Patterned { address, size, seed }));
                to_come -= 1;
                written
            } else {
                let (written, Patterned { address, size, seed }) =
                    live.swap_remove(rng.usize(..live.len()));
                let deps = if written == *lane { &[written][..] } else { &[written, *lane] };
                let checked = graph.add_kernel(deps, rig.check(address, size, seed))?;
                graph.add_free(&[checked], address)?
            };
        }
        Ok(Self { exec: graph.instantiate()?, output: live.pop().map(|(_, output)| output) })
    }

    pub(crate) fn has_output(&self) -> bool {
        self.output.is_some()
    }

    /// Launches it, then checks and frees its output on the same stream.
    pub(crate) fn launch(&self, rig: &Rig, stream: &Stream) -> Result<()> {
        self.exec.launch(stream)?;
        self.output.map_or(Ok(()), |it| rig.check_and_free(stream, it.address, it.size, it.seed))
    }
}
