//! Each term's rows, in runs of about equal weight.
//!
//! Negative values have lists of their own, after all others. In a large collection, long lists lose their lightest runs.

use anear_vectors::store::{Bytes, BytesMut, Sections};
use anear_vectors::{Job, Result, Row, Rows};
use bytemuck::{Pod, Zeroable};

/// Weights that differ only in these low bits share a run: they are within about a tenth of each other.
const RUN_SHIFT: u32 = 20;
/// Lists are kept whole up to this many postings in all. Beyond that the longest are cut to one length, so that
/// two fifths of all postings remain, or so many for each row.
const ALWAYS_KEPT: usize = 16_000_000;
const MOST_PER_ROW: usize = 32;
/// Where to cut is judged by one row in this many.
const SAMPLE_STRIDE: usize = 16;
const LEAST_IN_SAMPLE: usize = 32;
const ROWS_PER_TASK: usize = 4096;
const LISTS_PER_TASK: usize = 64;

/// Where a list's runs and its rows start. It ends where the next starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Start {
    run: u64,
    row: u64,
}

/// So many rows at about this weight. A last run of none says that lighter rows were left out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Run {
    pub weight: f32,
    pub rows: u32,
}

pub(super) struct Lists {
    starts: Bytes,
    runs: Bytes,
    rows: Bytes,
    dimension: usize,
}

/// A posting that sorts by falling weight, and then by row.
fn key(row: usize, value: f32) -> u64 {
    u64::from(!value.abs().to_bits() >> RUN_SHIFT) << 32 | row as u64
}

/// The keys of every list, back to back, and where each list ends.
struct Inverted {
    keys: Vec<u64>,
    ends: Vec<usize>,
}

impl Inverted {
    /// Of every `stride`-th row, the postings whose keys are at most their list's `last`.
    fn of(rows: &dyn Rows, stride: usize, last: &[u64], job: &Job) -> Result<Self> {
        let dimension = rows.dimension();
        let parts =
            job.map(Job::ranges(rows.count().div_ceil(stride), ROWS_PER_TASK), Row::default, |row, task| {
                let mut kept = Vec::new();
                for at in task.map(|at| at * stride) {
                    rows.fetch(at, row);
                    let mut count = kept.len();
                    kept.resize(count + row.terms.len(), [0; 3]);
                    for (term, value) in row.view().entries() {
                        let (list, key) =
                            (term as usize + if value < 0.0 { dimension } else { 0 }, key(at, value));
                        kept[count] = [list as u32, (key >> 32) as u32, at as u32];
                        count += usize::from(key <= last[list]);
                    }
                    kept.truncate(count);
                }
                Ok(kept)
            })?;
        let mut ends = vec![0; 2 * dimension + 1];
        parts.iter().flatten().for_each(|posting| ends[posting[0] as usize + 1] += 1);
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let (mut keys, count) = (vec![0; ends.pop().unwrap_or(0)], parts.len());
        for (at, part) in parts.into_iter().enumerate() {
            job.report(at as f32 / count as f32)?;
            for [list, level, row] in part {
                keys[ends[list as usize]] = u64::from(level) << 32 | u64::from(row);
                ends[list as usize] += 1;
            }
        }
        let mut inverted = Self { keys, ends };
        job.run(
            inverted.lists().chunks_mut(LISTS_PER_TASK),
            || (),
            |(), lists| {
                lists.iter_mut().for_each(|list| list.sort_by_key(|key| key >> 32));
                Ok(())
            },
        )?;
        Ok(inverted)
    }

    fn lists(&mut self) -> Vec<&mut [u64]> {
        let (mut rest, mut start) = (&mut self.keys[..], 0);
        self.ends
            .iter()
            .map(|&end| rest.split_off_mut(..end - std::mem::replace(&mut start, end)).unwrap_or_default())
            .collect()
    }
}

/// For each list, the greatest key that it keeps.
fn last_keys(rows: &dyn Rows, job: &Job) -> Result<Vec<u64>> {
    let mut sample = Inverted::of(rows, SAMPLE_STRIDE, &vec![u64::MAX; 2 * rows.dimension()], job)?;
    let share = (sample.keys.len() * 2 / 5).min(MOST_PER_ROW * rows.count() / SAMPLE_STRIDE);
    let (mut room, lists) = (share.max(ALWAYS_KEPT / SAMPLE_STRIDE), sample.lists());
    let mut lengths: Vec<usize> = lists.iter().map(|list| list.len()).collect();
    lengths.sort_unstable();
    let mut longest = usize::MAX;
    for (at, &length) in lengths.iter().enumerate() {
        if length * (lengths.len() - at) > room {
            longest = (room / (lengths.len() - at)).max(LEAST_IN_SAMPLE);
            break;
        }
        room -= length;
    }
    // Whole runs are kept, so a list of equal weights loses nothing.
    let last = |list: &&mut [u64]| {
        list.get(longest).map(|key| key | u64::from(u32::MAX)).filter(|cut| list.last() > Some(cut))
    };
    Ok(lists.iter().map(|list| last(list).unwrap_or(u64::MAX)).collect())
}

impl Lists {
    pub fn build(rows: &dyn Rows, job: &Job) -> Result<Self> {
        let last = last_keys(rows, &job.part(0..1, 10))?;
        let mut inverted = Inverted::of(rows, 1, &last, &job.part(1..10, 10))?;
        let mut postings = BytesMut::zeros(4 * inverted.keys.len())?;
        bytemuck::cast_slice_mut(&mut postings)
            .iter_mut()
            .zip(&inverted.keys)
            .for_each(|(row, &key)| *row = key as u32);

        let has_negatives = inverted.ends[rows.dimension() - 1] < inverted.keys.len();
        let (mut starts, mut runs, mut row) = (vec![Start::zeroed()], Vec::new(), 0);
        for (list, last) in
            inverted.lists().into_iter().zip(last).take(rows.dimension() << usize::from(has_negatives))
        {
            for run in list.chunk_by(|a, b| a >> 32 == b >> 32) {
                let middle = !((run[0] >> 32) as u32) << RUN_SHIFT | 1 << (RUN_SHIFT - 1);
                runs.push(Run { weight: f32::from_bits(middle), rows: run.len() as u32 });
            }
            runs.extend(Some(Run::zeroed()).filter(|_| last != u64::MAX));
            row += list.len() as u64;
            starts.push(Start { run: runs.len() as u64, row });
        }
        Ok(Self {
            starts: Bytes::copy_of(&starts),
            runs: Bytes::copy_of(&runs),
            rows: postings.freeze(),
            dimension: rows.dimension(),
        })
    }

    pub fn load(sections: &Sections, dimension: usize) -> Result<Self> {
        let (starts, runs) =
            (sections.records("starts", size_of::<Start>())?, sections.records("runs", size_of::<Run>())?);
        Ok(Self { starts, runs, rows: sections.records("rows", size_of::<u32>())?, dimension })
    }

    pub fn save(&self) -> Sections {
        Sections::default()
            .with("starts", self.starts.clone())
            .with("runs", self.runs.clone())
            .with("rows", self.rows.clone())
    }

    /// The runs and the rows whose values for `term` have the sign of `value`. Damaged starts give none.
    #[inline]
    pub fn get(&self, term: u32, value: f32) -> (&[Run], &[u32]) {
        self.by_number(term as usize + if value < 0.0 { self.dimension } else { 0 })
    }

    #[inline]
    pub fn by_number(&self, list: usize) -> (&[Run], &[u32]) {
        let starts: &[Start] = bytemuck::cast_slice(&self.starts);
        let Some([from, to]) = starts.get(list..).and_then(<[Start]>::first_chunk) else { return (&[], &[]) };
        let runs = bytemuck::cast_slice(&self.runs).get(from.run as usize..to.run as usize);
        runs.zip(bytemuck::cast_slice(&self.rows).get(from.row as usize..to.row as usize)).unwrap_or_default()
    }
}
