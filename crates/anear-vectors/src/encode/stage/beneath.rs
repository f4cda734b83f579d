//! What a residual stage's codes add to.

use std::sync::Arc;

use anear_kernels::{floats, prefetch};

use super::clustered::{Clusters, Form};
use super::{DenseCodes, Labelled};
use crate::encode::Encoding;
use crate::store::Sections;
use crate::{Metric, Result, Rows};

/// What the codes add to.
#[derive(Clone)]
pub(super) enum Beneath {
    Nothing,
    Stage(Arc<DenseCodes>),
    /// Each run of rows has one.
    Centroids(Arc<Clusters>),
    /// Each row names its own.
    Labelled(Arc<Labelled>),
}

impl Beneath {
    pub fn load(
        encoding: &Encoding,
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        previous: Option<&DenseCodes>,
    ) -> Result<Self> {
        Ok(match previous {
            _ if !encoding.residual => Self::Nothing,
            Some(stage) => Self::Stage(Arc::new(stage.clone())),
            None if !sections.folder("labelled").is_empty() => {
                Self::Labelled(Labelled::load(&sections.folder("labelled"), count, dimension)?.into())
            }
            None => {
                let form = Form::of(metric, encoding);
                Self::Centroids(Arc::new(Clusters::load(
                    &sections.folder("clusters"),
                    (count, dimension, metric),
                    form,
                )?))
            }
        })
    }

    pub fn save_in(&self, sections: Sections) -> Sections {
        match self {
            Self::Centroids(clusters) => sections.with_folder("clusters", clusters.save()),
            Self::Labelled(labelled) => sections.with_folder("labelled", labelled.save()),
            _ => sections,
        }
    }

    pub fn prefetch(&self, row: usize) {
        match self {
            Self::Stage(stage) => stage.prefetch(row),
            Self::Labelled(labelled) => prefetch(labelled.centroid(labelled.label(row))),
            _ => {}
        }
    }

    pub fn add_decoded(&self, row: usize, sums: &mut [f32]) {
        match self {
            Self::Nothing => {}
            Self::Stage(stage) => stage.add_decoded(row, sums),
            Self::Centroids(clusters) => clusters.add_centroid(row, sums),
            Self::Labelled(labelled) => floats::add_scaled(sums, 1.0, labelled.centroid(labelled.label(row))),
        }
    }

    pub fn clusters(&self) -> Option<&Clusters> {
        if let Self::Centroids(clusters) = self { Some(clusters) } else { None }
    }

    /// Whether codes that add to this add to the new stage `previous` as well.
    pub fn is_kept_in(&self, previous: Option<&DenseCodes>) -> bool {
        match self {
            Self::Stage(old) => previous.is_some_and(|new| Arc::ptr_eq(old.encoder(), new.encoder())),
            _ => previous.is_none(),
        }
    }

    pub fn encoder_metric(&self, metric: Metric) -> Metric {
        match self {
            Self::Centroids(clusters) => clusters.encoder_metric(),
            Self::Labelled(_) if metric == Metric::Cosine => Metric::Ip,
            _ => metric,
        }
    }
}

/// What `beneath` leaves out of `rows`.
pub(super) struct Remainder<'a> {
    pub rows: &'a dyn Rows,
    pub beneath: &'a Beneath,
}

impl Rows for Remainder<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn dimension(&self) -> usize {
        self.rows.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let negate = |values: &mut [f32]| values.iter_mut().for_each(|value| *value = -*value);
        self.rows.read(row, out);
        negate(out);
        self.beneath.add_decoded(row, out);
        negate(out);
    }

    fn prefetch(&self, row: usize) {
        self.rows.prefetch(row);
    }
}
