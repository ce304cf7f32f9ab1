//! Finding memory for each segment.

use super::pieces::Block;
use super::segments::{Segment, Shape};
use super::timeline::{Span, Timeline};
use crate::plan::{Error, MAX_MAPPINGS};

pub(super) fn place(timeline: &Timeline, segments: &[Segment]) -> Result<Vec<Block>, Error> {
    let mut order: Vec<u32> = (0..segments.len() as u32).collect();
    order.sort_by_key(|&at| {
        let segment = &segments[at as usize];
        (
            segment.shape == Shape::Loose,
            segment.spans.len() == 1,
            segment.spans[0].start,
        )
    });
    let mut blocks: Vec<(Block, Shape, u32, Vec<Span>)> = Vec::new();
    let mut mappings = 0;
    for user in order {
        let segment = &segments[user as usize];
        let mut need = segment.pages;
        for at in 0..blocks.len() {
            let (block, shape, _, busy) = &blocks[at];
            let suits = match (segment.shape, *shape) {
                (Shape::Loose, Shape::Loose) => true,
                (Shape::Loose, Shape::Whole) => block.pages <= need,
                (a, b) => a == b && block.pages == need,
            };
            let fits = |span: &Span| {
                let next = busy.partition_point(|other| other.start < span.start);
                busy[..next]
                    .last()
                    .is_none_or(|last| timeline.ordered(last.end, span.start))
                    && busy
                        .get(next)
                        .is_none_or(|next| timeline.ordered(span.end, next.start))
            };
            if need == 0 || !suits || !segment.spans.iter().all(fits) {
                continue;
            }
            if block.pages > need {
                let rest = Block {
                    pages: block.pages - need,
                    users: block.users.clone(),
                };
                mappings += rest.users.len();
                blocks.push((rest, *shape, timeline.lane(0), busy.clone()));
                blocks[at].0.pages = need;
            }
            let (block, _, _, busy) = &mut blocks[at];
            need -= block.pages;
            mappings += 1;
            block.users.push(user);
            busy.extend(&segment.spans);
            busy.sort();
        }
        if need > 0 {
            blocks.push((
                Block {
                    pages: need,
                    users: vec![user],
                },
                segment.shape,
                0,
                segment.spans.to_vec(),
            ));
        }
        if mappings > MAX_MAPPINGS {
            return Err(Error::TooManyMappings);
        }
    }
    Ok(blocks.into_iter().map(|block| block.0).collect())
}
