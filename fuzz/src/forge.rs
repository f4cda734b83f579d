//! Editing a file's sections and making every checksum valid again, by the layout that the manual gives.

use serde_json::{Map, Value, json};

const ROOTS: [usize; 2] = [64, 4096];
const FIRST_SECTION: usize = 8192;
const EDIT_BYTES: usize = 8;

#[derive(Clone)]
pub(crate) struct Sections {
    start: Vec<u8>,
    all: Vec<(String, Vec<u8>)>,
}

impl Sections {
    pub fn of(file: &[u8]) -> Self {
        let table = u64::from_le_bytes(*file[ROOTS[0] + 8..].first_chunk().unwrap()) as usize;
        let section = |(name, entry): (String, Value)| {
            let [offset, len] = ["offset", "bytes"].map(|key| entry[key].as_u64().unwrap() as usize);
            (name, file[offset..][..len].to_vec())
        };
        let all =
            serde_json::from_slice::<Map<_, _>>(&file[table..]).unwrap().into_iter().map(section).collect();
        Self { start: file[..FIRST_SECTION].to_vec(), all }
    }

    /// An edit is a section, what to do, a place and a value.
    pub fn edited(&self, edits: &[u8]) -> Vec<u8> {
        let Self { start: mut file, mut all } = self.clone();
        for &[section, action, low, high, ref value @ ..] in edits.as_chunks::<EDIT_BYTES>().0 {
            let (name, bytes) = &mut all[usize::from(section) % self.all.len()];
            let place = usize::from(u16::from_le_bytes([low, high])) % bytes.len().max(1);
            match action % 8 {
                0 => bytes.truncate(place),
                1 => bytes.extend(value.repeat(usize::from(low))),
                2 => bytes
                    .chunks_mut(4)
                    .skip(place / 4)
                    .for_each(|word| word.copy_from_slice(&value[..word.len()])),
                3..6 if name.ends_with("manifest") => {
                    replace_number(bytes, place, u32::from_le_bytes(*value), action)
                }
                3..6 => {
                    bytes.iter_mut().skip(place / 4 * 4).zip(value).for_each(|(byte, value)| *byte = *value)
                }
                _ => bytes.iter_mut().skip(place).take(1).for_each(|byte| *byte = value[0]),
            }
        }
        let mut table = Map::new();
        for (name, bytes) in all {
            let is_on_disk = name.ends_with("/pages");
            file.resize(file.len().next_multiple_of(if is_on_disk { 4096 } else { 64 }), 0);
            let checksums = (!is_on_disk).then(|| Vec::from_iter(bytes.chunks(1 << 22).map(crc32fast::hash)));
            table.insert(name, json!({"offset": file.len(), "bytes": bytes.len(), "checksums": checksums}));
            file.extend(bytes);
        }
        let table = serde_json::to_vec(&table).unwrap();
        let mut root = [1, file.len() as u64, table.len() as u64, 0].map(u64::to_le_bytes).concat();
        root.extend(crc32fast::hash(&table).to_le_bytes());
        root.extend(crc32fast::hash(&root).to_le_bytes());
        ROOTS.iter().for_each(|&at| file[at..at + root.len()].copy_from_slice(&root));
        [file, table].concat()
    }
}

/// Replaces the first number of some JSON from `place` on.
fn replace_number(json: &mut Vec<u8>, place: usize, value: u32, form: u8) {
    let Some(start) = (place..json.len()).find(|&at| json[at].is_ascii_digit()) else { return };
    let length =
        json[start..].iter().take_while(|byte| byte.is_ascii_digit() || b".e-".contains(byte)).count();
    let number = match form / 8 % 4 {
        0 => value.to_string(),
        1 => (u64::MAX - u64::from(value)).to_string(),
        2 => format!("{:e}", f32::from_bits(value)),
        _ => (value % 64).to_string(),
    };
    json.splice(start..start + length, number.into_bytes());
}
