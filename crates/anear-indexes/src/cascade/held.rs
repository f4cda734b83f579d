//! A stage, wherever its codes are.

use anear_vectors::disk::OnDisk;
use anear_vectors::encode::{Encoded, Encoding, Shape};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Result, Rows};

use crate::Work;

/// A disk gives bytes in order this many times more slowly than memory does.
const DISK_SLOWNESS: usize = 8;

#[derive(Clone)]
pub(super) enum Held {
    Memory(Encoded),
    Disk(OnDisk),
}

impl Held {
    /// A new `stage`, where its encoding wants it.
    pub fn new(stage: Encoded, job: &Job) -> Result<Self> {
        if stage.encoding().is_on_disk {
            OnDisk::write(&stage, |_| &[], job).map(Self::Disk)
        } else {
            Ok(Self::Memory(stage))
        }
    }

    pub fn load(
        encoding: &Encoding,
        sections: &Sections,
        shape: Shape,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let previous = previous.and_then(Self::in_memory);
        if encoding.is_on_disk {
            OnDisk::load(encoding, sections, shape, previous).map(Self::Disk)
        } else {
            Encoded::load(encoding, sections, shape, previous).map(Self::Memory)
        }
    }

    pub fn save(&self) -> Sections {
        self.on_disk().map_or_else(|| self.outline().save(), OnDisk::save)
    }

    pub fn in_memory(&self) -> Option<&Encoded> {
        if let Self::Memory(stage) = self { Some(stage) } else { None }
    }

    pub fn on_disk(&self) -> Option<&OnDisk> {
        if let Self::Disk(stage) = self { Some(stage) } else { None }
    }

    /// What it is. This may be [hollow](OnDisk::hollow).
    pub fn outline(&self) -> &Encoded {
        match self {
            Self::Memory(stage) => stage,
            Self::Disk(stage) => stage.hollow(),
        }
    }

    /// It with all its codes at hand.
    pub fn whole(&self, job: &Job) -> Result<Encoded> {
        self.on_disk().map_or_else(|| Ok(self.outline().clone()), |stage| stage.loaded(job))
    }

    /// What scoring every row costs.
    pub fn exact_work(&self) -> Work {
        match self {
            Self::Memory(stage) => (stage.count() * stage.scan_work(false)) as Work,
            Self::Disk(stage) => (stage.pages().size() * DISK_SLOWNESS) as Work,
        }
    }
}
