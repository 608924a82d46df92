//! Lines and inlined frames agree with LLVM's, however the debug information is stored.

use std::fs;
use std::path::Path;

use crate::rig::{PROGRAM, call, extent, find, inlined_frames, open, with_cache};
use skidless_binary::{
    Binary, BuildIdCache, Finder, Position, SearchPaths, SourceFrame, SymbolIndex, SymbolKind,
};
use skidless_testkit::{Scratch, given, need, run, tool};

fn build(scratch: &Scratch, flags: &str) -> Option<Binary> {
    let flags = format!("-O2 -g -Wl,--build-id {flags}");
    Some(open(&scratch.build("g++", "names.cpp", PROGRAM, &flags)?))
}

/// About `count` places, spread over the functions.
fn places(binary: &Binary, count: usize) -> Vec<Position> {
    let symbols = (0..binary.symbol_count() as u32).map(|index| binary.symbol(SymbolIndex(index)));
    let functions = symbols.filter(|symbol| symbol.kind == SymbolKind::Function);
    let bytes = functions.flat_map(|it| it.start.0..it.start.0 + it.size);
    bytes.clone().step_by(bytes.count() / count + 1).map(Position).collect()
}

/// `file:line` without the folder, or `?`.
fn place(file: &str, line: &str) -> String {
    if line == "0" { "?".into() } else { format!("{}:{line}", file.rsplit('/').next().unwrap()) }
}

fn assert_agrees_with_llvm(binary: &Binary) {
    let places = places(binary, 2000);
    let scratch = Scratch::default();
    let mut llvm = scratch.command(need!(tool("llvm-symbolizer")));
    llvm.args(["--no-demangle", "--obj"]).arg(binary.path().unwrap());
    llvm.args(places.iter().map(|&at| format!("{:#x}", binary.address_of(at).unwrap().0)));
    let printed = run(&mut llvm).ok().stdout;
    let mut inlined = 0;
    for (&at, answer) in places.iter().zip(printed.split("\n\n")) {
        let lines: Vec<_> = answer.lines().collect();
        let llvms = lines.chunks(2).map(|frame| {
            let parts: Vec<_> = frame[1].rsplitn(3, ':').collect();
            place(parts[2], parts[1])
        });
        let frames = binary.frames_at(at);
        let ours = frames.iter().map(|frame| match &frame.line {
            Some(it) => place(&it.file, &it.line.to_string()),
            None => "?".into(),
        });
        let ours: Vec<_> = ours.chain(frames.is_empty().then(|| "?".into())).collect();
        assert_eq!(ours, llvms.collect::<Vec<_>>(), "{binary:?} at {at:x?}\n{answer}");
        assert_eq!(binary.line_at(at), frames.first().and_then(|frame| frame.line.clone()));
        for (frame, name) in frames.iter().zip(lines.iter().step_by(2)).filter(|(it, _)| it.inlined)
        {
            assert_is_named(frame, name);
            inlined += 1;
        }
    }
    assert!(inlined > 50, "{binary:?}");
}

/// Demanglers spell templates differently, so of a mangled name only the first word is compared.
fn assert_is_named(frame: &SourceFrame, raw: &str) {
    let name = frame.function.as_deref().unwrap();
    if raw.starts_with("_Z") || raw.starts_with("_R") {
        let mut words = name.split(|it: char| !it.is_alphanumeric() && it != '_');
        let word = words.find(|word| !["", "std", "operator", "new", "delete"].contains(word));
        let is_abbreviated = name.starts_with("std::") || name.starts_with('<');
        assert!(is_abbreviated || word.is_none_or(|word| raw.contains(word)), "{name} for {raw}");
        assert_ne!(name, raw);
    } else {
        assert_eq!(name, raw);
    }
}

/// Checks the frames, and then that a cache of the binary gives them with the build folder gone.
fn assert_same_frames(scratch: Scratch, expected: &[Vec<SourceFrame>], files: usize) {
    let program = scratch.path("names");
    let binary = open(&program);
    assert_eq!(inlined_frames(&binary), expected);
    assert_eq!(binary.files().len(), files, "{:?}", binary.files());
    let cache = Scratch::default();
    assert!(binary.store_in(&BuildIdCache::new(cache.folder())).unwrap());
    drop(scratch);
    let cached = find(with_cache(cache.folder()), &program, binary.build_id()).unwrap();
    assert_eq!(inlined_frames(&cached), expected);
}

#[test]
fn optimised_cpp() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-flto -ffunction-sections -Wl,--gc-sections"] {
        let scratch = Scratch::default();
        assert_agrees_with_llvm(&need!(build(&scratch, flags)));
    }
}

#[test]
fn this_rust_program() {
    assert_agrees_with_llvm(&open(&std::env::current_exe().unwrap()));
}

#[test]
fn the_c_library_and_its_debug_package() {
    let path = need!(call(&Scratch::default(), "gcc -print-file-name=libc.so.6"));
    let notes = need!(call(&Scratch::default(), &format!("readelf -n {}", path.trim())));
    let (folder, file) = notes.split("Build ID: ").nth(1).unwrap()[..40].split_at(2);
    let debug_file = format!("/usr/lib/debug/.build-id/{folder}/{file}.debug");
    need!(given(Path::new(&debug_file).exists(), "libc's debug information is not installed"));
    let libc = open(&Path::new(path.trim()).canonicalize().unwrap());
    assert_agrees_with_llvm(&libc);
    let line = libc.line_at(Position(extent(&libc, "malloc").start)).unwrap();
    assert!(line.file.ends_with("malloc.c") && libc.is_library_source(&line.file));
}

#[test]
fn the_users_line_is_the_first_outside_the_libraries() {
    let scratch = Scratch::default();
    let binary = need!(build(&scratch, ""));
    let frames = inlined_frames(&binary).into_iter().max_by_key(Vec::len).unwrap();
    let lines = frames.iter().map(|frame| frame.line.as_ref().unwrap());
    let own: Vec<_> = lines.filter(|line| !binary.is_library_source(&line.file)).collect();
    assert_eq!(own.len(), 1);
    assert_eq!(frames.last().unwrap().function.as_deref(), Some("shapes::Counter::add"));

    let source = Finder::new(SearchPaths::default()).source_file(&binary, &own[0].file).unwrap();
    assert!(source.text.lines().nth(own[0].line as usize - 1).unwrap().contains("++seen[key]"));
    assert!(source.modified.unwrap() <= binary.modified().unwrap());
}

#[test]
fn compressed_sections_and_no_address_index() {
    let scratch = Scratch::default();
    let expected = inlined_frames(&need!(build(&scratch, "")));
    for change in ["zlib", "zlib-gnu", "zstd", "zlib -R .debug_aranges"] {
        need!(call(&scratch, &format!("objcopy --compress-debug-sections={change} names copy")));
        let size = |name| scratch.path(name).metadata().unwrap().len();
        assert!(size("copy") < size("names"));
        assert_eq!(inlined_frames(&open(&scratch.path("copy"))), expected, "{change}");
    }
}

#[test]
fn split_dwarf() {
    for (version, packager) in [(4, None), (5, None), (4, Some("llvm-dwp"))] {
        let scratch = Scratch::default();
        let expected = inlined_frames(&need!(build(&scratch, &format!("-gdwarf-{version}"))));
        need!(build(&scratch, &format!("-gdwarf-{version} -gsplit-dwarf")));
        if let Some(packager) = packager {
            need!(call(&scratch, &format!("{packager} names.dwo -o names.dwp")));
            fs::remove_file(scratch.path("names.dwo")).unwrap();
        }
        assert_same_frames(scratch, &expected, 2);
    }
}

#[test]
fn a_stale_dwo_file_leaves_only_lines() {
    let scratch = Scratch::default();
    let binary = need!(build(&scratch, "-gsplit-dwarf"));
    need!(call(&scratch, "g++ -O1 -g -gsplit-dwarf -c names.cpp"));
    for at in extent(&binary, "shapes::Counter::add") {
        assert_eq!(binary.frames_at(Position(at)).len(), 1);
    }
}

#[test]
fn dwz_files() {
    for dwz in ["dwz", "dwz --dwarf-5"] {
        let scratch = Scratch::default();
        let expected = inlined_frames(&need!(build(&scratch, "")));
        need!(call(&scratch, "cp names twin"));
        need!(call(&scratch, &format!("{dwz} -m shared names twin")));
        need!(call(&scratch, "objcopy --only-keep-debug names names.dbg"));
        need!(call(&scratch, "objcopy --strip-all --add-gnu-debuglink=names.dbg names"));
        assert_same_frames(scratch, &expected, 3);
    }
}

#[test]
fn threads_get_the_same_answers() {
    let scratch = Scratch::default();
    let expected = inlined_frames(&need!(build(&scratch, "")));
    let shared = open(&scratch.path("names"));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(inlined_frames(&shared), expected));
        }
    });
}

#[test]
fn damage_anywhere_gives_answers_or_none() {
    let scratch = Scratch::default();
    let whole =
        need!(scratch.build("gcc", "values.c", include_str!("programs/values.c"), "-O2 -g"));
    let (bytes, binary) = (fs::read(&whole).unwrap(), open(&whole));
    let mut places = places(&binary, 10);
    places
        .extend(["mixed", "after_pair", "grid"].map(|name| Position(extent(&binary, name).start)));
    let mut named = 0;
    for start in 0..600 {
        let mut damaged = bytes.clone();
        for at in (start..bytes.len()).step_by(601 + start) {
            damaged[at..]
                .iter_mut()
                .take(1 + start % 8)
                .for_each(|byte| *byte = [0xff, 0, !*byte][start % 3]);
        }
        let path = scratch.write("damaged", damaged);
        let Ok(binary) = find(SearchPaths::default(), &path, None) else { continue };
        for &at in &places {
            named += binary.symbol_at(at).iter().filter(|&&it| !binary.name(it).is_empty()).count();
            let variable = binary.address_of(at).and_then(|address| binary.variable_at(address));
            std::hint::black_box((binary.frames_at(at), binary.parameters_at(at), variable));
        }
    }
    assert!(named > 1000);
}
