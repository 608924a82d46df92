//! Any two recordings that can be read merge into one that is whole and has their samples.

#![no_main]

use std::num::NonZeroUsize;
use std::path::PathBuf;

use skidless_engine::{Options, Profile};
use skidless_rewrite::{Error, OutputFile, merge};

fn open(paths: &[PathBuf]) -> Option<Profile> {
    Profile::open(paths, Options { jobs: NonZeroUsize::MIN, ..Options::default() }).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A second recording begins at the last magic number.
    let second = bytes.windows(8).rposition(|start| start == b"PERFILE2").unwrap_or(0);
    let folder = tempfile::tempdir().unwrap();
    let mut inputs = Vec::new();
    for (name, recording) in [("first", &bytes[..second]), ("second", &bytes[second..])] {
        if !recording.is_empty() {
            inputs.push(folder.path().join(name));
            std::fs::write(folder.path().join(name), recording).unwrap();
        }
    }
    let Some(profile) = open(&inputs) else { return };
    let path = folder.path().join("merged");
    let written = match merge(&profile, OutputFile::create(&path, &inputs).unwrap()) {
        Err(Error::NoEvents | Error::MixedMachines { .. }) => return,
        written => written.unwrap(),
    };
    let merged = open(&[path]).expect("the output can be read");
    let input = &merged.inputs[0];
    assert!(input.is_complete());
    assert_eq!((input.health.malformed_records, input.health.unidentified_samples), (0, 0));
    assert_eq!(merged.events().iter().map(|event| event.samples).sum::<u64>(), written.samples);
});
