//! A file that is being read, as bytes or as lines.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;

use anear::{Error, Result};
use anear_vectors::{Job, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ReadOptions;
use crate::format::extension;

const BUFFER_BYTES: usize = 1 << 18;
/// Compression shrinks nothing by more than this, so a header that claims more is refused before it is given room.
const MOST_RATIO: u64 = 1040;

pub(crate) struct Source<'a> {
    pub path: &'a Path,
    pub len: u64,
    pub options: &'a ReadOptions<'a>,
    pub job: Job<'a>,
    pub earlier: Option<&'a Earlier>,
}

/// What is known of the files that were read before one.
#[derive(Default)]
pub(crate) struct Earlier {
    /// How many rows they have, unless those have ids.
    pub unnamed_rows: usize,
    /// The columns that the first table's vectors were spread over.
    pub columns: OnceLock<Vec<String>>,
}

impl Source<'_> {
    /// Has `read` read the file at `path`, which any error then names.
    pub fn read<T>(path: &Path, options: &ReadOptions, read: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        let metadata = path.metadata().map_err(Error::io(path))?;
        ensure!(metadata.is_file(), Invalid, "{}: not a regular file", path.display());
        let job = Job {
            threads: options.threads.and_then(NonZero::new),
            watcher: options.watcher,
            step: "reading",
            memory: options.working_memory,
            ..Job::default()
        };
        read(&Source { path, len: metadata.len(), options, job, earlier: None })
            .map_err(|error| error.in_file(path))
    }

    pub fn file(&self) -> Result<File> {
        File::open(self.path).map_err(self.failed())
    }

    /// Its bytes from `start` on.
    pub fn bytes(&self, start: u64) -> Result<BufReader<File>> {
        let mut file = self.file()?;
        file.seek(SeekFrom::Start(start)).map_err(self.failed())?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, file))
    }

    /// The most bytes that it can unpack to.
    pub fn most_unpacked(&self) -> u64 {
        self.len.saturating_mul(MOST_RATIO)
    }

    /// For `map_err`. What a decompressor refuses is the file's fault, and not the system's.
    pub fn failed(&self) -> impl Fn(std::io::Error) -> Error + Copy {
        |error| match error.kind() {
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => {
                Error::Invalid(format!("it is damaged or cut short: {error}"))
            }
            _ => Error::io(self.path)(error),
        }
    }

    /// Its text as UTF-8, which it is unless a byte order mark says otherwise.
    pub fn text(&self) -> Result<Box<dyn BufRead>> {
        let bytes: Box<dyn Read> = match &*extension(self.path) {
            "gz" => Box::new(flate2::bufread::MultiGzDecoder::new(self.bytes(0)?)),
            _ => Box::new(self.file()?),
        };
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoded)))
    }

    pub fn lines(&self) -> Result<Lines<'_>> {
        Ok(Lines {
            source: self,
            text: self.text()?,
            line: Vec::new(),
            number: 0,
            bytes: 0,
            follows_return: false,
        })
    }

    /// Tells the watcher, now and then, that the bytes from `before` to `after` were read.
    pub fn report(&self, before: u64, after: u64) -> Result<()> {
        if before >> 20 == after >> 20 {
            Ok(())
        } else {
            self.job.report((after as f32 / self.len as f32).min(1.0))
        }
    }
}

/// Reads lines that end as on any system.
pub(crate) struct Lines<'a> {
    source: &'a Source<'a>,
    text: Box<dyn BufRead>,
    line: Vec<u8>,
    number: usize,
    bytes: u64,
    follows_return: bool,
}

impl Lines<'_> {
    /// The next line, with its number from 1.
    pub fn next(&mut self) -> Result<Option<(usize, &str)>> {
        self.line.clear();
        loop {
            let rest = self.text.fill_buf().map_err(self.source.failed())?;
            if std::mem::take(&mut self.follows_return) && rest.first() == Some(&b'\n') {
                self.text.consume(1);
                continue;
            }
            if rest.is_empty() && self.line.is_empty() {
                return Ok(None);
            }
            let (end, available) = (memchr::memchr2(b'\n', b'\r', rest), rest.len());
            self.line.extend_from_slice(&rest[..end.unwrap_or(available)]);
            self.follows_return = end.is_some_and(|end| rest[end] == b'\r');
            self.text.consume(end.map_or(available, |end| end + 1));
            if end.is_some() || available == 0 {
                break;
            }
        }
        let before = self.bytes;
        (self.number, self.bytes) = (self.number + 1, before + self.line.len() as u64 + 1);
        self.source.report(before, self.bytes)?;
        // Files that were joined each bring their own byte order mark.
        Ok(Some((self.number, as_text(&self.line, self.number)?.trim_start_matches('\u{feff}'))))
    }

    /// Shows `visit` each line that is not blank, without the spaces around it. Its error is said of that line.
    pub fn for_each(mut self, mut visit: impl FnMut(&str) -> Result<(), String>) -> Result<()> {
        while let Some((number, line)) = self.next()? {
            if !line.trim().is_empty() {
                visit(line.trim()).map_err(|cause| Error::Invalid(format!("line {number}: {cause}")))?;
            }
        }
        Ok(())
    }

    /// All of them, blank ones too.
    pub fn all(mut self) -> Result<Vec<String>> {
        std::iter::from_fn(|| self.next().map(|line| line.map(|(_, line)| line.to_owned())).transpose())
            .collect()
    }
}

/// Some `bytes` of the `line` with that number.
pub(crate) fn as_text(bytes: &[u8], line: usize) -> Result<&str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| {
        Error::Invalid(format!("line {line} is not UTF-8 text, or has a zero byte; save the file as UTF-8"))
    })
}

/// Runs another library's reader of a `format`, whose panic on a damaged file must not become ours.
pub(crate) fn guarded<T>(format: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(Error::Invalid(format!("it is a damaged {format} file"))))
}
