//! What a segment's rows are searched by.

use anear_indexes::{Cascade, Health, Spec};
use anear_vectors::encode::Shape;
use anear_vectors::multi::{Documents, Flattened};
use anear_vectors::sparse::Vocabulary;
use anear_vectors::store::{Ragged, Sections};
use anear_vectors::text::Bm25Lists;
use anear_vectors::{Job, Rows, Unit};
use serde::{Deserialize, Serialize};

use super::factors::Factors;
use super::sources::{Part, Sources, VectorPart};
use crate::calibration::Calibration;
use crate::file::manifest::{from_json, to_json};
use crate::plan::{Buffering, Descent, Planner, Trained, Tuned};
use crate::schema::space::Space;
use crate::{Input, Kind, Metric, Result};

/// What a field's manifest, and its share of a file's table and padding, stay within. Calibration takes most of that.
fn overhead(calibrated: Option<Kind>) -> usize {
    match calibrated {
        None => 4 << 10,
        Some(Kind::Dense) => 32 << 10,
        Some(_) => 96 << 10,
    }
}

/// The most that a field of vectors takes besides its cascade.
fn beside_cascade(factors: &Factors, vocabulary: Option<&Vocabulary>, calibrated: Option<Kind>) -> usize {
    factors.save().size() + vocabulary.map_or(0, |terms| terms.save().size()) + overhead(calibrated)
}

#[allow(clippy::large_enum_variant)]
pub(crate) enum Field {
    Vectors(VectorField),
    Text(TextField),
}

pub(crate) struct VectorField {
    pub tuned: Tuned,
    /// For sparse rows.
    pub vocabulary: Option<Vocabulary>,
    factors: Factors,
}

pub(crate) struct TextField {
    texts: Ragged<u8>,
    pub vocabulary: Vocabulary,
    pub lists: Bm25Lists,
    /// How many words all texts have.
    pub words: f64,
}

/// How to index vectors.
#[derive(Clone, Copy)]
pub(crate) enum Making<'a> {
    /// As they are.
    Buffer(Buffering),
    /// Under a spec, or one that is chosen to fit in `room` bytes, and calibrated.
    Structure { spec: Option<&'a Spec>, descent: Descent<'a>, samples: Option<Input<'a>>, room: usize },
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    spec: String,
    reason: String,
    calibration: Calibration,
    trained: Trained,
    health: Health,
}

impl Field {
    /// Indexes at least one row.
    pub fn build(sources: &Sources, making: Making, space: &Space, job: &Job) -> Result<Self> {
        if let (Space::Text(bm25, analyser), Some(texts)) = (space, sources.texts()) {
            let words = analyser.words(&texts, &job.step("reading text"))?;
            let (vocabulary, counts, _) = words.vectors()?.indexed(Metric::Ip, "row", job)?;
            return Ok(Self::text(
                texts.into_iter().collect(),
                vocabulary,
                Bm25Lists::build(*bm25, &counts, job)?,
            ));
        }
        sources.joined(job, |VectorPart { rows, vocabulary, factors, fidelity }| {
            let metric = space.metric();
            let tuned = match making {
                Making::Buffer(how) => Tuned::buffer(&**rows, metric, *fidelity, how, job)?,
                Making::Structure { spec, descent, samples, room } => {
                    let samples = samples
                        .map(|samples| space.numbered(samples, vocabulary.as_ref(), "sample query", job))
                        .transpose()?;
                    let is_rescaled = metric == Metric::Cosine && matches!(descent, Descent::Rebuilt(_));
                    let tokens = (is_rescaled && rows.kind() == Kind::Multi)
                        .then(|| Flattened::new(&**rows))
                        .transpose()?;
                    let unit: Box<dyn Rows> = match &tokens {
                        Some(tokens) => Box::new(Documents {
                            tokens: Box::new(Unit(tokens)),
                            runs: tokens.runs().clone(),
                            ids: &[],
                        }),
                        None => Box::new(Unit(&**rows)),
                    };
                    let rows: &dyn Rows = if is_rescaled { &*unit } else { &**rows };
                    let beside = beside_cascade(factors, vocabulary.as_ref(), Some(rows.kind()));
                    Planner::new(rows, metric, samples.as_deref(), job)
                        .after(descent, *fidelity)
                        .within(room.saturating_sub(beside), overhead(Some(rows.kind())) - overhead(None))
                        .tuned(spec)?
                }
            };
            Ok(Self::Vectors(VectorField { tuned, vocabulary: vocabulary.clone(), factors: factors.clone() }))
        })
    }

    fn text(texts: Ragged<u8>, vocabulary: Vocabulary, lists: Bm25Lists) -> Self {
        let words = lists.lengths().iter().map(|&length| f64::from(length)).sum();
        Self::Text(TextField { texts, vocabulary, lists, words })
    }

    pub fn load(sections: &Sections, count: usize, space: &Space) -> Result<Self> {
        let vocabulary = || Vocabulary::load(&sections.folder("vocabulary"));
        let (kind, dimension, vocabulary) = match space {
            Space::Text(bm25, _) => {
                let (texts, vocabulary) = (Ragged::load(&sections.folder("texts"))?, vocabulary()?);
                let lists = Bm25Lists::load(*bm25, &sections.folder("lists"), count, vocabulary.dimension())?;
                return Ok(Self::text(texts, vocabulary, lists));
            }
            Space::Dense(dimension, _) => (Kind::Dense, *dimension, None),
            Space::Multi(dimension, _) => (Kind::Multi, *dimension, None),
            _ => vocabulary().map(|vocabulary| (Kind::Sparse, vocabulary.dimension(), Some(vocabulary)))?,
        };
        let Manifest { spec, reason, calibration, trained, health } = from_json(sections)?;
        let cascade = Cascade::load(
            &spec.parse()?,
            sections,
            Shape { kind, count, dimension, metric: space.metric() },
        )?;
        let tuned =
            Tuned { cascade: cascade.into(), calibration: calibration.checked()?, reason, trained, health };
        Ok(Self::Vectors(VectorField {
            tuned,
            vocabulary,
            factors: Factors::load(&sections.folder("factors"), count)?,
        }))
    }

    pub fn save(&self) -> Result<Sections> {
        let sections = match self {
            Self::Text(field) => Sections::default()
                .with_folder("texts", field.texts.save())
                .with_folder("lists", field.lists.save()),
            Self::Vectors(VectorField { tuned, factors, .. }) => {
                let manifest = Manifest {
                    spec: tuned.cascade.spec().to_string(),
                    reason: tuned.reason.clone(),

                    calibration: tuned.calibration.clone(),
                    trained: tuned.trained.clone(),
                    health: tuned.health.clone(),
                };
                to_json(tuned.cascade.save(), &manifest)?.with_folder("factors", factors.save())
            }
        };
        Ok(sections.with_folder("vocabulary", self.vocabulary().map(Vocabulary::save).unwrap_or_default()))
    }

    /// The most bytes that it takes, in memory or in a file.
    pub fn footprint(&self) -> Result<usize> {
        let Self::Vectors(VectorField { tuned, vocabulary, factors }) = self else {
            return Ok(self.save()?.size() + overhead(None));
        };
        let calibrated = Some(tuned.cascade.shape().kind).filter(|_| !tuned.calibration.is_exact());
        Ok(tuned.cascade.footprint() + beside_cascade(factors, vocabulary.as_ref(), calibrated))
    }

    /// The same, calibrated on `samples`. `None` if it needs no calibration.
    pub fn retuned(&self, space: &Space, samples: Input, is_main: bool, job: &Job) -> Result<Option<Self>> {
        let field = self.vectors().filter(|field| !field.tuned.calibration.is_exact());
        let Some(VectorField { tuned, vocabulary, factors }) = field else { return Ok(None) };
        let (rows, samples) = (
            tuned.cascade.most_precise(None, job)?,
            space.numbered(samples, vocabulary.as_ref(), "query", job)?,
        );
        let planner = Planner::new(&*rows, space.metric(), Some(&*samples), job);
        let tuned = planner
            .after(if is_main { Descent::New } else { Descent::Later }, tuned.fidelity())
            .retuned(tuned)?;
        Ok(Some(Self::Vectors(VectorField {
            tuned,
            vocabulary: vocabulary.clone(),
            factors: factors.clone(),
        })))
    }

    /// Its rows, from their most precise copy. If only some are `needed`, no others may be read.
    pub fn part(&self, needed: Option<&[u32]>, job: &Job) -> Result<Part<'_>> {
        Ok(match self {
            Self::Text(field) => Part::Texts(field.texts.clone()),
            Self::Vectors(VectorField { tuned, vocabulary, factors, .. }) => Part::Vectors(VectorPart {
                rows: tuned.cascade.most_precise(needed, job)?,
                vocabulary: vocabulary.clone(),
                factors: factors.clone(),
                fidelity: tuned.fidelity(),
            }),
        })
    }

    pub fn vectors(&self) -> Option<&VectorField> {
        if let Self::Vectors(field) = self { Some(field) } else { None }
    }

    pub fn tuned(&self) -> Option<&Tuned> {
        self.vectors().map(|field| &field.tuned)
    }

    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        match self {
            Self::Text(field) => Some(&field.vocabulary),
            Self::Vectors(field) => field.vocabulary.as_ref(),
        }
    }
}
