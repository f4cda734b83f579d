//! Finding the rows that a sketch cannot tell apart. See [`Twins`](crate::graph::twins::Twins).

use anear_kernels::products::{TILE_ROWS, Tile};
use anear_vectors::learn::cells::{CELL_ROWS, Partition, panel_of, partition};
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Job, Result, Rows};

/// A crowd that filled many cells leaves a row in each, so the cells are made again if it took this share.
const REPEAT_SHARE: f32 = 0.02;
const MOST_ROUNDS: usize = 4;

/// Cells of the rows that stay, and a `(node, twin)` pair for each other row.
pub(super) fn into_cells(sketch: &Sketch, job: &Job) -> Result<(Partition, Vec<(u32, u32)>)> {
    let mut leaders: Vec<u32> = (0..sketch.count() as u32).collect();
    let mut round = 0;
    let cells = loop {
        let members: Vec<u32> =
            (0..).zip(&leaders).filter(|(row, leader)| row == *leader).map(|(row, _)| row).collect();
        let mut cells = partition(sketch, &members, CELL_ROWS, job)?;
        // Later rounds join only much nearer rows, so that chains of twins stay short.
        let share = if round == 0 { 1.0 } else { 0.1 };
        let take = |tile: &mut Tile, group| Ok(take_twins(sketch, group, share, tile));
        let pairs = job.map(cells.groups.iter_mut(), Tile::default, take)?.concat();
        pairs.iter().for_each(|&(leader, twin)| leaders[twin as usize] = leader);
        round += 1;
        if round == MOST_ROUNDS || pairs.len() as f32 <= REPEAT_SHARE * members.len() as f32 {
            break cells;
        }
    };
    Ok((cells, twins_of(&mut leaders)))
}

/// Follows each row's chain of `leaders` to the node at its head, and returns a `(node, twin)` pair for each row that is no node.
pub(super) fn twins_of(leaders: &mut [u32]) -> Vec<(u32, u32)> {
    // A leader is always an earlier row, so one pass finds the node at the head of every chain.
    (0..leaders.len()).for_each(|row| leaders[row] = leaders[leaders[row] as usize]);
    leaders.iter().copied().zip(0..).filter(|(leader, row)| leader != row).collect()
}

/// Removes from `group` each row that lies within a `share` of rounding error of an earlier one that stays.
fn take_twins(sketch: &Sketch, group: &mut Vec<u32>, share: f32, tile: &mut Tile) -> Vec<(u32, u32)> {
    let (panel, mut pairs, mut stays) = (panel_of(sketch, group), Vec::new(), vec![true; group.len()]);
    for part in Job::ranges(group.len(), TILE_ROWS) {
        let rows: [usize; TILE_ROWS] =
            std::array::from_fn(|at| group[(part.start + at).min(part.end - 1)] as usize);
        let limits = rows.map(|row| {
            // Rounding two near rows apart adds step² / 6 per dimension to their squared distance.
            let blur = sketch.get(row).step.powi(2) * sketch.dimension() as f32 / 3.0;
            let own = sketch.squared_length(row);
            (share * blur.min(1e-2 * own).max(1e-4 * own) - own) / 2.0
        });
        panel.costs(&rows.map(|row| sketch.get(row)), limits, tile);
        for (at, leader) in part.enumerate() {
            if stays[leader] {
                tile.for_each_within(at, |twin, _| {
                    if twin > leader && std::mem::take(&mut stays[twin]) {
                        pairs.push((group[leader], group[twin]));
                    }
                });
            }
        }
    }
    let mut stays = stays.into_iter();
    group.retain(|_| stays.next() == Some(true));
    pairs
}
