//! Encoding sparse rows.

use anear_kernels::floats;
use anear_kernels::sparse::{self, GROUP, OVERREAD, Value};

use super::{Fit, Header, SparseCodes, SparseFormat, Terms};
use crate::encode::{Basis, Encoded, Encoding};
use crate::store::{Bytes, BytesMut};
use crate::{Job, Metric, Result, Row, Rows};

const ROWS_PER_TASK: usize = 1024;
/// After `mass`, a residual stage leaves out the first one's rounding if it is below this share of the value.
const NEGLIGIBLE: f32 = 1e-3;

/// The rows to encode. Those that are carried have been cut to their mass before.
#[derive(Clone, Copy)]
struct Given<'a> {
    rows: &'a dyn Rows,
    carried: &'a [Option<u32>],
}

impl SparseCodes {
    pub fn build(
        encoding: &Encoding,
        format: SparseFormat,
        rows: &dyn Rows,
        metric: Metric,
        basis: Basis,
        job: &Job,
    ) -> Result<Self> {
        let beneath = basis.previous.and_then(Encoded::get).cloned();
        let mut codes = Self::empty(encoding, format, (rows.dimension(), metric), beneath);
        let rows = Given { rows, carried: basis.carried.map_or(&[], |carried| carried.places) };
        let (job, tasks) = (job.step("encoding"), Job::ranges(rows.rows.count(), ROWS_PER_TASK));
        let largest = codes.fit(rows, &job)?;
        let parts = job.map(tasks, <[Row; 3]>::default, |[row, below, spare], task| {
            let (mut headers, mut bytes) = (Vec::new(), Vec::new());
            for at in task {
                codes.share_of(rows, at, [row, below, spare]);
                let mut header = codes.write(row, largest, &mut bytes);
                if metric == Metric::L2 {
                    codes.decode_own(
                        &header,
                        &[&bytes[header.start as usize..], &[0; OVERREAD]].concat(),
                        spare,
                    );
                    spare
                        .view()
                        .merge(below.view(), |_, own, below| header.bias += own * (own + 2.0 * below));
                }
                headers.push(header);
            }
            Ok((headers, bytes))
        })?;
        let mut all = BytesMut::zeros(parts.iter().map(|part| part.1.len()).sum::<usize>() + OVERREAD)?;
        let (mut headers, mut written) = (BytesMut::zeros(rows.rows.count() * size_of::<Header>())?, 0);
        for ((part, bytes), out) in parts
            .into_iter()
            .zip(bytemuck::cast_slice_mut::<u8, Header>(&mut headers).chunks_mut(ROWS_PER_TASK))
        {
            job.report(written as f32 / all.len() as f32)?;
            out.iter_mut()
                .zip(part)
                .for_each(|(out, header)| *out = Header { start: header.start + written as u64, ..header });
            all[written..][..bytes.len()].copy_from_slice(&bytes);
            written += bytes.len();
        }
        Ok(Self { headers: headers.freeze(), codes: all.freeze(), ..codes })
    }

    /// Learns the signs and the ranges of integer values, and returns the largest magnitude of all.
    fn fit(&mut self, rows: Given, job: &Job) -> Result<f32> {
        let terms = if self.format.fit == Fit::Term { self.dimension } else { 1 };
        let is_float = matches!(self.format.value, Value::F32 | Value::F16 | Value::Bf16);
        let start = || (<[Row; 3]>::default(), vec![0f32; terms], false);
        let tasks = Job::ranges(if is_float { 0 } else { rows.rows.count() }, ROWS_PER_TASK);
        let states = job.run(tasks, start, |([row, below, spare], largest, is_signed), task| {
            for at in task {
                self.share_of(rows, at, [row, below, spare]);
                for (term, value) in row.view().entries() {
                    let largest = &mut largest[(term as usize).min(terms - 1)];
                    (*largest, *is_signed) = (largest.max(value.abs()), *is_signed || value < 0.0);
                }
            }
            Ok(())
        })?;
        let largest: Vec<f32> =
            (0..terms).map(|term| states.iter().map(|state| state.1[term]).fold(0.0, f32::max)).collect();
        self.is_signed = states.iter().any(|state| state.2);
        if self.format.fit == Fit::Term {
            self.scales = Bytes::copy_of(&largest);
        }
        Ok(largest[0])
    }

    /// Leaves in `row` what this stage stores of a row, and in `below` what the stages beneath hold of it.
    fn share_of(&self, Given { rows, carried }: Given, at: usize, [row, below, spare]: [&mut Row; 3]) {
        rows.prefetch((at + 2).min(rows.count() - 1));
        rows.fetch(at, row);
        if let Some(beneath) = &self.beneath {
            beneath.fetch(at, below);
            std::mem::swap(row, spare);
            row.clear();
            let negligible = if beneath.encoding.mass.is_some() { NEGLIGIBLE } else { 0.0 };
            spare.view().merge(below.view(), |term, value, held| {
                row.push(
                    term,
                    if (value - held).abs() < negligible * value.abs() { 0.0 } else { value - held },
                );
            });
        }
        if let Some(share) = self.encoding.mass.filter(|_| carried.get(at).is_none_or(Option::is_none)) {
            row.keep_heaviest(|magnitudes| {
                let mut missing = share * magnitudes.iter().sum::<f32>();
                magnitudes
                    .iter()
                    .take_while(|&&magnitude| {
                        let left = missing - magnitude;
                        std::mem::replace(&mut missing, left) > 0.0 || share == 1.0
                    })
                    .count()
            });
        }
    }

    /// Appends the code of `row`, which it uses as scratch.
    fn write(&self, row: &mut Row, largest: f32, out: &mut Vec<u8>) -> Header {
        let (format, start, (top, shift)) = (self.format, out.len(), self.format.range(self.is_signed));
        let step = match format.fit {
            Fit::Nothing => 1.0,
            Fit::Row => floats::largest_magnitude(&row.values) / top,
            Fit::Term => top.recip(),
            Fit::All => largest / top,
        }
        .max(f32::MIN_POSITIVE);
        row.values
            .iter_mut()
            .zip(&row.terms)
            .for_each(|(value, &term)| *value = *value / self.scale(term) / step - shift);
        let padded =
            row.terms.len().next_multiple_of(if format.terms == Terms::Blocked { 2 * GROUP } else { GROUP });
        row.terms.resize(padded, row.terms.last().copied().unwrap_or(0));
        row.values.resize(padded, 0.0 - shift);
        let run = if format.terms == Terms::Blocked { 2 * GROUP } else { padded.max(1) };
        for (terms, values) in row.terms.chunks(run).zip(row.values.chunks(run)) {
            match format.terms {
                Terms::Packed => {}
                _ if self.has_short_terms() => {
                    out.extend(terms.iter().flat_map(|&term| (term as u16).to_le_bytes()))
                }
                _ => out.extend_from_slice(bytemuck::cast_slice(terms)),
            }
            format.write(values, out);
        }
        if format.terms == Terms::Packed {
            sparse::pack(row.terms.as_chunks().0, out);
        }
        Header {
            start: start as u64,
            bytes: (out.len() - start) as u32,
            groups: (padded / GROUP) as u32,
            step,
            bias: 0.0,
        }
    }
}
