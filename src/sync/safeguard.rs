//! The steps of the pool's protocol that its loom models take out, one at a time.

/// A place where the pool heeds another thread's claim. Without it there is a race, and
/// `loom-tests` shows that its models find each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Safeguard {
    /// No chunk is taken from a claimed backing.
    Steal,
    /// A claimed backing's chunks do not become idle.
    Retire,
    /// A launch waits for the claim on its own backing.
    Launch,
    /// Work on a live buffer waits for the claims in that buffer's reservation.
    Visit,
    /// A pause waits for every claim.
    Pause,
}
