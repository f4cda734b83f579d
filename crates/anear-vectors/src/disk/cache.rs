//! The pages that searches read most often.

use std::sync::Mutex;

use super::extent::{PAGE_BYTES, Page};

/// It holds one of this many pages, but at most so many.
const PART: usize = 128;
const MOST_PAGES: usize = 1 << 16;
/// A page outlasts as many rivals for its slot as it had hits, up to this many.
const MOST_CREDIT: u8 = 7;

/// No search waits for a slot: one that finds it taken reads the disk.
pub(super) struct Cache(Box<[Mutex<Option<Slot>>]>);

struct Slot {
    number: usize,
    credit: u8,
    bytes: Box<[u8; PAGE_BYTES]>,
}

impl Cache {
    pub fn for_pages(pages: usize) -> Self {
        Self((0..(pages / PART).min(MOST_PAGES)).map(|_| Mutex::default()).collect())
    }

    /// The most bytes that it takes.
    pub fn size(&self) -> usize {
        self.0.len() * PAGE_BYTES + size_of_val(&*self.0)
    }

    /// Copies out the page with this `number`, and says whether it has it.
    pub fn get(&self, number: usize, page: &mut Page) -> bool {
        let copy = |slot: &mut Option<Slot>| {
            let slot = slot.as_mut().filter(|slot| slot.number == number)?;
            (page.0, slot.credit) = (*slot.bytes, MOST_CREDIT.min(slot.credit + 1));
            Some(())
        };
        self.with_slot(number, copy).flatten().is_some()
    }

    /// Considers a `page` that was read and checked.
    pub fn offer(&self, number: usize, page: &Page) {
        self.with_slot(number, |slot| match slot {
            Some(slot) if slot.credit > 0 => slot.credit -= 1,
            Some(slot) => (slot.number, *slot.bytes) = (number, page.0),
            None => *slot = Some(Slot { number, credit: 0, bytes: page.0.into() }),
        });
    }

    fn with_slot<T>(&self, number: usize, work: impl FnOnce(&mut Option<Slot>) -> T) -> Option<T> {
        Some(work(&mut *self.0[number.checked_rem(self.0.len())?].try_lock().ok()?))
    }
}
