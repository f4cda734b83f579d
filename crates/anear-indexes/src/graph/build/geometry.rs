//! The Euclidean space in which a graph is built, whatever its metric.

use anear_kernels::floats;
use anear_kernels::products::{Rounded, four_dots};
use anear_vectors::encode::Encoded;
use anear_vectors::learn::centre::Centre;
use anear_vectors::multi::Pooled;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::scan::{RowScorer, Scored, Unencoded};
use anear_vectors::sparse::Hashed;
use anear_vectors::{Job, Kind, Metric, Result, Row, Rows};

use crate::graph::options::Compared;
use crate::graph::prune::Distances;

/// Sketches of `rows` whose distances rank neighbours as `metric` does. If codes are to be `compared`, it also
/// makes those, and the sketches are of what they decode to.
pub(super) fn of(
    rows: &dyn Rows,
    metric: Metric,
    compared: Option<&Compared>,
    job: &Job,
) -> Result<(Sketch, Option<Encoded>, Frame)> {
    let pooled = Pooled(rows, metric != Metric::L2);
    let rows = if rows.kind() == Kind::Multi { &pooled } else { rows };
    let (shortest, longest) =
        if metric == Metric::L2 || rows.is_sparse() { (0.0, 0.0) } else { squared_lengths(rows, job)? };
    let lifted = Lifted { rows, longest };
    let rows = if shortest < 0.99 * longest { &lifted } else { rows };
    let codes = match compared {
        Some(Compared::Codes(encoding)) => Some(Encoded::build(
            encoding,
            rows,
            if rows.is_sparse() { metric } else { Metric::L2 },
            None,
            job,
        )?),
        _ => None,
    };
    let rows = codes.as_ref().map_or(rows, |codes| codes);
    let hashed = Hashed(rows);
    let rows = if rows.is_sparse() { &hashed } else { rows };
    let centre = Centre::of(rows, Metric::L2, job);
    let frame = Frame { centre: centre.point().to_vec(), length: longest.sqrt() };
    Ok((Sketch::of(rows, &centre, job)?, codes, frame))
}

/// How a dense query comes into that space.
#[derive(Clone)]
pub(crate) struct Frame {
    pub centre: Vec<f32>,
    /// The length that it is given, unless that is 0.
    pub length: f32,
}

impl Frame {
    pub fn place(&self, query: &[f32], out: &mut Vec<f32>) {
        let scale = Some(self.length / floats::dot(query, query).sqrt()).filter(|scale| scale.is_normal());
        out.clear();
        out.extend(query.iter().map(|value| value * scale.unwrap_or(1.0)));
        out.resize(self.centre.len(), 0.0);
        floats::add_scaled(out, -1.0, &self.centre);
    }
}

/// Rows with one more value that makes them equally long, so that large products mean small distances.
struct Lifted<'a> {
    rows: &'a dyn Rows,
    longest: f32,
}

/// The least and the greatest.
fn squared_lengths(rows: &dyn Rows, job: &Job) -> Result<(f32, f32)> {
    let tasks = Job::ranges(rows.count(), Job::rows_per_task(rows.dimension()));
    let ranges = job.run(
        tasks,
        || (rows.buffer(), f32::INFINITY, 0f32),
        |(values, shortest, longest), task| {
            for row in task {
                rows.read(row, values);
                let squared = floats::dot(values, values);
                (*shortest, *longest) = (shortest.min(squared), longest.max(squared));
            }
            Ok(())
        },
    )?;
    let shortest = ranges.iter().fold(f32::INFINITY, |least, range| least.min(range.1));
    let longest = ranges.iter().fold(0f32, |most, range| most.max(range.2));
    Ok((shortest, longest))
}

impl Rows for Lifted<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn dimension(&self) -> usize {
        self.rows.dimension() + 1
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let (values, lift) = out.split_at_mut(self.rows.dimension());
        self.rows.read(row, values);
        lift[0] = (self.longest - floats::dot(values, values)).max(0.0).sqrt();
    }
}

impl<'a> Distances for &'a Sketch {
    /// With its squared length.
    type Row = (Rounded<'a>, f32);

    #[inline]
    fn row(&self, row: u32) -> Self::Row {
        (self.get(row as usize), self.squared_length(row as usize))
    }

    /// It is the same in both directions, to the last bit.
    #[inline(always)]
    fn four(&mut self, (row, own): &Self::Row, [a, b, c, d]: &[Self::Row; 4]) -> [f32; 4] {
        let (mut dots, others) = (four_dots(row, [&a.0, &b.0, &c.0, &d.0]), [a.1, b.1, c.1, d.1]);
        for (dot, other) in dots.iter_mut().zip(others) {
            *dot = (own + other - 2.0 * *dot).abs();
        }
        dots
    }

    #[inline]
    fn will_compare(&self, row: u32) {
        self.prefetch(row as usize);
    }
}

/// Distances from a row as it decodes to the codes of others.
pub(super) struct ByCodes<'a> {
    codes: &'a Encoded,
    /// For a search's many distances from one row, and for pruning's few from each of many.
    scorers: [(Box<dyn RowScorer + 'a>, Option<u32>); 2],
    row: Row,
}

impl<'a> ByCodes<'a> {
    /// `decoded` reads the `codes`. A coarse code's scorer takes longer to prepare than a few rows to decode.
    pub fn new(codes: &'a Encoded, decoded: &'a Unencoded) -> Self {
        let few = if codes.scores_as_read() { codes.scorer() } else { decoded.scorer() };
        Self { codes, scorers: [(codes.scorer(), None), (few, None)], row: Row::default() }
    }

    fn gather(&mut self, scorer: usize, node: u32, others: &[u32], distances: &mut [f32]) {
        let (scorer, prepared) = &mut self.scorers[scorer];
        if prepared.replace(node) != Some(node) {
            self.codes.fetch(node as usize, &mut self.row);
            scorer.prepare(self.row.view());
        }
        scorer.gather(others, f32::INFINITY, distances);
        // Sparse rows keep their own metric. The inverse of a product orders them as it does, and has ratios to prune by.
        let is_product = self.codes.metric() != Metric::L2;
        distances
            .iter_mut()
            .for_each(|cost| *cost = if is_product { (-*cost).max(1e-36).recip() } else { cost.abs() });
    }
}

impl Distances for ByCodes<'_> {
    type Row = u32;

    fn row(&self, row: u32) -> u32 {
        row
    }

    fn four(&mut self, &row: &u32, others: &[u32; 4]) -> [f32; 4] {
        let mut distances = [0.0; 4];
        self.gather(1, row, others, &mut distances);
        distances
    }

    fn will_compare(&self, row: u32) {
        self.codes.prefetch(row as usize);
    }

    fn measure(&mut self, node: u32, others: &[u32], distances: &mut [f32]) {
        self.gather(0, node, others, distances);
    }
}
