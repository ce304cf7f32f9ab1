//! Looking things up in a snapshot's lists and dictionaries.

use std::cell::Cell;
use std::ops::Range;

use crate::input::Parsed;
use crate::input::pickle::{Object, ObjectId, Pickle};

/// None of PyTorch's records has more, and a search must not be long.
const MOST_FIELDS: usize = 64;

pub(super) struct Fields<'a> {
    pickle: Pickle<'a>,
    /// How many more items may be listed. A file could refer to one long list a million times.
    allowance: Cell<usize>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(pickle: Pickle<'a>) -> Self {
        Self { allowance: Cell::new(4 * pickle.references), pickle }
    }

    pub(super) fn root(&self) -> ObjectId {
        self.pickle.root
    }

    pub(super) fn find(&self, record: ObjectId, key: &str) -> Option<ObjectId> {
        let Object::Dictionary(entries) = self.pickle.get(record) else { return None };
        let is_key = |id| matches!(self.pickle.get(id), Object::Text(it) if *it == key.as_bytes());
        let mut pairs = entries.chunks_exact(2).take(MOST_FIELDS);
        pairs.find(|pair| is_key(pair[0])).map(|pair| pair[1])
    }

    /// Empty for anything but a list.
    pub(super) fn items(&self, list: Option<ObjectId>) -> Parsed<&[ObjectId]> {
        let Some(Object::List(items)) = list.map(|id| self.pickle.get(id)) else { return Ok(&[]) };
        let left = self.allowance.get().checked_sub(items.len());
        self.allowance
            .set(left.ok_or("it refers to the same lists over and over, as no snapshot does")?);
        Ok(items)
    }

    /// Empty if the record has no such text.
    pub(super) fn text(&self, record: ObjectId, key: &str) -> &'a [u8] {
        match self.find(record, key).map(|id| self.pickle.get(id)) {
            Some(Object::Text(text)) => text,
            _ => b"",
        }
    }

    pub(super) fn number(&self, record: ObjectId, key: &str) -> Parsed<u64> {
        match self.find(record, key).map(|id| self.pickle.get(id)) {
            Some(&Object::Number(number)) => Ok(number),
            _ => Err(format!("a record lacks its {key:?}, as a whole number from 0 up")),
        }
    }

    /// The addresses that two of the record's numbers give.
    pub(super) fn bytes(&self, record: ObjectId, start: &str, size: &str) -> Parsed<Range<u64>> {
        let (start, size) = (self.number(record, start)?, self.number(record, size)?);
        let end = start.checked_add(size).ok_or("a record's addresses pass 64 bits")?;
        Ok(start..end)
    }
}
