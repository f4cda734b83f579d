//! Each example's word works in every spec that it tries.

use std::process::Command;

#[test]
fn outside_words_are_calibrated_saved_and_searched() {
    for (program, specs) in [(env!("CARGO_BIN_EXE_new_encoder"), 3), (env!("CARGO_BIN_EXE_new_structure"), 2)]
    {
        let output = String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap();
        assert_eq!(output.lines().count(), specs, "{program} printed {output:?}");
        for line in output.lines() {
            let (recall, rest) = line.split_once("recall ").unwrap().1.split_once(',').unwrap();
            assert!(recall.parse::<f64>().unwrap() >= 0.95 && rest.ends_with("finds row 42"), "{line}");
        }
    }
}
