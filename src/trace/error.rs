//! Why a trace cannot be read.

/// Why a trace cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input failed.
    #[error("cannot read the trace: {0}")]
    Io(#[from] std::io::Error),

    /// The input is not a trace, or could mean more than one thing.
    #[error("line {line}: {cause}")]
    Malformed {
        /// Where the fault is, counting from 1.
        line: u64,
        /// What is wrong, and how to mend it.
        cause: String,
    },
}
