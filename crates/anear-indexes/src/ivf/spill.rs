//! `spill=1`: each row also has a copy in a second list, as in SOAR.
//!
//! A row's own list fails the queries that lie along what its centroid leaves out. So the second is one whose centroid
//! leaves out another direction.

use std::sync::Arc;

use anear_kernels::floats;
use anear_vectors::encode::{Basis, Carried, Encoded, Shape};
use anear_vectors::learn::kmeans;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Among, Chosen, Hit, Job, Result, Rows, Runs};

use crate::route::routing;
use crate::{Cascade, Scope, Source};

/// A row chooses among this many of its nearest centroids.
const CHOICES: usize = 8;
/// How much more a remainder counts along the first one.
const ALONG: f32 = 1.5;
const ROWS_PER_TASK: usize = 1024;

pub(super) struct Spilled {
    /// The copies, list by list, under the first stage's encoder.
    pub stored: Encoded,
    pub lists: Runs,
    /// The place of each copy's row.
    homes: Bytes,
}

impl Spilled {
    /// For the rows that `own` holds in `lists`, in this `order`. `nearest` finds `centroids` by distance.
    pub fn build(
        (own, lists, order): (&Encoded, &Runs, &[u32]),
        (centroids, nearest): (&dyn Rows, &Cascade),
        source: &Source,
        job: &Job,
    ) -> Result<Self> {
        let (rows, centroids, settings) = (
            Chosen { source: source.rows, rows: order },
            centroids.block(0..centroids.count()),
            routing(nearest, CHOICES),
        );
        let centroid = |list: usize| &centroids.values[list * centroids.columns..][..centroids.columns];
        let choose = |[row, first, second]: &mut [Vec<f32>; 3], place: usize| {
            let home = lists.find(place);
            rows.read(place, row);
            floats::subtract(row, 1.0, centroid(home), first);
            let weight = ALONG / floats::dot(first, first).max(f32::MIN_POSITIVE);
            let near = nearest
                .search(anear_vectors::Vector::dense(row), &settings, Scope::default(), &job.alone())?
                .hits;
            let losses = near.iter().filter(|hit| hit.row() as usize != home).map(|hit| {
                floats::subtract(row, 1.0, centroid(hit.row() as usize), second);
                let along = floats::dot(first, second);
                Hit::new(hit.row(), floats::dot(second, second) + weight * along * along)
            });
            Ok(losses.min().map_or(home as u32, Hit::row))
        };
        let labels = job.step("spilling").map(
            Job::ranges(order.len(), ROWS_PER_TASK),
            || [(); 3].map(|()| rows.buffer()),
            |room, places| places.map(|place| choose(room, place)).collect::<Result<Vec<u32>>>(),
        )?;
        let mut groups =
            kmeans::grouped(&Vec::from_iter(0..order.len() as u32), &labels.concat(), lists.count());
        // No list may be empty, and a search ignores a copy in its row's own.
        groups
            .iter_mut()
            .zip(lists.iter())
            .filter(|(group, _)| group.is_empty())
            .for_each(|(group, own)| group.push(own.start as u32));

        let (homes, lists) = (groups.concat(), Runs::of_lengths(groups.iter().map(Vec::len), "copies")?);
        let ends: Vec<u32> = lists.iter().map(|run| run.end as u32).collect();
        let places: Vec<_> =
            homes.iter().map(|&place| Some(place).filter(|_| !own.encoding().residual)).collect();
        let basis = Basis {
            clusters: Some(&ends),
            carried: Some(Carried { stage: own, places: &places }),
            ..Basis::default()
        };
        let stored = Encoded::build_on(
            basis,
            own.encoding(),
            &Chosen { source: &rows, rows: &homes },
            source.metric,
            job,
        )?;
        Ok(Self { stored: stored.for_scans(job)?, lists, homes: Bytes::copy_of(&homes) })
    }

    pub fn load(sections: &Sections, own: &Encoded, own_lists: &Runs) -> Result<Self> {
        let homes = sections.records("homes", size_of::<u32>())?;
        let count = homes.len() / size_of::<u32>();
        let lists = Runs::load(sections, count)?;
        anear_vectors::ensure!(lists.count() == own_lists.count(), Format, "the copies do not fit the lists");
        Ok(Self {
            stored: Encoded::load(
                own.encoding(),
                &sections.folder("stage"),
                Shape { count, ..own.shape() },
                None,
            )?,
            lists,
            homes,
        })
    }

    pub fn save(&self) -> Sections {
        self.lists
            .save_in(Sections::default())
            .with("homes", self.homes.clone())
            .with_folder("stage", self.stored.save())
    }

    #[inline]
    pub fn home(&self, copy: u32) -> u32 {
        bytemuck::cast_slice(&self.homes)[copy as usize]
    }

    /// The copies of the rows that are `among` those.
    pub fn among(&self, among: &Arc<dyn Among>) -> Arc<dyn Among> {
        Arc::new(Copies(self.homes.clone(), among.clone()))
    }
}

struct Copies(Bytes, Arc<dyn Among>);

impl Among for Copies {
    fn count(&self) -> usize {
        self.1.count()
    }

    fn has(&self, copy: u32) -> bool {
        let (homes, among): (&[u32], _) = (bytemuck::cast_slice(&self.0), &self.1);
        homes.get(copy as usize).is_some_and(|&home| (home as usize) < homes.len() && among.has(home))
    }

    fn list(&self) -> Vec<u32> {
        (0..(self.0.len() / size_of::<u32>()) as u32).filter(|&copy| self.has(copy)).collect()
    }
}
