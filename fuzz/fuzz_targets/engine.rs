//! Any bytes as a file, wrapped or not, through the index and the timeline to every field and stack.

#![no_main]

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};
use skidless_binary::SearchPaths;
use skidless_engine::{FIELDS, Item, Moment, Options, Profile, Resolver, Selection, Sequence};

struct Everything(Moment);

impl Sequence for Everything {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        let Item::Sample(sample) = item else { return };
        assert!(std::mem::replace(&mut self.0, sample.at) <= sample.at, "samples come in order");
        black_box(resolver.stack(sample));
        for field in FIELDS.iter() {
            let key = field.read(sample, resolver);
            black_box(resolver.profile.show(key));
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = File::from(memfd_create("recording", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    // Nothing lies under a device, so no binary is found, and no server is asked.
    let search_paths = SearchPaths { symfs: Some("/dev/null".into()), ..SearchPaths::default() };
    let options = Options { jobs: NonZeroUsize::MIN, search_paths, ..Options::default() };
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let Ok(profile) = Profile::open(&[path], options) else { return };
    let everything = || Everything(Moment::default());
    profile.scan_in_order(&Selection::default(), everything, |_| Ok(())).unwrap();
});
