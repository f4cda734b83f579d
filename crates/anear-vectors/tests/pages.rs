//! Pages on disk, against the records that they were written from.

use anear_vectors::Job;
use anear_vectors::disk::{Pages, Record};
use rand::RngExt;

#[test]
fn records_of_any_length_come_back() {
    let job = Job::default();
    let mut random = job.random("test");
    let records: Vec<(Vec<u8>, Vec<u32>)> = (0..3000)
        .map(|row| {
            let [bytes, edges] =
                [1 << random.random_range(0..15), 40].map(|most| random.random_range(0..most));
            (vec![row as u8; bytes], (row..row + edges as u32).collect())
        })
        .collect();
    let record = |row: usize| Record { code: &records[row].0, edges: &records[row].1 };
    let pages =
        Pages::load(&Pages::write(records.len(), record, &job).unwrap().save(), records.len()).unwrap();
    assert!(pages.cache_size() > 0);
    for turn in 0..60 {
        let asked: Vec<u32> =
            (0..1 << (turn % 12)).map(|_| random.random_range(0..3000) >> (turn % 5)).collect();
        let mut seen = Vec::new();
        let check = |row: u32, Record { code, edges }: Record| {
            assert!(code == records[row as usize].0 && edges == records[row as usize].1);
            seen.push(row);
            Ok(())
        };
        pages.read(&asked, check).unwrap();
        assert!(seen.is_sorted_by(|a, b| a < b) && asked.iter().all(|row| seen.binary_search(row).is_ok()));
    }
}
