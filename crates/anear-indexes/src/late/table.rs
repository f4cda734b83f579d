//! What each centroid costs each token of a query, in 16 bits.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use anear_kernels::products::Panel;
use anear_kernels::tokens::{self, LANES, Shorts};
use anear_vectors::encode::Labelled;
use anear_vectors::learn::centre::Centre;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Job, Metric, Result, Rows, Vector};
use bytemuck::Zeroable;

/// The table's range covers centroids up to this many times as long as all but the longest hundredth.
const LONGEST: f32 = 4.0;
const EVENING: f32 = 0.7;

/// Centroids as seen from their centre.
pub(super) struct Centroids {
    centre: Centre,
    sketch: Sketch,
    biases: Vec<f32>,
    length: f32,
}

impl Centroids {
    /// `are_even` if the tokens are about equally long.
    pub fn new(labelled: &Labelled, metric: Metric, are_even: bool) -> Result<Self> {
        let (mut all, job) = (labelled.matrix(), Job::default().alone());
        if metric != Metric::L2 && are_even {
            lengthen(&mut all);
        }
        let centre = Centre::of(&all, metric, &job);
        let sketch = Sketch::of(&all, &centre, &job)?;
        all.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, centre.point()));
        let mut lengths: Vec<f32> = (0..all.count()).map(|row| sketch.squared_length(row).sqrt()).collect();
        lengths.sort_unstable_by(f32::total_cmp);
        let length = lengths[lengths.len() - 1].min(LONGEST * lengths[lengths.len() * 99 / 100]);
        Ok(Self {
            biases: all.rows().map(|row| centre.bias(row) / centre.weight()).collect(),
            centre,
            sketch,
            length,
        })
    }
}

/// The mean of a wide cluster is shorter than its tokens, and would underrate their rows.
fn lengthen(centroids: &mut Matrix) {
    let lengths: Vec<f32> = centroids.rows().map(|row| floats::dot(row, row).sqrt()).collect();
    let longest = floats::largest_magnitude(&lengths);
    for (row, length) in centroids.rows_mut().zip(lengths) {
        let factor = (longest / length).min(3.0).powf(EVENING);
        row.iter_mut().for_each(|value| *value *= factor);
    }
}

/// One query's table.
#[derive(Default)]
pub(super) struct Table {
    panel: Panel,
    entries: Vec<Shorts>,
    /// A bit for each centroid that was [filled](Self::fill).
    known: Vec<u64>,
    missing: Vec<u32>,
    minima: Vec<Shorts>,
    tokens: usize,
}

impl Table {
    /// Turns to a new query. No entries are there yet.
    pub fn prepare(
        &mut self,
        Centroids { centre, sketch, length, .. }: &Centroids,
        query: Vector,
    ) -> Result<()> {
        self.tokens = query.parts();
        let (mut tokens, mut shifted) =
            (Sketch::zeros(self.groups() * LANES, query.token_size)?, centre.point().to_vec());
        let (mut pulls, mut range) = (vec![0.0; tokens.count()], f32::MIN_POSITIVE);
        let bias =
            if centre.metric() == Metric::L2 { length / 2.0 } else { floats::dot(&shifted, &shifted).sqrt() };
        for (at, token) in query.tokens().enumerate() {
            pulls[at] = centre.pull(token);
            centre.shift_query(token, pulls[at], &mut shifted);
            tokens.set(at, &shifted);
            range = range.max(length * (tokens.squared_length(at).sqrt() + pulls[at].abs() * bias));
        }
        let unit = (range / f32::from(i16::MAX)).max(f32::MIN_POSITIVE);
        self.panel.fill(pulls.iter().enumerate().map(|(at, pull)| {
            let mut token = tokens.get(at);
            token.step /= unit;
            (token, pull / unit)
        }));
        self.entries.resize(sketch.count() * self.groups(), Shorts::zeroed());
        self.known.clear();
        self.known.resize(sketch.count().div_ceil(64), 0);
        Ok(())
    }

    pub fn groups(&self) -> usize {
        self.tokens.div_ceil(LANES)
    }

    pub fn fill_all(&mut self, Centroids { sketch, biases, .. }: &Centroids) {
        self.panel.tabulate(
            biases.len(),
            |at| at,
            #[inline(always)]
            |label| (sketch.get(label), biases[label]),
            &mut self.entries,
        );
    }

    /// Makes sure of the entries for some `labels`, and returns how many were missing.
    pub fn fill<'a>(
        &mut self,
        Centroids { sketch, biases, .. }: &Centroids,
        labels: impl Iterator<Item = &'a u32>,
    ) -> usize {
        const AHEAD: usize = 16;
        self.missing.clear();
        for &label in labels.filter(|&&label| (label as usize) < biases.len()) {
            let (word, bit) = (&mut self.known[label as usize / 64], 1 << (label % 64));
            self.missing.extend((*word & bit == 0).then_some(label));
            *word |= bit;
        }
        let place = |at: usize| {
            self.missing.get(at + AHEAD).inspect(|&&later| sketch.prefetch(later as usize));
            self.missing[at] as usize
        };
        self.panel.tabulate(
            self.missing.len(),
            place,
            #[inline(always)]
            |label| (sketch.get(label), biases[label]),
            &mut self.entries,
        );
        self.missing.len()
    }

    pub fn entry(&self, label: u32, token: usize) -> i16 {
        self.entries[label as usize * self.groups() + token / LANES].0[token % LANES]
    }

    /// Calls `found` with each token and about `probes` of its nearest centroids. All entries must be there.
    pub fn nearest(&mut self, probes: usize, mut found: impl FnMut(usize, u32, i16)) {
        let groups = self.groups();
        for (group, tokens) in Job::ranges(self.tokens, LANES).enumerate() {
            let found = |lane, label, entry| found(tokens.start + lane, label, entry);
            tokens::lowest((&self.entries, groups, group), (tokens.len(), probes), &mut self.minima, found);
        }
    }

    /// What sorts as the cost of a row whose tokens are the centroids with these `labels`.
    #[inline(always)]
    pub fn sum(&self, labels: &[u32]) -> i32 {
        tokens::sum_of_least(&self.entries, self.groups(), labels)
    }
}
