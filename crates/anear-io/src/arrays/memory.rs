//! Room for what a file holds.

use anear::{Error, Result};
use bytemuck::Pod;

/// So many zeros, whose pages are not touched yet.
pub(crate) fn zeros<T: Pod>(len: u64) -> Result<Vec<T>> {
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    let mut values = bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| Error::Memory(len.saturating_mul(size_of::<T>())))?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Ok(values)
}

/// Faults on small pages take most of the time of reading a file that the system has cached.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes.len() >= 2 * HUGE_PAGE {
        let skipped = bytes.as_ptr().align_offset(HUGE_PAGE);
        let whole = &mut bytes[skipped..];
        // SAFETY: the memory is ours, and this advice does not change what it holds.
        unsafe { libc::madvise(whole.as_mut_ptr().cast(), whole.len(), libc::MADV_HUGEPAGE) };
    }
}
