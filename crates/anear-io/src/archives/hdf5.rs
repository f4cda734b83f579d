//! HDF5, as h5py writes it and as VIBE and ann-benchmarks lay it out. Links to other files are not followed.

use std::ops::Range;

use anear::{Error, Metric, Result, Value};
use anear_vectors::ensure;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::{DataLayout, DataLayoutMessage};
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, FilterRegistry, H5Type, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem,
};

use super::{Archive, Entry};
use crate::Records;
use crate::arrays::{Array, Body, Stored};
use crate::source::{Source, guarded};

const LZF_FILTER: u16 = 32_000;
/// Groups can link to each other in circles, so no more than this many are looked into.
const MOST_GROUPS: usize = 256;

pub(crate) struct Hdf5<'a> {
    source: &'a Source<'a>,
    file: Hdf5File,
    entries: Vec<Entry>,
}

pub(crate) fn read(source: &Source) -> Result<Records> {
    with_file(source, |archive| {
        Ok(Records { metric: crate::NamedMetric(archive.metric()), ..super::read(archive, source)? })
    })
}

pub(crate) fn with_file<T>(source: &Source, read: impl FnOnce(&Hdf5) -> Result<T>) -> Result<T> {
    guarded("HDF5", || read(&open(source)?))
}

fn fault(cause: hdf5_reader::error::Error) -> Error {
    Error::Invalid(format!("it cannot be read as HDF5: {cause}"))
}

fn open<'a>(source: &'a Source) -> Result<Hdf5<'a>> {
    let (mut filters, most) =
        (FilterRegistry::new(), usize::try_from(source.most_unpacked()).unwrap_or(usize::MAX));
    filters.register(LZF_FILTER, Box::new(|filter, bytes, _| unpack_lzf(bytes, &filter.client_data)));
    // No chunk is read twice.
    let options = OpenOptions::default()
        .with_filter_registry(filters)
        .with_chunk_cache_bytes(0)
        .with_max_chunk_bytes(most)
        .with_max_read_bytes(most);
    source.file()?;
    let file = Hdf5File::open_with_options(source.path, options).map_err(fault)?;
    let (mut groups, mut entries) = (vec![(String::new(), file.root_group().map_err(fault)?)], Vec::new());
    for _ in 0..MOST_GROUPS {
        let Some((path, group)) = groups.pop() else { break };
        let (inner, datasets) = group.members().map_err(fault)?;
        let entry = |dataset: &Dataset| Entry {
            name: format!("{path}{}", dataset.name()),
            shape: dataset.shape().into(),
            stored: stored(dataset.dtype())
                .map(|(stored, _)| stored)
                .filter(|_| dataset.ndim() > 1 || !are_flags(dataset)),
        };
        entries.extend(datasets.iter().map(entry));
        groups.extend(inner.into_iter().map(|group| (format!("{path}{}/", group.name()), group)));
    }
    Ok(Hdf5 { source, file, entries })
}

/// h5py's own filter, whose third option is the size of a chunk.
fn unpack_lzf(bytes: &[u8], options: &[u32]) -> hdf5_reader::error::Result<Vec<u8>> {
    const MOST_RATIO: usize = 88;
    let mut chunk =
        vec![0; options.get(2).map_or(usize::MAX, |&size| size as usize).min(MOST_RATIO * bytes.len())];
    let size = lzf_rust::decompress(bytes, &mut chunk)
        .map_err(|cause| hdf5_reader::error::Error::InvalidData(format!("{cause}")))?;
    chunk.truncate(size);
    Ok(chunk)
}

/// h5py writes booleans as an enumeration.
fn are_flags(dataset: &Dataset) -> bool {
    matches!(dataset.dtype(), Datatype::Enum { members, .. } if members.iter().map(|member| &member.name).eq(["FALSE", "TRUE"]))
}

/// With whether it is big-endian.
fn stored(dtype: &Datatype) -> Option<(Stored, bool)> {
    match *dtype {
        Datatype::FloatingPoint { size, byte_order } => {
            Some((Stored::float(size.into())?, byte_order == ByteOrder::BigEndian))
        }
        Datatype::FixedPoint { size, signed, byte_order } => {
            Some((Stored::integer(size.into(), signed)?, byte_order == ByteOrder::BigEndian))
        }
        Datatype::Enum { ref base, .. } => stored(base),
        _ => None,
    }
}

impl Hdf5<'_> {
    /// Where the `bytes` of `dataset` start, if they lie in one piece within the file.
    fn start_of(&self, dataset: &Dataset, bytes: u64) -> Option<u64> {
        let header = self.file.get_or_parse_header(dataset.address()).ok()?;
        let start = header.messages.iter().find_map(|message| match *message {
            HdfMessage::DataLayout(DataLayoutMessage {
                layout: DataLayout::Contiguous { address, size },
            }) => address.checked_add(self.file.superblock().base_address).filter(|_| size == bytes),
            _ => None,
        })?;
        // That of values never written, or kept in other files, is all ones.
        (start.checked_add(bytes)? <= self.source.len).then_some(start)
    }

    fn metric(&self) -> Option<String> {
        let name = self.file.root_group().ok()?.attribute("distance").ok()?.read_string().ok()?;
        let own = match &*name {
            "euclidean" => Metric::L2,
            "angular" | "normalized" => Metric::Cosine,
            "dot" => Metric::Ip,
            _ => return Some(name),
        };
        Some(own.name().into())
    }
}

impl Archive for Hdf5<'_> {
    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn with_array<T>(&self, name: &str, read: impl FnOnce(Array) -> Result<T>) -> Result<T> {
        let dataset = self.file.dataset(name).map_err(fault)?;
        let (stored, is_big_endian) =
            stored(dataset.dtype()).ok_or_else(|| Error::Invalid("it holds no real numbers".into()))?;
        ensure!(dataset.ndim() > 0, Invalid, "it is one number");
        let fetch = |rows, take: &mut dyn FnMut(&[u8])| match stored.size() {
            1 => fetch::<1>(&dataset, rows, take),
            2 => fetch::<2>(&dataset, rows, take),
            4 => fetch::<4>(&dataset, rows, take),
            _ => fetch::<8>(&dataset, rows, take),
        };
        let chunk = dataset.chunks().and_then(|shape| shape.first().copied());
        let body = match self.start_of(&dataset, dataset.raw_byte_len().map_err(fault)? as u64) {
            Some(start) => Body::At(self.source, start),
            None => Body::Rows(chunk.unwrap_or(1).max(1) as usize, Box::new(fetch)),
        };
        let array = Array { is_big_endian, ..Array::new(stored, dataset.shape().into(), body) };
        read(array.within(if chunk.is_some() { self.source.most_unpacked() } else { self.source.len })?)
    }

    fn others(&self, name: &str) -> Result<Vec<Value>> {
        let dataset = self.file.dataset(name).map_err(fault)?;
        if are_flags(&dataset) {
            let flags = self.with_array(name, |array| array.values::<u8>(&self.source.job))?;
            return Ok(flags.into_iter().map(|flag| Value::Bool(flag != 0)).collect());
        }
        Ok(dataset.read_strings().map_err(fault)?.into_iter().map(Value::Text).collect())
    }
}

fn fetch<const N: usize>(dataset: &Dataset, rows: Range<usize>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
    let mut slice = SliceInfo::all(dataset.ndim());
    slice.selections[0] = SliceInfoElem::Slice { start: rows.start as u64, end: rows.end as u64, step: 1 };
    let (values, _) = dataset.read_slice::<Raw<N>>(&slice).map_err(fault)?.into_raw_vec_and_offset();
    take(bytemuck::TransparentWrapper::peel_slice(&values).as_flattened());
    Ok(())
}

/// A value as the file has it.
#[derive(Clone, bytemuck::TransparentWrapper)]
#[repr(transparent)]
struct Raw<const N: usize>([u8; N]);

impl<const N: usize> H5Type for Raw<N> {
    fn hdf5_type() -> Datatype {
        Datatype::FixedPoint { size: N as u8, signed: false, byte_order: ByteOrder::LittleEndian }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> hdf5_reader::error::Result<Self> {
        Ok(Self(bytes.first_chunk().copied().unwrap_or([0; N])))
    }

    fn element_size(_: &Datatype) -> usize {
        N
    }

    fn decode_vec(raw: &[u8], _: &Datatype, count: usize) -> Option<hdf5_reader::error::Result<Vec<Self>>> {
        Some(Ok(raw.as_chunks().0.get(..count)?.iter().copied().map(Self).collect()))
    }
}
