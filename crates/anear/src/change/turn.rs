//! One at a time.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use anear_vectors::{Job, ensure};

use crate::Result;

const WAITING: Duration = Duration::from_millis(50);

/// A lock whose waiters can be interrupted, and which a forked child finds free.
#[derive(Default)]
pub(crate) struct Turn {
    /// The process and the thread that have it.
    holder: Mutex<Option<(u32, ThreadId)>>,
    freed: Condvar,
}

/// Ends the turn when dropped.
pub(crate) struct Taken<'a>(&'a Turn);

impl Turn {
    pub fn take(&self, job: &Job) -> Result<Taken<'_>> {
        let (process, thread) = (std::process::id(), thread::current().id());
        loop {
            let mut holder = self.holder.lock().unwrap_or_else(PoisonError::into_inner);
            ensure!(
                *holder != Some((process, thread)),
                Invalid,
                "an index cannot be changed from within its own progress function"
            );
            if holder.is_none_or(|(holding, _)| holding != process) {
                *holder = Some((process, thread));
                return Ok(Taken(self));
            }
            drop(self.freed.wait_timeout(holder, WAITING));
            job.step("waiting for a writer").report(0.0)?;
        }
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        *self.0.holder.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.0.freed.notify_one();
    }
}
