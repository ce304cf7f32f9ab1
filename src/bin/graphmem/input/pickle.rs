//! Python's pickle format, as far as it holds plain data. An opcode that would import or call
//! anything is refused.
//!
//! The crates for this build a tree: they copy an object at each reference to it, and recurse on
//! depth. A snapshot refers to each stack frame thousands of times, and a small file could exhaust
//! the memory or the stack. Here each object is stored once, and nothing recurses.

use super::Parsed;

/// An event of a snapshot has about seven.
const MOST_OBJECTS: usize = 1 << 24;
/// Those in lists and dictionaries. An event with its stack of C++ frames has about a hundred.
const MOST_REFERENCES: usize = 1 << 28;
const MOST_NESTING: u8 = 100;

/// An object's position in its pickle.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ObjectId(u32);

pub(super) enum Object<'a> {
    /// From 0 up.
    Number(u64),
    Text(&'a [u8]),
    /// A tuple too.
    List(Vec<ObjectId>),
    /// Keys and values in turn.
    Dictionary(Vec<ObjectId>),
    /// Plain data that no snapshot needs read.
    Other,
}

pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    pub(super) root: ObjectId,
    /// How many items its lists and dictionaries have in all.
    pub(super) references: usize,
}

impl<'a> Pickle<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Parsed<Self> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        loop {
            let at = bytes.len() - machine.rest.len();
            let root =
                machine.step().map_err(|cause| format!("at byte {at}, the pickle {cause}"))?;
            if let Some(root) = root {
                if !machine.rest.is_empty() {
                    return Err(
                        "more data follows the pickle; save one snapshot in a file".to_owned()
                    );
                }
                return Ok(Self { objects: machine.objects, root, references: machine.references });
            }
        }
    }

    pub(super) fn get(&self, id: ObjectId) -> &Object<'a> {
        &self.objects[id.0 as usize]
    }
}

/// The state of Python's unpickler. Its errors complete "the pickle ...".
#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    /// How many levels each object has below it.
    depths: Vec<u8>,
    stack: Vec<ObjectId>,
    /// Heights of the stack.
    marks: Vec<usize>,
    memo: Vec<ObjectId>,
    references: usize,
}

fn damaged() -> String {
    "is damaged; copy it again, as a binary file".to_owned()
}

fn too_large(what: &str, limit: usize) -> String {
    format!("has over {limit} {what}; record with fewer max_entries, or with stacks=\"python\"")
}

fn too_deep() -> String {
    format!("is nested over {MOST_NESTING} deep, which no snapshot is")
}

impl<'a> Machine<'a> {
    /// Runs one opcode, and returns the result if that was the last. The names are pickletools'.
    fn step(&mut self) -> Parsed<Option<ObjectId>> {
        match self.take(1)?[0] {
            b'.' => return self.stack.pop().map(Some).ok_or_else(damaged), // STOP
            0x80 => self.take(1).map(drop),                                // PROTO
            0x95 => self.take(8).map(drop),                                // FRAME
            b'N' | 0x88 | 0x89 => self.push(Object::Other),                // NONE, NEWTRUE, NEWFALSE
            b'G' => self.take(8).and_then(|_| self.push(Object::Other)),   // BINFLOAT
            b'K' => self.push_unsigned(1),                                 // BININT1
            b'M' => self.push_unsigned(2),                                 // BININT2
            b'J' => self.take(4).and_then(|it| self.push_signed(it)),      // BININT
            0x8a => self.counted(1).and_then(|it| self.push_signed(it)),   // LONG1
            0x8b => self.counted(4).and_then(|it| self.push_signed(it)),   // LONG4
            0x8c | b'U' | b'C' => self.push_text(1), // SHORT_BINUNICODE, SHORT_BINSTRING, SHORT_BINBYTES
            b'X' | b'T' | b'B' => self.push_text(4), // BINUNICODE, BINSTRING, BINBYTES
            0x8d | 0x8e => self.push_text(8),        // BINUNICODE8, BINBYTES8
            b']' | b')' | 0x8f => self.push(Object::List(Vec::new())), // EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET
            b'}' => self.push(Object::Dictionary(Vec::new())),         // EMPTY_DICT
            b'(' => self.mark(),                                       // MARK
            b'a' => self.below(1).and_then(|at| self.extend_from(at)), // APPEND
            b's' => self.below(2).and_then(|at| self.extend_from(at)), // SETITEM
            b'e' | b'u' | 0x90 => self.marked().and_then(|at| self.extend_from(at)), // APPENDS, SETITEMS, ADDITEMS
            b't' | b'l' => self.marked().and_then(|at| self.gather_from(at)),        // TUPLE, LIST
            code @ 0x85..=0x87 => {
                // TUPLE1, TUPLE2, TUPLE3
                self.below(usize::from(code - 0x84)).and_then(|at| self.gather_from(at))
            }
            0x94 => self.remember(self.memo.len() as u64), // MEMOIZE
            b'q' => self.unsigned(1).and_then(|it| self.remember(it)), // BINPUT
            b'r' => self.unsigned(4).and_then(|it| self.remember(it)), // LONG_BINPUT
            b'h' => self.unsigned(1).and_then(|it| self.recall(it)), // BINGET
            b'j' => self.unsigned(4).and_then(|it| self.recall(it)), // LONG_BINGET
            // GLOBAL, STACK_GLOBAL, INST, OBJ, REDUCE, BUILD, NEWOBJ, NEWOBJ_EX, EXT1 to EXT4, PERSID, BINPERSID
            b'c' | 0x93 | b'i' | b'o' | b'R' | b'b' | 0x81 | 0x92 | 0x82..=0x84 | b'P' | b'Q' => Err(
                "would run Python code, which graphmem never does. A memory snapshot is plain data: save one with torch.cuda.memory._dump_snapshot(file)".to_owned(),
            ),
            _ => Err(damaged()),
        }?;
        Ok(None)
    }

    fn take(&mut self, count: u64) -> Parsed<&'a [u8]> {
        let taken = self.rest.split_off(..count as usize);
        taken.ok_or_else(|| "is cut short; copy it again, or let _dump_snapshot finish".to_owned())
    }

    fn unsigned(&mut self, width: u64) -> Parsed<u64> {
        self.take(width).map(little_endian)
    }

    /// Bytes that follow their own count.
    fn counted(&mut self, width: u64) -> Parsed<&'a [u8]> {
        let count = self.unsigned(width)?;
        self.take(count)
    }

    fn push_unsigned(&mut self, width: u64) -> Parsed<()> {
        let number = self.unsigned(width)?;
        self.push(Object::Number(number))
    }

    fn push_signed(&mut self, bytes: &[u8]) -> Parsed<()> {
        let (low, high) = bytes.split_at(bytes.len().min(8));
        let is_negative = bytes.last().is_some_and(|&top| top >= 0x80);
        let fits = !is_negative && high.iter().all(|&byte| byte == 0);
        self.push(if fits { Object::Number(little_endian(low)) } else { Object::Other })
    }

    fn push_text(&mut self, width: u64) -> Parsed<()> {
        let text = self.counted(width)?;
        self.push(Object::Text(text))
    }

    fn push(&mut self, object: Object<'a>) -> Parsed<()> {
        if self.objects.len() == MOST_OBJECTS {
            return Err(too_large("objects", MOST_OBJECTS));
        }
        self.objects.push(object);
        self.depths.push(0);
        self.refer_to(ObjectId(self.objects.len() as u32 - 1))
    }

    fn refer_to(&mut self, id: ObjectId) -> Parsed<()> {
        self.references += 1;
        if self.references > MOST_REFERENCES {
            return Err(too_large("references", MOST_REFERENCES));
        }
        self.stack.push(id);
        Ok(())
    }

    fn mark(&mut self) -> Parsed<()> {
        self.marks.push(self.stack.len());
        if self.marks.len() > MOST_NESTING.into() { Err(too_deep()) } else { Ok(()) }
    }

    /// The height of the stack at the newest mark, which goes.
    fn marked(&mut self) -> Parsed<usize> {
        self.marks.pop().filter(|&height| height <= self.stack.len()).ok_or_else(damaged)
    }

    /// The height of the stack without its `count` newest objects.
    fn below(&self, count: usize) -> Parsed<usize> {
        self.stack.len().checked_sub(count).ok_or_else(damaged)
    }

    /// Moves the objects above `height` into a new list.
    fn gather_from(&mut self, height: usize) -> Parsed<()> {
        self.push(Object::List(Vec::new()))?;
        self.stack[height..].rotate_right(1);
        self.extend_from(height + 1)
    }

    /// Moves the objects above `height` into the one below them.
    fn extend_from(&mut self, height: usize) -> Parsed<()> {
        let target = self.stack[..height].last().ok_or_else(damaged)?.0 as usize;
        let items = &self.stack[height..];
        let deepest = items.iter().map(|item| self.depths[item.0 as usize] + 1).max();
        self.depths[target] = self.depths[target].max(deepest.unwrap_or(0));
        if self.depths[target] > MOST_NESTING {
            return Err(too_deep());
        }
        match &mut self.objects[target] {
            Object::List(list) => list.extend(items),
            Object::Dictionary(entries) if items.len().is_multiple_of(2) => entries.extend(items),
            _ => return Err(damaged()),
        }
        self.stack.truncate(height);
        Ok(())
    }

    /// Picklers number their memo from 0, with no gaps.
    fn remember(&mut self, index: u64) -> Parsed<()> {
        let newest = *self.stack.last().ok_or_else(damaged)?;
        if index != self.memo.len() as u64 || self.memo.len() == self.objects.len() {
            return Err(damaged());
        }
        self.memo.push(newest);
        Ok(())
    }

    fn recall(&mut self, index: u64) -> Parsed<()> {
        let id = *self.memo.get(index as usize).ok_or_else(damaged)?;
        self.refer_to(id)
    }
}

/// Of at most eight bytes.
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
