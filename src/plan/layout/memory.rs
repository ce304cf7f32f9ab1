//! Physical memory while it is being placed: blocks, and the segments that use each.

use super::segments::{Segment, Shape};
use super::timeline::Span;
use crate::plan::MAX_MAPPINGS;

/// Memory that the same segments use from end to end.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) pages: u64,
    /// The strictest shape among its users. Only a loose block may be split.
    pub(super) shape: Shape,
    /// From the start of its first user to the end of its last.
    pub(super) span: Span,
    pub(super) users: u32,
    newest_use: Option<u32>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) blocks: Vec<Block>,
    /// A segment, and the use before it. The halves of a split block share their history.
    uses: Vec<(u32, Option<u32>)>,
    mappings: usize,
}

impl Memory {
    /// Adds a block of new memory under a segment.
    pub(super) fn create(&mut self, pages: u64, user: u32, segment: &Segment) -> usize {
        self.blocks.push(Block {
            pages,
            shape: segment.shape,
            span: segment.span,
            users: 0,
            newest_use: None,
        });
        self.share(self.blocks.len() - 1, user, segment);
        self.blocks.len() - 1
    }

    /// Puts an existing block under one more segment.
    pub(super) fn share(&mut self, block: usize, user: u32, segment: &Segment) {
        let block = &mut self.blocks[block];
        self.uses.push((user, block.newest_use.replace(self.uses.len() as u32)));
        block.users += 1;
        block.shape = block.shape.max(segment.shape);
        block.span.start = block.span.start.min(segment.span.start);
        block.span.end = block.span.end.max(segment.span.end);
        self.mappings += 1;
    }

    /// Shrinks a block to `pages`, and returns a new block of the rest. Every user maps both.
    pub(super) fn split(&mut self, block: usize, pages: u64) -> usize {
        let old = self.blocks[block];
        self.blocks[block].pages = pages;
        self.blocks.push(Block { pages: old.pages - pages, ..old });
        self.mappings += old.users as usize;
        self.blocks.len() - 1
    }

    pub(super) fn users(&self, block: &Block) -> impl Iterator<Item = u32> {
        let entry = |at: Option<u32>| at.map(|at| self.uses[at as usize]);
        std::iter::successors(entry(block.newest_use), move |&(_, before)| entry(before))
            .map(|(user, _)| user)
    }

    /// `None` once there are too many mappings to go on.
    pub(super) fn within_limit(&self) -> Option<()> {
        (self.mappings <= MAX_MAPPINGS).then_some(())
    }
}
