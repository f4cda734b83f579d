//! The queries that an index is calibrated on.

use anear_vectors::{Job, Rows, ensure};

use crate::calibration::MOST_PROBES;
use crate::index::snapshot::Snapshot;
use crate::plan::Buffering;
use crate::segment::{Field, Making, Part, Segment, Sources};
use crate::{EvalOptions, Index, Input, Kind, Report, Result, WriteOptions};

/// Of dense ones, those beyond what calibration takes are built for.
const MOST_DENSE_SAMPLES: usize = 2048;

impl Index {
    /// Calibrates the index on `queries`, which from now on are its sample queries, and then measures it on them at `k`.
    ///
    /// The structure stays as it is. [`rebuild`](Self::rebuild) chooses and builds one for them.
    pub fn tune<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        options: &WriteOptions,
    ) -> Result<Report> {
        let queries = queries.into();
        self.check_evaluation(queries, k)?;
        self.change(options, |snapshot, job| snapshot.tune(queries, job))?;
        self.evaluate(queries, k, &EvalOptions::new().search(options.for_search()))
    }
}

impl Snapshot {
    /// Keeps as many of `samples` as are of use, and returns the numbers of their fields. An error calls one of them `noun`.
    pub(crate) fn keep_samples(
        &mut self,
        samples: Option<Input>,
        noun: &str,
        job: &Job,
    ) -> Result<Vec<usize>> {
        let Some(samples) =
            samples.filter(|samples| matches!(samples, Input::Fields(_)) || samples.count() > 0)
        else {
            return Ok(Vec::new());
        };
        let mut numbers = Vec::new();
        for (number, samples) in
            self.admit(samples, noun)?.into_iter().filter(|(_, samples)| samples.count() > 0)
        {
            let field = &mut self.fields[number];
            let part = Part::of(samples, field.space.metric(), noun, job).map_err(field.blame())?;
            let most = if samples.kind() == Some(Kind::Dense) { MOST_DENSE_SAMPLES } else { MOST_PROBES };
            if let Some(drawn) =
                part.vectors().map(|part| Rows::sample(&*part.rows, most, &mut job.random("samples")))
            {
                let (count, making) =
                    (drawn.len(), Making::Buffer(Buffering { screened: false, packed: true }));
                field.samples =
                    Some((count, Field::build(&Sources::of(part, drawn), making, &field.space, job)?.into()));
                numbers.push(number);
            }
        }
        Ok(numbers)
    }

    fn tune(&mut self, queries: Input, job: &Job) -> Result<()> {
        for number in self.keep_samples(Some(queries), "query", job)? {
            let field = &self.fields[number];
            ensure!(
                field.is_searched(),
                Invalid,
                "the structure none is not searched, so there is nothing to tune"
            );
            let Some(samples) = field.sample_queries(job)? else { continue };
            for (at, live) in self.segments.iter_mut().enumerate() {
                let (old, mut fields) = (&live.segment, live.segment.fields.clone());
                let retuned = samples
                    .with_input(|samples| fields[number].retuned(&field.space, samples, at == 0, job))?;
                retuned.into_iter().for_each(|retuned| fields[number] = retuned.into());
                live.segment =
                    Segment::new(self.next_serial, old.rows, old.ids.clone(), old.meta.clone(), fields)?
                        .into();
                self.next_serial += 1;
            }
        }
        // A file's sample queries are replaced only with the whole.
        self.history.compactions += 1;
        self.keep_within_memory(job)
    }
}
