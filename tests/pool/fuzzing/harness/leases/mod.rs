//! Any calls into a pool on the simulated device, with driver faults, against a model.

mod eager;
mod launch;
mod model;

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use graphmem::plan::Policy;
use graphmem::{Error, Result, hip_code};

use self::eager::Exported;
use self::model::{Identity, Model};
use super::choices::Choices;
use super::sim::{self, ALIGNMENT, CALLER, Chain, Eager, PAGE, STREAMS, Sim, bytes_of};
use crate::pool::{Backing, BackingOptions};

const MOST_STEPS: usize = 200;
const MOST_OF_A_KIND: usize = 8;
const PEER: u32 = 1;

/// Lets `spared` calls pass, and then fails `failing` of them.
#[derive(Default)]
struct Faults {
    spared: usize,
    failing: usize,
    code: i32,
    /// One was injected during this step.
    struck: bool,
}

struct Exec {
    backing: Backing,
    identity: Rc<Identity>,
    pinned: bool,
}

struct Run<'a> {
    choices: Choices<'a>,
    sim: Sim,
    faults: Arc<Mutex<Faults>>,
    chains: Vec<Chain>,
    execs: Vec<Exec>,
    model: Model,
    threshold: u64,
    /// Without these, the model knows every figure exactly.
    has_eager_steps: bool,
    needs_one_mapping: bool,
    eager: Vec<Eager>,
    exports: Vec<Exported>,
}

/// Returns how many launches ran.
pub(crate) fn run(bytes: &[u8]) -> usize {
    let faults = Arc::new(Mutex::new(Faults::default()));
    let shared = faults.clone();
    let hook = move |_| shared.lock().unwrap().next();
    let mut choices = Choices(bytes);
    let sim = if choices.one_in(6) { Sim::unaliased(hook) } else { Sim::with_hook(hook) };
    if choices.one_in(4) {
        sim.device().capacity = (4 + choices.below(32) as u64) * PAGE;
    }
    let (has_eager_steps, needs_one_mapping) = (choices.one_in(2), choices.one_in(4));
    let (chains, execs, model, eager, exports) = Default::default();
    let mut run = Run {
        choices,
        sim,
        faults,
        chains,
        execs,
        model,
        threshold: u64::MAX,
        has_eager_steps,
        needs_one_mapping,
        eager,
        exports,
    };
    for _ in 0..MOST_STEPS {
        if run.choices.remain() {
            run.faults.lock().unwrap().struck = false;
            if let Err(error) = run.step() {
                assert!(run.was_struck(), "{error}");
            }
            run.check();
        }
    }
    run.end()
}

impl Faults {
    fn next(&mut self) -> Result<()> {
        if self.spared > 0 || self.failing == 0 {
            self.spared = self.spared.saturating_sub(1);
            return Ok(());
        }
        (self.failing, self.struck) = (self.failing - 1, true);
        Err(Error::Driver { call: "a call", code: self.code, message: "injected".into() })
    }
}

impl Run<'_> {
    fn was_struck(&self) -> bool {
        self.faults.lock().unwrap().struck
    }

    /// An error from here must be an injected one.
    fn step(&mut self) -> Result<()> {
        if self.has_eager_steps && self.choices.one_in(3) {
            return self.eager_step();
        }
        match self.choices.below(32) {
            0..4 => self.build()?,
            4 if self.choices.one_in(2) => self.hand_on(),
            4 => self.instantiate(),
            5..17 => self.launch()?,
            17..21 => self.visit()?,
            21 | 22 => self.destroy(),
            23 => self.trim()?,
            24 => self.sim.audit()?,
            25 => self.configure()?,
            26 | 27 => self.sim.device().step(self.choices.below(STREAMS)),
            28 | 29 => self.sim.device().finish(self.choices.below(STREAMS)),
            30 => self.quiesce()?,
            _ => {
                let (spared, failing) =
                    (self.choices.below(24), [1, 1, 2, 12][self.choices.below(4)]);
                let code = [hip_code::UNKNOWN, hip_code::OUT_OF_MEMORY][self.choices.below(2)];
                *self.faults.lock().unwrap() = Faults { spared, failing, code, struck: false };
            }
        }
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let parent = self.choices.index(self.chains.len()).filter(|_| self.choices.one_in(3));
        let is_exact = self.choices.one_in(8) && self.sim.can_alias();
        let mut chain = match parent {
            Some(parent) => self.chains[parent].fork(),
            None if is_exact => Chain::new(&self.sim.pool, Policy::ExactSize),
            None => self.sim.chain(),
        };
        if self.choices.one_in(3) && chain.plan.policy() == Policy::Packed {
            let start = self.choices.below(7) as u64 * ALIGNMENT;
            chain.alloc_in_nook(start..start + 1 + self.choices.below(1024) as u64)?;
        }
        for _ in 0..self.choices.below(6) {
            let buffer = chain.alloc(self.choices.size(PAGE, 6))?;
            if self.choices.one_in(8) {
                chain.plan.keep_whole(buffer.node)?;
            }
            for _ in 0..self.choices.below(4) {
                let unfreed =
                    chain.plan.buffers().filter(|it| chain.plan.free_of(it.node).is_none());
                if let Some(buffer) =
                    self.choices.pick(unfreed.filter(|&it| !chain.nooks.contains(&bytes_of(it))))
                {
                    chain.free(buffer);
                }
            }
        }
        self.chains.truncate(MOST_OF_A_KIND - 1);
        self.chains.push(chain);
        self.instantiate();
        Ok(())
    }

    fn instantiate(&mut self) {
        let Some(chain) = self.choices.index(self.chains.len()) else { return };
        let (chain, pinned) = (&self.chains[chain], self.choices.one_in(8));
        let peer = self.choices.pick(chain.plan.buffers()).filter(|_| self.choices.one_in(8));
        let identity = Identity {
            layout: chain.plan.layout().unwrap(),
            peer: peer.map(bytes_of),
            nooks: chain.nooks.clone(),
        };
        let options = BackingOptions::new().pinned(pinned);
        let options = identity.peer.iter().fold(options, |it, at| it.peer_access(at.clone(), PEER));
        let outcome = chain.back_with(options);
        let is_as_expected = outcome.is_err() == self.model.has_anchor_in_the_way(&identity);
        assert!(is_as_expected || (outcome.is_err() && !self.exports.is_empty()), "{outcome:?}");
        if let Ok(backing) = outcome {
            self.execs.push(Exec { backing, identity: Rc::new(identity), pinned });
        }
        if self.execs.len() > MOST_OF_A_KIND {
            self.destroy_exec();
        }
    }

    /// Has a backing adopt the same pieces with their escaping buffers changed.
    fn hand_on(&mut self) {
        let Some(index) = self.choices.index(self.execs.len()) else { return };
        let Some(chain) = self.choices.index(self.chains.len()) else { return };
        let mut chain = self.chains[chain].fork();
        let unfreed = chain.plan.buffers().filter(|it| chain.plan.free_of(it.node).is_none());
        if let Some(buffer) = self.choices.pick(unfreed).filter(|_| chain.nooks.is_empty()) {
            chain.free(buffer);
        }
        let identity =
            Identity { layout: chain.plan.layout().unwrap(), peer: None, nooks: chain.nooks };
        // Two backings of one layout would be one to the model.
        let makers = self.model.live.values().map(|live| &live.maker);
        if makers.chain(self.execs.iter().map(|exec| &exec.identity)).any(|it| **it == identity) {
            return;
        }
        let exec = &mut self.execs[index];
        if identity.nooks.is_empty() && exec.backing.adopt(&identity.layout, &BackingOptions::new())
        {
            assert!(self.model.live.values().all(|live| live.maker != exec.identity));
            exec.identity = Rc::new(identity);
        }
    }

    fn destroy(&mut self) {
        match self.choices.index(self.chains.len()).filter(|_| self.choices.one_in(2)) {
            Some(chain) => drop(self.chains.remove(chain)),
            None => self.destroy_exec(),
        }
    }

    fn destroy_exec(&mut self) {
        let Some(exec) = self.choices.index(self.execs.len()) else { return };
        self.execs.remove(exec);
        let pinned = || self.execs.iter().filter(|exec| exec.pinned);
        self.model.anchors.retain(|anchor| pinned().any(|exec| exec.identity == anchor.identity));
    }

    fn visit(&mut self) -> Result<()> {
        let live = self.choices.pick(self.model.live.values().map(|live| (live.buffer, live.tag)));
        let Some((buffer, tag)) = live else { return Ok(()) };
        let stream = self.choices.below(CALLER + 1);
        if self.choices.one_in(3) {
            assert_eq!(self.sim.read(buffer, stream)?, Some(tag));
        } else {
            assert_eq!(self.sim.free(buffer, stream)?, Some(tag));
            self.model.live.remove(&buffer.address);
            assert_eq!(
                self.sim.free(buffer, stream),
                Err(Error::NotLive { address: buffer.address })
            );
        }
        Ok(())
    }

    fn trim(&mut self) -> Result<()> {
        self.sim.pool.trim()?;
        if self.choices.one_in(2) {
            self.sim.finish_all();
            self.sim.pool.trim()?;
            let kept = self.model.kept(&self.sim, None, |_| false);
            assert!(self.also_kept().contains(&(self.sim.device().physical() - kept)));
        }
        Ok(())
    }

    fn configure(&mut self) -> Result<()> {
        let mut limit = |most| match self.choices.below(most) {
            0 => u64::MAX,
            halves => (halves as u64 - 1) * PAGE / 2,
        };
        let (budget, threshold) = (limit(64), if limit(2) == 0 { limit(16) } else { u64::MAX });
        self.sim.pool.set_options(sim::options().budget(budget).release_threshold(threshold))?;
        (self.sim.device().budget, self.threshold) = (budget, threshold);
        Ok(())
    }

    /// With no work left, the model knows the counters and the leaks exactly.
    fn quiesce(&mut self) -> Result<()> {
        self.sim.finish_all();
        let counters = self.sim.pool.counters()?;
        let kept = self.model.kept(&self.sim, None, |_| false);
        assert!(self.also_kept().contains(&(counters.in_use - kept)));
        assert!(counters.reserved - counters.in_use <= self.threshold);
        assert!(counters.reserved <= counters.in_use.max(self.sim.device().budget));
        let orphans = self
            .model
            .live
            .iter()
            .filter(|(_, live)| self.execs.iter().all(|exec| exec.identity != live.maker));
        let leaks = self.sim.pool.leaks();
        let agree =
            leaks.iter().map(|buffer| &buffer.address).eq(orphans.map(|(address, _)| address));
        assert!(agree || !self.exports.is_empty());
        self.sim.audit()
    }

    fn check(&self) {
        self.sim.validate();
        assert_eq!(self.sim.device().violations, [""; 0]);
        self.check_eager();
        for (&address, live) in &self.model.live {
            assert_eq!(self.sim.pool.live_buffer(address).map(bytes_of), Ok(bytes_of(live.buffer)));
            assert!(self.sim.holds(live.buffer, live.tag), "a live buffer lost its data");
        }
        for exec in &self.execs {
            for buffer in exec.backing.layout().escapes() {
                let found = self.sim.pool.live_buffer(buffer.address);
                assert!(found.is_err() || self.model.live.contains_key(&found.unwrap().address));
            }
            for anchor in self.model.anchors.iter().filter(|it| it.identity == exec.identity) {
                assert_eq!(self.sim.placement(&exec.backing).as_ref(), Some(&anchor.placement));
            }
        }
    }

    fn end(self) -> usize {
        *self.faults.lock().unwrap() = Faults::default();
        drop((self.execs, self.chains, self.exports));
        let launches = self.sim.device().launches;
        assert_eq!(self.sim.close(), [""; 0]);
        launches as usize
    }
}
