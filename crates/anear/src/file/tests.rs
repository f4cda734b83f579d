//! Whatever goes wrong in a save, the path holds the old contents or the new, whole.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rand::{RngExt, SeedableRng};

use super::disk::Disk;
use super::{Real, save};
use crate::{BuildOptions, Id, Index, LoadOptions, Meta, Vectors, WriteOptions};

const DIMENSION: usize = 32;
const SECTOR: usize = 512;

#[derive(Clone)]
enum Step {
    Write(u64, Vec<u8>),
    Sync,
}

/// Records each step with what the path held before it, and fails at the step with this number.
struct Faulty {
    path: PathBuf,
    steps: RefCell<Vec<(Step, Vec<u8>)>>,
    fails_at: Option<usize>,
    /// How many bytes a write that fails gets through.
    short: usize,
}

impl Faulty {
    fn step(&self, step: Step) -> io::Result<()> {
        self.steps.borrow_mut().push((step, fs::read(&self.path)?));
        if self.fails_at == Some(self.steps.borrow().len() - 1) {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(())
        }
    }
}

impl Disk for Faulty {
    fn write(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let result = self.step(Step::Write(offset, bytes.into()));
        Real.write(file, offset, if result.is_ok() { bytes } else { &bytes[..self.short % bytes.len()] })
            .and(result)
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        self.step(Step::Sync)
    }
}

/// An index with unsaved changes, and its bytes before and after them.
struct Case {
    index: Index,
    path: PathBuf,
    old: Vec<u8>,
    new: Vec<u8>,
    _folder: tempfile::TempDir,
}

impl Case {
    /// With `compacts`, the save replaces the file, and otherwise it appends.
    fn new(compacts: bool) -> Self {
        let (folder, values) = (
            tempfile::tempdir().unwrap(),
            (0..1000 * DIMENSION).map(|at| (at as f32).sin()).collect::<Vec<_>>(),
        );
        let (path, rows) = (folder.path().join("index"), |count| {
            Vectors::new(&values[..count * DIMENSION], DIMENSION).unwrap()
        });
        let index = crate::build(rows(1000), &BuildOptions::new().spec("flat/f32")).unwrap();
        index.save(&path).unwrap();
        let old = index.to_bytes().unwrap();
        index
            .add(rows(3), &WriteOptions::new().meta(&Meta::default().column("year", [1, 2, 3]).unwrap()))
            .unwrap();
        index.delete(Some(&[Id::from(5)]), None, &WriteOptions::new()).unwrap();
        if compacts {
            index.compact(&WriteOptions::new()).unwrap();
        }
        Self { new: index.to_bytes().unwrap(), index, path, old, _folder: folder }
    }

    fn save(&self, fails_at: Option<usize>, short: usize) -> (bool, Vec<(Step, Vec<u8>)>) {
        let disk = Faulty { path: self.path.clone(), steps: RefCell::default(), fails_at, short };
        let contents = self.index.snapshot.load().contents().unwrap();
        (save(None, &contents, &mut self.index.origins.lock().unwrap(), &disk).is_ok(), disk.steps.take())
    }

    /// Whether `file` has the new contents. If not, it must have the old.
    fn is_new(&self, file: &[u8]) -> bool {
        let found = Index::from_bytes(file).unwrap().to_bytes().unwrap();
        assert!(found == self.new || found == self.old);
        found == self.new
    }
}

#[test]
fn a_failed_or_short_write_or_sync_loses_nothing() {
    for compacts in [false, true] {
        for step in 0..Case::new(compacts).save(None, 0).1.len() {
            for short in [0, 21] {
                let case = Case::new(compacts);
                assert!(!case.save(Some(step), short).0);
                case.is_new(&fs::read(&case.path).unwrap());
                assert_eq!(fs::read_dir(case.path.parent().unwrap()).unwrap().count(), 1);
                assert!(case.save(None, 0).0, "the save after a failure at step {step}");
                assert!(case.is_new(&fs::read(&case.path).unwrap()));
            }
        }
    }
}

#[test]
fn a_new_file_takes_the_name_only_once_it_is_synced() {
    let case = Case::new(true);
    let steps = case.save(None, 0).1;
    let [writes @ .., (Step::Sync, before), (Step::Sync, after)] = &steps[..] else {
        panic!("the file and then its folder must be synced")
    };
    assert!(writes.iter().all(|(_, held)| *held == case.old) && *before == case.old && *after == case.new);
}

/// What `file` may hold after a power cut that follows `steps`: any sectors of the unsynced writes, in any order.
fn after_power_cut(
    mut file: Vec<u8>,
    steps: &[(Step, Vec<u8>)],
    random: &mut anear_vectors::Random,
) -> Vec<u8> {
    let synced = steps.iter().rposition(|(step, _)| matches!(step, Step::Sync)).unwrap_or(0);
    for (at, (step, _)) in steps.iter().enumerate() {
        let Step::Write(offset, bytes) = step else { continue };
        for (offset, sector) in (*offset as usize..).step_by(SECTOR).zip(bytes.chunks(SECTOR)) {
            let torn = random.random_range(0..sector.len());
            let kept =
                if at < synced { sector.len() } else { [0, torn, sector.len()][random.random_range(0..3)] };
            file.resize(file.len().max(if kept > 0 { offset + kept } else { 0 }), 0xaa);
            file.get_mut(offset..offset + kept)
                .into_iter()
                .for_each(|part| part.copy_from_slice(&sector[..kept]));
        }
    }
    file
}

#[test]
fn a_power_cut_after_any_step_of_an_append_leaves_the_old_or_the_new() {
    let (case, mut random) = (Case::new(false), anear_vectors::Random::seed_from_u64(0));
    let steps = case.save(None, 0).1;
    assert!(fs::read(&case.path).unwrap().len() > case.new.len(), "it appended");
    for done in 0..=steps.len() {
        for _ in 0..20 {
            let is_new = case.is_new(&after_power_cut(case.old.clone(), &steps[..done], &mut random));
            assert!(is_new || done < steps.len());
        }
    }
}

#[test]
fn a_second_power_cut_does_not_bring_back_the_save_before() {
    let (mut case, mut random) = (Case::new(false), anear_vectors::Random::seed_from_u64(1));
    let steps = case.save(None, 0).1;
    // One root is new, and the other is not.
    let file = after_power_cut(case.old.clone(), &steps[..steps.len() - 2], &mut random);
    fs::write(&case.path, &file).unwrap();
    case.index = crate::load(&case.path, &LoadOptions::new()).unwrap();
    case.index.delete(Some(&[Id::from(6)]), None, &WriteOptions::new()).unwrap();
    (case.old, case.new) = (case.new.clone(), case.index.to_bytes().unwrap());
    let steps = case.save(None, 0).1;
    for done in (0..=steps.len()).flat_map(|done| [done; 20]) {
        case.is_new(&after_power_cut(file.clone(), &steps[..done], &mut random));
    }
}
