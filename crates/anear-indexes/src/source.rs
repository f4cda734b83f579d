//! What a structure is built from, and how it encodes those rows.

use std::any::Any;
use std::sync::OnceLock;

use anear_vectors::disk::Arranged;
use anear_vectors::encode::{Basis, Carried, Encoded, Encoding};
use anear_vectors::{Chosen, Job, Metric, Result, Rows, Whitening};

use crate::{Cascade, Structure};

/// What a structure is built from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// At least one row, at full precision.
    pub rows: &'a dyn Rows,
    /// How they are compared.
    pub metric: Metric,
    /// How the first stage stores them.
    pub encoding: &'a Encoding,
    /// What is known of queries that are unlike the rows.
    pub whitening: Option<&'a Whitening>,
    /// A structure over the same rows, whose edges or clusters may be kept.
    pub previous: Option<Previous<'a>>,
    /// The cascade that the first of the rows were decoded from, if they were.
    pub merged: Option<Merged<'a>>,
    /// How the second stage stores them, if there is one.
    pub(crate) second: Option<&'a Encoding>,
    /// The rows in the structure's order, once a stage needed a copy of them so.
    pub(crate) arranged: &'a OnceLock<Arranged>,
}

/// A cascade whose rows go on into a new one, with their codes.
#[derive(Clone, Copy)]
pub struct Merged<'a> {
    /// The old cascade.
    pub cascade: &'a Cascade,
    /// What it calls each of the first so many new rows.
    pub rows: &'a [u32],
}

/// A structure that was built before.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub(crate) structure: &'a dyn Structure,
    /// The row at each of its places.
    pub order: &'a [u32],
}

impl<'a> Previous<'a> {
    /// The structure, if it is an `S`.
    pub fn structure<S: Structure>(&self) -> Option<&'a S> {
        (self.structure as &dyn Any).downcast_ref()
    }
}

impl Source<'_> {
    /// Encodes the rows, in `order` if one is given.
    pub fn encode(&self, order: Option<&[u32]>, job: &Job) -> Result<Encoded> {
        self.encode_on(Basis::default(), order, job)
    }

    /// Likewise for a structure that [has centroids](crate::StructureRecipe::has_centroids), which the `basis` tells of.
    pub fn encode_on(&self, basis: Basis, order: Option<&[u32]>, job: &Job) -> Result<Encoded> {
        self.encode_stage(0, self.encoding, order, basis, job)
    }

    /// Encodes the rows for the stage with this `number`.
    pub(crate) fn encode_stage(
        &self,
        number: usize,
        encoding: &Encoding,
        order: Option<&[u32]>,
        basis: Basis,
        job: &Job,
    ) -> Result<Encoded> {
        if let Some(order) =
            order.filter(|_| self.arranged.get().is_none() && Arranged::suits(self.rows, job))
        {
            _ = self.arranged.set(Arranged::new(self.rows, order, job)?);
        }
        let ordered = order.map(|rows| Chosen { source: self.rows, rows });
        let rows: &dyn Rows = match (&ordered, self.arranged.get()) {
            (Some(_), Some(arranged)) => arranged,
            (Some(ordered), None) => ordered,
            (None, _) => self.rows,
        };
        let old = self.merged.and_then(|merged| merged.cascade.stage_to_carry(number, job)).transpose()?;
        let mut places = self
            .merged
            .filter(|_| old.is_some())
            .map_or(Ok(Vec::new()), |merged| merged.places(rows.count()))?;
        if let Some(order) = order.filter(|_| old.is_some()) {
            places = order.iter().map(|&row| places[row as usize]).collect();
        }
        let carried = old.as_ref().map(|stage| Carried { stage, places: &places });
        Encoded::build_on(
            Basis { carried, whitening: self.whitening, ..basis },
            encoding,
            rows,
            self.metric,
            job,
        )
    }
}
