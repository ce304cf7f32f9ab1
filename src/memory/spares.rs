//! The memory that updates have replaced, kept for the next capture.
//!
//! A program that captures the same work again and again, and updates one exec with it, would pay
//! for new addresses and new mappings at each step. So the exec keeps its old backings as *spares*.
//! Once nothing else knows a spare's addresses, a new graph may have them. If that graph comes out
//! with the same layout, the pool finds it mapped already.
//!
//! The lock here is taken before the pool's, and is not held across a driver call.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::pool::{Backing, Fences, Reservation};

/// An exec's spares, and a device's. Two captures take turns on two sets of addresses, and a driver
/// may be slow to report that a graph is gone.
const MOST_OF_AN_EXEC: usize = 4;
const MOST: usize = 64;

pub(super) struct Spare {
    pub(super) backing: Backing,
    pub(super) reservations: Vec<Reservation>,
    /// The size of its graph's first buffer, which is all that is known of a new graph in time.
    pub(super) first_size: u64,
}

struct Listed {
    spare: Spare,
    exec: u64,
    /// The work on its addresses, once no more can come.
    work: Option<Fences>,
    is_lent: bool,
}

#[derive(Default)]
struct List {
    /// Oldest first.
    spares: Vec<Listed>,
    last_exec: u64,
}

/// The spares of all the execs of one device.
#[derive(Default)]
pub(super) struct Spares(Mutex<List>);

/// An exec's title to its spares, which go with it.
pub(super) struct SpareOwner {
    spares: Arc<Spares>,
    exec: u64,
}

impl Spares {
    /// The reservations of a spare that suits a graph with this first buffer. The spare stays
    /// listed, and is lent to no other graph while anything has those.
    pub(super) fn lend(&self, first_size: u64) -> Option<Vec<Reservation>> {
        for work in self.unfinished_work() {
            // After a failure the work counts as unfinished, and the next launch reports it.
            let _ = work.poll();
        }
        let list = &mut *self.0.lock();
        let ready: Vec<usize> = (0..list.spares.len()).filter(|&it| list.is_ready(it)).collect();
        let exec_of = |index: usize| list.spares[index].exec;
        let matching = ready.iter().find(|&&it| list.spares[it].spare.first_size == first_size);
        // Only an exec whose sizes change has two idle spares left over.
        let idle = || ready.iter().filter(|&&it| list.spares[it].is_idle());
        let is_surplus =
            |&&it: &&usize| idle().filter(|&&other| exec_of(other) == exec_of(it)).count() > 1;
        let index = *matching.or_else(|| idle().find(is_surplus))?;
        let listed = &mut list.spares[index];
        listed.is_lent = true;
        Some(listed.spare.reservations.clone())
    }

    /// Finds out which spares nothing else knows any more, and returns their work.
    fn unfinished_work(&self) -> Vec<Fences> {
        let mut all = Vec::new();
        for listed in &mut self.0.lock().spares {
            listed.work = listed.spare.is_alone().then(|| listed.spare.backing.work());
            all.extend(listed.work.clone().filter(|work| !work.have_passed()));
        }
        all
    }

    /// Takes the backing of the spare that was lent to a graph with a reservation for which `has` holds.
    pub(super) fn take_lent(&self, has: impl Fn(u64) -> bool) -> Option<Backing> {
        let spares = &mut self.0.lock().spares;
        let is_it = |listed: &Listed| {
            listed.is_lent && listed.spare.reservations.iter().any(|it| has(it.addresses().start))
        };
        spares.iter().position(is_it).map(|index| spares.remove(index).spare.backing)
    }
}

impl Spare {
    fn is_alone(&self) -> bool {
        self.backing.is_alone_in(&self.reservations)
    }

    fn shape(&self) -> (u64, usize) {
        (self.backing.layout().footprint_bytes(), self.backing.layout().mappings())
    }
}

impl Listed {
    fn is_idle(&self) -> bool {
        self.work.as_ref().is_some_and(Fences::have_passed)
    }
}

impl List {
    /// A graph that turns out to need other mappings must wait for the spare's work. So one that is
    /// busy is lent only if the host has run far ahead with graphs that are all alike.
    fn is_ready(&self, index: usize) -> bool {
        let Listed { spare, exec, work: Some(work), .. } = &self.spares[index] else {
            return false;
        };
        let is_alike =
            |other: &&Listed| other.exec == *exec && other.spare.shape() == spare.shape();
        let is_far_ahead = || self.spares.iter().filter(is_alike).count() == MOST_OF_AN_EXEC;
        (work.have_passed() || is_far_ahead()) && spare.is_alone()
    }
}

impl SpareOwner {
    pub(super) fn new(spares: &Arc<Spares>) -> Self {
        let mut list = spares.0.lock();
        list.last_exec += 1;
        Self { spares: spares.clone(), exec: list.last_exec }
    }

    pub(super) fn keep(&self, spare: Spare) {
        let spares = &mut self.spares.0.lock().spares;
        let is_own = |listed: &Listed| listed.exec == self.exec;
        if spares.iter().filter(|it| is_own(it)).count() == MOST_OF_AN_EXEC {
            spares.remove(spares.iter().position(is_own).expect("it has some"));
        } else if spares.len() == MOST {
            spares.remove(0);
        }
        spares.push(Listed { spare, exec: self.exec, work: None, is_lent: false });
    }
}

impl Drop for SpareOwner {
    fn drop(&mut self) {
        let gone: Vec<_> =
            self.spares.0.lock().spares.extract_if(.., |it| it.exec == self.exec).collect();
        // The last of them may be the pool's last user, which waits for its work.
        drop(gone);
    }
}
