//! Files that change, go away or come late, before a recording is read or meanwhile.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use skidless_engine::{Options, Profile};
use skidless_perfdata::Misc;
use skidless_testkit::made::{Made, in_kernel, in_process};
use skidless_testkit::{Scratch, need, run};

use crate::rig::{counts, samples, seventy_thirty, skidless};

#[test]
fn a_recording_may_grow_while_it_is_open_but_not_be_overwritten() {
    let (scratch, other) = (Scratch::default(), Scratch::default());
    for (scratch, stack) in [(&scratch, "root;a"), (&other, "root;b")] {
        let mut made = Made::new(&["cpu-clock"]);
        made.add(0, 100, in_kernel(stack));
        made.write(scratch);
    }
    let source = skidless_engine::Source::open(&scratch.path("perf.data")).unwrap();
    let read = || source.read(|_, _, _| Ok::<_, skidless_engine::Error>(()));
    let mut file = fs::File::options().append(true).open(scratch.path("perf.data")).unwrap();
    file.write_all(b"more").unwrap();
    read().unwrap();
    fs::copy(other.path("perf.data"), scratch.path("perf.data")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(read().unwrap_err().to_string().contains("changed while it was being read"));
}

#[test]
fn a_binary_that_is_overwritten_keeps_its_names_and_is_reported() {
    let scratch = Scratch::default();
    let program = need!(seventy_thirty(&scratch, "-g -static"));
    skidless(&scratch, "record -- ./split 20").ok();
    let original = fs::read(&program).unwrap();
    for replacement in [Vec::new(), vec![0x41; original.len() + 1]] {
        fs::write(&program, &original).unwrap();
        let options = Options { search_paths: Default::default(), ..Options::default() };
        let profile = Profile::open(&[scratch.path("perf.data")], options).unwrap();
        let (id, info) = profile.binaries.iter().find(|(_, it)| it.name == "split").unwrap();
        let binary = profile.binaries.load(id).unwrap();
        let symbol = binary.symbols_named("seventy")[0];
        fs::write(&program, replacement).unwrap();
        assert_eq!(binary.name(symbol), "seventy");
        assert_eq!(binary.line_at(binary.symbol(symbol).start), None);
        assert_eq!(info.failure(), Some(&skidless_binary::Unavailable::Changed));
    }
}

#[test]
fn rewriting_a_recording_does_not_make_a_rebuilt_program_pass() {
    let scratch = Scratch::default();
    let program = need!(seventy_thirty(&scratch, "-Wl,--build-id=none"));
    skidless(&scratch, "record -o plain.data -- ./split 50").ok();
    skidless(&scratch, "record -k mono -o clocked.data -- ./split 50").ok();
    skidless(&scratch, "merge plain.data -o early.data").ok();
    assert!(samples(&scratch, "sym", "-i early.data").contains_key("seventy"));
    std::thread::sleep(std::time::Duration::from_millis(50));
    // In place, so that the inode stays the same.
    fs::write(&program, fs::read(&program).unwrap()).unwrap();
    skidless(&scratch, "merge plain.data -o late.data").ok();
    fs::copy(scratch.path("clocked.data"), scratch.path("copy.data")).unwrap();
    for name in ["late.data", "copy.data"] {
        skidless(&scratch, &format!("report -i {name}")).says(0, &["replaced since the recording"]);
    }
}

#[test]
fn a_removed_perf_map_can_be_put_back() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
    made.map(Misc::USER, 7, 0x1000, "//anon");
    made.add(0, 5, in_process(7, 0x1010));
    made.write(&scratch);
    skidless(&scratch, "report --symfs .").says(0, &["perf-7.map", "removed", "put it back"]);
    fs::create_dir(scratch.path("tmp")).unwrap();
    scratch.write("tmp/perf-7.map", "1000 100 gamma");
    assert_eq!(samples(&scratch, "sym", "--symfs ."), counts([("gamma", 5)]));
}

/// Answers the first `refusals` requests for `id` with 503 and the others with `file`.
fn debuginfod(id: String, file: Vec<u8>, mut refusals: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request.contains(&id) {
                false => (404, &[][..]),
                true if refusals > 0 => (503, &[][..]),
                true => (200, &file[..]),
            };
            refusals -= u32::from(status == 503);
            let _ = write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(body);
        }
    });
    url
}

#[test]
fn a_download_that_failed_is_tried_again() {
    let scratch = Scratch::default();
    let program = need!(seventy_thirty(&scratch, "-Wl,--build-id"));
    skidless(&scratch, "record --no-buildid-cache -- ./split 50").ok();
    let id = skidless_binary::build_id_text(&skidless_binary::build_id_of(&program).unwrap());
    let file = fs::read(&program).unwrap();
    fs::remove_file(&program).unwrap();
    let report = |cache: &str, refusals, most_bytes: &str| {
        let mut command = scratch.command(env!("CARGO_BIN_EXE_skidless"));
        command.env("DEBUGINFOD_URLS", debuginfod(id.clone(), file.clone(), refusals));
        command.env("DEBUGINFOD_CACHE_PATH", cache).env("DEBUGINFOD_MAXSIZE", most_bytes);
        run(command.arg("report")).ok()
    };
    let patient = report("first", 2, "");
    assert!(patient.stdout.contains("seventy") && !patient.stderr.contains("503"));
    report("second", 3, "").says(0, &["503"]);
    report("second", 0, "1000").says(0, &["larger than DEBUGINFOD_MAXSIZE", "raise"]);
    assert!(report("second", 0, "1000000").stdout.contains("seventy"));
}
