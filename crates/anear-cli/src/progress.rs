//! A progress bar on standard error.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anear::Progress;
use indicatif::{ProgressFinish, ProgressStyle};

const DELAY: Duration = Duration::from_secs(1);
const STEPS: f32 = 1000.0;

/// A bar that appears once work has taken a second, only on a terminal, and goes when dropped.
pub struct ProgressBar {
    start: Instant,
    bar: OnceLock<indicatif::ProgressBar>,
}

impl Default for ProgressBar {
    fn default() -> Self {
        Self { start: Instant::now(), bar: OnceLock::new() }
    }
}

impl ProgressBar {
    /// A watcher that shows all progress and never asks to stop.
    pub(crate) fn watcher(&self) -> impl Fn(Progress) -> ControlFlow<()> + Sync + Copy {
        |progress| {
            self.show(progress);
            ControlFlow::Continue(())
        }
    }

    /// Shows `progress`.
    pub fn show(&self, progress: Progress) {
        if self.start.elapsed() < DELAY {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg:>22} {wide_bar} {percent:>3}% {elapsed:>4}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            indicatif::ProgressBar::new(STEPS as u64)
                .with_style(style)
                .with_elapsed(DELAY)
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(progress.step);
        bar.set_position((progress.fraction * STEPS) as u64);
    }
}
