//! When memory is spent to have fewer mappings.

use std::ops::Range;

use super::placement::{chain, cost};

/// The buffers of a chain, each with its pages and its steps. They lie apart.
#[derive(Default)]
struct Script {
    buffers: Vec<(Range<u64>, Range<u64>)>,
    next_page: u64,
    step: u64,
}

impl Script {
    fn add(&mut self, pages: u64, steps: Range<u64>) {
        self.buffers.push((self.next_page..self.next_page + pages, steps));
        self.next_page += pages + 1;
    }

    /// Buffers that are all live in one step.
    fn together(mut self, groups: &[(usize, u64)]) -> Self {
        for &(count, pages) in groups {
            for _ in 0..count {
                self.add(pages, self.step..self.step + 1);
            }
        }
        self.step += 1;
        self
    }

    /// Buffers that are live one after another.
    fn in_turn(self, count: usize, pages: u64) -> Self {
        (0..count).fold(self, |script, _| script.together(&[(1, pages)]))
    }

    /// One buffer that is never freed before the others.
    fn lasting(mut self, pages: u64) -> Self {
        self.add(pages, self.step..u64::MAX);
        self
    }

    /// More buffers, one after another, at the addresses of the first. So those have idle gaps.
    fn first_again(mut self, count: usize) -> Self {
        for _ in 0..count {
            self.buffers.push((self.buffers[0].0.clone(), self.step..self.step + 1));
            self.step += 1;
        }
        self
    }

    /// More buffers, live together, at the addresses of the first `count`.
    fn all_again(mut self, count: usize) -> Self {
        for at in 0..count {
            self.buffers.push((self.buffers[at].0.clone(), self.step..self.step + 1));
        }
        self.step += 1;
        self
    }

    fn cost(&self) -> (u64, usize) {
        cost(&chain(&self.buffers))
    }
}

/// Ten single pages, from whose memory each later buffer of ten pages could be tiled.
fn ten_tiles() -> Script {
    Script::default().together(&[(10, 1)])
}

#[test]
fn a_small_graph_stays_exact_at_20_000_mappings() {
    assert_eq!(ten_tiles().in_turn(2000, 10).cost(), (10, 20_010));
}

#[test]
fn a_larger_graph_spends_memory_instead_even_where_a_flow_would_not() {
    assert_eq!(ten_tiles().in_turn(2100, 10).cost(), (20, 2110));
}

#[test]
fn much_memory_is_spent_only_where_the_mappings_could_not_all_be_made() {
    // Sparing the mappings takes 20 pages more.
    let script = |lasting, count| {
        Script::default().lasting(lasting).together(&[(20, 1)]).in_turn(count, 20).cost().0
    };
    assert_eq!(script(1, 2100), 21);
    assert_eq!(script(100, 2100), 140);
    assert_eq!(script(1, 2500), 41);
}

#[test]
fn memory_is_not_spent_to_save_a_small_share_of_the_mappings() {
    assert_eq!(ten_tiles().in_turn(100, 10).in_turn(17_000, 1).cost(), (10, 18_010));
}

#[test]
fn a_few_tiles_are_allowed_where_forbidding_many_is_enough() {
    // The lasting buffer is tiled from the ten of eight pages. Only the 180 pages are new.
    let script = Script::default().together(&[(200, 1), (10, 8)]).lasting(80).in_turn(2100, 180);
    assert_eq!(script.cost().0, 280 + 180);
}

#[test]
fn gaps_are_not_used_near_the_peak() {
    let script = |pages| Script::default().in_turn(1, pages).in_turn(1, 10).first_again(1);
    assert_eq!(script(3).cost(), (13, 2));
    assert_eq!(script(4).cost(), (10, 3));
}

#[test]
fn gaps_are_not_used_at_too_many_mappings_for_each_page_saved() {
    let script = |count| Script::default().in_turn(1, 4).in_turn(count, 8).first_again(1);
    assert_eq!(script(100).cost(), (8, 201));
    assert_eq!(script(200).cost(), (12, 201));
}

#[test]
fn gaps_are_not_used_past_the_limit_on_mappings_whatever_they_save() {
    let pages = |count| {
        let script = Script::default().together(&[(100, 10)]).in_turn(count, 1000);
        script.all_again(100).first_again(2000).cost().0
    };
    assert_eq!([pages(100), pages(200)], [1000, 2000]);
}
