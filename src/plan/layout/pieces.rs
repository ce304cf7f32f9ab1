//! From placed memory to pieces and mappings.

use super::Piece;
use super::memory::Memory;
use super::segments::{Segment, Shape};

/// Lays each segment's blocks side by side, then joins blocks that are neighbours at every address.
pub(super) fn assemble(page_size: u64, segments: &[Segment], memory: &Memory) -> Vec<Piece> {
    let mut blocks: Vec<(Vec<u32>, u64)> =
        memory.blocks.iter().map(|block| (memory.users(block).collect(), block.pages)).collect();
    for (users, _) in &mut blocks {
        users.sort_unstable();
    }
    // Blocks with the same users become neighbours, and so do most that continue one another.
    blocks.sort_unstable();
    let mut next: Vec<u64> = segments.iter().map(|segment| segment.first).collect();
    let mut pieces: Vec<Piece> = Vec::new();
    for (users, pages) in blocks {
        let (mut whole, mut walled) = (false, false);
        let addresses: Vec<u64> = users
            .iter()
            .map(|&user| {
                let (segment, page) = (&segments[user as usize], next[user as usize]);
                next[user as usize] += pages;
                whole |= segment.shape != Shape::Loose;
                walled |= segment.walled && page == segment.first;
                page * page_size
            })
            .collect();
        let size = pages * page_size;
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
            pieces.push(Piece { size, addresses, whole });
        }
    }
    pieces
}
