//! What long work needs from its caller: threads, a seed, and someone to report to.

use std::cell::{Cell, OnceCell};
use std::num::NonZero;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use rand::SeedableRng;

use crate::store::{BytesMut, temporary};
use crate::{Error, Result};

/// A generator that gives the same numbers on every platform.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// A thread that waits for its helpers reports this often.
const WAITING: Duration = Duration::from_millis(50);

thread_local! {
    /// On a helper, whether the thread that it helps was told to stop.
    static HELPED_STOPPED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
    static LAST_FRACTION: Cell<f32> = const { Cell::new(0.0) };
}

/// How far one step of a job has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// What is being done, in a few words.
    pub step: &'static str,
    /// From 0 to 1.
    pub fraction: f32,
}

/// Hears of progress, often and always on the thread that started the job. It may stop the job.
pub type Watcher<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

/// Runs tasks on several threads.
///
/// The calling thread works too and its helpers end with each call, so there is no pool for a `fork`
/// to inherit, and a search never queues behind another thread's build.
#[derive(Clone, Copy, Default)]
pub struct Job<'a> {
    /// At most this many threads. By default, one per core.
    pub threads: Option<NonZero<usize>>,
    /// Where all randomness comes from.
    pub seed: u64,
    /// About the most bytes that it may work in, besides what it makes.
    pub memory: Option<usize>,
    /// Who hears of progress.
    pub watcher: Option<Watcher<'a>>,
    /// The name under which progress is reported.
    pub step: &'static str,
    /// The part of that step that this job makes up, if not all of it.
    pub part: Option<(f32, f32)>,
    /// Whether it is [within a task](Self::alone) or [muted](Self::muted), so that its reports only ask whether to go on.
    pub is_inner: bool,
}

struct Queue<I> {
    tasks: std::iter::Enumerate<I>,
    failure: Option<(usize, Error)>,
}

impl Job<'_> {
    /// The same job, reporting under another name unless it is [muted](Self::muted).
    pub fn step(&self, step: &'static str) -> Self {
        if self.is_inner { *self } else { Self { step, part: None, ..*self } }
    }

    /// The same job for work that belongs to the current step, whatever steps it has itself.
    pub fn muted(&self) -> Self {
        Self { is_inner: true, ..*self }
    }

    /// The same job, as the units `done` of `total` that make up its step.
    pub fn part(&self, done: Range<usize>, total: usize) -> Self {
        let share = |done: usize| self.within_part(done as f32 / total as f32);
        Self { part: Some((share(done.start), share(done.end))), ..*self }
    }

    fn within_part(&self, fraction: f32) -> f32 {
        self.part.map_or(fraction, |(from, to)| from + fraction * (to - from))
    }

    /// The same job for use within one of its tasks: on one thread, and adding nothing to the progress.
    pub fn alone(&self) -> Self {
        Self { threads: NonZero::new(1), is_inner: true, ..*self }
    }

    /// A generator that depends only on the seed and on `purpose`.
    pub fn random(&self, purpose: &str) -> Random {
        Random::seed_from_u64(
            purpose.bytes().fold(self.seed, |seed, byte| seed.rotate_left(7) ^ u64::from(byte)),
        )
    }

    /// Whether so many `bytes` belong in a temporary file.
    pub fn spills(&self, bytes: usize) -> bool {
        self.memory.is_some_and(|memory| bytes > memory / 2)
    }

    /// `len` zeros that are needed only while it runs.
    pub fn scratch(&self, len: usize) -> Result<BytesMut> {
        if self.spills(len) { temporary::spilled(len) } else { BytesMut::zeros(len) }
    }

    /// Tells the watcher how far this step has come, and fails if it asks to stop.
    pub fn report(&self, fraction: f32) -> Result<()> {
        let stop = self.watcher.is_some_and(|watcher| {
            HELPED_STOPPED
                .with(|helped| helped.get().map(|stopped| stopped.load(Ordering::Relaxed)))
                .unwrap_or_else(|| {
                    if !self.is_inner {
                        LAST_FRACTION.set(self.within_part(fraction));
                    }
                    watcher(Progress { step: self.step, fraction: LAST_FRACTION.get() }).is_break()
                })
        });
        if stop { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Like [`report`](Self::report), for a loop of `total` steps that are each too short to report.
    #[inline]
    pub fn report_now_and_then(&self, done: usize, total: usize) -> Result<()> {
        if done.is_multiple_of(1 << 16) { self.report(done as f32 / total as f32) } else { Ok(()) }
    }

    /// How many threads work on `tasks` tasks.
    pub fn threads_for(&self, tasks: usize) -> usize {
        if tasks <= 1 {
            1
        } else {
            self.threads.map_or(tasks, |threads| tasks.min(threads.get())).min(*CORES)
        }
    }

    /// Does `work` on every task, each thread with a `state` of its own, and returns those states.
    /// If several tasks fail, the error is that of the earliest.
    pub fn run<T, S: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let count = tasks.len();
        let queue = Mutex::new(Queue { tasks: tasks.enumerate(), failure: None });
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let next = || Some(lock()).filter(|queue| queue.failure.is_none())?.tasks.next();
        let fail = |at: usize, error: Error| {
            let failure = &mut lock().failure;
            if failure.as_ref().is_none_or(|(earliest, _)| at < *earliest) {
                *failure = Some((at, error));
            }
        };
        let drain = || {
            let mut state = state();
            while let Some((at, task)) = next() {
                self.report(at as f32 / count as f32)
                    .and_then(|()| work(&mut state, task))
                    .unwrap_or_else(|error| fail(at, error));
            }
            state
        };
        let helpers = self.threads_for(count) - 1;
        let states = if helpers == 0 {
            vec![drain()]
        } else {
            thread::scope(|scope| {
                let (stopped, (working, done)) = (Arc::new(AtomicBool::new(false)), mpsc::channel::<()>());
                let spawn = |working| {
                    let stopped = stopped.clone();
                    let help = move || {
                        let _until_done = working;
                        HELPED_STOPPED.with(|helped| _ = helped.set(stopped));
                        drain()
                    };
                    // A thread that the system refuses leaves its share to the others.
                    thread::Builder::new().spawn_scoped(scope, help).ok()
                };
                let helpers: Vec<_> = std::iter::repeat_n(working, helpers).filter_map(spawn).collect();
                let mut states = vec![drain()];
                while {
                    stopped.store(matches!(lock().failure, Some((_, Error::Interrupted))), Ordering::Relaxed);
                    done.recv_timeout(WAITING) == Err(mpsc::RecvTimeoutError::Timeout)
                } {
                    if !stopped.load(Ordering::Relaxed) {
                        self.alone().report(0.0).unwrap_or_else(|error| fail(count, error));
                    }
                }
                let joined = helpers.into_iter().map(|helper| helper.join());
                states.extend(
                    joined.map(|state| state.unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
                );
                states
            })
        };
        lock().failure.take().map_or(Ok(states), |(_, error)| Err(error))
    }

    /// Like [`run`](Self::run), but returns each task's result, in order.
    pub fn map<T, S: Send, R: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results: Vec<Option<R>> = (0..tasks.len()).map(|_| None).collect();
        self.run(tasks.zip(&mut results), state, |state, (task, result)| {
            *result = Some(work(state, task)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Cuts `0..len` into tasks of `size`.
    pub fn ranges(len: usize, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send + Clone {
        (0..len).step_by(size).map(move |start| start..len.min(start + size))
    }

    /// How many rows of `dimension` values make a task that is worth handing to a thread.
    pub fn rows_per_task(dimension: usize) -> usize {
        ((1 << 18) / dimension.max(64)).max(1)
    }
}
