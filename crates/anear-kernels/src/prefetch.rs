//! Cache hints.

const CACHE_LINE: usize = 64;

/// Asks the CPU to start loading `values` into its caches.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    let span = values.as_ptr_range();
    let mut line = span.start.cast::<i8>().map_addr(|address| address & !(CACHE_LINE - 1));
    while line < span.end.cast() {
        hint(line);
        line = line.wrapping_add(CACHE_LINE);
    }
}

/// Like [`prefetch`], for `bytes` that lie in one line or two. It takes no branch on which.
#[inline(always)]
pub fn prefetch_ends(bytes: &[u8]) {
    hint(bytes.as_ptr().cast());
    hint(bytes.as_ptr_range().end.wrapping_sub(1).cast());
}

/// Asks for the one line that lies `bytes` past `value`, whatever is there.
#[inline(always)]
pub(crate) fn past<T>(value: &T, bytes: usize) {
    hint(std::ptr::from_ref(value).cast::<i8>().wrapping_add(bytes));
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn hint(line: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has SSE, and a prefetch neither faults nor changes memory.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line) }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
#[allow(unsafe_code)]
fn hint(line: *const i8) {
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags))
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn hint(_line: *const i8) {}
