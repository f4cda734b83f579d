//! Rows cut into cells, so that finding a row's neighbours takes a bounded number of products.
//!
//! The cells' centroids are cut into cells in turn, so no step is quadratic.

use crate::learn::kmeans::{Clustering, KMeans, grouped};
use crate::scan::sketch::Sketch;
use crate::{Chosen, Hit, Job, Result, Rows, Top};
use anear_kernels::matrix::Matrix;
use anear_kernels::products::{Panel, TILE_ROWS, Tile, four_dots};

/// How many rows a cell usually has.
pub const CELL_ROWS: usize = 256;
/// Only duplicates make a cell this large. It is then cut up, which bounds the work within a cell.
const MOST_CELL_ROWS: usize = 6 * CELL_ROWS;
/// A row is compared with about this many centroids at most.
const ROUTING_BUDGET: usize = 2048;
/// Cells are ordered in groups of this many near ones.
const GROUP_CELLS: usize = 8;

/// Rows that are ready to be compared with, a cell at a time.
pub struct Cells {
    members: Vec<Vec<u32>>,
    panels: Vec<Panel>,
    /// The cells' centroids, and a way to find the near ones. Without it every cell is searched.
    router: Option<(Sketch, Box<Cells>)>,
}

/// How many of `count` rows to search together: enough to share the cells that they load, few enough
/// to keep every thread busy and to answer Ctrl-C.
pub fn block_rows(count: usize, dimension: usize) -> usize {
    (count / 64).min((1 << 20) / dimension).clamp(64, 2048)
}

/// Rows in groups, none of them empty.
pub struct Partition {
    /// Each in the order in which its rows were given.
    pub groups: Vec<Vec<u32>>,
    /// The points that the rows were assigned by. A group's mean would not do: one outlier can drag that
    /// so far that the group's own rows would not search it.
    centroids: Matrix,
}

/// The nearest of `centroids` to each of some `rows` of `sketch`, or among very many a near one.
pub fn nearest_centroids(centroids: &dyn Rows, sketch: &Sketch, rows: &[u32], job: &Job) -> Result<Vec<u32>> {
    let cells = Cells::over(&sketched(centroids)?, job)?;
    let start = || (Tile::default(), Vec::new());
    let labels =
        job.map(rows.chunks(block_rows(rows.len(), sketch.dimension())), start, |(tile, tops), rows| {
            tops.resize(rows.len(), Top::new(1));
            tops.iter_mut().for_each(|top| top.reset(1));
            cells.search((sketch, sketch), rows, ROUTING_BUDGET / 2, tops, tile);
            Ok(tops.iter_mut().map(|top| top.sorted().first().map_or(0, |hit| hit.row())).collect::<Vec<_>>())
        })?;
    Ok(labels.concat())
}

/// The centroids that `k_means` finds for `members`, and the members of each, of which there may be none.
pub fn cluster(sketch: &Sketch, members: &[u32], k_means: KMeans, job: &Job) -> Result<Clustering> {
    let assign = |centroids: &dyn Rows, rows: &[u32]| nearest_centroids(centroids, sketch, rows, job);
    let centroids = k_means.train(sketch, members, &assign, job)?;
    Ok(Clustering { groups: grouped(members, &assign(&*centroids, members)?, k_means.clusters), centroids })
}

/// Clusters `members`, of which there is at least one, into groups of about `size`.
pub fn partition(sketch: &Sketch, members: &[u32], size: usize, job: &Job) -> Result<Partition> {
    let clusters = members.len().div_ceil(size);
    let k_means = KMeans { clusters, rounds: 3, sample_per_cluster: 64, least_share: 0.3, spherical: false };
    let Clustering { centroids, groups } = cluster(sketch, members, k_means, job)?;
    let pieces = (0..)
        .zip(&groups)
        .flat_map(|(cell, group)| group.chunks(MOST_CELL_ROWS).map(move |piece| (cell, piece.to_vec())));
    let (cells, groups): (Vec<u32>, _) = pieces.unzip();
    Ok(Partition { groups, centroids: Chosen { source: &*centroids, rows: &cells }.to_matrix() })
}

fn sketched(centroids: &dyn Rows) -> Result<Sketch> {
    let mut sketch = Sketch::zeros(centroids.count(), centroids.dimension())?;
    centroids
        .block(0..centroids.count())
        .rows()
        .enumerate()
        .for_each(|(row, values)| sketch.set(row, values));
    Ok(sketch)
}

/// A panel whose costs are half the squared distance to each of `members`, less a term of the query alone.
pub fn panel_of(sketch: &Sketch, members: &[u32]) -> Panel {
    let mut panel = Panel::default();
    panel.fill(
        members.iter().map(|&row| (sketch.get(row as usize), sketch.squared_length(row as usize) / 2.0)),
    );
    panel
}

impl Cells {
    /// Cells over all rows of `sketch`.
    fn over(sketch: &Sketch, job: &Job) -> Result<Self> {
        let all: Vec<u32> = (0..sketch.count() as u32).collect();
        if all.len() > ROUTING_BUDGET {
            return Self::new(partition(sketch, &all, CELL_ROWS / 4, job)?, sketch, job);
        }
        let members: Vec<Vec<u32>> = all.chunks(CELL_ROWS).map(<[u32]>::to_vec).collect();
        Ok(Self {
            panels: members.iter().map(|members| panel_of(sketch, members)).collect(),
            members,
            router: None,
        })
    }

    /// Cells whose members are `compared` by a sketch that may be shorter than the one that was partitioned.
    pub fn new(partition_of_rows: Partition, compared: &Sketch, job: &Job) -> Result<Self> {
        let Partition { mut groups, centroids } = partition_of_rows;
        let numbers: Vec<u32> = (0..groups.len() as u32).collect();
        let order = partition(&sketched(&centroids)?, &numbers, GROUP_CELLS, job)?.groups.concat();
        let members: Vec<_> = order.iter().map(|&cell| std::mem::take(&mut groups[cell as usize])).collect();
        let centroids = sketched(&Chosen { source: &centroids, rows: &order }.to_matrix())?;
        let router = Box::new(Self::over(&centroids, job)?);
        let panels = job.map(members.iter(), || (), |(), members| Ok(panel_of(compared, members)))?;
        Ok(Self { members, panels, router: Some((centroids, router)) })
    }

    /// Every row, near ones together.
    pub fn members(&self) -> Vec<u32> {
        self.members.concat()
    }

    /// The most central row of each of at most `most` cells, spread over all.
    pub fn representatives(&self, sketch: &Sketch, most: usize) -> Vec<u32> {
        let Some((centroids, _)) = &self.router else { return Vec::new() };
        let count = most.min(self.members.len());
        let central = |cell: usize| {
            let cost = |row: usize| {
                sketch.squared_length(row) - 2.0 * four_dots(&centroids.get(cell), [&sketch.get(row); 4])[0]
            };
            self.members[cell].iter().map(|&row| Hit::new(row, cost(row as usize))).min().map(Hit::row)
        };
        (0..count).map(|at| at * self.members.len() / count).filter_map(central).collect()
    }

    /// Compares each of `rows` with about `budget` members, and offers them to its top. The rows are
    /// given both as cells are `found` and as members are compared.
    pub fn search(
        &self,
        (found, queries): (&Sketch, &Sketch),
        rows: &[u32],
        budget: usize,
        tops: &mut [Top],
        tile: &mut Tile,
    ) {
        for mut visits in self.route(found, rows, budget, tile) {
            visits.sort_unstable();
            for visits in visits.chunk_by(|a, b| a >> 32 == b >> 32) {
                let cell = (visits[0] >> 32) as usize;
                for (at, group) in visits.chunks(TILE_ROWS).enumerate() {
                    for &later in visits.iter().skip((at + 1) * TILE_ROWS).take(TILE_ROWS) {
                        queries.prefetch(rows[later as u32 as usize] as usize);
                    }
                    let slots: [usize; TILE_ROWS] =
                        std::array::from_fn(|at| group[at.min(group.len() - 1)] as u32 as usize);
                    let limits = slots.map(|slot| tops[slot].cutoff());
                    self.panels[cell].costs(
                        &slots.map(|slot| queries.get(rows[slot] as usize)),
                        limits,
                        tile,
                    );
                    for (at, &slot) in slots[..group.len()].iter().enumerate() {
                        let (top, members) = (&mut tops[slot], &self.members[cell]);
                        tile.for_each_within(at, |column, cost| top.offer(members[column], cost));
                    }
                }
            }
        }
    }

    /// The visits to make, each a cell in the high half and a slot of `rows` in the low. They come in
    /// rounds, the nearest cells first, so that the cutoffs are tight before most of the work.
    fn route(&self, queries: &Sketch, rows: &[u32], budget: usize, tile: &mut Tile) -> [Vec<u64>; 3] {
        let mut rounds: [Vec<u64>; 3] = Default::default();
        let Some((_, router)) = &self.router else {
            rounds[0] = (0..self.panels.len() as u64)
                .flat_map(|cell| (0..rows.len() as u64).map(move |slot| cell << 32 | slot))
                .collect();
            return rounds;
        };
        let cell_rows =
            self.members.iter().take(4096).map(Vec::len).sum::<usize>() / self.members.len().min(4096);
        let mut nearest = vec![Top::new(budget.div_ceil(cell_rows)); rows.len()];
        router.search((queries, queries), rows, ROUTING_BUDGET, &mut nearest, tile);
        for (slot, nearest) in (0..).zip(&mut nearest) {
            let mut compared = 0;
            for hit in nearest.sorted() {
                let round = usize::from(compared > 0) + usize::from(compared > budget / 8);
                rounds[round].push(u64::from(hit.row()) << 32 | slot);
                compared += self.members[hit.row() as usize].len();
                if compared >= budget {
                    break;
                }
            }
        }
        rounds
    }
}
