//! Code that is not where its file is.

use skidless_testkit::{Scratch, machine, need, perf_events};

use crate::rig::*;

const SOURCE: &str = include_str!("programs/loader.c");

/// The program `./loader`, and the same code as the library `library`.
fn loader() -> Option<Scratch> {
    perf_events()?;
    let scratch = Scratch::default();
    scratch.build(
        "gcc",
        "library.c",
        SOURCE,
        "-O1 -fno-toplevel-reorder -shared -fPIC -Wl,--build-id",
    )?;
    scratch.build("gcc", "loader.c", SOURCE, "-O1 -fno-toplevel-reorder -ldl")?;
    Some(scratch)
}

#[test]
fn copied_to_anonymous_memory() {
    let scratch = need!(loader());
    record(&scratch, "-g ./loader moved");
    shares(&scratch, "dso,caller,sym", "").has("loader main spin", 90.0);
}

#[test]
fn in_a_memfd_whose_map_is_removed_afterwards() {
    let scratch = need!(loader());
    let map = skidless(&scratch, "record -e cpu-clock:u ./loader memfd").ok().stdout;
    std::fs::remove_file(map).unwrap();
    shares(&scratch, "sym", "").has("generated_spin", 90.0);
    skidless(&scratch, "archive -o bundle").ok();
    scratch.shell("rm -r .debug").ok();
    shares(&scratch, "sym", "-i bundle").has("generated_spin", 90.0);
}

#[test]
fn a_map_outlasts_its_container() {
    let (scratch, ()) = (need!(loader()), need!(machine::private_mounts()));
    scratch.write("inside.sh", "mount -t tmpfs none /tmp && exec ./loader memfd");
    record(&scratch, "unshare --mount --pid --fork sh inside.sh");
    shares(&scratch, "sym", "").has("generated_spin", 90.0);
}

#[test]
fn inside_a_zip_file() {
    const PACK: &str = "import zipfile
with zipfile.ZipFile('app.apk', 'w') as archive:
    for name in 'loader', 'library':
        entry = zipfile.ZipInfo(name)
        padding = -(archive.fp.tell() + 34 + len(name)) % 65536
        entry.extra = b'\\x35\\xd9' + padding.to_bytes(2, 'little') + bytes(padding)
        archive.writestr(entry, open(name, 'rb').read())
print(open('app.apk', 'rb').read().index(open('library', 'rb').read()))";
    let scratch = need!(loader());
    scratch.write("pack.py", PACK);
    let start: u64 = scratch.run("/usr/bin/python3", "pack.py").ok().stdout.trim().parse().unwrap();
    // In this library, an address is its offset in the file.
    let symbol = scratch.shell("nm library | grep ' spin$'").ok().stdout;
    let offset = start + u64::from_str_radix(&symbol[..16], 16).unwrap();
    record(&scratch, &format!("-g ./loader zip app.apk {offset}"));
    shares(&scratch, "dso,caller,sym", "").has("app.apk main spin", 90.0);
}

#[test]
fn in_a_library_that_was_deleted_without_root() {
    let scratch = need!(loader());
    let line = "record -g ./loader deleted ./library";
    need!(scratch.as_user(61_016, "", line)).ok();
    shares(&scratch, "dso,caller,sym", "").has("library main spin", 90.0);
}
