//! The recorded models fit in little more than their peak.

use crate::support::PAGE;
use crate::support::captures::copies;
use crate::support::oracle::allowance;
use graphmem::plan::{Layout, Plan, Policy, check};
use graphmem::trace::Trace;

fn models() -> Vec<(String, Trace)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/traces")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "csv"));
    let models: Vec<_> = paths
        .map(|path| {
            (path.display().to_string(), Trace::read(std::fs::File::open(path).unwrap()).unwrap())
        })
        .collect();
    assert!(models.len() >= 8);
    models
}

fn checked(plan: &Plan) -> Layout {
    let layout = plan.layout().unwrap();
    assert_eq!(check(plan, layout.pieces()), Ok(()));
    layout
}

fn fits(layout: &Layout, permille: u64) -> bool {
    layout.footprint_bytes() <= allowance(layout.peak_live_bytes(), permille)
}

#[test]
fn each_model_fits_within_half_a_percent_of_its_peak_in_few_mappings() {
    for (name, trace) in models() {
        let (plan, buffers) = trace.plan(PAGE, Policy::Packed).unwrap();
        assert!(buffers.iter().map(|it| it.size).eq(trace.rows().iter().map(|row| row.size)));
        let layout = checked(&plan);
        assert_eq!(layout.peak_live_bytes(), trace.peak_live_bytes());
        assert!(fits(&layout, 1005) && layout.mappings() < 100, "{name}");
    }
}

#[test]
fn each_model_on_several_streams_at_once_fits_within_two_percent() {
    for (name, trace) in models() {
        let (chain, _) = trace.plan(PAGE, Policy::Packed).unwrap();
        for (streams, rounds) in [(2, 1), (4, 1), (2, 4)] {
            let footprint = copies(&chain, streams, rounds).layout().footprint_bytes();
            let peak = trace.peak_live_bytes() * streams as u64;
            assert!(footprint <= allowance(peak, 1020), "{name}, {streams} x {rounds}");
        }
    }
}

#[test]
fn at_other_scales_every_model_fits_within_two_percent() {
    let mut layouts = Vec::new();
    for (_, trace) in models() {
        for percent in [9, 13, 19, 37, 77, 131, 530] {
            let rows = trace.rows().iter().map(|row| {
                format!("{},{},{}\n", row.lower, row.upper, (row.size * percent).div_ceil(100))
            });
            let text = format!("lower,upper,size\n{}", rows.collect::<String>());
            layouts.push(checked(
                &Trace::read(text.as_bytes()).unwrap().plan(PAGE, Policy::Packed).unwrap().0,
            ));
        }
    }
    assert!(layouts.iter().all(|layout| fits(layout, 1020)));
}

#[test]
fn with_every_twentieth_buffer_whole_the_median_model_fits_within_five_percent() {
    let models = models();
    let within = models.iter().filter(|(_, trace)| {
        let (mut plan, buffers) = trace.plan(PAGE, Policy::Packed).unwrap();
        for buffer in buffers.iter().step_by(20) {
            plan.keep_whole(buffer.node).unwrap();
        }
        fits(&checked(&plan), 1050)
    });
    assert!(within.count() * 2 > models.len());
}

#[test]
fn under_exact_size_each_large_buffer_has_a_piece_of_its_rounded_size() {
    for (_, trace) in models() {
        let (plan, buffers) = trace.plan(PAGE, Policy::ExactSize).unwrap();
        let layout = checked(&plan);
        for buffer in buffers.iter().filter(|buffer| buffer.size >= PAGE) {
            let piece =
                layout.pieces().iter().find(|piece| piece.addresses.contains(&buffer.address));
            assert_eq!(piece.map(|piece| piece.size), Some(buffer.size.next_multiple_of(PAGE)));
        }
    }
}

#[test]
fn unaliased_each_piece_has_one_address_and_buffers_still_share() {
    for (name, trace) in models() {
        let (plan, buffers) = trace.plan(PAGE, Policy::Unaliased).unwrap();
        let layout = checked(&plan);
        assert_eq!(layout.mappings(), layout.pieces().len(), "{name}");
        assert!(fits(&layout, 2000), "{name}: {}", layout.footprint_bytes());
        assert!(layout.footprint_bytes() < buffers.iter().map(|it| it.size).sum(), "{name}");
    }
}
