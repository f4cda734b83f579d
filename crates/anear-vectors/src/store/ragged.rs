//! Lists of any lengths, back to back.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::{Bytes, Sections};
use crate::Result;

/// Numbered lists of `T`, or strings if that is `u8`. A list whose ends are damaged reads as empty.
#[derive(Clone)]
pub struct Ragged<T> {
    /// Where each list ends, as `u64`.
    ends: Bytes,
    items: Bytes,
    item: PhantomData<T>,
}

impl<T: Pod, L: AsRef<[T]>> FromIterator<L> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let (mut ends, mut items) = (Vec::new(), Vec::new());
        for list in lists {
            items.extend_from_slice(list.as_ref());
            ends.push(items.len() as u64);
        }
        Self::new(&ends, &items)
    }
}

impl<T: Pod> Ragged<T> {
    fn new(ends: &[u64], items: &[T]) -> Self {
        Self { ends: Bytes::copy_of(ends), items: Bytes::copy_of(items), item: PhantomData }
    }

    /// So many `lists`, from items that each come after the number of theirs. Their order stays.
    pub fn grouped(lists: usize, numbered: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut ends = vec![0; lists + 1];
        numbered.clone().for_each(|(list, _)| ends[list + 1] += 1);
        (1..=lists).for_each(|list| ends[list] += ends[list - 1]);
        let mut items = vec![T::zeroed(); ends[lists] as usize];
        numbered.for_each(|(list, item)| {
            items[ends[list] as usize] = item;
            ends[list] += 1;
        });
        Self::new(&ends[..lists], &items)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(sections: &Sections) -> Result<Self> {
        let (ends, items) = (sections.records("ends", 8)?, sections.records("items", size_of::<T>())?);
        Ok(Self { ends, items, item: PhantomData })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        Sections::default().with("ends", self.ends.clone()).with("items", self.items.clone())
    }

    /// How many lists there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.ends.len() / 8
    }

    /// The lists, borrowed for many reads.
    #[inline]
    pub fn view(&self) -> RaggedView<'_, T> {
        RaggedView { ends: bytemuck::cast_slice(&self.ends), items: bytemuck::cast_slice(&self.items) }
    }

    /// See [`RaggedView::get`].
    #[inline]
    pub fn get(&self, list: usize) -> &[T] {
        self.view().get(list)
    }

    /// How many lists come before the first that `is_before` refuses, if they are sorted that way.
    pub fn partition_point(&self, is_before: impl Fn(&[T]) -> bool) -> usize {
        let view = self.view();
        view.ends.partition_point(|end| is_before(view.get(view.ends.element_offset(end).unwrap_or(0))))
    }
}

impl Ragged<u8> {
    /// One list as text. A damaged one is empty.
    pub fn text(&self, list: usize) -> &str {
        str::from_utf8(self.get(list)).unwrap_or_default()
    }
}

/// A borrowed [`Ragged`].
#[derive(Clone, Copy)]
pub struct RaggedView<'a, T> {
    ends: &'a [u64],
    items: &'a [T],
}

impl<'a, T> RaggedView<'a, T> {
    /// One list, which is empty if there is no such list.
    #[inline]
    pub fn get(&self, list: usize) -> &'a [T] {
        self.joined(list..list + 1)
    }

    /// The items of a run of lists.
    #[inline]
    pub fn joined(&self, lists: Range<usize>) -> &'a [T] {
        let start = |list: usize| {
            list.checked_sub(1).map_or(Some(0), |before| Some(*self.ends.get(before)? as usize))
        };
        let span = start(lists.start).zip(start(lists.end));
        span.and_then(|(start, end)| self.items.get(start..end)).unwrap_or_default()
    }
}
