//! What an evaluation found.

use std::fmt;

use serde::Serialize;

/// Below this, the truth that an index gives itself is worth a word.
const TRUE_ENOUGH: f64 = 0.995;

/// How one index fared at one effort.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// Its name.
    pub index: String,
    /// See [`SearchOptions::effort`](crate::SearchOptions::effort).
    pub effort: f64,
    /// The share of the true `k` nearest rows that were found.
    pub recall: f64,
    /// The speed.
    pub queries_per_second: f64,
    /// The time that half of the queries stayed within.
    pub p50_ms: f64,
    /// Likewise for 99%.
    pub p99_ms: f64,
    /// How many codes of rows a query scored, however short they were. Postings are not counted.
    pub distances: f64,
    /// How many pages of what stays on disk it needed, whether or not a cache had them. Those of an exact search are not counted.
    pub reads: f64,
    /// How often it waited for some of them.
    pub rounds: f64,
    /// The share of those rows among the structure's candidates, and then among what each later stage left.
    pub stage_recalls: Vec<f64>,
    /// With qrels, the mean reciprocal rank of the first relevant hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mrr: Option<f64>,
    /// With qrels, the mean nDCG at `k`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ndcg: Option<f64>,
}

/// What [`Index::evaluate`](crate::Index::evaluate) found. It prints as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many neighbours were sought.
    pub k: usize,
    /// For how many queries.
    pub queries: usize,
    /// If the truth came from an index's stored codes, the recall@10 that those allow.
    pub truth_recall: f64,
    /// At least one: for each index in turn, each effort.
    pub measurements: Vec<Measurement>,
}

impl Report {
    /// The first index's default search, or the one nearest to that.
    pub fn default_search(&self) -> &Measurement {
        let (first, distance) = (&self.measurements[0], |each: &Measurement| each.effort.ln().abs());
        self.indexes()
            .take(1)
            .flatten()
            .fold(first, |nearest, each| if distance(each) < distance(nearest) { each } else { nearest })
    }

    /// What a reader of the recalls should know, if anything.
    pub fn caveat(&self) -> Option<String> {
        let recall = Some(self.truth_recall).filter(|&recall| recall < TRUE_ENOUGH)?;
        Some(format!(
            "recall is against the stored codes, which allow {recall:.3} of the true ten; give the truth to count that loss"
        ))
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = &[Measurement]> {
        self.measurements.chunk_by(|a, b| a.index == b.index)
    }
}

/// A name as it can be shown in a terminal or in XML.
pub(super) fn shown(name: &str) -> String {
    name.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for measurements in self.indexes() {
            let (recall, relevance) =
                (format!("recall@{}", self.k), measurements[0].mrr.map_or("", |_| "    MRR   nDCG"));
            let disk = Some("    reads  rounds").filter(|_| measurements.iter().any(|each| each.reads > 0.0));
            writeln!(formatter, "{}", shown(&measurements[0].index))?;
            writeln!(
                formatter,
                " effort {recall:>11}  queries/s   p50 ms   p99 ms  distances{}{relevance}  recall by stage",
                disk.unwrap_or_default()
            )?;
            for Measurement {
                effort,
                recall,
                queries_per_second,
                p50_ms,
                p99_ms,
                distances,
                reads,
                rounds,
                stage_recalls,
                mrr,
                ndcg,
                ..
            } in measurements
            {
                write!(
                    formatter,
                    "{effort:>7} {recall:>11.4} {queries_per_second:>10.0} {p50_ms:>8.3} {p99_ms:>8.3} {distances:>10.0}"
                )?;
                disk.iter().try_for_each(|_| write!(formatter, " {reads:>8.1} {rounds:>7.1}"))?;
                mrr.iter().chain(ndcg).try_for_each(|measure| write!(formatter, " {measure:>6.4}"))?;
                writeln!(
                    formatter,
                    "  {}",
                    stage_recalls.iter().map(|recall| format!("{recall:.4}")).collect::<Vec<_>>().join(" > ")
                )?;
            }
        }
        self.caveat().iter().try_for_each(|caveat| writeln!(formatter, "{caveat}"))
    }
}
