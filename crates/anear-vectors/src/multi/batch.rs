//! Scanning for many queries at once, by the sketches of all their tokens. See [`scan`](crate::scan).

use std::ops::Range;

use anear_kernels::products::Panel;
use anear_kernels::tokens::{LANES, Lanes};

use super::{Flattened, NO_TOKENS};
use crate::learn::centre::Centre;
use crate::scan::RowScorer;
use crate::scan::bounds::Sketched;
use crate::{Chosen, Result, Rows, Top, Vector};

pub(crate) struct Batch<'a> {
    sketched: Sketched<'a>,
    panel: Panel,
    /// Which tokens each query has.
    runs: Vec<Range<usize>>,
    weight: f32,
}

impl<'a> Batch<'a> {
    pub fn of(queries: &[Vector], centre: &'a Centre) -> Result<Self> {
        let (mut tokens, mut runs) = (Vec::new(), Vec::new());
        for query in queries {
            runs.push(tokens.len()..tokens.len() + query.parts());
            tokens.extend(query.tokens().map(Vector::dense));
        }
        let (sketched, mut panel) = (Sketched::of(&tokens, centre)?, Panel::default());
        panel.fill((0..tokens.len()).map(|token| (sketched.sketch.get(token), 1.0)));
        Ok(Self { sketched, panel, runs, weight: centre.weight() })
    }

    /// Offers each query's top those of a `part` of the `rows` that the sketches cannot rule out.
    pub fn visit(
        &self,
        rows: &dyn Rows,
        part: Range<usize>,
        scorers: &mut [Box<dyn RowScorer + '_>],
        tops: &mut [Top],
    ) -> Result<()> {
        let part: Vec<u32> =
            (part.start as u32..part.end as u32).filter(|&row| tops[0].admits(row)).collect();
        let chosen = Chosen { source: rows, rows: &part };
        let tokens = Flattened::new(&chosen)?;
        let (sketch, biases, doubt) = self.sketched.rows(&tokens, 0..tokens.count())?;
        let leeway =
            |run: &Range<usize>| run.clone().map(|token| self.sketched.limit(token, 0.0, doubt)).sum();
        let leeways: Vec<f32> = self.runs.iter().map(leeway).collect();
        let mut least = vec![Lanes::INFINITE; self.sketched.sketch.count().div_ceil(LANES)];
        for (&row, own) in part.iter().zip(tokens.runs().iter()) {
            self.panel.least(
                own.len(),
                |at| (sketch.get(own.start + at), biases[own.start + at]),
                &mut least,
            );
            let least: &[f32] = bytemuck::cast_slice(&least);
            for (((run, leeway), scorer), top) in
                self.runs.iter().zip(&leeways).zip(&mut *scorers).zip(&mut *tops)
            {
                if top.cutoff() >= NO_TOKENS
                    || least[run.clone()].iter().sum::<f32>() <= top.cutoff() / self.weight + leeway
                {
                    top.offer(row, scorer.cost(row as usize));
                }
            }
        }
        Ok(())
    }
}
