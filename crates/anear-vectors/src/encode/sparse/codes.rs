//! Sparse rows held as codes, each as long as it needs to be.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::sparse::{self, GROUP, OVERREAD, Value};
use anear_kernels::{floats, prefetch};
use bytemuck::{Pod, Zeroable};

use super::format::{Fit, SparseFormat, Terms};
use super::scorer::SparseScorer;
use crate::encode::row_scorers::Sum;
use crate::encode::{Basis, Encoded, Encoding, Stage};
use crate::scan::{RowScorer, Scored};
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Kind, Metric, Result, Row, Rows};

const ROWS_PER_TASK: usize = 1024;
/// After `mass`, a residual stage leaves out the first one's rounding if it is below this share of the value.
const NEGLIGIBLE: f32 = 1e-3;
/// What looking a term up costs, as the bytes that could be read in that time.
const ENTRY_WORK: usize = 4;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    start: u64,
    bytes: u32,
    pub groups: u32,
    /// What one unit of the values stands for.
    pub step: f32,
    /// Under `l2`, what the row adds to the squared length.
    pub bias: f32,
}

#[derive(Clone)]
pub(in crate::encode) struct SparseCodes {
    encoding: Encoding,
    pub(super) format: SparseFormat,
    is_signed: bool,
    /// For values that are fitted to their term, what each term's are multiplied by.
    scales: Bytes,
    headers: Bytes,
    codes: Bytes,
    pub(super) beneath: Option<Arc<Self>>,
    dimension: usize,
    metric: Metric,
}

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

    pub fn load(
        encoding: &Encoding,
        format: SparseFormat,
        sections: &Sections,
        shape: (usize, usize, Metric),
        beneath: Option<Self>,
    ) -> Result<Self> {
        Ok(Self {
            is_signed: sections.values::<u32>("signed", 1)?[0] != 0,
            scales: sections.bytes(
                "scales",
                if format.fit == Fit::Term { shape.1 } else { 0 },
                size_of::<f32>(),
            )?,
            headers: sections.bytes("headers", shape.0, size_of::<Header>())?,
            codes: sections.records("rows", 1)?,
            ..Self::empty(encoding, format, (shape.1, shape.2), beneath)
        })
    }

    fn empty(
        encoding: &Encoding,
        mut format: SparseFormat,
        (dimension, metric): (usize, Metric),
        beneath: Option<Self>,
    ) -> Self {
        if format.terms == Terms::Blocked && dimension > 1 << 16 {
            format.terms = Terms::Plain;
        }
        let [scales, headers, codes] = [(); 3].map(|()| Bytes::copy_of::<u8>(&[]));
        Self {
            encoding: encoding.clone(),
            format,
            is_signed: true,
            scales,
            headers,
            codes,
            beneath: beneath.map(Arc::new),
            dimension,
            metric,
        }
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

    fn decode_own(&self, header: &Header, code: &[u8], out: &mut Row) {
        out.clear();
        let (terms, values) = self.split(header, code);
        match self.format.terms {
            Terms::Blocked => values.chunks_exact(64).for_each(|block| {
                out.terms.extend(
                    block[..32].as_chunks().0.iter().map(|term| u32::from(u16::from_le_bytes(*term))),
                );
                sparse::widen(self.value(), &block[32..], &mut out.values);
            }),
            Terms::Packed => {
                out.terms.resize(values.len() / self.format.value.group_bytes() * GROUP, 0);
                sparse::unpack(terms, out.terms.as_chunks_mut().0);
            }
            Terms::Plain if self.has_short_terms() => {
                out.terms.extend(terms.as_chunks().0.iter().map(|term| u32::from(u16::from_le_bytes(*term))))
            }
            Terms::Plain => {
                out.terms.extend(terms.as_chunks().0.iter().map(|term| u32::from_le_bytes(*term)))
            }
        }
        if self.format.terms != Terms::Blocked {
            sparse::widen(self.value(), values, &mut out.values);
        }
        out.values
            .iter_mut()
            .zip(&out.terms)
            .for_each(|(value, &term)| *value *= header.step * self.scale(term));
        // Besides the padding, this drops what only a damaged file holds.
        let mut next = 0;
        out.retain(|term, value| {
            let is_kept =
                value != 0.0 && value.is_finite() && (next..self.dimension).contains(&(term as usize));
            next = if is_kept { term as usize + 1 } else { next };
            is_kept
        });
    }

    fn add_beneath(&self, row: usize, out: &mut Row) {
        if let Some(beneath) = &self.beneath {
            let own = std::mem::take(out);
            own.view().merge(beneath.row(row).view(), |term, own, below| out.push(term, own + below));
        }
    }

    /// A code's terms and its values; or nothing and its blocks. A damaged code has neither.
    #[inline]
    pub(super) fn split<'a>(&self, header: &Header, code: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let groups = header.groups as usize;
        let (values, terms) = (
            groups * self.format.value.group_bytes(),
            groups * GROUP * if self.has_short_terms() { 2 } else { 4 },
        );
        match self.format.terms {
            Terms::Blocked => code.get(..terms + values).map(|blocks| (&[][..], blocks)),
            Terms::Packed => code.split_at_checked(values).map(|(values, terms)| (terms, values)),
            Terms::Plain => code.get(..terms + values).map(|code| code.split_at(terms)),
        }
        .unwrap_or_default()
    }

    /// A row's header, and the bytes from the start of its code on.
    #[inline]
    pub(super) fn get(&self, row: usize) -> (&Header, &[u8]) {
        let header = &self.headers()[row];
        (header, self.codes.get(header.start as usize..).unwrap_or_default())
    }

    #[inline]
    pub(super) fn scale(&self, term: u32) -> f32 {
        bytemuck::cast_slice(&self.scales).get(term as usize).copied().unwrap_or(1.0)
    }

    pub(super) fn value(&self) -> (Value, f32) {
        (self.format.value, self.format.range(self.is_signed).1)
    }

    pub(super) fn has_short_terms(&self) -> bool {
        self.dimension <= 1 << 16
    }

    #[inline]
    fn headers(&self) -> &[Header] {
        bytemuck::cast_slice(&self.headers)
    }
}

impl Rows for SparseCodes {
    fn count(&self) -> usize {
        self.headers().len()
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn kind(&self) -> Kind {
        Kind::Sparse
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        let (header, code) = self.get(row);
        self.decode_own(header, code, out);
        self.add_beneath(row, out);
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.spread(row, out);
    }

    fn prefetch(&self, row: usize) {
        self.prefetch_own(row);
    }
}

impl Scored for SparseCodes {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.owned_scorer()
    }
}

impl Stage for SparseCodes {
    fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    fn save(&self) -> Sections {
        let sections =
            Sections::default().with("rows", self.codes.clone()).with("headers", self.headers.clone());
        sections.with("scales", self.scales.clone()).with_values("signed", &[u32::from(self.is_signed)])
    }

    fn span(&self, row: usize) -> Range<usize> {
        let Header { start, bytes, .. } = self.headers()[row];
        start as usize..(start as usize).saturating_add(bytes as usize)
    }

    fn with_codes(&self, codes: Bytes) -> Encoded {
        Self { codes, ..self.clone() }.into()
    }

    fn decode(&self, row: usize, code: &[u8]) -> Row {
        let mut out = Row::default();
        self.decode_own(&self.headers()[row], &[code, &[0; OVERREAD]].concat(), &mut out);
        self.add_beneath(row, &mut out);
        out
    }

    fn is_lossless(&self) -> bool {
        self.format.value == Value::F32 && self.encoding.mass.is_none()
    }

    fn bytes_read(&self) -> usize {
        let bytes = self.codes.len() / self.count().max(1);
        bytes
            + bytes * GROUP * ENTRY_WORK / (self.format.value.group_bytes() + 2 * GROUP)
            + size_of::<Header>()
    }

    fn owned_scorer(&self) -> Box<dyn RowScorer> {
        let own = self.rescorer().0;
        if let Some(beneath) = &self.beneath { Box::new(Sum(own, beneath.owned_scorer())) } else { own }
    }

    fn rescorer(&self) -> (Box<dyn RowScorer>, bool) {
        (Box::new(SparseScorer::new(self.clone())), self.beneath.is_some())
    }

    #[inline]
    fn locate(&self, rows: &mut dyn Iterator<Item = u32>) {
        let headers = self.headers();
        rows.for_each(|row| prefetch(&headers[row as usize..][..1]));
    }

    #[inline]
    fn prefetch_own(&self, row: usize) {
        let (header, code) = self.get(row);
        prefetch(&code[..code.len().min(header.bytes as usize)]);
    }
}
