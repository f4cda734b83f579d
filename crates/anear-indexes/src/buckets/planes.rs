//! Hyperplanes. A record is a normal in bytes, then what one unit of it stands for and its offset, as `f32`.

use anear_kernels::{floats, integers, prefetch};
use anear_vectors::scan::sketch::Sketch;

const TRAILER_BYTES: usize = 2 * size_of::<f32>();
/// The length that a query is rounded at, under which no product overflows.
const QUERY_LENGTH: f32 = 4096.0;

pub(super) fn record_bytes(dimension: usize) -> usize {
    dimension + TRAILER_BYTES
}

/// A plane while it is being placed.
pub(super) struct Plane {
    normal: Vec<i16>,
    unit: f32,
}

impl Plane {
    pub fn across(direction: &[f32]) -> Self {
        let mut normal = vec![0i16; direction.len()];
        integers::round(direction, 127.0 / floats::largest_magnitude(direction).max(1e-30), &mut normal);
        Self {
            unit: floats::dot(&normal.iter().map(|&value| value.into()).collect::<Vec<f32>>(), &normal)
                .max(1.0)
                .sqrt()
                .recip(),
            normal,
        }
    }

    /// How far along the normal a row lies.
    #[inline]
    pub fn height(&self, sketch: &Sketch, row: u32) -> f32 {
        let row = sketch.get(row as usize);
        integers::dot(&self.normal, row.values) as f32 * (row.step * self.unit)
    }

    /// Appends its record, for a plane at this `height`.
    pub fn write(&self, height: f32, records: &mut Vec<u8>) {
        records.extend(self.normal.iter().map(|&value| value as u8));
        records.extend_from_slice(bytemuck::cast_slice(&[self.unit, height]));
    }
}

/// A query beside all planes.
pub(crate) struct Margins<'a> {
    records: &'a [u8],
    query: &'a [i16],
    step: f32,
    /// How many margins were taken.
    pub taken: usize,
}

impl<'a> Margins<'a> {
    /// `rounded` is room for the query.
    pub fn new(records: &'a [u8], query: &[f32], rounded: &'a mut Vec<i16>) -> Self {
        let step = (floats::dot(query, query).sqrt().max(floats::largest_magnitude(query)) / QUERY_LENGTH)
            .max(1e-30);
        rounded.resize(query.len(), 0);
        integers::round(query, step.recip(), rounded);
        Self { records, query: rounded, step, taken: 0 }
    }

    /// How far above a `plane` the query lies.
    #[inline]
    pub fn of(&mut self, plane: usize) -> f32 {
        let (normal, trailer) = self.record(plane).split_at(self.query.len());
        let [unit, height]: [f32; 2] = bytemuck::pod_read_unaligned(trailer);
        self.taken += 1;
        integers::dot(self.query, bytemuck::cast_slice(normal)) as f32 * (self.step * unit) - height
    }

    #[inline]
    pub fn prefetch(&self, plane: usize) {
        prefetch(self.record(plane));
    }

    #[inline]
    fn record(&self, plane: usize) -> &'a [u8] {
        let size = record_bytes(self.query.len());
        &self.records[plane * size..][..size]
    }
}
