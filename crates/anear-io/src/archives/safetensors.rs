//! `.safetensors`: the length of a header in JSON, that header, and the tensors that it describes.

use std::io::Read;

use anear::{Error, Result};
use anear_vectors::ensure;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::{Archive, Entry};
use crate::arrays::{Array, Body, Stored};
use crate::source::Source;

const PREFIX_BYTES: u64 = 8;

pub(crate) struct Tensors<'a> {
    source: &'a Source<'a>,
    header: Metadata,
    start: u64,
    entries: Vec<Entry>,
}

pub(crate) fn open<'a>(source: &'a Source) -> Result<Tensors<'a>> {
    let (mut reader, mut prefix) = (source.bytes(0)?, [0; PREFIX_BYTES as usize]);
    reader.read_exact(&mut prefix).map_err(source.failed())?;
    let length = u64::from_le_bytes(prefix);
    ensure!(
        length <= source.len - PREFIX_BYTES,
        Invalid,
        "it is cut short, or not a .safetensors file: its header claims {length} bytes"
    );
    let header: Metadata = serde_json::from_reader(reader.take(length))
        .map_err(|cause| Error::Invalid(format!("not a .safetensors file: {cause}")))?;
    let (start, needed) = (PREFIX_BYTES + length, header.data_len() as u64);
    ensure!(
        needed <= source.len - start,
        Invalid,
        "it is cut short: its tensors need {needed} bytes, but {} follow",
        source.len - start
    );
    let entry = |name: String| {
        let info = header.info(&name)?;
        Some(Entry {
            shape: info.shape.iter().map(|&length| length as u64).collect(),
            stored: stored(info.dtype),
            name,
        })
    };
    Ok(Tensors {
        entries: header.offset_keys().into_iter().filter_map(entry).collect(),
        source,
        header,
        start,
    })
}

fn stored(dtype: Dtype) -> Option<Stored> {
    let bytes = dtype.bitsize() as u64 / 8;
    match dtype {
        Dtype::BF16 => Some(Stored::Bf16),
        Dtype::F16 | Dtype::F32 | Dtype::F64 => Stored::float(bytes),
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Stored::integer(bytes, true),
        Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Stored::integer(bytes, false),
        _ => None,
    }
}

impl Archive for Tensors<'_> {
    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn with_array<T>(&self, name: &str, read: impl FnOnce(Array) -> Result<T>) -> Result<T> {
        let info = self.header.info(name).ok_or_else(|| Error::Invalid("it is missing".into()))?;
        let stored = stored(info.dtype)
            .ok_or_else(|| Error::Invalid(format!("it holds {}, which anear cannot read", info.dtype)))?;
        let shape = info.shape.iter().map(|&length| length as u64).collect();
        read(Array::new(stored, shape, Body::At(self.source, self.start + info.data_offsets.0 as u64)))
    }
}
