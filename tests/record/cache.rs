//! What a recording adds to the build-id cache, and what it removes.

use skidless_testkit::{need, run};

use crate::rig::{Rig, SKIDLESS};

/// Those files of the cache whose paths match.
fn cached(rig: &Rig, pattern: &str) -> Vec<String> {
    let found = rig.run("find", &format!(".debug -type f -path {pattern}")).ok().stdout;
    let mut files = Vec::from_iter(found.lines().map(str::to_owned));
    files.sort();
    files
}

#[test]
fn a_binary_without_samples_is_not_stored() {
    let rig = need!(Rig::new());
    let flags = "-shared -nostdlib -Wl,--build-id";
    need!(rig.scratch.build("gcc", "idle.c", "void idle(void) {}", flags));
    need!(rig.build("-Wl,--no-as-needed ./idle"));
    rig.record("-e page-faults:u -c 1 ./work call 5");
    assert!(rig.perf("script --show-mmap-events").contains("/idle"));
    assert_eq!(["*/work/*", "*/idle/*"].map(|it| cached(&rig, it).len()), [1, 0]);
}

#[test]
fn a_large_binary_keeps_only_what_names_need() {
    let rig = need!(Rig::new());
    rig.scratch.write("bulk.c", "const char bulk[20 << 20] = {1};");
    need!(rig.build("bulk.c"));
    let calls = rig.run("./work", "address").ok().stdout;
    rig.record(&format!("-e mem:{calls}:x:u ./work call 5"));
    let [copy] = &cached(&rig, "*/work/*")[..] else { panic!("not one copy") };
    assert!(rig.scratch.path(copy).metadata().unwrap().len() < 1 << 20 || copy.ends_with("/elf"));
    rig.run("cp", "/bin/true work").ok();
    assert_eq!(rig.calls_in("perf.data"), 5);
    let table = rig.skidless("report --stdio --sort sym,srcline").ok().stdout;
    assert!(table.contains("counted") && table.contains("work.c:"), "{table}");
    assert!(rig.skidless("annotate --stdio counted").ok().stdout.contains("ret"));
}

#[test]
fn the_least_recently_used_goes_first_and_what_perf_added_stays() {
    let rig = need!(Rig::new());
    for (name, id) in [("a", "aa"), ("b", "bb"), ("c", "cc"), ("perfs", "dd")] {
        need!(rig.build(&format!("-static -Wl,--build-id=0x{}", id.repeat(20))));
        rig.run("mv", &format!("work {name}.bin")).ok();
    }
    rig.perf("buildid-cache --add perfs.bin");
    let perfs = cached(&rig, "*/perfs.bin/*");
    // The vDSO counts as 256 KiB, so this has room for it and two programs.
    let limit = (256 << 10) + 2 * rig.scratch.path("a.bin").metadata().unwrap().len();
    for name in ["perfs", "a", "b", "a", "c"] {
        let mut command =
            rig.call(SKIDLESS, &format!("record -e page-faults:u -c 1 ./{name}.bin call 1"));
        run(command.env("SKIDLESS_CACHE_SIZE", format!("{limit}B"))).ok();
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    let listed = rig.perf("buildid-cache --list");
    let is_listed = ["a", "b", "c", "perfs"].map(|name| listed.contains(&format!("/{name}.bin")));
    assert_eq!(is_listed, [true, false, true, true], "{listed}");
    assert_eq!(cached(&rig, "*/perfs.bin/*"), perfs);
    assert_eq!(rig.run("find", ".debug -name b.bin -o -xtype l").ok().stdout, "");
}
