//! Where walks start: records that have edges and no node.

use anear_kernels::keys::SLOTS;
use anear_vectors::store::{Bytes, BytesMut};
use anear_vectors::{Chosen, Job, Result, Rows};

use super::edges::{Coder, EdgeCode};
use super::projected::Projected;

pub(super) fn encode(rows: &dyn Rows, nodes: &[u32], code: EdgeCode, job: &Job) -> Result<Bytes> {
    let (rows, shape) = (Chosen { source: rows, rows: nodes }, code.shape.of_entries());
    let projected = Projected::of(&rows, code.centre, code.projection, job)?;
    let mut coder = Coder::new(&rows, code, &projected);
    let mut records = BytesMut::zeros(nodes.len().div_ceil(SLOTS) * shape.stride())?;
    for (record, part) in records.chunks_mut(shape.stride()).zip(Job::ranges(nodes.len(), SLOTS)) {
        coder.write(None, &part.map(|at| at as u32).collect::<Vec<_>>(), shape, record);
        shape.block_mut(record, 0).2.iter_mut().for_each(|node| *node = nodes[*node as usize]);
    }
    Ok(records.freeze())
}
