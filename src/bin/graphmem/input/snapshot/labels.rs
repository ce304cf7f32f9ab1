//! The line of Python that made a buffer.

use std::collections::HashMap;
use std::sync::Arc;

use super::fields::Fields;
use crate::input::Parsed;
use crate::input::pickle::ObjectId;

const MOST_NAME_BYTES: usize = 256;

/// Each label, by its frames. PyTorch stores a frame once, however many stacks have it.
#[derive(Default)]
pub(super) struct Labels {
    of_stacks: HashMap<ObjectId, Option<Arc<str>>>,
    of_frames: HashMap<[ObjectId; 2], Arc<str>>,
}

impl Labels {
    /// The innermost line of Python, and if that is PyTorch's own, the innermost that is not.
    pub(super) fn of(&mut self, fields: &Fields, event: ObjectId) -> Parsed<Option<Arc<str>>> {
        let Some(stack) = fields.find(event, "frames") else { return Ok(None) };
        if let Some(known) = self.of_stacks.get(&stack) {
            return Ok(known.clone());
        }
        let frames = fields.items(Some(stack))?.iter().copied();
        let mut python =
            frames.filter(|&frame| is_python(fields.text(frame, "filename"))).peekable();
        let label = python.peek().copied().map(|inner| {
            let outer = python.find(|&frame| !file_of(fields, frame).starts_with("torch/"));
            let outer = outer.unwrap_or(inner);
            let make = || match outer == inner {
                true => describe(fields, inner).into(),
                false => {
                    format!("{}, by {}", describe(fields, outer), describe(fields, inner)).into()
                }
            };
            self.of_frames.entry([inner, outer]).or_insert_with(make).clone()
        });
        self.of_stacks.insert(stack, label.clone());
        Ok(label)
    }
}

/// A prompt's or a notebook's code has a name such as `<stdin>`.
fn is_python(file: &[u8]) -> bool {
    file.ends_with(b".py") || file.starts_with(b"<")
}

/// The end of a name, which says the most.
fn shortened(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[name.len().saturating_sub(MOST_NAME_BYTES)..]).into_owned()
}

/// An installed package's file goes by its path within that.
fn file_of(fields: &Fields, frame: ObjectId) -> String {
    let path = shortened(fields.text(frame, "filename"));
    path.rsplit("-packages/").next().unwrap_or_default().to_owned()
}

fn describe(fields: &Fields, frame: ObjectId) -> String {
    let (line, name) = (fields.number(frame, "line").unwrap_or(0), fields.text(frame, "name"));
    format!("{}:{line} in {}", file_of(fields, frame), shortened(name))
}
