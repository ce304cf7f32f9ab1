//! The pool's validator: what must hold whenever its lock is free.
//!
//! Each part checks itself, and the backings are checked against the other two. It visits
//! everything, so only tests run it. It reads no fence, so its answer depends on the lock alone.

use super::{Pool, PoolState};

/// Nothing, or the first broken invariant.
pub(super) type Validity = Result<(), String>;

/// Returns the message as an error, unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
pub(super) use require;

/// Whether a sweeper has garbage in hand, which the counts include and the lists do not.
#[derive(Clone, Copy)]
pub(super) enum Sweeping {
    No,
    Yes,
}

impl Sweeping {
    /// Whether a count is right, given what was found of it.
    pub(super) fn explains<T: Ord>(self, counted: T, found: T) -> bool {
        match self {
            Self::No => counted == found,
            Self::Yes => counted >= found,
        }
    }
}

impl PoolState {
    pub(super) fn validate(&self) -> Validity {
        let sweeping = if self.sweepers > 0 { Sweeping::Yes } else { Sweeping::No };
        self.addresses.validate(sweeping)?;
        self.pages.validate(self.addresses.mapped_chunks(), sweeping)?;
        self.arena.validate()?;
        self.validate_backings()
    }
}

#[allow(dead_code, reason = "tests build the pool's source into themselves to call these")]
impl Pool {
    pub(crate) fn validate(&self) -> Result<(), String> {
        self.shared().lock().validate()
    }
}
