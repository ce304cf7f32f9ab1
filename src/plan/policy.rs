//! The choice of how buffers share memory.

/// How buffers share physical memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Any buffers that are never live together share memory, whatever their sizes.
    #[default]
    Packed,
    /// A buffer of a page or more lies on one whole piece of its page-rounded size, which it shares
    /// only with buffers of that rounded size. Smaller buffers share a range as usual.
    ExactSize,
    /// No memory is mapped twice, so buffers share it only by having the same addresses. It is for
    /// devices that [cannot alias](crate::backend::VirtualMemory::can_alias), and takes more.
    Unaliased,
}

impl Policy {
    /// Whether a buffer of `size` bytes shares memory only with those of its own rounded size.
    pub(super) fn is_exact(self, size: u64, page_size: u64) -> bool {
        self == Self::ExactSize && size >= page_size
    }
}
