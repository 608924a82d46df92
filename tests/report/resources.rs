//! Descriptors, mappings, temporary space and threads.

use std::fs;

use skidless_perfdata::{Misc, Mmap, SideBand};
use skidless_testkit::made::{Made, in_kernel, in_process, page};
use skidless_testkit::{Finished, Scratch, need, run, tool};

use crate::rig::{seventy_thirty, skidless};

/// Runs skidless after a line of shell commands.
fn after(scratch: &Scratch, setup: &str, arguments: &str) -> Finished {
    let line = format!("{setup}; exec \"$0\" {arguments}");
    run(scratch.command("sh").args(["-c", &line, env!("CARGO_BIN_EXE_skidless")])).ok()
}

#[test]
fn there_can_be_more_binaries_than_mappings_or_descriptors() {
    const COUNT: u64 = 66_000;
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
    let flags = "-shared -nostdlib -Wl,-z,noseparate-code";
    let library = need!(scratch.build("gcc", "jitted.c", "void generated(void) {}", flags));
    let found = skidless_binary::Finder::new(Default::default());
    let found = found.user(library.as_os_str().as_encoded_bytes(), None, None).unwrap();
    let position = found.symbol(found.symbols_named("generated")[0]).start.0;
    for number in 1..=COUNT {
        // Each spelling of the path is another binary, and needs no file of its own.
        let steps = (0..17).map(|bit| if number >> bit & 1 == 1 { "/." } else { "/" });
        let path = format!("{}{}/jitted", scratch.folder().display(), String::from_iter(steps));
        let mmap = Mmap { file_offset: 0, ..page(1, number << 12, &path) };
        made.side_band(0, Misc::USER, SideBand::Mmap(mmap));
        made.add(0, 1, in_process(1, (number << 12) + position));
    }
    made.write(&scratch);
    let script = after(&scratch, "ulimit -n 64", "script -F ip,sym -G").stdout;
    assert_eq!(script.matches("generated").count() as u64, COUNT);
}

#[test]
fn there_can_be_more_inputs_than_descriptors() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
    made.add(0, 3, in_kernel("root;a"));
    made.write(&scratch);
    run(scratch.command(need!(tool("gzip"))).args(["-k", "perf.data"])).ok();
    skidless(&scratch, "archive --kallsyms kallsyms -o bundle").ok();
    let inputs = "-i perf.data -i perf.data.gz -i bundle ".repeat(100);
    let report =
        after(&scratch, "ulimit -n 48", &format!("report --sort event --format csv {inputs}"));
    assert!(report.stdout.contains("cpu-clock,900,"), "{}", report.stdout);
}

#[test]
fn a_compressed_recording_is_not_stored_unpacked() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
    made.add(0, 40_000, in_kernel(&("root;a;b;".repeat(10) + "leaf")));
    made.write(&scratch);
    let bytes = fs::read(scratch.path("perf.data")).unwrap();
    assert!(bytes.len() > 12 << 20);
    scratch.write("packed", zstd::encode_all(&bytes[..], 1).unwrap());
    let script = "script -F time,ip -G --kallsyms kallsyms";
    // The limit is in blocks of 512 bytes or 1 KiB, depending on the shell.
    let limited = after(&scratch, "ulimit -f 2000", &format!("{script} -i packed"));
    assert!(limited.stdout == skidless(&scratch, script).ok().stdout);
}

const COUNT_THREADS: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
typedef int Create(void *, void *, void *, void *);
int pthread_create(void *thread, void *attributes, void *start, void *argument) {
    write(2, "new thread\n", 11);
    return ((Create *)dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, start, argument);
}"#;

#[test]
fn one_job_is_one_thread() {
    let scratch = Scratch::default();
    need!(scratch.build("gcc", "counter.c", COUNT_THREADS, "-shared -fPIC"));
    // Enough debug information for its sections to be decompressed side by side.
    let variable =
        |n: u64| format!("int v{:x}[{}];\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15), n % 997 + 1);
    scratch.write("variables.c", String::from_iter((0..30_000).map(variable)));
    need!(seventy_thirty(&scratch, "-g -gz variables.c"));
    skidless(&scratch, "record -z -d -e cpu-clock,page-faults -- ./split 50").ok();
    let threads = |arguments: &str| {
        after(&scratch, "export LD_PRELOAD=$PWD/counter", arguments)
            .stderr
            .matches("new thread")
            .count()
    };
    assert!(threads("report --sort srcline --jobs 2") > 0);
    for command in [
        "report --sort srcline",
        "script",
        "mem report",
        "export --to parquet -o out",
        "report --html out.html",
    ] {
        assert_eq!(threads(&format!("{command} --jobs 1")), 0, "{command}");
    }
}
