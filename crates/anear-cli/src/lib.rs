//! The `anear` command, as a library so that the Python package can install it too.

mod arguments;
mod changes;
mod commands;
mod convert;
mod measure;
mod output;
mod progress;
mod reading;
mod search;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use anear::Error;
use clap::Parser;

pub use progress::ProgressBar;

/// Runs the command that `arguments`, the program's name first, describe. Returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // If the message itself cannot be written, the status is all that is left to give.
    match arguments::Command::try_parse_from(arguments).map(commands::run) {
        Ok(Ok(())) => 0,
        Ok(Err(Error::Io { source, .. })) if source.kind() == ErrorKind::BrokenPipe => 0,
        Ok(Err(error)) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            1
        }
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { 2 } else { 0 }
        }
    }
}
