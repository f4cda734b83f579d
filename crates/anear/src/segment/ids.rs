//! A segment's ids, by row and by value.

use std::ops::Range;

use anear_vectors::ensure;
use anear_vectors::store::{Bytes, Ragged, Sections};

use crate::ids::IdKey;
use crate::{Error, IdKind, MAX_ID, Result};

#[derive(Clone)]
pub(crate) struct Ids {
    values: Values,
    /// The rows in the order of their ids, as `u32`. A run needs none.
    sorted: Bytes,
}

#[derive(Clone)]
enum Values {
    Run(Range<u64>),
    Numbers(Bytes),
    Names(Ragged<u8>),
}

impl Ids {
    pub fn run(ids: Range<u64>) -> Self {
        Self { values: Values::Run(ids), sorted: Bytes::copy_of::<u32>(&[]) }
    }

    /// From at least one id, all of one kind. It refuses a repeated one.
    pub fn new(ids: &[IdKey]) -> Result<Self> {
        let numbers: Vec<u64> = ids
            .iter()
            .filter_map(|id| if let IdKey::Number(number) = id { Some(*number) } else { None })
            .collect();
        if let Some(row) = numbers.iter().position(|&number| number > MAX_ID) {
            return Err(Error::Invalid(format!(
                "the id {} of row {row} is above the limit of 2**63 - 1",
                numbers[row]
            )));
        }
        if let Some(&first) = numbers.first().filter(|_| numbers.is_sorted_by(|a, b| a + 1 == *b)) {
            return Ok(Self::run(first..first + numbers.len() as u64));
        }
        let mut sorted: Vec<u32> = (0..ids.len() as u32).collect();
        sorted.sort_by_key(|&row| ids[row as usize]);
        if let Some([first, second]) =
            sorted.array_windows().find(|[a, b]| ids[*a as usize] == ids[*b as usize])
        {
            return Err(Error::Invalid(format!(
                "the id {} is repeated, in rows {first} and {second}",
                ids[*first as usize]
            )));
        }
        let names = ids.iter().filter_map(|id| if let IdKey::Name(name) = id { Some(name) } else { None });
        let values = if numbers.is_empty() {
            Values::Names(names.collect())
        } else {
            Values::Numbers(Bytes::copy_of(&numbers))
        };
        Ok(Self { values, sorted: Bytes::copy_of(&sorted) })
    }

    pub fn load(sections: &Sections, kind: IdKind, count: usize) -> Result<Self> {
        let sorted = sections.records("sorted", 4)?;
        let values = match kind {
            IdKind::Integer if sorted.is_empty() => {
                let first = sections.values::<u64>("first", 1)?[0];
                ensure!(first <= MAX_ID - (count as u64 - 1), Format, "the ids are past their limit");
                return Ok(Self::run(first..first + count as u64));
            }
            IdKind::Integer => Values::Numbers(sections.bytes("numbers", count, 8)?),
            IdKind::String => Values::Names(Ragged::load(&sections.folder("names"))?),
        };
        Ok(Self { values, sorted: sections.bytes("sorted", count, 4)? })
    }

    pub fn save(&self) -> Sections {
        let sections = Sections::default().with("sorted", self.sorted.clone());
        match &self.values {
            Values::Run(ids) => sections.with_values("first", &[ids.start]),
            Values::Numbers(numbers) => sections.with("numbers", numbers.clone()),
            Values::Names(names) => sections.with_folder("names", names.save()),
        }
    }

    /// The ids, if they count up by one.
    pub fn as_run(&self) -> Option<Range<u64>> {
        if let Values::Run(ids) = &self.values { Some(ids.clone()) } else { None }
    }

    #[inline]
    pub fn get(&self, row: u32) -> IdKey<'_> {
        match &self.values {
            Values::Run(ids) => IdKey::Number(ids.start + u64::from(row)),
            Values::Numbers(numbers) => {
                IdKey::Number(bytemuck::cast_slice(numbers).get(row as usize).copied().unwrap_or(0) & MAX_ID)
            }
            Values::Names(names) => IdKey::Name(names.get(row as usize)),
        }
    }

    /// The row that has `id`.
    pub fn find(&self, id: IdKey) -> Option<u32> {
        if let (Values::Run(ids), IdKey::Number(number)) = (&self.values, id) {
            return ids.contains(&number).then(|| (number - ids.start) as u32);
        }
        let sorted: &[u32] = bytemuck::cast_slice(&self.sorted);
        let row = sorted[sorted.binary_search_by_key(&id, |&row| self.get(row)).ok()?];
        Some(row).filter(|&row| (row as usize) < sorted.len())
    }
}
