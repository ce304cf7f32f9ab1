//! Passing chunks between holders.

use super::{ChunkKey, PageStore};

/// Who has a chunk, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold<H> {
    /// Nobody. It lies in the free heap.
    Idle,
    /// A holder, until its unfinished work ends.
    Leased(H),
    /// A holder, for a time that no fence ends.
    Kept(H),
    /// Nobody, ever again.
    Doomed,
}

impl<H: Copy + Ord> PageStore<H> {
    pub(crate) fn holder(&self, key: ChunkKey) -> Option<H> {
        match self.chunks[key].hold {
            Hold::Leased(holder) | Hold::Kept(holder) => Some(holder),
            Hold::Idle | Hold::Doomed => None,
        }
    }

    /// Whether a chunk that once existed has not been doomed since.
    pub(crate) fn is_usable(&self, key: ChunkKey) -> bool {
        self.chunks.get(key).is_some_and(|chunk| chunk.hold != Hold::Doomed)
    }

    /// The chunks that the end of some work will make idle, with their holders.
    pub(crate) fn leased(&self) -> impl Iterator<Item = (ChunkKey, H)> {
        self.leased.iter().map(|&key| (key, self.holder(key).expect("a leased chunk has a holder")))
    }

    /// Returns the holder whose lease this one follows, and whose work it must be ordered after.
    pub(crate) fn lease(&mut self, key: ChunkKey, holder: H) -> Option<H> {
        // Graphs in rotation do this for every chunk at every launch, and no list or sum changes.
        if let Hold::Leased(last) = &mut self.chunks[key].hold {
            return Some(std::mem::replace(last, holder));
        }
        self.set_hold(key, Hold::Leased(holder));
        None
    }

    pub(crate) fn keep(&mut self, key: ChunkKey, holder: H) {
        self.set_hold(key, Hold::Kept(holder));
    }

    /// Takes a chunk back from its holder, all of whose work on it has ended.
    pub(crate) fn make_idle(&mut self, key: ChunkKey) {
        self.set_hold(key, Hold::Idle);
    }

    /// Changes a chunk's hold, and moves it to the list and the sum where it then belongs.
    pub(crate) fn set_hold(&mut self, key: ChunkKey, hold: Hold<H>) {
        let chunk = &mut self.chunks[key];
        let old = std::mem::replace(&mut chunk.hold, hold);
        self.tally.move_bytes(chunk.size, old, hold);
        if let Hold::Leased(_) = old {
            let index = chunk.leased_index;
            self.leased.swap_remove(index);
            if let Some(&moved) = self.leased.get(index) {
                self.chunks[moved].leased_index = index;
            }
        }
        if let Hold::Leased(_) = hold {
            self.chunks[key].leased_index = self.leased.len();
            self.leased.push(key);
        }
        if old == Hold::Idle || hold == Hold::Idle {
            self.shelve_if_idle(key);
        }
    }
}
