//! The right build of a binary is found, wherever it is kept, and a wrong one is never used.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::rig::{PROGRAM, call, extent, find, inlined_frames, open, with_cache};
use skidless_binary::{
    BuildIdCache, Finder, Position, SearchPaths, SymbolKind, Unavailable, build_id_of, running,
};
use skidless_testkit::{Scratch, given, machine, need, perf_6_12, run};

fn build(scratch: &Scratch, function: &str, flags: &str) -> Option<(PathBuf, Vec<u8>)> {
    let source =
        format!("int {function}(void) {{ return 0; }} int main() {{ return {function}(); }}");
    let program = scratch.build("gcc", "program.c", &source, &format!("-Wl,--build-id {flags}"))?;
    let id = build_id_of(&program).unwrap();
    Some((program, id))
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_rebuilt_binary_is_stale_unless_the_cache_has_the_recorded_one() {
    let scratch = Scratch::default();
    let (program, id) = need!(build(&scratch, "before", ""));
    assert!(need!(call(&scratch, "readelf -n program")).contains(&hex(&id)));
    let cache = scratch.path(".debug");
    BuildIdCache::new(&cache).add_file(&program, &program, &id).unwrap();
    let other = Scratch::default();
    fs::write(&program, fs::read(need!(build(&other, "after", "")).0).unwrap()).unwrap();

    let stale = find(SearchPaths::default(), &program, Some(&id)).unwrap_err();
    assert!(matches!(stale, Unavailable::Stale { .. }) && stale.to_string().contains(&hex(&id)));
    let cached = find(with_cache(&cache), &program, Some(&id)).unwrap();
    assert_eq!((cached.symbols_named("before").len(), cached.symbols_named("after").len()), (1, 0));
    assert!(BuildIdCache::new(scratch.path("second")).add_file(&program, &program, &id).is_err());
}

#[test]
fn the_cache_is_shared_with_perf() {
    let (ours, perfs) = (Scratch::default(), Scratch::default());
    let perf = need!(perf_6_12());
    let (program, id) = need!(build(&ours, "work", ""));
    BuildIdCache::new(ours.path(".debug")).add_file(&program, &program, &id).unwrap();
    let listed = run(ours.command(&perf).args(["buildid-cache", "--list"])).ok().stdout;
    assert_eq!(listed.trim(), format!("{} {}", hex(&id), program.display()));

    run(perfs.command(&perf).args(["buildid-cache", "--add"]).arg(&program)).ok();
    let cache = perfs.path(".debug");
    assert!(find(with_cache(&cache), Path::new("/gone"), Some(&id)).is_ok());
    // perf's entry is a hard link, which adding the file again must not rely on.
    BuildIdCache::new(&cache).add_file(&program, &program, &id).unwrap();
    fs::write(&program, "overwritten").unwrap();
    assert!(find(with_cache(&cache), &program, Some(&id)).is_ok());
}

#[test]
fn a_short_id_is_found_when_padded() {
    let scratch = Scratch::default();
    let (program, id) = need!(build(&scratch, "work", "-Wl,--build-id=md5"));
    let padded = [&id[..], &[0; 4]].concat();
    assert!(find(SearchPaths::default(), &program, Some(&padded)).is_ok());
    BuildIdCache::new(scratch.path("cache")).add_file(&program, &program, &id).unwrap();
    assert!(find(with_cache(&scratch.path("cache")), Path::new("/gone"), Some(&padded)).is_ok());
}

#[test]
fn nothing_outside_a_symfs_is_used() {
    let scratch = Scratch::default();
    let (program, id) = need!(build(&scratch, "work", ""));
    BuildIdCache::new(scratch.path("cache")).add_file(&program, &program, &id).unwrap();
    fs::create_dir_all(scratch.path("root/bin")).unwrap();
    fs::copy(&program, scratch.path("root/bin/copy")).unwrap();
    let paths =
        SearchPaths { symfs: Some(scratch.path("root")), ..with_cache(&scratch.path("cache")) };
    assert!(find(paths.clone(), Path::new("/bin/copy"), Some(&id)).is_ok());
    for outside in [&program, Path::new("/../program"), Path::new("[vdso]")] {
        assert_eq!(find(paths.clone(), outside, Some(&id)).unwrap_err(), Unavailable::Missing);
    }
    let kernel = Finder::new(paths).kernel(running::kernel_build_id().as_deref(), None);
    assert_eq!(kernel.unwrap_err(), Unavailable::OtherKernel);
}

#[test]
fn only_regular_elf_files_are_read() {
    let scratch = Scratch::default();
    need!(call(&scratch, "mkfifo pipe"));
    let files = [scratch.path("pipe"), scratch.write("empty", ""), scratch.write("text", "hello")];
    for path in files.iter().map(PathBuf::as_path).chain([scratch.folder()]) {
        let refused = find(SearchPaths::default(), path, None).unwrap_err();
        assert!(matches!(refused, Unavailable::Unreadable { .. }), "{refused}");
        assert_eq!(build_id_of(path), None);
    }
}

#[test]
fn a_deleted_binary_needs_its_build_id() {
    let scratch = Scratch::default();
    let (_, id) = need!(build(&scratch, "work", ""));
    let deleted = scratch.path("program (deleted)");
    assert!(find(SearchPaths::default(), &deleted, Some(&id)).is_ok());
    assert_eq!(find(SearchPaths::default(), &deleted, None).unwrap_err(), Unavailable::Missing);
}

#[test]
fn a_running_process_lends_its_program() {
    let program = std::env::current_exe().unwrap();
    let notes = need!(call(&Scratch::default(), &format!("readelf -n {}", program.display())));
    need!(given(notes.contains("Build ID"), "the linker wrote no build id"));
    let id = build_id_of(&program).unwrap();
    let finder = Finder::new(SearchPaths::default());
    assert!(finder.user(b"/in/a/container", Some(&id), Some(std::process::id())).is_ok());
    assert!(finder.user(b"/in/a/container", None, Some(std::process::id())).is_err());
}

#[test]
fn a_debug_file_is_found_by_link_and_by_id_and_must_match() {
    for flag in ["--build-id=none", "--build-id"] {
        let scratch = Scratch::default();
        let program =
            need!(scratch.build("g++", "names.cpp", PROGRAM, &format!("-O2 -g -Wl,{flag}")));
        let expected = inlined_frames(&open(&program));
        need!(call(&scratch, "objcopy --only-keep-debug names names.dbg"));
        need!(call(&scratch, "objcopy --strip-all --add-gnu-debuglink=names.dbg names"));
        assert_eq!(inlined_frames(&open(&program)), expected);
        assert_eq!(open(&program).files(), [&program, &scratch.path("names.dbg")]);

        if let Some(id) = build_id_of(&program) {
            let folder = scratch.path("usr/lib/debug/.build-id").join(hex(&id[..1]));
            fs::create_dir_all(&folder).unwrap();
            fs::rename(scratch.path("names.dbg"), folder.join(hex(&id[1..]) + ".debug")).unwrap();
            let paths =
                SearchPaths { symfs: Some(scratch.folder().into()), ..SearchPaths::default() };
            assert_eq!(
                inlined_frames(&find(paths, Path::new("/names"), Some(&id)).unwrap()),
                expected
            );
        }
        need!(call(&scratch, &format!("g++ -g -Wl,{flag} names.cpp -o names.dbg")));
        assert!(open(&program).symbols_named("main").is_empty());
    }
}

#[test]
fn mini_debug_info_names_a_stripped_binary() {
    let scratch = Scratch::default();
    let (program, _) = need!(build(&scratch, "work", ""));
    let expected = extent(&open(&program), "work");
    need!(call(&scratch, "objcopy --only-keep-debug program mini"));
    need!(call(&scratch, "xz mini"));
    need!(call(&scratch, "objcopy --strip-all --add-section .gnu_debugdata=mini.xz program"));
    assert_eq!(extent(&open(&program), "work"), expected);
}

#[test]
fn symbols_are_found_by_any_of_their_names() {
    let scratch = Scratch::default();
    let binary = open(&need!(scratch.build("g++", "names.cpp", PROGRAM, "-O1 -no-pie")));
    let kinds = |name| -> Vec<_> {
        binary.symbols_named(name).into_iter().map(|index| binary.symbol(index).kind).collect()
    };
    assert_eq!(extent(&binary, "weak_and_much_longer"), extent(&binary, "strong"));
    assert_eq!(
        extent(&binary, "shapes::Counter::add"),
        extent(&binary, "_ZN6shapes7Counter3addEi")
    );
    assert_eq!(kinds("indirect"), [SymbolKind::IndirectFunction]);
    assert_eq!(kinds("table"), [SymbolKind::Data]);
    assert_eq!((kinds("printf@plt"), kinds("printf")), (vec![SymbolKind::Plt], vec![]));

    let listed = need!(call(&scratch, "nm names"));
    for (name, suffix) in [("main", " T main"), ("table", " B table")] {
        let address = listed.lines().find_map(|line| line.strip_suffix(suffix)).unwrap();
        let at = Position(extent(&binary, name).start);
        let found = binary.address_of(at).unwrap();
        assert_eq!(found.0, u64::from_str_radix(address, 16).unwrap());
        assert_eq!(binary.position_of(found), Some(at));
    }
}

const LIST: &str = "ffffffff81000000 T _text\nffffffff81000100 t first\nffffffff81000200 T last\n\
    ffffffffc0001040 t leave\t[snd_hda]\nffffffffc0001000 T enter\t[snd_hda]\n";

#[test]
fn a_list_of_kernel_symbols_names_the_kernel_and_its_modules() {
    let scratch = Scratch::default();
    let finder = |text: &str| {
        Finder::new(SearchPaths {
            kallsyms: Some(scratch.write("list", text)),
            ..SearchPaths::default()
        })
    };
    let kernel = finder(LIST).kernel(None, Some(("_text", 0xffff_ffff_9200_0000))).unwrap();
    assert_eq!(extent(&kernel, "first"), 0xffff_ffff_9200_0100..0xffff_ffff_9200_0200);
    assert!(kernel.symbols_named("enter").is_empty());
    let module = finder(LIST).module(b"/gone/snd-hda.ko.xz", None, None).unwrap();
    assert_eq!(extent(&module, "enter"), 0..0x40);

    let hidden = finder("0000000000000000 T _text\n").kernel(None, None).unwrap_err();
    assert!(hidden.remedy().contains("kptr_restrict"));
}

/// Looks for the type and the name of `NT_GNU_BUILD_ID`.
fn has_build_id(notes: &[u8]) -> bool {
    notes.windows(8).any(|it| it == b"\x03\0\0\0GNU\0")
}

#[test]
fn the_running_kernel_names_only_its_own_recordings() {
    need!(machine::kernel_addresses());
    need!(given(
        has_build_id(&fs::read("/sys/kernel/notes").unwrap()),
        "the kernel has no build id"
    ));
    let (text, id) = (running::kernel_text().unwrap(), running::kernel_build_id().unwrap());
    let (here, moved) = ((text.reference, text.start), (text.reference, text.start + (2 << 20)));
    let finder = Finder::new(SearchPaths::default());
    assert_eq!(finder.kernel(Some(&[1; 20]), Some(here)).unwrap_err(), Unavailable::OtherKernel);
    assert_eq!(finder.kernel(None, Some(moved)).unwrap_err(), Unavailable::OtherKernel);
    let start = extent(&finder.kernel(None, Some(here)).unwrap(), "schedule").start;

    let scratch = Scratch::default();
    let cache = BuildIdCache::new(scratch.folder());
    cache.add_kallsyms().unwrap();
    assert!(scratch.path("[kernel.kallsyms]").join(hex(&id)).join("kallsyms").is_file());
    assert_eq!(cache.kernel_text(), Some(text));
    let cached = Finder::new(with_cache(scratch.folder())).kernel(Some(&id), Some(moved)).unwrap();
    assert_ne!(cached.path(), Some(Path::new("/proc/kallsyms")));
    assert_eq!(extent(&cached, "schedule").start, start + (2 << 20));
}

#[test]
fn a_vmlinux_is_moved_to_the_recorded_address() {
    let scratch = Scratch::default();
    let (program, id) = need!(build(&scratch, "work", "-g"));
    let distance = extent(&open(&program), "main").start - extent(&open(&program), "work").start;
    let finder = Finder::new(SearchPaths { vmlinux: Some(program), ..SearchPaths::default() });
    let kernel = finder.kernel(Some(&id), Some(("work", 0xffff_8000_0000_0000))).unwrap();
    let frames = kernel.frames_at(Position(0xffff_8000_0000_0000 + distance));
    assert_eq!(frames[0].function.as_deref(), Some("main"));
    assert!(matches!(finder.kernel(Some(&[1; 20]), None), Err(Unavailable::Stale { .. })));
}

#[test]
fn a_compressed_module_is_laid_out_as_the_kernel_does() {
    let source = ".text\n.type first, %function\nfirst: .skip 20\n\
        .section .init.text, \"ax\"\n.type setup, %function\nsetup: .skip 100\n\
        .section .text.unlikely, \"ax\"\n.balign 16\n.type rare, %function\nrare: .fill 8, 1, 7\n";
    let scratch = Scratch::default();
    need!(scratch.build("gcc", "driver.s", source, "-c"));
    need!(call(&scratch, "xz --suffix=.ko.xz driver"));
    let path = scratch.path("driver.ko.xz");
    let module = Finder::new(SearchPaths::default())
        .module(path.as_os_str().as_bytes(), None, None)
        .unwrap();
    assert_eq!((extent(&module, "first"), extent(&module, "rare")), (0..20, 32..40));
    assert_eq!(module.bytes_at(Position(32), 8), Some(&[7; 8][..]));
    assert!(module.symbols_named("setup").is_empty());
}

#[test]
fn the_vdso_comes_from_the_cache() {
    let vdso = running::vdso().unwrap();
    // The kernel links the vDSO with `--build-id` on x86-64 and arm64.
    let id = vdso.build_id.clone().unwrap();
    let scratch = Scratch::default();
    BuildIdCache::new(scratch.path(".debug")).add_vdso(&vdso).unwrap();
    let paths = SearchPaths { symfs: Some(scratch.folder().into()), ..SearchPaths::default() };
    assert!(find(paths, Path::new("[vdso]"), Some(&id)).unwrap().symbol_count() > 0);
    assert!(find(SearchPaths::default(), Path::new("[vdso]"), Some(&[1; 20])).is_err());
}
