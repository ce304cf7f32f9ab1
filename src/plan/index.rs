//! A type for each kind of index, and a vector that accepts only its own kind.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::tuning::{DOUBLING_LENGTH, GROWTH_DIVISOR};

/// A position in one kind of table, held in 32 bits.
pub(super) trait TypedIndex: Copy {
    fn new(position: usize) -> Self;
    fn get(self) -> usize;

    fn next(self) -> Self {
        Self::new(self.get() + 1)
    }
}

macro_rules! typed_index {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $visibility struct $name(u32);

        impl $crate::plan::index::TypedIndex for $name {
            #[inline]
            fn new(position: usize) -> Self {
                debug_assert!(u32::try_from(position).is_ok());
                Self(position as u32)
            }

            #[inline]
            fn get(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(super) use typed_index;

typed_index! {
    /// A node, by how many its plan had made before it. Unlike a `NodeId` it names no plan.
    pub(super) NodeIndex
}

typed_index! {
    /// A buffer's record, by how many buffers its plan had made before it.
    pub(super) RecordIndex
}

typed_index! {
    /// One of the paths that together cover a graph's nodes.
    pub(super) ChainIndex
}

/// A long table grows by less than doubling, so that a large plan's memory follows its size.
#[inline]
pub(super) fn push_frugally<T>(table: &mut Vec<T>, value: T) {
    if table.len() == table.capacity() && table.len() >= DOUBLING_LENGTH {
        table.reserve_exact(table.len() / GROWTH_DIVISOR);
    }
    table.push(value);
}

/// A `Vec<T>` that is indexed by `I`.
#[derive(Clone, Debug)]
pub(super) struct IndexVec<I, T>(Vec<T>, PhantomData<fn(I)>);

impl<I: TypedIndex, T> IndexVec<I, T> {
    pub(super) fn filled(value: T, len: usize) -> Self
    where
        T: Clone,
    {
        vec![value; len].into()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The index that the next push will return.
    pub(super) fn next_index(&self) -> I {
        I::new(self.0.len())
    }

    #[inline]
    pub(super) fn push(&mut self, value: T) -> I {
        let index = self.next_index();
        push_frugally(&mut self.0, value);
        index
    }

    pub(super) fn get(&self, index: I) -> Option<&T> {
        self.0.get(index.get())
    }

    pub(super) fn values(&self) -> &[T] {
        &self.0
    }

    pub(super) fn values_mut(&mut self) -> &mut [T] {
        &mut self.0
    }

    pub(super) fn indices(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.0.len()).map(I::new)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.0.iter().enumerate().map(|(position, value)| (I::new(position), value))
    }
}

impl<I, T> Default for IndexVec<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for IndexVec<I, T> {
    fn from(values: Vec<T>) -> Self {
        Self(values, PhantomData)
    }
}

impl<I, T> FromIterator<T> for IndexVec<I, T> {
    fn from_iter<Values: IntoIterator<Item = T>>(values: Values) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<I: TypedIndex, T> Index<I> for IndexVec<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: I) -> &T {
        &self.0[index.get()]
    }
}

impl<I: TypedIndex, T> IndexMut<I> for IndexVec<I, T> {
    #[inline]
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.0[index.get()]
    }
}
