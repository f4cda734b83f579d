//! Hearing Ctrl-C, and showing progress, while the GIL is released.

use std::ops::ControlFlow;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anear::{Progress, Result, Watcher};
use anear_cli::ProgressBar;
use pyo3::prelude::*;

use crate::arguments::Object;
use crate::errors::{ArgumentError, raise};

/// Taking the GIL back may wait for another thread, so it is done no oftener than this.
const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) enum Display {
    Nothing,
    Bar(ProgressBar),
    Callback(Py<PyAny>),
}

impl Display {
    /// Reads the `progress` argument.
    pub fn new(progress: Option<&Object>) -> PyResult<Self> {
        match progress {
            Some(callback) if callback.is_callable() => Ok(Self::Callback(callback.clone().unbind())),
            _ => match progress.map_or(Ok(true), |shown| shown.extract()) {
                Ok(shown) => Ok(if shown { Self::Bar(ProgressBar::default()) } else { Self::Nothing }),
                Err(_) => Err(ArgumentError::new_err("progress must be None, True, False or a function")),
            },
        }
    }

    fn show(&self, py: Python, progress: Progress) -> PyResult<()> {
        match self {
            Self::Nothing => {}
            Self::Bar(bar) => bar.show(progress),
            Self::Callback(callback) => drop(callback.call1(py, (progress.step, progress.fraction))?),
        }
        Ok(())
    }
}

/// Runs `work` without the GIL. An exception from a signal or a callback stops it and reaches the caller.
pub(crate) fn detached<T: Send>(
    py: Python,
    display: &Display,
    work: impl FnOnce(Watcher) -> Result<T> + Send,
) -> PyResult<T> {
    let (last, exception) = (Mutex::new(None), OnceLock::new());
    let watcher = |progress| {
        let (now, mut last) = (Instant::now(), last.lock().unwrap_or_else(PoisonError::into_inner));
        // A callback hears of the first step at once; a search that is over in no time never takes the GIL.
        let due = last.map_or(matches!(display, Display::Callback(_)), |last| now - last >= INTERVAL);
        if due || last.is_none() {
            *last = Some(now);
        }
        if due
            && let Some(Err(raised)) =
                Python::try_attach(|py| py.check_signals().and_then(|()| display.show(py, progress)))
        {
            exception.get_or_init(|| raised);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    let result = py.detach(|| work(&watcher));
    result.map_err(|error| exception.into_inner().unwrap_or_else(|| raise(error)))
}
