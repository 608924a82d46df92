//! Any members as an archive, whose binaries are then loaded. A changed tar header fails its
//! checksum, so the input is the manifest and then each member as `\n==> NAME\nBYTES`.

#![no_main]

use std::hint::black_box;
use std::num::NonZeroUsize;

use skidless_binary::SearchPaths;
use skidless_engine::archive::MANIFEST;
use skidless_engine::{Options, Profile};

const SEPARATOR: &[u8] = b"\n==> ";

/// The name is not checked, as `tar` would check it.
fn append(tar: &mut tar::Builder<Vec<u8>>, name: &[u8], bytes: &[u8]) {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name.iter_mut().zip(name).for_each(|(place, &byte)| *place = byte);
    header.set_size(bytes.len() as u64);
    header.set_cksum();
    tar.append(&header, bytes).unwrap();
}

fn split_once<'a>(bytes: &'a [u8], separator: &[u8]) -> (&'a [u8], &'a [u8]) {
    let place = bytes.windows(separator.len()).position(|it| it == separator);
    place.map_or((bytes, &[]), |place| (&bytes[..place], &bytes[place + separator.len()..]))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut tar = tar::Builder::new(Vec::new());
    let (mut member, mut rest) = split_once(bytes, SEPARATOR);
    append(&mut tar, MANIFEST.as_bytes(), member);
    while !rest.is_empty() {
        (member, rest) = split_once(rest, SEPARATOR);
        let (name, contents) = split_once(member, b"\n");
        append(&mut tar, name, contents);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, tar.into_inner().unwrap()).unwrap();
    // Nothing lies under a device, so only the archive's binaries are found.
    let search_paths = SearchPaths { symfs: Some("/dev/null".into()), ..SearchPaths::default() };
    let options = Options { jobs: NonZeroUsize::MIN, search_paths, ..Options::default() };
    let Ok(profile) = Profile::open(&[file.path()], options) else { return };
    for (id, _) in profile.binaries.iter() {
        black_box(profile.binaries.load(id).map(|binary| binary.symbol_count()));
    }
});
