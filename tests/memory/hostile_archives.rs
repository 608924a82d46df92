//! Archives made member by member, as the documented layout says, and as an attacker would.

use std::process::Stdio;
use std::time::{Duration, Instant};

use skidless_perfdata::*;
use skidless_testkit::made::page;
use skidless_testkit::{Finished, Scratch, run};
use tar::EntryType;

const MANIFEST: &str =
    "skidless archive 1\nlist 0 - /tmp/perf-4000000.map\nlist 1 - [kernel.kallsyms]\n";

/// Many samples in generated code and in the kernel.
fn recording() -> Vec<u8> {
    let attr = Attr { sample_type: SampleType::IP | SampleType::TID, ..Attr::default() };
    let (scratch, mut records) = (Scratch::default(), Vec::new());
    let places = [
        (Misc::USER, 0x1000, "//anon"),
        (Misc::KERNEL, 0xffff_ffff_9000_0000, "[kernel.kallsyms]_text"),
    ];
    for (misc, start, path) in places {
        let pid = 4_000_000;
        let map = page(pid, start, path);
        SideBand::Mmap(map).encode(misc, &Trailer::default(), &attr, &mut records);
        let sample = SampleFields { misc, pid, tid: pid, ip: start + 0x108, ..<_>::default() };
        (0..5000).for_each(|_| sample.encode(&attr, &mut records));
    }
    let events = [Event { attr, ids: vec![], name: None }];
    let mut writer =
        Writer::file(std::fs::File::create(scratch.path("data")).unwrap(), &events).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&events, &Features::default()).unwrap();
    std::fs::read(scratch.path("data")).unwrap()
}

/// The last member's name is not checked, and a link leads to `link`.
fn archive(manifest: &str, last: (EntryType, &str, &[u8]), link: &str) -> Vec<u8> {
    let (mut tar, recording) = (tar::Builder::new(Vec::new()), recording());
    let kernel =
        b"ffffffff81000000 T _text\nffffffff81000100 T schedule\nffffffff81000200 T _etext\n";
    let files: [(&str, &[u8]); 4] = [
        ("skidless-archive", manifest.as_bytes()),
        ("recording/data", &recording),
        ("lists/0", b"1100 20 compiled\n"),
        ("lists/1", kernel),
    ];
    for (kind, name, bytes) in
        files.map(|(name, bytes)| (EntryType::Regular, name, bytes)).into_iter().chain([last])
    {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        tar.append(&header, bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

fn good() -> Vec<u8> {
    archive(MANIFEST, (EntryType::Regular, "from-a-later-release", b"?"), "")
}

/// Also checks that nothing was left or made in the folder for temporary files.
fn report(archive: &[u8]) -> Finished {
    let scratch = Scratch::default();
    scratch.write("perf.data", archive);
    let finished = run(scratch
        .skidless_command("report --sort sym --format csv")
        .env("TMPDIR", scratch.folder()));
    assert_eq!(scratch.folder().read_dir().unwrap().count(), 1);
    finished
}

#[test]
fn the_first_layout_is_read() {
    let text = report(&good()).ok().stdout;
    assert!(text.contains("50.00,compiled\n") && text.contains("50.00,schedule\n"), "{text}");
}

#[test]
fn a_newer_layout_is_refused() {
    let newer = archive("skidless archive 2\n", (EntryType::Regular, "root/a", b""), "");
    report(&newer).says(1, &["update skidless"]);
}

#[test]
fn names_and_links_cannot_lead_out() {
    let outside = Scratch::default();
    let target = outside.path("made").display().to_string();
    for name in ["../made", "root/../../made", &target] {
        report(&archive(MANIFEST, (EntryType::Regular, name, b"!"), "")).says(1, &["leads out"]);
    }
    for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo, EntryType::Char] {
        report(&archive(MANIFEST, (kind, "root/link", b""), &target))
            .says(1, &["not a plain file"]);
    }
    for name in ["lists/0", "lists/0/under"] {
        report(&archive(MANIFEST, (EntryType::Regular, name, b"!"), "")).says(1, &["the place of"]);
    }
    assert_eq!(outside.folder().read_dir().unwrap().count(), 0);
}

#[test]
fn a_cut_archive_is_refused() {
    let whole = good();
    for length in [100, 1024, 5000, whole.len() - 2048, whole.len() - 1024] {
        report(&whole[..length]).says(1, &["cut short"]);
    }
}

#[test]
fn bombs_are_refused() {
    let long_name = (EntryType::GNULongName, "././@LongLink", &[b'a'; 1 << 20][..]);
    report(&archive(MANIFEST, long_name, "")).says(1, &["damaged"]);
    let zeros = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
    let bomb = [zstd::encode_all(&good()[..512], 1).unwrap(), zeros.repeat(1000)].concat();
    report(&bomb).says(1, &["expands"]);
}

#[test]
fn a_killed_reader_leaves_nothing_behind() {
    let (scratch, temporary) = (Scratch::default(), Scratch::default());
    scratch.write("perf.data", good());
    let mut script = scratch.skidless_command("script -F ip,sym");
    let mut child =
        script.env("TMPDIR", temporary.folder()).stdout(Stdio::piped()).spawn().unwrap();
    // It has unpacked once it prints, and then it waits for room in the pipe.
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let left = || temporary.folder().read_dir().unwrap().count();
    assert_eq!(left(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while left() > 0 {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
}
