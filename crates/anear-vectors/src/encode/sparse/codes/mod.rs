//! Sparse rows held as codes, each as long as it needs to be.

mod build;

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::sparse::{self, GROUP, OVERREAD, Value};
use anear_kernels::{prefetch, prefetch_ends};
use bytemuck::{Pod, Zeroable};

use super::format::{Fit, SparseFormat, Terms};
use super::scorer::SparseScorer;
use crate::encode::stage::row_scorers::Sum;
use crate::encode::{Encoded, Encoding, Stage};
use crate::scan::{RowScorer, Scored};
use crate::store::{Bytes, Sections};
use crate::{Kind, Metric, Result, Row, Rows};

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

impl SparseCodes {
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
    fn own_bytes(&self, row: usize) -> &[u8] {
        let (header, code) = self.get(row);
        &code[..code.len().min(header.bytes as usize)]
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
        let (headers, mut some) = (self.headers(), [0; 32]);
        loop {
            let taken = some.iter_mut().zip(&mut *rows).map(|(slot, row)| *slot = row as usize).count();
            some[..taken].iter().for_each(|&row| prefetch(&headers[row..][..1]));
            some[..taken].iter().for_each(|&row| prefetch_ends(self.own_bytes(row)));
            if taken < some.len() {
                return;
            }
        }
    }

    #[inline]
    fn prefetch_own(&self, row: usize) {
        prefetch(self.own_bytes(row));
    }
}
