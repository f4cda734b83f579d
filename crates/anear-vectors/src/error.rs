//! The one error type of every anear crate.

use std::path::{Path, PathBuf};

/// Why a call failed. A failed call changes nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or an input file cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// An index file is damaged, or is not one that this version reads.
    #[error("{0}")]
    Format(String),
    /// No row has this id.
    #[error("the id {0} is not in the index")]
    Missing(String),
    /// Another writer has changed the file, or is changing it.
    #[error("{0}")]
    Conflict(String),
    /// The operating system refused a read or a write.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file in question.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// The operating system refused this many bytes of memory.
    #[error("could not allocate {0} bytes")]
    Memory(usize),
    /// A function of the caller's own has failed.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    /// A [`Watcher`](crate::Watcher) asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// For `map_err`: names the file that an I/O error concerns.
    pub fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + Copy {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// Names the file whose contents are at fault.
    pub fn in_file(self, path: &Path) -> Self {
        self.within(path.display())
    }

    /// Names the `place` where the fault lies.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            Self::Format(cause) => Self::Format(format!("{place}: {cause}")),
            other => other,
        }
    }
}

/// Returns the given kind of [`Error`] with a formatted message, unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$kind(format!($($message)+)));
        }
    };
}
