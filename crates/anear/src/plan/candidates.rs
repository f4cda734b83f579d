//! The specs that `auto` may take for some rows, from the fastest to the smallest.

use anear_indexes::{FusedSizes, usual_lists};
use anear_vectors::Rows;
use anear_vectors::encode::Encoding;

use crate::{Kind, Result};

const SMALL_GRAPH: &str = "hnsw(edges=products,links=packed,order=bisect)";
/// A row's share of that graph, and of an order with its inverse.
const GRAPH_BYTES: usize = 56;
const ORDER_BYTES: usize = 8;
/// From this dimension up, a walk by signs is faster than one by bytes.
const SIGNS_DIMENSION: usize = 256;
/// Codes must allow this recall to be the last stage of a search for 95%.
const ENOUGH_RECALL: f64 = 0.958;
/// Centroids take at most this part of the memory, and so does a rotation.
const CENTROIDS_PART: usize = 24;
const LEAST_LISTS: usize = 32;
const MOST_ROTATED: usize = 1024;
const SIZE_SAMPLE: usize = 256;
/// The smallest values of sparse rows, with the bits that an entry then takes.
const COARSEST_VALUES: (&str, u32) = ("packed(4)", 14);
/// What a sparse stage on disk keeps of a row in memory.
const SPARSE_DISK_BYTES: usize = 32;
/// Codes that only choose what to read from the disk have at most a byte for this many values. They take at most this share of the
/// memory, which leaves room for later rows.
const STEERING_VALUES: usize = 4;
const STEERING_SHARE: f64 = 0.8;
/// At this recall of their own, a search reads about twice as many rows as it returns.
const SIGNS_RECALL: f64 = 0.8;
/// A stage on disk takes a byte of memory for about this many values.
const CACHED_VALUES: f64 = 50.0;

/// How candidates are found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Approach {
    Scan,
    Graph,
    /// By `ivf`, `postings` or `late`.
    Lists,
}

/// What is known of the rows.
#[derive(Clone, Copy)]
pub(super) struct Needs<'a> {
    pub rows: &'a dyn Rows,
    pub approach: Approach,
    /// Near rows differ too finely for the usual encoders.
    pub is_delicate: bool,
    /// The encoder that keeps them exactly, if they came quantised.
    pub exact: Option<&'static str>,
    /// The queries are unlike the rows.
    pub is_skewed: bool,
    /// The rows will be encoded again, so the last stage must lose next to nothing.
    pub is_provisional: bool,
    /// The bytes that the index may take.
    pub room: usize,
}

/// A spec or a part of one, and about the bytes that it takes for each row.
type Part = (String, usize);

/// Gives the recall that a last stage allows.
pub(super) type RecallOf<'a> = &'a dyn Fn(&str) -> Result<f64>;

impl Needs<'_> {
    /// The specs that are likely to fit, and then the smallest that there is.
    pub fn specs(&self, recall_of: RecallOf) -> Result<Vec<String>> {
        let on_disk = self.on_disk("flat/pq(8,bits=4)");
        let (parts, smallest) = match self.rows.kind() {
            Kind::Dense => {
                (self.dense(recall_of)?, if self.are_bits() { "flat/binary".into() } else { on_disk })
            }
            Kind::Multi => (self.multi(recall_of)?, on_disk),
            _ => (self.sparse(recall_of)?, "flat/packed(4)".into()),
        };
        let is_precise = |spec: &str| {
            ["f32", "f16", "residual/i8"].into_iter().chain(self.exact).any(|last| spec.ends_with(last))
        };
        let fitting =
            parts.into_iter().filter(|part| self.fits(part)).map(|(spec, _)| spec).chain([smallest]);
        Ok(fitting
            .map(|spec| if self.is_provisional && !is_precise(&spec) { self.on_disk(&spec) } else { spec })
            .collect())
    }

    /// The spec to take if there were no bound.
    pub fn fastest(&self) -> Result<String> {
        Ok(Self { room: usize::MAX, ..*self }.specs(&|_| Ok(0.0))?.swap_remove(0))
    }

    fn fits(&self, (_, bytes): &Part) -> bool {
        *bytes <= self.per_row()
    }

    /// `spec`, rescored by a precise stage on disk.
    fn on_disk(&self, spec: &str) -> String {
        format!("{spec} > disk/{}", self.exact.unwrap_or(if self.is_delicate { "f32" } else { "f16" }))
    }

    /// Whether a `stage` is worth a trial, since none of the `earlier` specs fits, and allows a `recall`.
    fn allows(&self, stage: &str, recall: f64, earlier: &[Part], recall_of: RecallOf) -> Result<bool> {
        Ok(!earlier.iter().any(|part| self.fits(part)) && recall_of(stage)? >= recall)
    }

    fn per_row(&self) -> usize {
        self.room / self.rows.count()
    }

    fn are_bits(&self) -> bool {
        self.exact == Some("binary")
    }

    /// The stages that lose little or nothing, the finest first.
    fn fine_stages(&self) -> Result<Vec<Part>> {
        let rounded = &["f32", "i8 > residual/i8", "i8"][usize::from(!self.is_delicate)..];
        self.exact
            .as_ref()
            .map_or(rounded, std::slice::from_ref)
            .iter()
            .map(|stages| self.sized(stages))
            .collect()
    }

    /// Dense `stages` with the size of their codes.
    fn sized(&self, stages: &str) -> Result<Part> {
        let bytes =
            stages.split('>').map(|stage| stage.parse::<Encoding>()?.code_bytes(self.rows.dimension()));
        Ok((stages.into(), bytes.sum::<Result<usize>>()?))
    }

    fn dense(&self, recall_of: RecallOf) -> Result<Vec<Part>> {
        let (size, fine, coarse) =
            (self.rows.dimension(), self.fine_stages()?, self.coarse_stages(recall_of)?);
        let (mut all, both) = (Vec::new(), [&fine[..], &coarse].concat());
        let mut add = |(head, own): &Part, stages: &[Part]| {
            all.extend(stages.iter().map(|(stages, bytes)| (format!("{head}{stages}"), own + bytes)))
        };
        let before = |(head, own): &Part, (stage, bytes): Part| (format!("{head}{stage} > "), own + bytes);
        if self.approach == Approach::Graph {
            let graph = (format!("{SMALL_GRAPH}/"), GRAPH_BYTES + ORDER_BYTES);
            if !self.are_bits() {
                for (at, stages) in fine.chunks(1).enumerate() {
                    self.fused(stages[0].1, at + 1 == fine.len()).iter().for_each(|head| add(head, stages));
                }
            }
            if size >= SIGNS_DIMENSION && !self.are_bits() {
                add(&before(&graph, self.sized("rabitq(1)")?), &both);
            }
            add(&graph, if size >= SIGNS_DIMENSION { &both } else { &fine });
        }
        let lists = self.lists();
        if lists.1 > 0 && !self.are_bits() {
            let halves = |runs: usize| (format!("pq({runs},bits=4)"), runs.div_ceil(8) * 4);
            let skewed = ("residual/opq/pq(bits=4)".into(), size / 4 + 4);
            add(
                &before(
                    &lists,
                    if self.is_skewed && size <= MOST_ROTATED { skewed } else { halves(size.div_ceil(3)) },
                ),
                &fine,
            );
            add(&before(&lists, halves(size.div_ceil(4))), &coarse);
        }
        add(&lists, &both);

        if self.are_bits() {
            return Ok(all);
        }

        let room = self.per_row().saturating_sub(lists.1);
        let (signs, bytes) = self.sized("rabitq(2)")?;
        let untrained = (self.on_disk(&format!("{}{signs}", lists.0)), lists.1 + bytes + bytes / 4);
        let rotation = 4 * size * size * if self.is_skewed { 2 } else { 1 };
        let (head, room) = if size <= MOST_ROTATED && rotation <= self.room / CENTROIDS_PART {
            (format!("{}opq/", lists.0), room.saturating_sub(rotation.div_ceil(self.rows.count())))
        } else {
            (lists.0, room)
        };
        if let Some((stage, _)) = products(size, room).first()
            && self.allows(stage, ENOUGH_RECALL, &all, recall_of)?
        {
            all.push((format!("{head}{stage}"), 0));
        }
        // Where they steer as well as products do, these scan faster and need no training.
        if self.fits(&untrained) && !self.is_skewed && self.allows(&signs, SIGNS_RECALL, &all, recall_of)? {
            all.push(untrained);
        }
        all.extend(self.steering(room, 1.0).map(|stage| (self.on_disk(&format!("{head}{stage}")), 0)));
        Ok(all)
    }

    /// Codes that choose what to read from the disk, with so much `room` for each of a row's `tokens`.
    fn steering(&self, room: usize, tokens: f64) -> impl Iterator<Item = String> {
        let (size, count) = (self.rows.dimension(), self.rows.count() as f64 * tokens);
        let [books, cache] = [(4 * 256 * size) as f64 / count, size as f64 / CACHED_VALUES];
        let are_halves = books > (1.0 - STEERING_SHARE) * room as f64;
        let bytes = (STEERING_SHARE * (room as f64 - cache - if are_halves { 0.0 } else { books })) as usize;
        products(size, bytes.min(size.div_ceil(STEERING_VALUES).max(8)))
            .into_iter()
            .map(move |(stage, bytes)| if are_halves { format!("pq({},bits=4)", 2 * bytes) } else { stage })
    }

    /// The smaller stages that still allow the usual recall. Finding that out takes time, so none is tried with room to spare.
    fn coarse_stages(&self, recall_of: RecallOf) -> Result<Vec<Part>> {
        let (mut coarse, is_tight) =
            (Vec::new(), self.per_row() < 2 * (self.rows.dimension() + GRAPH_BYTES) && !self.are_bits());
        for bits in (3..=7).rev().filter(|_| is_tight) {
            let stage = self.sized(&format!("rabitq({bits})"))?;
            if stage.1 > self.per_row() {
                continue;
            }
            if recall_of(&stage.0)? < ENOUGH_RECALL {
                break;
            }
            coarse.push(stage);
        }
        Ok(coarse)
    }

    /// The fused graph that fits beside stages of so many `bytes`. If it `may_shrink`, its edges' codes may be narrowed
    /// and their ids packed.
    fn fused(&self, bytes: usize, may_shrink: bool) -> Option<Part> {
        let (sizes, room) = (FusedSizes(self.rows.dimension()), self.per_row().checked_sub(bytes)?);
        let fits = |width: usize, is_packed| sizes.row_bytes(width, is_packed) <= room;
        if fits(sizes.usual_widths().1, false) {
            return Some(("fused/".into(), 0));
        }
        let fitting =
            sizes.narrow_widths().find(|&width| fits(width, false)).map(|width| format!("fused({width})/"));
        let narrowest = sizes.narrow_widths().last().filter(|&width| fits(width, true));
        let packed = narrowest.map(|width| format!("fused({width},links=packed,order=bisect)/"));
        fitting.or(packed).filter(|_| may_shrink).map(|head| (head, 0))
    }

    /// `ivf` with as many lists as the memory is worth, or `flat`; and what that takes for each row.
    fn lists(&self) -> Part {
        let (count, centroid) =
            (self.rows.count(), self.rows.dimension() * if self.is_skewed { 6 } else { 2 });
        let (usual, affordable) = (usual_lists(count), self.room / CENTROIDS_PART / centroid);
        let bytes = ORDER_BYTES + (usual.min(affordable) * centroid).div_ceil(count);
        match self.approach {
            Approach::Scan => ("flat/".into(), 0),
            _ if affordable < LEAST_LISTS.min(usual) || self.per_row() < 3 * bytes => ("flat/".into(), 0),
            _ if affordable < usual => (format!("ivf({affordable})/"), bytes),
            _ => ("ivf/".into(), bytes),
        }
    }

    fn sparse(&self, recall_of: RecallOf) -> Result<Vec<Part>> {
        let entries = self.usual_parts();
        let values = [("f32", 48), ("f16", 32), ("packed(8)", 18)];
        let heads = [("postings", 28), ("flat", 0)];
        let spec = |(head, own), (values, bits)| {
            (format!("{head}/{values}"), (entries * f64::from(own + bits) / 8.0) as usize)
        };
        let mut all = Vec::new();
        for head in heads.into_iter().skip(usize::from(self.approach == Approach::Scan)) {
            all.extend(
                values.into_iter().skip(usize::from(!self.is_delicate)).map(|values| spec(head, values)),
            );
            let coarsest = spec(head, COARSEST_VALUES);
            let suffices = self.allows(COARSEST_VALUES.0, ENOUGH_RECALL, &all, recall_of)?;
            all.push(if suffices {
                coarsest
            } else {
                (self.on_disk(&coarsest.0), coarsest.1 + SPARSE_DISK_BYTES)
            });
        }
        Ok(all)
    }

    fn multi(&self, recall_of: RecallOf) -> Result<Vec<Part>> {
        let tokens = self.usual_parts().max(1e-3);
        let (head, coarse, own) =
            if self.approach == Approach::Scan { ("flat/", "", 0) } else { ("late/", "residual/", 10) };
        let (size, room) =
            (self.rows.dimension(), ((self.per_row() as f64 / tokens) as usize).saturating_sub(own));
        let whole =
            |(stages, bytes): Part| (format!("{head}{stages}"), ((own + bytes) as f64 * tokens) as usize);
        let mut all: Vec<Part> = self.fine_stages()?.into_iter().map(whole).collect();
        if let Some((stage, _)) = products(size, room).first()
            && self.allows(stage, ENOUGH_RECALL, &all, recall_of)?
        {
            all.push((format!("{head}{coarse}{stage}"), 0));
        }
        all.extend(
            self.steering(room, tokens).map(|stage| (self.on_disk(&format!("{head}{coarse}{stage}")), 0)),
        );
        Ok(all)
    }

    /// How many entries or tokens a row has on average.
    fn usual_parts(&self) -> f64 {
        let sample = (0..self.rows.count()).step_by(self.rows.count() / SIZE_SAMPLE + 1);
        sample.clone().map(|row| self.rows.row(row).view().parts()).sum::<usize>() as f64
            / sample.len() as f64
    }
}

/// Product codes of rows of this `size` in at most so many `bytes`, each a tenth smaller than the last.
fn products(size: usize, bytes: usize) -> Vec<Part> {
    let smaller = |runs: &usize| Some(runs * 9 / 10 / 4 * 4);
    let runs = std::iter::successors(Some(bytes.min(size) / 4 * 4), smaller).take_while(|&runs| runs > 4);
    runs.map(|runs| (format!("pq({runs})"), runs)).collect()
}
