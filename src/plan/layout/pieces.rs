//! From placed memory to pieces and mappings.

use super::Piece;
use super::segments::{Segment, Shape};

/// Memory that the same segments use from end to end.
pub(super) struct Block {
    pub(super) pages: u64,
    pub(super) users: Vec<u32>,
}

/// Lays each segment's blocks side by side, then joins blocks that are neighbours at every address.
pub(super) fn assemble(page_size: u64, segments: &[Segment], mut blocks: Vec<Block>) -> Vec<Piece> {
    for block in &mut blocks {
        block.users.sort_unstable();
    }
    // Blocks with the same users become neighbours, and so do those that continue one another.
    blocks.sort_unstable_by(|a, b| a.users.cmp(&b.users));
    let mut next: Vec<u64> = segments.iter().map(|segment| segment.first).collect();
    let mut pieces: Vec<Piece> = Vec::new();
    for block in blocks {
        let (mut whole, mut walled) = (false, false);
        let addresses: Vec<u64> = block
            .users
            .iter()
            .map(|&user| {
                let (segment, page) = (&segments[user as usize], next[user as usize]);
                next[user as usize] += block.pages;
                whole |= segment.shape != Shape::Loose;
                walled |= segment.walled && page == segment.first;
                page * page_size
            })
            .collect();
        let size = block.pages * page_size;
        if let Some(last) = pieces.last_mut()
            && !(whole || walled || last.whole)
            && last
                .addresses
                .iter()
                .map(|address| address + last.size)
                .eq(addresses.iter().copied())
        {
            last.size += size;
        } else {
            pieces.push(Piece {
                size,
                addresses,
                whole,
            });
        }
    }
    pieces
}
