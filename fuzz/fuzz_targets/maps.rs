//! Any text that `import --maps` takes gives a recording that is whole.

#![no_main]

use std::num::NonZeroUsize;

use skidless_engine::{Options, Profile};
use skidless_hardware::pebs::{Abi, Drain, Format};
use skidless_rewrite::OutputFile;
use skidless_rewrite::import::{Decoding, Import, regions_of_maps};

/// One record of format 0.
const RECORD: [u8; 144] = [1; 144];

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (maps, output) = (folder.path().join("maps"), folder.path().join("imported"));
    // An absolute path would be opened for its build id.
    let text = Vec::from_iter(text.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }));
    std::fs::write(&maps, text).unwrap();
    let Ok(regions) = regions_of_maps(&maps) else { return };
    let import = Import {
        records: Drain::new(Format::new(0).unwrap(), &RECORD, 1),
        decoding: Decoding { abi: Abi::Bits64, period: 1, tsc_khz: None, accesses: None },
        regions: &regions,
        comm: "fuzz",
    };
    let written = import.write(OutputFile::create(&output, &[maps]).unwrap()).unwrap();
    let options = Options { jobs: NonZeroUsize::MIN, ..Options::default() };
    let profile = Profile::open(&[output], options).expect("the output can be read");
    let input = &profile.inputs[0];
    assert!(input.is_complete() && input.health.malformed_records == 0);
    assert_eq!(profile.events().iter().map(|event| event.samples).sum::<u64>(), written.samples);
});
