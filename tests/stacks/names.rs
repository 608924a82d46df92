//! Languages other than C, and source that has moved.

use std::os::unix::ffi::OsStrExt;

use skidless_testkit::{Scratch, machine, need, perf_events, run, tool};

use crate::rig::*;

#[test]
fn a_stripped_go_program_has_names_lines_inlined_calls_and_whole_stacks() {
    const SOURCE: &str = include_str!("programs/inlining.go");
    let (scratch, go, ()) = (Scratch::default(), need!(tool("go")), need!(perf_events()));
    scratch.write("inlining.go", SOURCE);
    for mode in ["exe", "pie"] {
        scratch.run(&go, &format!("build -buildmode {mode} -ldflags '-s -w' inlining.go")).ok();
        record(&scratch, "-g ./inlining");
        shares(&scratch, "caller,sym", "").has("main.middle main.leaf", 90.0);
        inclusive(&scratch, "--inline").has("main.step (inlined)", 20.0).has("runtime.main", 90.0);
        inclusive(&scratch, "").lacks("[cut]", 5.0);
        let hot = format!("inlining.go:{}", line_of(SOURCE, "hot line"));
        shares(&scratch, "userline", "").has(&hot, 20.0);
    }
    record(&scratch, "--call-graph fp ./inlining");
    let folded = skidless(&scratch, "export --to folded -o -").ok().stdout;
    assert!(folded.contains("runtime.goexit;runtime.main;main.main;"), "{folded}");
}

#[test]
fn every_name_of_a_program_with_ranges_is_demangled_as_llvm_can() {
    const SOURCE: &str = "#include <algorithm>
        #include <ranges>
        #include <vector>
        template <class T> concept Small = sizeof(T) <= 8;
        template <Small T> requires std::copyable<T> void constrained(T) {}
        template <int N> struct Deep { using type = std::vector<typename Deep<N - 1>::type *>; };
        template <> struct Deep<0> { using type = int; };
        template <class T> void deep(T) {}
        template <class T> struct Box {};
        template <int N, class T> void wrap(T it) { if constexpr (N) wrap<N - 1>(Box<T>()); else deep(it); }
        void churn() __asm__(\"_D4shop4till5churnFiZv\");
        void churn() {}
        int main() {
            std::vector<int> numbers(9);
            std::ranges::sort(numbers);
            constrained(1), wrap<150>(1);
            auto odd = numbers | std::views::filter([](int n) { return n % 2; }) | std::views::reverse;
            return std::ranges::count(odd, 1);
        }";
    let (scratch, ()) = (Scratch::default(), need!(machine::x86_64()));
    let path = need!(scratch.build("clang++-19", "ranges.cpp", SOURCE, "-std=c++20"));
    let finder = skidless_binary::Finder::new(Default::default());
    let binary = finder.user(path.as_os_str().as_bytes(), None, None).unwrap();
    let all = (0..binary.symbol_count() as u32).map(skidless_binary::SymbolIndex);
    let names = Vec::from_iter(all.map(|index| binary.name(index)));
    assert!(
        ["constrained<int>", "shop.till.churn"].iter().all(|it| names.contains(it)),
        "{names:#?}"
    );
    let mangled = Vec::from_iter(names.into_iter().filter(|it| it.starts_with("_Z"))).join("\n");
    scratch.write("mangled", &mangled);
    assert_eq!(scratch.shell("llvm-cxxfilt-19 <mangled").ok().stdout.trim_end(), mangled);
}

#[test]
fn source_is_found_under_a_prefix_and_by_a_path_that_is_not_utf_8() {
    let (scratch, gcc, ()) = (Scratch::default(), need!(tool("gcc")), need!(perf_events()));
    let folder = scratch.folder().join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("calls.c"), include_str!("programs/calls.c")).unwrap();
    run(scratch.command(gcc).args(["-O1", "-g", "-o", "calls"]).arg(folder.join("calls.c"))).ok();
    record(&scratch, "./calls");
    let shows = |flags| {
        skidless(&scratch, &format!("annotate leaf {flags}")).ok().stdout.contains("sink += turns")
    };
    assert!(shows(""));
    std::fs::rename(&folder, scratch.path("checkout")).unwrap();
    skidless(&scratch, "annotate leaf").says(0, &["--prefix"]);
    assert!(shows("--prefix checkout --prefix-strip 99"));
}

#[test]
fn a_program_from_cargo_install_has_lines_of_its_own() {
    const PACKAGES: &str = "cargo/registry/src/index.example-1";
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    scratch.shell(&format!("mkdir -p {PACKAGES}/tool-1.0/src {PACKAGES}/helper-2.0")).ok();
    let spin =
        "#[inline(never)] pub fn spin() { for i in 0..300_000_000 { std::hint::black_box(i); } }";
    let helper = scratch.write(&format!("{PACKAGES}/helper-2.0/lib.rs"), spin);
    let source =
        format!("#[path = {helper:?}] mod helper;\nfn main() {{ helper::spin(); println!(); }}");
    let tool = need!(scratch.build(
        "rustc",
        &format!("{PACKAGES}/tool-1.0/src/main.rs"),
        &source,
        "-O -g"
    ));
    record(&scratch, &format!("-g {}", tool.display()));
    shares(&scratch, "userline", "").has("main.rs:2", 90.0);
}

#[test]
fn damage_in_the_table_of_a_go_program_gives_answers_or_none() {
    let (scratch, go) = (Scratch::default(), need!(tool("go")));
    scratch.write("inlining.go", include_str!("programs/inlining.go"));
    scratch.run(go, "build -ldflags '-s -w' inlining.go").ok();
    let named = |bytes: &[u8]| {
        let path = scratch.write("damaged", bytes);
        let finder = skidless_binary::Finder::new(Default::default());
        let binary = finder.user(path.as_os_str().as_bytes(), None, None).unwrap();
        let some = (0..binary.symbol_count() as u32).step_by(5).map(skidless_binary::SymbolIndex);
        let middles = some.map(|it| binary.symbol(it)).map(|it| it.start.0 + it.size / 2);
        middles.filter(|&at| !binary.frames_at(skidless_binary::Position(at)).is_empty()).count()
    };
    let whole = scratch.read("inlining");
    assert!(named(&whole) > 100);
    let is_header =
        |at: &usize| matches!(whole[*at..], [0xf0 | 0xf1, 0xff, 0xff, 0xff, 0, 0, 1 | 4, 8, ..]);
    let table = (0..whole.len()).step_by(8).find(is_header).unwrap();
    for seed in 1..120_usize {
        let mut bytes = whole.clone();
        // One byte of the header, or many of the rest.
        let (reach, count) = if seed < 72 { (1, 1) } else { (whole.len() - table - 200, 3000) };
        for random in
            (0..count).map(|it: usize| (seed * 9973 + it).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20)
        {
            bytes[table + seed + random % reach] = (random >> 30) as u8;
        }
        named(&bytes);
    }
}
