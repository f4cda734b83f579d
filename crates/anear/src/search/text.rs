//! Searching texts, by the counts of all rows that are not deleted.

use anear_vectors::Hit;
use anear_vectors::sparse::Term;
use anear_vectors::text::Words;

use super::Ranked;
use super::field::{FieldSearch, cutoff, join};
use crate::filter::selection::Selection;
use crate::schema::space::Space;
use crate::segment::{Deleted, Field, TextField};
use crate::{Result, SparseVectors, WordCounts};

/// One field's texts in all segments.
struct Texts<'a> {
    space: &'a Space,
    parts: Vec<(&'a TextField, Option<&'a Deleted>)>,
    rows: usize,
    words: f64,
    /// Those of the whole collection, if this index is only a part.
    whole: Option<&'a WordCounts>,
}

impl<'a> Texts<'a> {
    fn of(search: &'a FieldSearch) -> Self {
        let snapshot = search.search.snapshot;
        let parts = snapshot.segments.iter().filter_map(|live| match search.field.of(live) {
            Field::Text(field) => Some((field, live.deleted.as_deref())),
            Field::Vectors(_) => None,
        });
        let (parts, rows): (Vec<_>, _) = (parts.collect(), snapshot.len());
        let words = parts.iter().map(|(field, deleted)| {
            field.words
                - deleted.map_or(0.0, |deleted| deleted.words(search.field.number, field.lists.lengths()))
        });
        Self {
            space: &search.field.space,
            words: words.sum(),
            parts,
            rows,
            whole: search.search.options.word_counts,
        }
    }

    fn mean_length(&self) -> f32 {
        let (words, rows) = self.totals();
        (words / rows as f64) as f32
    }

    /// Words and rows. The whole is never taken for less than this part.
    fn totals(&self) -> (f64, usize) {
        self.whole
            .map_or((self.words, self.rows), |whole| (whole.words.max(self.words), whole.rows.max(self.rows)))
    }

    /// How many rows have `term`.
    fn holders(&self, field: usize, term: Term) -> usize {
        let in_part = |(part, deleted): &(&TextField, Option<&Deleted>)| {
            let (number, rows) =
                part.vocabulary.number(term).map(|number| (number, part.lists.rows_with(number)))?;
            Some(rows.len() - deleted.map_or(0, |deleted| deleted.among_holders((field, number), rows)))
        };
        let in_whole = match (self.whole, term) {
            (Some(whole), Term::Name(name)) => whole.holders.get(name).map(|&count| count.min(whole.rows)),
            _ => None,
        };
        in_whole.unwrap_or_else(|| self.parts.iter().filter_map(in_part).sum())
    }

    /// A query's terms that some row has, with their weights.
    fn weighted<'q>(&self, field: usize, queries: &SparseVectors<'q>, query: usize) -> Vec<(Term<'q>, f64)> {
        let Space::Text(bm25, _) = self.space else { return Vec::new() };
        let mut terms: Vec<Term> = queries.entries(query).map(|(term, _)| term).collect();
        terms.sort_unstable();
        let counted = terms
            .chunk_by(Term::eq)
            .map(|same| (same, self.holders(field, same[0])))
            .filter(|(_, holders)| *holders > 0);
        counted
            .map(|(same, holders)| (same[0], same.len() as f64 * bm25.weight(self.totals().1, holders)))
            .collect()
    }
}

fn numbered(part: &TextField, weighted: &[(Term, f64)]) -> impl Iterator<Item = (u32, f64)> {
    weighted.iter().filter_map(|&(term, weight)| Some((part.vocabulary.number(term)?, weight)))
}

impl FieldSearch<'_> {
    pub(super) fn word_counts(&self, words: &Words) -> WordCounts {
        let texts = Texts::of(self);
        let counted = |name: &String| (name.clone(), texts.holders(self.field.number, Term::Name(name)));
        WordCounts {
            rows: texts.rows,
            words: texts.words,
            holders: words.names().iter().map(counted).collect(),
        }
    }

    /// The best `k` of all segments for each of the `served` queries.
    pub(super) fn nearest_texts(&self, words: &Words, served: &[u32], k: usize) -> Result<Vec<Vec<Ranked>>> {
        let (texts, queries) = (Texts::of(self), words.vectors()?);
        self.search.job.map(
            served.iter(),
            || (),
            |(), &query| {
                let (weighted, mut ranked) =
                    (texts.weighted(self.field.number, &queries, query as usize), Vec::new());
                for (number, ((part, _), selection)) in
                    texts.parts.iter().zip(&self.search.selections).enumerate()
                {
                    if !matches!(selection, Selection::Nothing) {
                        let hits = part.lists.search(
                            numbered(part, &weighted),
                            texts.mean_length(),
                            (k, cutoff(&ranked, k)),
                            selection.among(),
                        );
                        join(&mut ranked, number, hits, k);
                    }
                }
                Ok(ranked)
            },
        )
    }

    /// One query's costs for some rising `rows` of the segment with this `number`.
    pub(super) fn text_costs(
        &self,
        words: &Words,
        query: usize,
        number: usize,
        rows: impl Iterator<Item = u32>,
    ) -> Result<Vec<Hit>> {
        let texts = Texts::of(self);
        let (part, weighted) =
            (texts.parts[number].0, texts.weighted(self.field.number, &words.vectors()?, query));
        Ok(part.lists.costs(numbered(part, &weighted), texts.mean_length(), rows))
    }
}
