//! Each row's nearest neighbours. The data decides how many dimensions and how many cells that takes.

use anear_kernels::products::{PADDING, Tile};
use anear_vectors::learn::cells::{self, Cells, Partition};
use anear_vectors::learn::pca::Pca;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Hit, Job, Result, Rows, Top};
use rand::seq::IndexedRandom;

use crate::graph::prune::Distances;

/// Rows of more dimensions are compared along the axes that hold this share of the spread within cells.
const ALWAYS_WHOLE: usize = 128;
const KEPT_ENERGY: f32 = 0.78;
/// How many others a row may be compared with. It gets the fewest that find nearly all that the most do.
const BUDGETS: [usize; 6] = [4096, 6144, 8192, 12_288, 16_384, 24_576];
const NEARLY_ALL: f64 = 0.975;
const TRIAL_ROWS: usize = 256;
const TRIAL_NEIGHBOURS: usize = 16;

pub(super) struct Finder<'a> {
    whole: &'a Sketch,
    short: Option<Sketch>,
    cells: Cells,
    budget: usize,
}

#[derive(Default)]
pub(super) struct Scratch {
    tile: Tile,
    tops: Vec<Top>,
    near: Vec<Hit>,
    others: Vec<u32>,
    distances: Vec<f32>,
}

impl<'a> Finder<'a> {
    pub fn new(whole: &'a Sketch, partition: Partition, job: &Job) -> Result<Self> {
        let short = shortened(whole, &partition.groups, job)?;
        let cells = Cells::new(partition, short.as_ref().unwrap_or(whole), job)?;
        let mut finder = Self { whole, short, cells, budget: 0 };
        finder.budget = finder.choose_budget(job)?;
        Ok(finder)
    }

    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// How many of `count` rows to give [`for_each`](Self::for_each) at a time.
    pub fn block_rows(&self, count: usize) -> usize {
        cells::block_rows(count, self.compared().dimension())
    }

    /// Calls `found` with the position of each of `nodes` and its `count` nearest others, nearest first.
    pub fn for_each(
        &self,
        nodes: &[u32],
        count: usize,
        scratch: &mut Scratch,
        mut found: impl FnMut(usize, &[Hit]),
    ) {
        let Scratch { tile, tops, near, others, distances } = scratch;
        // The row finds itself too, and short sketches rank only roughly.
        let keep = 1 + if self.short.is_some() { count * 3 / 2 } else { count };
        tops.resize(nodes.len(), Top::new(1));
        tops.iter_mut().for_each(|top| top.reset(keep));
        self.cells.search((self.whole, self.compared()), nodes, self.budget, tops, tile);
        for (at, (&node, top)) in nodes.iter().zip(tops).enumerate() {
            others.clear();
            others.extend(top.unsorted().iter().map(|hit| hit.row()).filter(|&other| other != node));
            distances.resize(others.len(), 0.0);
            { self.whole }.measure(node, others, distances);
            near.clear();
            near.extend(others.iter().zip(&*distances).map(|(&other, &distance)| Hit::new(other, distance)));
            near.sort_unstable();
            found(at, &near[..count.min(near.len())]);
        }
    }

    fn compared(&self) -> &Sketch {
        self.short.as_ref().unwrap_or(self.whole)
    }

    fn choose_budget(&self, job: &Job) -> Result<usize> {
        let rows = self.whole.sample(TRIAL_ROWS, &mut job.random("budget"));
        let found = job.map(BUDGETS.into_iter(), Tile::default, |tile, budget| {
            let mut tops = vec![Top::new(TRIAL_NEIGHBOURS); rows.len()];
            self.cells.search((self.whole, self.compared()), &rows, budget, &mut tops, tile);
            Ok(tops.iter_mut().map(|top| top.sorted().to_vec()).collect::<Vec<_>>())
        })?;
        let most = &found[BUDGETS.len() - 1];
        let shared = |lists: &[Vec<Hit>]| {
            lists
                .iter()
                .zip(most)
                .map(|(list, most)| list.iter().filter(|hit| most.contains(hit)).count())
                .sum::<usize>() as f64
        };
        Ok(BUDGETS[found.iter().take_while(|lists| shared(lists) < NEARLY_ALL * shared(most)).count()])
    }
}

/// `whole` along its leading axes, unless that saves too little.
fn shortened(whole: &Sketch, groups: &[Vec<u32>], job: &Job) -> Result<Option<Sketch>> {
    if whole.dimension() <= ALWAYS_WHOLE + PADDING || whole.count() <= BUDGETS[0] {
        return Ok(None);
    }
    let mut random = job.random("axes");
    let pair = || {
        let group = groups.choose(&mut random)?;
        group.choose(&mut random).copied().zip(group.choose(&mut random).copied())
    };
    let pca = Pca::of_differences(whole, pair, 0, job)?;
    let kept = pca.axes_holding(KEPT_ENERGY).next_multiple_of(PADDING).max(ALWAYS_WHOLE);
    (5 * kept <= 4 * whole.dimension()).then(|| whole.mapped(&pca.rotated(kept, job), job)).transpose()
}
