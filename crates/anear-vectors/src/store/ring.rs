//! Several reads in flight, through `io_uring`.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;

use io_uring::{IoUring, opcode, types};

const DEPTH: usize = 128;

thread_local! {
    /// This thread's ring, unless the system refused one; and the process that asked, since a `fork` would share it.
    static RING: Cell<(u32, Option<IoUring>)> = const { Cell::new((0, None)) };
}

type Read<'a> = (u64, &'a mut [u8]);

/// Fills each buffer from its offset on, and returns the reads that it did not finish.
pub(super) fn read_together<'a>(file: &File, mut reads: Vec<Read<'a>>) -> Vec<Read<'a>> {
    if reads.len() < 2 {
        return reads;
    }
    let (process, mut are_done) = (std::process::id(), vec![false; reads.len()]);
    let (owner, ring) = RING.take();
    let mut ring = if owner == process { ring } else { new_ring() };
    for (reads, are_done) in reads.chunks_mut(DEPTH).zip(are_done.chunks_mut(DEPTH)) {
        ring = ring.and_then(|ring| submit(ring, file, reads, are_done));
    }
    RING.set((process, ring));
    reads.into_iter().zip(are_done).filter_map(|(read, is_done)| (!is_done).then_some(read)).collect()
}

/// From Linux 6.1 on, a ring can leave its thread in peace until all reads have ended.
fn new_ring() -> Option<IoUring> {
    let quiet = IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(DEPTH as u32);
    quiet.or_else(|_| IoUring::new(DEPTH as u32)).ok()
}

/// Marks the `reads` that were whole. It gives the `ring` back empty, unless the system refuses it.
#[allow(unsafe_code)]
fn submit(mut ring: IoUring, file: &File, reads: &mut [Read], are_done: &mut [bool]) -> Option<IoUring> {
    let mut waiting = 0;
    for (number, (offset, bytes)) in (0..).zip(&mut *reads) {
        let len = u32::try_from(bytes.len()).unwrap_or(0);
        let read = opcode::Read::new(types::Fd(file.as_raw_fd()), bytes.as_mut_ptr(), len).offset(*offset);
        // SAFETY: the buffer and the file are borrowed until this function returns. It does that only once every read that
        // the kernel took has ended, and any others are dropped with the ring.
        waiting += usize::from(unsafe { ring.submission().push(&read.build().user_data(number)) }.is_ok());
    }
    while waiting > 0 {
        let submitted = ring.submit_and_wait(waiting);
        for ended in ring.completion() {
            let number = ended.user_data() as usize;
            are_done[number] = usize::try_from(ended.result()) == Ok(reads[number].1.len());
            waiting -= 1;
        }
        if submitted.is_err() && waiting > 0 && ring.submission().len() == waiting {
            return None;
        }
    }
    Some(ring)
}
