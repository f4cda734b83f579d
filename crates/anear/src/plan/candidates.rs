use crate::{Kind, Metric, Result};
use anear_vectors::Rows;
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Scan,
    Graph,
    Lists,
}
#[derive(Clone, Copy)]
pub(super) struct Needs<'a> {
    pub rows: &'a dyn Rows,
    pub metric: Metric,
    pub family: Family,
    pub is_delicate: bool,
    pub is_whitened: bool,
}
pub(super) struct Candidate {
    pub spec: String,
    pub bytes: usize,
}
pub(super) fn fastest_first(
    needs: &Needs,
    _room: usize,
    _recall: &dyn Fn(&str) -> Result<f64>,
) -> Result<Vec<Candidate>> {
    let stages = if needs.is_delicate {
        "f32"
    } else if needs.rows.is_sparse() {
        "f16"
    } else {
        "i8 > residual/i8"
    };
    let head = match (needs.family, needs.rows.kind()) {
        (Family::Scan, _) => "flat/",
        (Family::Graph, _) => "fused/",
        (_, Kind::Multi) => "late/",
        (_, Kind::Sparse) => "postings/",
        _ if needs.is_whitened => "ivf/residual/opq/pq(bits=4) > ",
        _ => "ivf/residual/pq(bits=4) > ",
    };
    Ok(vec![Candidate { spec: format!("{head}{stages}"), bytes: 0 }])
}
