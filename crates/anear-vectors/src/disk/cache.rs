//! The pages that searches read most often.

use std::sync::Mutex;

use crate::store::{PAGE_BYTES, Page};

/// It holds one of this many pages, but at most so many.
const PART: usize = 128;
const MOST_PAGES: usize = 1 << 16;
/// A page outlasts as many rivals for its slot as it had hits, up to this many.
const MOST_CREDIT: u8 = 7;

/// No search waits for a slot: one that finds it taken reads the disk.
pub(super) struct Cache(Box<[Mutex<Slot>]>);

#[derive(Default)]
struct Slot {
    page: Option<(usize, Box<[u8; PAGE_BYTES]>)>,
    credit: u8,
    /// The last page that it lacked. Most are never read again, so one is copied only when it comes twice.
    missed: Option<usize>,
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
        let copy = |slot: &mut Slot| {
            page.0 = *slot.page.as_ref().filter(|held| held.0 == number)?.1;
            slot.credit = MOST_CREDIT.min(slot.credit + 1);
            Some(())
        };
        self.with_slot(number, copy).flatten().is_some()
    }

    /// Considers a `page` that was read and checked.
    pub fn offer(&self, number: usize, page: &Page) {
        self.with_slot(number, |slot| {
            if slot.missed.replace(number) == Some(number) && slot.credit == 0 {
                slot.page = Some((number, page.0.into()));
            }
            slot.credit = slot.credit.saturating_sub(1);
        });
    }

    fn with_slot<T>(&self, number: usize, work: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        Some(work(&mut *self.0[number.checked_rem(self.0.len())?].try_lock().ok()?))
    }
}
