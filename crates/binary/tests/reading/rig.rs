//! What the tests of finding binaries and reading their debug information share.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use skidless_binary::{Binary, Finder, Position, SearchPaths, SourceFrame, Unavailable};
use skidless_testkit::{Scratch, run, tool};

pub const PROGRAM: &str = include_str!("programs/names.cpp");

pub fn find(paths: SearchPaths, path: &Path, id: Option<&[u8]>) -> Result<Binary, Unavailable> {
    Finder::new(paths).user(path.as_os_str().as_bytes(), id, None)
}

pub fn open(path: &Path) -> Binary {
    find(SearchPaths::default(), path, None).unwrap()
}

pub fn with_cache(folder: &Path) -> SearchPaths {
    SearchPaths { build_id_cache: Some(folder.to_owned()), ..SearchPaths::default() }
}

/// Runs a tool in `scratch`, and gives what it printed. `None` if it is not installed.
pub fn call(scratch: &Scratch, line: &str) -> Option<String> {
    let mut words = line.split(' ');
    Some(run(scratch.command(tool(words.next()?)?).args(words)).ok().stdout)
}

pub fn extent(binary: &Binary, name: &str) -> Range<u64> {
    let found = binary.symbols_named(name);
    let symbol = binary.symbol(*found.first().unwrap_or_else(|| panic!("no symbol {name}")));
    symbol.start.0..symbol.start.0 + symbol.size
}

/// The frames at every byte of a function of [`PROGRAM`] that has much inlined into it.
pub fn inlined_frames(binary: &Binary) -> Vec<Vec<SourceFrame>> {
    let bytes = extent(binary, "shapes::Counter::add");
    let frames: Vec<_> = bytes.map(|at| binary.frames_at(Position(at))).collect();
    assert!(frames.iter().any(|frames| frames.len() > 2), "{binary:?} has no inlined frames");
    frames
}
