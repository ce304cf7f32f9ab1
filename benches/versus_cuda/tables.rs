//! The measurements. Contenders take turns within each, so that drift falls on all alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use graphmem::{Result, Stream};

use crate::contenders::{Contender, Cuda, Ours, Ready};
use crate::floor::Script;
use crate::raw::CudaEvent;
use crate::recording::Recording;
use crate::support::{Kit, MIB, Workload, median, timed};
use crate::vendor::{VendorDevice, VendorStream};

const SET_UP_ROUNDS: usize = 7;
const WARM_ROUNDS: usize = 21;
const WARM_LAUNCHES: u32 = 5;

pub(crate) struct Tables<'a> {
    ours: Ours<'a>,
    driver: &'a VendorDevice,
    streams: [VendorStream<'a>; 2],
    event: CudaEvent,
}

/// Microseconds and MiB, each for graphmem, CUDA and the floor.
struct Figures {
    instantiated: [f64; 3],
    uploaded: [f64; 3],
    warm: [f64; 3],
    reserved: [u64; 3],
}

/// For each contender, the medians in microseconds of the `N` times that `round` gives.
fn medians<const C: usize, const N: usize>(
    rounds: usize,
    mut round: impl FnMut(usize) -> Result<[Duration; N]>,
) -> Result<[[f64; C]; N]> {
    let mut times = [(); N].map(|()| [(); C].map(|()| Vec::new()));
    for contender in (0..C).cycle().take(C * rounds) {
        for (time, all) in round(contender)?.into_iter().zip(&mut times) {
            all[contender].push(time);
        }
    }
    Ok(times.map(|all| all.map(|times| median(times).as_secs_f64() * 1e6)))
}

fn run(contender: &dyn Contender, ready: &dyn Ready, launches: u32) -> Result<Duration> {
    let work = || (0..launches).try_for_each(|_| ready.launch(0)).and(contender.synchronize(0));
    Ok(timed(work)?.0 / launches)
}

fn heading(title: &str, columns: &[&str]) {
    let rule = "--:|".repeat(columns.len() - 1);
    println!("\n{title}\n\n| {} |\n|---|{rule}", columns.join(" | "));
}

fn cells(figures: &[f64], decimals: usize) -> String {
    Vec::from_iter(figures.iter().map(|figure| format!("{figure:.decimals$}"))).join(" | ")
}

impl<'a> Tables<'a> {
    pub(crate) fn new(kit: &'a Kit, driver: &'a VendorDevice) -> Result<Self> {
        let ours = Ours { kit, streams: [Stream::new(&kit.device)?, Stream::new(&kit.device)?] };
        let streams = [VendorStream::new(driver)?, VendorStream::new(driver)?];
        Ok(Self { ours, driver, streams, event: CudaEvent::new(driver)? })
    }

    fn cuda(&self, floor: Option<Script>) -> Cuda<'_> {
        let floor = floor.map(|script| (script, self.event));
        Cuda { kit: self.ours.kit, driver: self.driver, streams: &self.streams, floor }
    }

    /// Every set-up starts with no graph memory held.
    fn measure(&self, workload: Workload<'_>) -> Result<Figures> {
        let (cuda, floor) =
            (self.cuda(None), self.cuda(Some(Script::new(workload, self.ours.kit)?)));
        let all: [&dyn Contender; 3] = [&self.ours, &cuda, &floor];
        let [instantiated, uploaded] = medians(SET_UP_ROUNDS, |index| {
            let (built, ready) = timed(|| all[index].prepare(workload))?;
            let (upload, ()) = timed(|| ready.upload().and(all[index].synchronize(0)))?;
            drop(ready);
            all[index].trim().map(|()| [built, built + upload])
        })?;

        let mut ready = Vec::new();
        for contender in all {
            ready.push(contender.prepare(workload)?);
            run(contender, &*ready[ready.len() - 1], 2)?;
        }
        let [warm] =
            medians(WARM_ROUNDS, |index| Ok([run(all[index], &*ready[index], WARM_LAUNCHES)?]))?;
        let reserved = [self.ours.reserved_bytes()? / MIB, cuda.reserved_bytes()? / MIB, 0];
        ready.into_iter().try_for_each(|ready| ready.free_outputs())?;
        all.iter().try_for_each(|contender| contender.trim())?;
        Ok(Figures { instantiated, uploaded, warm, reserved })
    }

    pub(crate) fn amd_cases(&self) -> Result<()> {
        let columns = ["Build + instantiate", "To uploaded", "Warm launch"];
        let columns = columns.map(|phase| format!("{phase}: graphmem | CUDA | floor")).join(" | ");
        heading("Times in us", &Vec::from_iter(["Graph"].into_iter().chain(columns.split(" | "))));
        let chain = ("10,000 x (alloc, kernel, free)", Workload::Chain(10_000));
        for (name, workload) in Workload::FIVE.into_iter().chain([chain]) {
            let Figures { instantiated, uploaded, warm, .. } = self.measure(workload)?;
            let (built, uploaded) = (cells(&instantiated, 0), cells(&uploaded, 0));
            println!("| {name} | {built} | {uploaded} | {} |", cells(&warm, 1));
        }
        Ok(())
    }

    pub(crate) fn models(&self, models: &[(String, Recording)]) -> Result<()> {
        let columns = "Model | Peak live | Reserved: graphmem | CUDA | To uploaded: graphmem | CUDA | ratio | Warm launch: graphmem | CUDA | floor";
        heading("Memory in MiB, times in us", &Vec::from_iter(columns.split(" | ")));
        let mut product = 1.0;
        for (name, trace) in models {
            let Figures { uploaded, warm, reserved: [ours, cuda, _], .. } =
                self.measure(Workload::Trace(trace))?;
            let (peak, ratio) =
                (trace.serial_peak_bytes() as f64 / MIB as f64, uploaded[0] / uploaded[1]);
            let (uploaded, warm) = (cells(&uploaded[..2], 0), cells(&warm, 0));
            println!("| {name} | {peak:.1} | {ours} | {cuda} | {uploaded} | {ratio:.2} | {warm} |");
            product *= ratio;
        }
        println!("\nGeometric mean of the ratios: {:.2}", product.powf(1.0 / models.len() as f64));
        Ok(())
    }

    /// The time beyond a warm launch's, and beyond the second time that two graphs run together.
    pub(crate) fn large_buffers(&self) -> Result<()> {
        let columns =
            ["One buffer", "First launch: graphmem", "CUDA", "Steal and remap: graphmem", "CUDA"];
        heading("Time beyond the kernel's own, in us", &columns);
        let cuda = self.cuda(None);
        for mib in [64, 1024, 8192] {
            let [first, stolen] = medians::<2, 2>(SET_UP_ROUNDS, |index| {
                let contender = [&self.ours as &dyn Contender, &cuda][index];
                let prepare = || contender.prepare(Workload::Lone(mib * MIB));
                let pair = [prepare()?, prepare()?];
                let first =
                    run(contender, &*pair[0], 1)?.saturating_sub(run(contender, &*pair[0], 1)?);
                run(contender, &*pair[1], 1)?;
                assert_eq!(contender.reserved_bytes()?, mib * MIB, "the graphs must share");
                let together = || {
                    // The first must still be running when the second is launched.
                    (0..512u64.div_ceil(mib))
                        .try_for_each(|_| pair[0].launch(0))
                        .and(pair[1].launch(1))?;
                    contender.synchronize(0).and(contender.synchronize(1))
                };
                let stolen = timed(together)?.0.saturating_sub(timed(together)?.0);
                assert_eq!(contender.reserved_bytes()?, 2 * mib * MIB, "one must have remapped");
                drop(pair);
                contender.trim().map(|()| [first, stolen])
            })?;
            println!("| {mib} MiB | {} | {} |", cells(&first, 0), cells(&stolen, 0));
        }
        Ok(())
    }

    pub(crate) fn rotation(&self, models: &[(String, Recording)]) -> Result<()> {
        let calls = Arc::new(AtomicU64::new(0));
        let counter = calls.clone();
        let kit = Kit::new(self.ours.kit.device.backend().intercept(move |call| {
            counter.fetch_add(call.is_memory_call().into(), Relaxed);
            Ok(())
        }))?;
        let ours = Ours { kit: &kit, streams: [kit.stream.clone(), kit.stream.clone()] };
        let columns = ["Round", "Reserved: graphmem", "CUDA", "graphmem's memory calls"];
        heading("All models in rotation on one stream, MiB", &columns);
        let both: [&dyn Contender; 2] = [&ours, &self.cuda(None)];
        let mut ready = Vec::new();
        for (contender, (_, trace)) in
            both.iter().flat_map(|it| models.iter().map(move |model| (it, model)))
        {
            ready.push(contender.prepare(Workload::Trace(trace))?);
        }
        for round in 1..=4 {
            ready.iter().try_for_each(|ready| ready.launch(0))?;
            both.iter().try_for_each(|contender| contender.synchronize(0))?;
            let (ours, cuda) = (both[0].reserved_bytes()? / MIB, both[1].reserved_bytes()? / MIB);
            println!("| {round} | {ours} | {cuda} | {} |", calls.swap(0, Relaxed));
        }
        assert!(!kit.saw_corruption()?, "a buffer lost its pattern");
        Ok(())
    }
}
