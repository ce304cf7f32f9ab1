//! Graphs built, launched, updated and destroyed, among eager buffers, frees, trims and pauses, on the
//! host back end under a seeded schedule. Kernels check every buffer's pattern, and a model predicts every refusal.

mod recipe;

use std::collections::BTreeMap;
use std::time::Duration;

use graphmem::backend::{HostOptions, Schedule};
use graphmem::pool::{LiveData, PoolOptions};
use graphmem::*;

use self::recipe::{Buffer, Built, Recipe, Start};
use super::choices::Choices;
use super::pattern::Pattern;

const PAGE: u64 = 64 << 10;
const MOST_PAGES: usize = 3;
const MOST_STEPS: usize = 80;
const MOST_OF_A_KIND: usize = 6;
const STREAMS: usize = 3;

struct Rig {
    device: Device,
    /// Each with room for a copy of any buffer.
    streams: Vec<(Stream, Allocation)>,
    pattern: Pattern,
    corrupt: Allocation,
    seeds: u64,
}

struct Instance {
    exec: Exec,
    recipe: Recipe,
    built: Built,
    auto_free: bool,
    pinned: bool,
}

struct Run<'a> {
    choices: Choices<'a>,
    rig: Rig,
    budget: u64,
    graphs: Vec<(Recipe, Built)>,
    execs: Vec<Instance>,
    live: BTreeMap<Address, Buffer>,
    /// The graphs whose buffers others consume, kept so that no other buffer gets those addresses.
    named: Vec<Graph>,
    launches: usize,
}

/// Returns how many launches ran.
pub(crate) fn run(bytes: &[u8]) -> usize {
    let mut choices = Choices(bytes);
    let schedule = Schedule::Seeded(choices.below(256) as u64);
    let backend = Backend::host(HostOptions::new().page_size(PAGE).schedule(schedule)).unwrap();
    let budget = if choices.one_in(2) { (4 + choices.below(24) as u64) * PAGE } else { u64::MAX };
    let threshold = if choices.one_in(4) { choices.below(4) as u64 * PAGE } else { u64::MAX };
    let policy = if choices.one_in(8) { Policy::ExactSize } else { Policy::Packed };
    let pool =
        PoolOptions::new().budget(budget).release_threshold(threshold).patience(Duration::ZERO);
    let rig =
        Rig::new(Device::new(backend.clone(), DeviceOptions::new().pool(pool).policy(policy)));

    let (graphs, execs, live, named) = Default::default();
    let mut run = Run { choices, rig, budget, graphs, execs, live, named, launches: 0 };
    for _ in 0..MOST_STEPS {
        if run.choices.remain() {
            run.step().unwrap();
            assert!(backend.physical_bytes().unwrap() <= budget);
        }
    }
    run.end().unwrap()
}

impl Rig {
    fn new(device: Device) -> Self {
        let room = || device.alloc(MOST_PAGES as u64 * PAGE).unwrap();
        let streams: Vec<_> =
            (0..STREAMS).map(|_| (Stream::new(&device).unwrap(), room())).collect();
        let (pattern, corrupt) = (Pattern::load(&device).unwrap(), device.alloc(4).unwrap());
        streams[0].0.write(corrupt.address(), &[0u32]).unwrap();
        Self { device, streams, pattern, corrupt, seeds: 0 }
    }

    /// Checks a copy: the library orders a copy against the buffer's life, but cannot see into a kernel.
    fn read(&self, stream: usize, buffer: Buffer) -> Result<()> {
        let ((stream, copy), Buffer { address, size, seed }) = (&self.streams[stream], buffer);
        stream.memcpy(Memcpy::new(copy.address(), address, size))?;
        // SAFETY: the copy is large enough, and only this stream uses it.
        stream.launch_kernel(unsafe {
            self.pattern.check(copy.address(), size, seed, self.corrupt.address())
        })
    }
}

impl Run<'_> {
    fn step(&mut self) -> Result<()> {
        let stream = self.choices.below(STREAMS);
        let (action, device) = (self.choices.below(36), &self.rig.device);
        let buffer = self.choices.pick(self.live.values().copied());
        match (action, buffer, self.choices.index(self.execs.len())) {
            (0..12, _, Some(exec)) => self.launch(exec, stream),
            (12..14, _, Some(exec)) => self.update(exec),
            (14, _, Some(exec)) => drop(self.execs.remove(exec)),
            (15, _, Some(exec)) => self.upload(exec, stream),
            (16..18, Some(buffer), _) => self.rig.read(stream, buffer)?,
            (18..21, Some(buffer), _) => self.free(stream, buffer)?,
            (21 | 22, ..) => device.pool().trim()?,
            (23, ..) => self.rig.streams[stream].0.synchronize()?,
            (24, ..) => self.graphs.clear(),
            (25, ..) => self.instantiate(),
            (26..29, ..) => self.allocate(stream)?,
            (29, ..) => device.pool().pause(LiveData::Save).and_then(|_| device.pool().resume())?,
            _ => self.build(),
        }
        Ok(())
    }

    /// Any stream may read it later, so all wait for its data.
    fn allocate(&mut self, stream: usize) -> Result<()> {
        let ((stream, source), size) =
            (&self.rig.streams[stream], self.choices.size(PAGE, MOST_PAGES));
        let address = match stream.malloc_eager(size) {
            Err(Error::OutOfMemory { .. }) if self.budget != u64::MAX => return Ok(()),
            outcome => outcome?,
        };
        self.rig.seeds += 1;
        let buffer = Buffer { address, size, seed: self.rig.seeds };
        // SAFETY: the source is large enough, and only this stream uses it.
        stream.launch_kernel(unsafe {
            self.rig.pattern.write(source.address(), size, buffer.seed)
        })?;
        stream.memcpy(Memcpy::new(address, source.address(), size))?;
        let written = Event::new(&self.rig.device);
        stream.record(&written)?;
        self.rig.streams.iter().try_for_each(|(reader, _)| reader.wait(&written))?;
        assert!(self.live.insert(address, buffer).is_none());
        Ok(())
    }

    fn build(&mut self) {
        let other = self.choices.pick(self.graphs.iter().map(|(_, built)| built)).cloned();
        let start = match (self.choices.below(8), other) {
            (5, Some(original)) => Start::Clone(original),
            (6, Some(child)) => Start::Child(child),
            (7, Some(Built { graph, escaping, .. })) if !escaping.is_empty() => {
                self.named.push(graph);
                Start::Consumer(escaping[0].0)
            }
            _ => Start::Empty,
        };
        let shape = (0..3 * self.choices.below(9)).map(|_| self.choices.below(256) as u8).collect();
        let recipe = Recipe { start, shape };
        let built = recipe.build(&mut self.rig, &mut self.choices);
        self.graphs.truncate(MOST_OF_A_KIND - 1);
        self.graphs.push((recipe, built));
        self.instantiate();
    }

    fn instantiate(&mut self) {
        let Some((recipe, built)) = self.choices.pick(&self.graphs).cloned() else { return };
        let (auto_free, pinned) = (self.choices.one_in(2), self.choices.one_in(16));
        let options = ExecOptions::new().auto_free_on_launch(auto_free).pinned(pinned);
        self.execs.truncate(MOST_OF_A_KIND - 1);
        match built.graph.instantiate_with(options) {
            Ok(exec) => self.execs.push(Instance { exec, recipe, built, auto_free, pinned }),
            Err(error) => self.blame_pressure(&error, None),
        }
    }

    fn update(&mut self, exec: usize) {
        let instance = &mut self.execs[exec];
        let built = instance.recipe.build(&mut self.rig, &mut self.choices);
        match instance.exec.update(&built.graph) {
            Ok(()) => instance.built = built,
            Err(error) => self.blame_pressure(&error, None),
        }
    }

    fn upload(&mut self, exec: usize, stream: usize) {
        let instance = &self.execs[exec];
        match instance.exec.upload(&self.rig.streams[stream].0) {
            Ok(()) => {}
            Err(Error::StillLive { address }) => assert!(self.live.contains_key(&Address(address))),
            Err(error) => self.blame_pressure(&error, Some(&instance.exec)),
        }
    }

    fn launch(&mut self, exec: usize, stream: usize) {
        let Instance { exec, built, auto_free, .. } = &self.execs[exec];
        // Seeds tell buffers apart where addresses recur.
        let is_live =
            |it: &Buffer| self.live.get(&it.address).is_some_and(|live| live.seed == it.seed);
        let escaping = || built.escaping.iter().map(|(buffer, _)| buffer);
        let in_the_way = built.freed.iter().any(is_live) || (!auto_free && escaping().any(is_live));
        let lacks_input = built.consumes.is_some_and(|buffer| !is_live(&buffer));
        match exec.launch(&self.rig.streams[stream].0) {
            Ok(()) => {
                assert!(!in_the_way && !lacks_input, "the launch must be refused");
                self.live.retain(|&at, _| built.consumes.is_none_or(|buffer| buffer.address != at));
                self.live.extend(escaping().map(|&buffer| (buffer.address, buffer)));
                self.launches += 1;
            }
            Err(Error::StillLive { .. }) => assert!(in_the_way),
            Err(Error::NotLive { .. }) => assert!(lacks_input),
            Err(error) => self.blame_pressure(&error, Some(exec)),
        }
    }

    /// The refusals that depend on memory which others keep.
    fn blame_pressure(&self, error: &Error, exec: Option<&Exec>) {
        let pins = self.execs.iter().any(|instance| instance.pinned);
        match (error, exec) {
            (Error::Pinned { .. }, _) => assert!(pins),
            (&Error::OutOfMemory { needed, available }, Some(exec)) => {
                assert!(needed == exec.layout().footprint_bytes() && needed > available);
                assert!(available == self.budget || pins || !self.live.is_empty());
            }
            _ => panic!("{error}"),
        }
    }

    fn free(&mut self, stream: usize, buffer: Buffer) -> Result<()> {
        self.rig.read(self.choices.below(STREAMS), buffer)?;
        self.live.remove(&buffer.address);
        if self.choices.one_in(4) {
            self.rig.device.free(buffer.address)
        } else {
            self.rig.streams[stream].0.free_async(buffer.address)
        }
    }

    fn end(mut self) -> Result<usize> {
        (self.execs, self.graphs, self.named) = Default::default();
        let device = self.rig.device.clone();
        let leaks = device.pool().leaks();
        let is_a_graphs =
            |&at: &Address| device.extent(at).is_ok_and(|it| it.class == MemoryClass::Graph);
        let outputs = self.live.keys().copied().filter(is_a_graphs);
        assert!(leaks.iter().map(|buffer| Address(buffer.address)).eq(outputs));
        while let Some(&buffer) = self.live.values().next() {
            self.free(0, buffer)?;
        }
        device.synchronize()?;
        let corrupt = self.rig.streams[0].0.read::<u32>(self.rig.corrupt.address(), 1)?;
        assert_eq!(corrupt, [0], "a buffer lost its pattern");
        device.pool().trim()?;
        let counters = device.pool().counters()?;
        assert_eq!(
            [counters.reserved, counters.address_space, device.backend().physical_bytes()?],
            [0; 3]
        );
        Ok(self.launches)
    }
}
