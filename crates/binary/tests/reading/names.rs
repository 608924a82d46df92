//! Names and offsets agree with perf's, over the whole of each binary's code.
//!
//! perf is given a recording made up for the purpose, with a sample at each place to be named.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::rig::PROGRAM;
use skidless_binary::{Binary, Finder, Position, SearchPaths, Symbol, SymbolIndex, running};
use skidless_testkit::{Scratch, machine, need, perf_6_12, run, tool};

const KERNEL: u16 = 1;
const USER: u16 = 2;

struct Mapping<'a> {
    mode: u16,
    name: &'a [u8],
    start: u64,
    size: u64,
    offset: u64,
}

fn record(kind: u32, mode: u16, words: &[u64], text: &[u8]) -> Vec<u8> {
    let mut body: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    body.extend(text);
    body.resize(body.len().next_multiple_of(8), 0);
    [&kind.to_le_bytes()[..], &mode.to_le_bytes(), &(body.len() as u16 + 8).to_le_bytes(), &body]
        .concat()
}

/// What perf calls each of `positions`, as `name+0xoffset`.
fn perf_names(mapping: &Mapping, positions: &[u64], flags: &[&str]) -> Option<Vec<String>> {
    let ids = if mapping.mode == KERNEL { u32::MAX.into() } else { 7 << 32 | 7 };
    let mut file = [b"PERFILE2", &16u64.to_le_bytes()[..]].concat();
    // A software event whose samples hold the instruction pointer and the thread.
    file.extend(record(64, 0, &[64 << 32 | 1, 0, 1, 3, 0, 0, 0, 0], b""));
    let place = [ids, mapping.start, mapping.size, mapping.offset];
    file.extend(record(1, mapping.mode, &place, &[mapping.name, b"\0"].concat()));
    for position in positions {
        let address = position - mapping.offset + mapping.start;
        file.extend(record(9, mapping.mode, &[address, 7 << 32 | 7], b""));
    }
    let scratch = Scratch::default();
    let mut perf = scratch.command(perf_6_12()?);
    perf.args(["script", "-F", "ip,sym,symoff", "-i"]).arg(scratch.write("made.data", file));
    let text = run(perf.args(flags)).ok().stdout;
    Some(text.lines().map(|line| line.trim().split_once(' ').unwrap().1.to_owned()).collect())
}

fn our_name(binary: &Binary, position: u64) -> String {
    binary.symbol_at(Position(position)).map_or("[unknown]".into(), |index| {
        format!("{}+{:#x}", binary.name(index), position - binary.symbol(index).start.0)
    })
}

fn symbols(binary: &Binary) -> impl Iterator<Item = Symbol<'_>> {
    (0..binary.symbol_count() as u32).map(|index| binary.symbol(SymbolIndex(index)))
}

/// The first and last bytes of each symbol and the byte after it, and every stub, as far as they
/// are code.
fn edges(binary: &Binary) -> Vec<u64> {
    let code = [".init", ".plt", ".plt.got", ".plt.sec", ".text", ".fini"].map(|name| {
        let section = binary.section(name)?;
        let start = binary.position_of(section.address)?.0;
        Some(start..start + section.bytes.len() as u64)
    });
    let ends = |start: u64, size: u64| [start, start + size.saturating_sub(1), start + size];
    let mut edges: Vec<_> = symbols(binary).flat_map(|it| ends(it.start.0, it.size)).collect();
    edges.extend(code[1..4].iter().flatten().flat_map(|stubs| stubs.clone().step_by(8)));
    edges.retain(|edge| code.iter().flatten().any(|range| range.contains(edge)));
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Whether the names differ only as demanglers do. Some builds of perf show parameters, which can
/// also make them prefer another of several aliases, and each spells templates its own way.
fn is_other_spelling(binary: &Binary, ours: SymbolIndex, perfs: &str) -> bool {
    let symbol = binary.symbol(ours);
    let name = binary.name(ours).trim_end_matches("@plt");
    let neighbours = [ours.0.wrapping_sub(1), ours.0 + 1].into_iter();
    let mut neighbours = neighbours.filter(|&index| (index as usize) < binary.symbol_count());
    symbol.raw_name.starts_with(b"_Z")
        && (perfs.contains(name)
            || perfs.contains("std::basic_")
            || name.contains(['<', '{', '['])
            || neighbours.any(|index| binary.symbol(SymbolIndex(index)).start == symbol.start))
}

/// Where one symbol lies within another, perf's answer depends on the shape of its search tree.
fn is_nested(binary: &Binary, ours: SymbolIndex) -> bool {
    let ours = binary.symbol(ours);
    let span = |it: &Symbol<'_>| it.start.0..it.start.0 + it.size;
    let mut others = symbols(binary).filter(|it| it.start != ours.start);
    others.any(|it| span(&it).contains(&ours.start.0) || span(&ours).contains(&it.start.0))
}

fn is_known_difference(binary: &Binary, position: u64, perfs: &str) -> bool {
    let Some(ours) = binary.symbol_at(Position(position)) else { return false };
    let offset = format!("+{:#x}", position - binary.symbol(ours).start.0);
    perfs.ends_with(&offset) && is_other_spelling(binary, ours, perfs) || is_nested(binary, ours)
}

fn assert_agree(binary: &Binary, mapping: &Mapping, positions: &[u64], flags: &[&str]) {
    let perfs = need!(perf_names(mapping, positions, flags));
    assert!(positions.len() > 3);
    assert_eq!(perfs.len(), positions.len());
    let differences: Vec<_> = (positions.iter().zip(perfs))
        .map(|(&position, perfs)| (position, our_name(binary, position), perfs))
        .filter(|(at, ours, perfs)| ours != perfs && !is_known_difference(binary, *at, perfs))
        .collect();
    let some = &differences[..differences.len().min(12)];
    assert!(some.is_empty(), "{binary:?}: {} of {}: {some:x?}", differences.len(), positions.len());
}

fn assert_file_agrees(path: &Path) {
    let name = path.as_os_str().as_bytes();
    let binary = crate::rig::open(path);
    let mapping = Mapping { mode: USER, name, start: 1 << 40, size: 1 << 32, offset: 0 };
    assert_agree(&binary, &mapping, &edges(&binary), &[]);
}

fn assert_build_agrees(flags: &str) {
    let scratch = Scratch::default();
    assert_file_agrees(&need!(scratch.build("g++", "names.cpp", PROGRAM, flags)));
}

fn installed(flag: &str) -> Option<PathBuf> {
    let printed = run(Scratch::default().command(tool("g++")?).arg(flag)).ok().stdout;
    Some(Path::new(printed.trim()).canonicalize().unwrap())
}

#[test]
fn a_position_independent_program() {
    assert_build_agrees("-O2 -pie -fPIE -rdynamic");
}

#[test]
fn a_program_at_a_fixed_address() {
    assert_build_agrees("-O2 -no-pie");
}

#[test]
fn a_static_program() {
    assert_build_agrees("-O2 -static");
}

#[test]
fn a_stripped_library() {
    assert_build_agrees("-O2 -shared -fPIC -s");
}

#[test]
fn a_program_linked_by_lld() {
    need!(tool("ld.lld"));
    assert_build_agrees("-O2 -fuse-ld=lld");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_with_a_second_plt() {
    assert_build_agrees("-O2 -fcf-protection -Wl,-z,ibtplt");
}

#[test]
fn the_system_libraries_and_the_compiler() {
    for flag in
        ["-print-file-name=libc.so.6", "-print-file-name=libstdc++.so", "-print-prog-name=cc1"]
    {
        assert_file_agrees(&need!(installed(flag)));
    }
}

#[test]
#[ignore = "for any files, named in SKIDLESS_BINARIES"]
fn other_binaries() {
    for path in std::env::split_paths(&std::env::var_os("SKIDLESS_BINARIES").unwrap()) {
        assert_file_agrees(&path);
    }
}

#[test]
fn the_vdso() {
    let binary = Finder::new(SearchPaths::default()).user(b"[vdso]", None, None).unwrap();
    let mapping = Mapping { mode: USER, name: b"[vdso]", start: 1 << 40, size: 1 << 16, offset: 0 };
    assert_agree(&binary, &mapping, &edges(&binary), &[]);
}

#[test]
fn a_kernel_that_has_moved() {
    need!(machine::kernel_addresses());
    let text = running::kernel_text().unwrap();
    let start = text.start - (1 << 24);
    let scratch = Scratch::default();
    let list = scratch.write("kallsyms", std::fs::read("/proc/kallsyms").unwrap());
    let paths = SearchPaths { kallsyms: Some(list.clone()), ..SearchPaths::default() };
    let binary = Finder::new(paths).kernel(None, Some((text.reference, start))).unwrap();
    let size = text.end - text.start;
    let edges = symbols(&binary).flat_map(|it| [it.start.0.wrapping_sub(1), it.start.0]);
    let edges: Vec<_> = edges.filter(|edge| (start..start + size).contains(edge)).collect();
    let name = format!("[kernel.kallsyms]{}", text.reference);
    let mapping = Mapping { mode: KERNEL, name: name.as_bytes(), start, size, offset: start };
    assert_agree(&binary, &mapping, &edges, &["--kallsyms", list.to_str().unwrap()]);
}
