//! A set of ids that a search is limited to.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::{Error, Id, IdKind, Result};

/// Integer ids become a mask if that takes at most this many bits for each.
const MOST_BITS_PER_ID: u64 = 512;

/// The ids that a search may return. Those that are not in the index are ignored. It can be used again and again.
#[derive(Clone, Debug)]
pub struct Allow(pub(super) Allowed);

#[derive(Clone, Debug)]
pub(super) enum Allowed {
    /// A bit for each integer id, and how many are set.
    Mask(Arc<FixedBitSet>, usize),
    Ids(Vec<Id>),
}

impl Allow {
    /// These ids.
    pub fn ids(ids: Vec<Id>) -> Self {
        let numbers: Option<Vec<u64>> = ids.iter().map(Id::number).collect();
        numbers.map_or(Self(Allowed::Ids(ids)), |numbers| Self::numbers(&numbers))
    }

    /// These integer ids.
    pub fn numbers(ids: &[u64]) -> Self {
        let last = ids.iter().max().filter(|&&last| last / MOST_BITS_PER_ID < ids.len() as u64);
        let Some(&last) = last else {
            return Self(Allowed::Ids(ids.iter().copied().map(Id::Number).collect()));
        };
        let mut bits = FixedBitSet::with_capacity(last as usize + 1);
        ids.iter().for_each(|&id| bits.insert(id as usize));
        Self::bits(bits)
    }

    /// The integer ids at which `mask` is true. Ids past its end are not allowed.
    pub fn mask(mask: &[bool]) -> Self {
        Self::byte_mask(bytemuck::cast_slice(mask))
    }

    /// Like [`mask`](Self::mask), where any byte but 0 is true.
    pub fn byte_mask(mask: &[u8]) -> Self {
        let mut bits = FixedBitSet::with_capacity(mask.len());
        anear_kernels::packed::pack_flags(mask, bytemuck::cast_slice_mut(bits.as_mut_slice()));
        Self::bits(bits)
    }

    fn bits(bits: FixedBitSet) -> Self {
        let ones = anear_kernels::packed::count_ones(bytemuck::cast_slice(bits.as_slice()));
        Self(Allowed::Mask(Arc::new(bits), ones))
    }

    /// Refuses ids that are not of the index's `kind`.
    pub(crate) fn check(&self, kind: IdKind) -> Result<()> {
        match &self.0 {
            Allowed::Mask(..) if kind == IdKind::String => {
                Err(Error::Invalid("allow has integers or a mask, but this index's ids are strings".into()))
            }
            Allowed::Mask(..) => Ok(()),
            Allowed::Ids(ids) => kind.check(ids),
        }
    }
}
