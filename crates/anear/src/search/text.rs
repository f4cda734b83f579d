//! Searching texts, by the counts of all rows that are not deleted.

use anear_vectors::sparse::Term;
use anear_vectors::text::Words;

use super::{Near, Search, cutoff, join};
use crate::Result;
use crate::filter::selection::Selection;
use crate::segment::{Deleted, Field, TextField};
use crate::space::Space;

impl Search<'_> {
    /// The best `k` of all segments for each of the `served` queries.
    pub(super) fn nearest_texts(&self, words: &Words, served: &[u32], k: usize) -> Result<Vec<Vec<Near>>> {
        let Space::Text(bm25, _) = &self.snapshot.space else { return Ok(Vec::new()) };
        let fields = self.snapshot.segments.iter().filter_map(|live| match &live.segment.field {
            Field::Text(field) => Some((field, live.deleted.as_deref())),
            Field::Vectors(_) => None,
        });
        let (fields, rows, queries): (Vec<(&TextField, Option<&Deleted>)>, _, _) =
            (fields.collect(), self.snapshot.len(), words.vectors()?);
        let total = fields.iter().map(|(field, deleted)| {
            field.words - deleted.map_or(0.0, |deleted| deleted.words(field.lists.lengths()))
        });
        let mean_length = (total.sum::<f64>() / rows as f64) as f32;
        let holders = |term: Term| {
            let in_field = |(field, deleted): &(&TextField, Option<&Deleted>)| {
                let (number, rows) =
                    field.vocabulary.number(term).map(|number| (number, field.lists.rows_with(number)))?;
                Some(rows.len() - deleted.map_or(0, |deleted| deleted.among_holders(number, rows)))
            };
            fields.iter().filter_map(in_field).sum::<usize>()
        };
        self.job.map(
            served.iter(),
            || (),
            |(), &query| {
                let mut terms: Vec<Term> = queries.entries(query as usize).map(|(term, _)| term).collect();
                terms.sort_unstable();
                let counted = terms
                    .chunk_by(Term::eq)
                    .map(|same| (same, holders(same[0])))
                    .filter(|(_, holders)| *holders > 0);
                let weighted: Vec<_> = counted
                    .map(|(same, holders)| (same[0], same.len() as f64 * bm25.weight(rows, holders)))
                    .collect();
                let mut near = Vec::new();
                for (number, ((field, _), selection)) in fields.iter().zip(&self.selections).enumerate() {
                    if !matches!(selection, Selection::Nothing) {
                        let terms = weighted
                            .iter()
                            .filter_map(|&(term, weight)| Some((field.vocabulary.number(term)?, weight)));
                        let hits =
                            field.lists.search(terms, mean_length, (k, cutoff(&near, k)), selection.among());
                        join(&mut near, number, hits, k);
                    }
                }
                Ok(near)
            },
        )
    }
}
