//! The in-kernel heap's own source, compiled as plain C++ and run on host threads.

mod from_rust;
mod program;
mod reset;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use graphmem::heap::Heap;
use program::{Program, output_of, sources};

/// A module with a test for each of a C++ program's, and one that none is left out.
macro_rules! suite {
    ($module:ident, $program:expr, $($test:ident,)+) => {
        mod $module {
            use super::*;

            static PROGRAM: Program = $program;

            $(#[test]
            fn $test() {
                let output = output_of(PROGRAM.command().arg(stringify!($test)));
                assert!(output.ends_with(concat!("ok ", stringify!($test), "\n")), "{output}");
            })+

            #[test]
            fn every_test_of_the_program_is_run() {
                let mut names = [$(stringify!($test)),+];
                names.sort_unstable();
                let listed = output_of(PROGRAM.command().arg("--list"));
                assert_eq!(listed.lines().collect::<Vec<_>>(), names);
            }
        }
    };
}

suite! {
    cases,
    Program::new("cases.cu").code_objects(&["whole", "producer", "writer", "consumer"]),
    primitive_types,
    compound_types,
    code_objects_and_streams,
    malloc_in_a_graph,
    new_in_a_graph,
    device_function_pointers,
    virtual_functions,
    one_kernel_from_many_host_threads,
    malloc_across_code_objects,
    new_across_code_objects,
    device_reset_after_use,
}

suite! {
    stress,
    Program::new("stress.cu"),
    live_blocks_never_overlap_and_none_is_refused,
    live_blocks_never_overlap_in_a_heap_that_keeps_running_out,
    live_blocks_never_overlap_while_pages_keep_changing_size,
    live_blocks_never_overlap_when_runs_and_slots_compete,
    live_blocks_never_overlap_when_long_runs_and_slots_compete,
    a_crowd_of_long_runs_that_needs_half_the_heap_is_never_refused,
    a_crowd_that_needs_half_the_heap_is_never_refused,
    the_ledger_finds_planted_faults,
    the_whole_heap_serves_each_size_in_turn,
    small_blocks_leave_room_for_a_large_one,
}

suite! {
    edges,
    Program::new("edges.cu"),
    blocks_hold_their_size_at_every_page_size,
    size_classes_are_distinct_and_add_at_most_a_quarter,
    a_heap_of_any_size_gives_its_capacity_and_no_more,
    a_run_fits_a_hole_exactly_and_joins_its_neighbours,
    no_bytes_is_a_block_and_null_is_none,
    a_heap_below_the_minimum_is_never_touched,
    a_memset_node_empties_the_heap_at_each_launch,
    lanes_of_one_wave_may_use_different_heaps,
    new_gives_null_when_the_heap_is_full,
    a_double_free_is_counted_and_ignored,
    a_foreign_free_is_counted_and_ignored,
}

suite! {
    waves,
    Program::new("waves.cc"),
    waves_of_32_lanes_share_searches,
    waves_of_64_lanes_share_searches,
}

/// Has host threads take two pages in one step, as newer NVIDIA GPUs do.
const PAIRS: &str = "-DGRAPHMEM_HEAP_PAIRS=1";

suite! {
    runs,
    Program::new("runs.cc"),
    a_run_leaves_the_documented_states_wherever_it_lies,
    a_search_finds_the_highest_hole_that_fits,
    a_rival_may_act_at_any_step_of_a_run,
    a_run_may_act_at_any_step_of_a_rival,
    an_excess_claim_may_outlast_a_run,
    a_long_run_takes_few_operations_for_each_page,
}

#[test]
fn runs_hold_when_pages_are_taken_in_pairs() {
    for source in ["runs.cc", "stress.cu"] {
        output_of(Program::new(source).flags(&[PAIRS]).command().env("HEAP_TEST_DIVISOR", "4"));
    }
}

fn layout_in_rust(size: u64) -> [u64; 3] {
    let heap = Heap::new(0, size).unwrap();
    [heap.metadata_bytes(), 8 * heap.report_words() as u64, heap.capacity_bytes()]
}

#[test]
fn rust_and_the_header_agree_on_the_layout() {
    let sizes: Vec<u64> = (16..38)
        .map(|shift| 1 << shift)
        .flat_map(|power| [power, power + 1, power / 2 * 3, 2 * power - 1])
        .collect();
    let mut layout = Program::new("layout.cc").command();
    let printed: Vec<u64> = output_of(layout.args(sizes.iter().map(u64::to_string)))
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    assert_eq!(printed, Vec::from_iter(sizes.into_iter().flat_map(layout_in_rust)));
}

#[test]
#[ignore = "needs ThreadSanitizer"]
fn reusing_a_block_is_no_data_race() {
    const SANITIZE: &str = "-fsanitize=thread";
    for program in [
        Program::new("stress.cu").flags(&[SANITIZE, "-g"]),
        Program::new("stress.cu").flags(&[SANITIZE, "-g", PAIRS]),
        Program::new("waves.cc").flags(&[SANITIZE, "-g"]),
    ] {
        output_of(program.command().env("HEAP_TEST_DIVISOR", "16"));
    }
}

#[test]
#[ignore = "needs nvcc and an NVIDIA GPU"]
fn the_same_tests_pass_on_a_gpu() {
    output_of(&mut Command::new(sources().join("gpu.sh")));
}
