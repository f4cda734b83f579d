//! A stage whose codes stay on disk.

use std::sync::{Arc, Mutex, Weak};

use super::{Pages, Reads, Record};
use crate::encode::{Encoded, Encoding, Shape};
use crate::scan::{self, Scored, Unencoded, Wanted};
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Error, Hit, Job, OwnedRows, Result, Row, Rows, Top, Vector, ensure};

/// A scan decodes about this many bytes of pages at a time.
const SCANNED_BYTES: usize = 1 << 22;

/// A stage of any kind of rows. Since a read can fail, it scores rows only by reading and decoding some. Clones share the pages.
#[derive(Clone)]
pub struct OnDisk {
    hollow: Encoded,
    pages: Pages,
    /// A merge needs the whole stage both for its rows and for its codes, and so shares one copy while that lives.
    loaded: Arc<Mutex<Weak<BytesMut>>>,
}

impl OnDisk {
    /// Writes the codes of `stage` to a temporary file, each beside the `edges` of its row.
    pub fn write<'a>(stage: &Encoded, edges: impl Fn(usize) -> &'a [u32], job: &Job) -> Result<Self> {
        let codes = stage.save().records("rows", 1)?;
        let record = |row| Record { code: &codes[stage.span(row)], edges: edges(row) };
        let pages = Pages::write(stage.count(), record, &job.step("writing pages"))?;
        Ok(Self { hollow: stage.with_codes(Bytes::copy_of::<u8>(&[])), pages, loaded: Arc::default() })
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(
        encoding: &Encoding,
        sections: &Sections,
        shape: Shape,
        previous: Option<&Encoded>,
    ) -> Result<Self> {
        let pages = Pages::load(&sections.folder("disk"), shape.count)?;
        Ok(Self {
            hollow: Encoded::load(encoding, sections, shape, previous)?,
            pages,
            loaded: Arc::default(),
        })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        self.hollow.save().with_folder("disk", self.pages.save())
    }

    /// The stage without its codes. It tells what it is, but none of its rows may be read or scored.
    pub fn hollow(&self) -> &Encoded {
        &self.hollow
    }

    /// The codes.
    pub fn pages(&self) -> &Pages {
        &self.pages
    }

    /// What the `code` of a `row` stands for.
    pub fn decode(&self, row: u32, code: &[u8]) -> Result<Row> {
        self.check(row, code).map(|()| self.hollow.decode(row as usize, code))
    }

    /// Some `rows`, which rise and are distinct.
    pub fn fetch(&self, rows: &[u32]) -> Result<(OwnedRows, Reads)> {
        let mut decoded = Vec::with_capacity(rows.len());
        let reads = self.pages.read(rows, |row, record| {
            if rows.get(decoded.len()) == Some(&row) {
                decoded.push(self.decode(row, record.code)?);
            }
            Ok(())
        })?;
        ensure!(decoded.len() == rows.len(), Format, "the pages are out of order");
        Ok((OwnedRows::new(decoded, &self.hollow), reads))
    }

    /// The cost of each of some `decoded` rows.
    pub fn costs(&self, query: Vector, decoded: &OwnedRows) -> Vec<f32> {
        let rows = Unencoded(decoded, self.hollow.metric());
        let mut scorer = rows.scorer();
        scorer.prepare(query);
        (0..decoded.count()).map(|row| scorer.cost(row)).collect()
    }

    /// For each of `queries`, the best `k` of some `rows`, which rise and are distinct.
    pub fn nearest(&self, rows: &[u32], queries: &dyn Rows, k: usize, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let (size, alone) = (SCANNED_BYTES.div_ceil(self.row_bytes()), job.alone());
        let scan = |tops: &mut Vec<Top>, rows: &[u32]| {
            let decoded = self.fetch(rows)?.0;
            let found =
                scan::nearest(&Unencoded(&decoded, self.hollow.metric()), queries, Wanted::best(k), &alone)?;
            for (top, hits) in tops.iter_mut().zip(found) {
                hits.iter().for_each(|hit| top.offer(rows[hit.row() as usize], hit.cost()));
            }
            Ok(())
        };
        let mut tops = job.run(rows.chunks(size), || vec![Top::new(k); queries.count()], scan)?;
        Ok((0..queries.count())
            .map(|query| Top::merged(tops.iter_mut().map(|tops| &mut tops[query]), k))
            .collect())
    }

    /// What a row takes on disk, on average.
    pub fn row_bytes(&self) -> usize {
        self.pages.size().div_ceil(self.hollow.count())
    }

    /// The whole stage, for a build to read from.
    pub fn loaded(&self, job: &Job) -> Result<Encoded> {
        let live = self.loaded.try_lock().ok().and_then(|loaded| loaded.upgrade());
        let codes = live.map_or_else(|| self.read_codes(job).map(Arc::new), Ok)?;
        if let Ok(mut loaded) = self.loaded.try_lock() {
            *loaded = Arc::downgrade(&codes);
        }
        Ok(self.hollow.with_codes(Bytes::shared(codes)))
    }

    fn read_codes(&self, job: &Job) -> Result<BytesMut> {
        let len = self.hollow.span(self.hollow.count() - 1).end.min(self.pages.size());
        let mut codes = job.scratch(len + anear_kernels::sparse::OVERREAD)?;
        self.pages.for_each(&job.step("reading pages"), |row, Record { code, .. }| {
            self.check(row, code)?;
            codes[..len]
                .get_mut(self.hollow.span(row as usize))
                .ok_or_else(|| misfit(row))?
                .copy_from_slice(code);
            Ok(())
        })?;
        Ok(codes)
    }

    fn check(&self, row: u32, code: &[u8]) -> Result<()> {
        if code.len() == self.hollow.span(row as usize).len() { Ok(()) } else { Err(misfit(row)) }
    }
}

fn misfit(row: u32) -> Error {
    Error::Format(format!("the code of row {row} on disk does not fit its stage"))
}
