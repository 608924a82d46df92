//! Stacks that the recorder unwinds.

use skidless_testkit::{Scratch, machine, need, perf_events, tool};

use crate::rig::*;

const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

fn calls(compiler: &str, flags: &str) -> Option<Scratch> {
    perf_events()?;
    let scratch = Scratch::default();
    scratch.build(compiler, "calls.c", include_str!("programs/calls.c"), flags)?;
    Some(scratch)
}

/// The command line for a stack of this many kilobytes.
fn with_stack(kilobytes: usize) -> String {
    format!("./calls{}", " x".repeat(kilobytes / 4 - 1))
}

#[track_caller]
fn assert_whole(scratch: &Scratch) {
    shares(scratch, "caller,sym", "").has("heavy leaf", 60.0).has("light leaf", 15.0);
    inclusive(scratch, "").has("main", 95.0).lacks("[cut]", 3.0).lacks("[gap]", 0.0);
}

#[test]
fn stacks_of_60_kb_are_whole_without_frame_pointers_and_perf_reads_them() {
    let scratch = need!(calls("gcc", NO_FRAME_POINTERS));
    skidless(&scratch, &format!("record -g {}", with_stack(60))).says(0, &["%) are whole\n"]);
    assert_whole(&scratch);
    let script = need!(scratch.perf("script -F ip,sym"));
    assert_eq!(skidless(&scratch, "script -F ip,sym").ok().stdout, script);
    let (samples, deep) = (script.matches(" leaf\n").count(), script.matches(" descend\n").count());
    assert!(samples > 20 && deep >= 15 * samples, "{script}");
    assert!(scratch.read("perf.data").len() < 20_000 + 400 * script.matches("\n\n").count());
}

#[test]
fn an_ordinary_user_with_little_locked_memory_gets_them_too() {
    let scratch = need!(calls("gcc", NO_FRAME_POINTERS));
    let line = format!("record -g {}", with_stack(60));
    need!(scratch.as_user(61_015, "--memlock=65536", &line)).ok();
    assert_whole(&scratch);
}

#[test]
fn beyond_the_dump_frame_pointers_go_on_or_the_cut_is_marked() {
    let scratch = need!(calls("gcc", FRAME_POINTERS));
    record(&scratch, &format!("-g {}", with_stack(200)));
    assert_whole(&scratch);
    let script = skidless(&scratch, "script -F ip,sym").ok().stdout;
    let mut in_leaf = script.split("\n\n").filter(|stack| stack.contains(" leaf\n"));
    assert!(in_leaf.all(|stack| stack.matches(" descend\n").count() == 50), "{script}");

    let scratch = need!(calls("gcc", NO_FRAME_POINTERS));
    skidless(&scratch, &format!("record -g {}", with_stack(200)))
        .says(0, &["larger than any dump"]);
    inclusive(&scratch, "").has("[cut]", 90.0).has("heavy", 60.0).lacks("main", 5.0);
}

#[test]
fn a_walk_along_frame_pointers_shows_a_skipped_caller_as_a_gap() {
    need!(machine::x86_64());
    let scratch = need!(calls("gcc", FRAME_POINTERS));
    record(&scratch, "--call-graph fp ./calls");
    for flags in ["--no-children", "--children"] {
        shares(&scratch, "caller,sym", flags).has("[gap] leaf", 90.0).lacks("descend leaf", 0.0);
    }
    let folded = skidless(&scratch, "export --to folded -o -").says(0, &["`[gap]`", "-g alone"]);
    assert!(folded.stdout.contains("main;descend;[gap];leaf "), "{}", folded.stdout);
}

#[test]
fn a_32_bit_program_is_unwound() {
    need!(machine::x86_64());
    let scratch = need!(calls("gcc", &format!("{NO_FRAME_POINTERS} -m32")));
    let runs = scratch.command(scratch.path("calls")).status().is_ok_and(|it| it.success());
    need!(machine::given(runs, "this kernel runs no 32-bit programs"));
    for method in ["-g", "--call-graph dwarf"] {
        record(&scratch, &format!("{method} ./calls"));
        assert_whole(&scratch);
    }
}

#[test]
fn stacks_of_a_musl_program_are_not_called_cut() {
    for linking in ["-static", ""] {
        let scratch = need!(calls("musl-gcc", &format!("{FRAME_POINTERS} {linking}")));
        for method in ["-g", "--call-graph dwarf", "--call-graph fp"] {
            record(&scratch, &format!("{method} ./calls"));
            inclusive(&scratch, "").has("main", 95.0).lacks("[cut]", 3.0);
        }
    }
}

#[test]
fn a_stripped_musl_program_and_its_threads_have_roots() {
    const SOURCE: &str = "#include <pthread.h>
        volatile long sink;
        __attribute__((noipa)) void *spin(void *it) {
            for (int i = 0; i < 300000000; i++) sink = i;
            return it;
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, spin, 0);
            spin(0);
            pthread_join(thread, 0);
        }";
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    for linking in ["-static", ""] {
        need!(scratch.build("musl-gcc", "threads.c", SOURCE, &format!("-O2 -s {linking}")));
        record(&scratch, "-g ./threads");
        inclusive(&scratch, "").lacks("[cut]", 3.0);
    }
}

#[test]
fn code_with_neither_tables_nor_frame_pointers_keeps_its_callers() {
    need!(machine::x86_64());
    let scratch = need!(calls("gcc", &format!("{FRAME_POINTERS} -g0 {NO_TABLES}")));
    record(&scratch, "-g ./calls");
    assert_whole(&scratch);
    record(&scratch, "--call-graph fp ./calls");
    shares(&scratch, "caller,sym", "").has("[gap] leaf", 90.0);

    let scratch = need!(calls("gcc", &format!("{NO_FRAME_POINTERS} -g0 {NO_TABLES}")));
    record(&scratch, &format!("-g {}", with_stack(20)));
    assert_whole(&scratch);
}

#[test]
fn a_generated_leaf_keeps_its_caller() {
    const SOURCE: &str = r#"#include <string.h>
        #include <sys/mman.h>
        volatile long sink;
        __attribute__((noipa)) void middle(void (*leaf)(long)) { leaf(1000000000); sink = 0; }
        int main(void) {
            void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            // 1: dec %rdi; jnz 1b; ret
            middle(memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6));
        }"#;
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    for flags in [FRAME_POINTERS, NO_FRAME_POINTERS] {
        need!(scratch.build("gcc", "leaf.c", SOURCE, flags));
        record(&scratch, "-g ./leaf");
        inclusive(&scratch, "").has("middle", 90.0).lacks("[cut]", 3.0);
    }
}

#[test]
fn a_32_bit_program_is_unwound_through_its_vdso_and_its_signal_frames() {
    const SOURCE: &str = "#include <signal.h>
        #include <time.h>
        volatile long sink;
        __attribute__((noipa)) void handler(int number) {
            struct timespec now;
            for (int i = 0; i < 2000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
        }
        __attribute__((noipa)) void sender(int flags) {
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0);
            sink = raise(SIGUSR1);
        }
        int main(void) { sender(0); sender(SA_SIGINFO); }";
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    need!(scratch.build("gcc", "signals.c", SOURCE, &format!("{NO_FRAME_POINTERS} -m32")));
    let runs = scratch.command(scratch.path("signals")).status().is_ok_and(|it| it.success());
    need!(machine::given(runs, "this kernel runs no 32-bit programs"));
    record(&scratch, "-g ./signals");
    inclusive(&scratch, "").has("handler", 80.0).has("sender", 80.0).has("main", 80.0);
    let script = skidless(&scratch, "script -F ip,sym,dso").ok().stdout;
    assert!(
        script.lines().all(|it| !it.contains("[vdso]") || it.contains("[unknown]")),
        "{script}"
    );
}

#[test]
fn go_is_unwound_while_it_reads_the_clock() {
    const SOURCE: &str = r#"package main
        import "time"
        func main() { for start := time.Now(); time.Now().Sub(start) < time.Second/2; {} }"#;
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    scratch.write("clock.go", SOURCE);
    scratch.run(need!(tool("go")), "build clock.go").ok();
    record(&scratch, "-g ./clock");
    inclusive(&scratch, "").has("main.main", 85.0).lacks("[cut]", 15.0);
}

#[test]
fn a_thread_of_libstdcxx_has_a_root() {
    const SOURCE: &str = "#include <thread>
        volatile long sink;
        __attribute__((noipa)) void leaf() { for (int i = 0; i < 300000000; i++) sink = i; }
        __attribute__((noipa)) void middle() { leaf(); sink = 0; }
        int main() { std::thread([] { middle(); sink = 1; }).join(); }";
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    need!(scratch.build("g++", "threaded.cpp", SOURCE, &format!("{FRAME_POINTERS} -pthread")));
    for method in ["-g", "--call-graph fp"] {
        record(&scratch, &format!("{method} ./threaded"));
        inclusive(&scratch, "").has("leaf", 90.0).lacks("[cut]", 3.0);
    }
}

#[test]
fn a_chain_that_goes_in_a_circle_is_not_called_too_deep() {
    const SOURCE: &str = r#"int main(void) {
        void *record[2] = {record, record};
        __asm__ volatile("push %%rbp; mov %0, %%rbp; mov $500000000, %%ecx; 1: dec %%ecx; jnz 1b; pop %%rbp"
                         :: "r"(record) : "rcx", "memory");
    }"#;
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    let source = format!("{}\nint main(void) {{ circle(); }}", SOURCE.replace("main", "circle"));
    need!(scratch.build("gcc", "circle.c", &source, "-O0 -fomit-frame-pointer -mno-red-zone"));
    record(&scratch, "--call-graph fp ./circle");
    let report = skidless(&scratch, "report").says(0, &["no frame pointers"]);
    assert!(!report.stderr.contains("deeper"), "{}", report.stderr);
}

#[test]
fn it_works_with_a_filter_registers_a_pipe_and_threads() {
    let scratch = need!(calls("gcc", NO_FRAME_POINTERS));
    for flags in ["--where pid>0", "--where pid>0 --accumulate-period", "-z", "--threads", "-m 16"]
    {
        scratch.shell("rm -rf perf.data").ok();
        record(&scratch, &format!("-g {flags} ./calls"));
        assert_whole(&scratch);
    }
    scratch
        .shell("rm -r perf.data; skidless record -g --user-regs=sp -o - ./calls >perf.data")
        .ok();
    assert_whole(&scratch);
    let registers = need!(scratch.perf("script -G -F uregs"));
    let mut lines = registers.lines().filter(|line| line.contains("ABI"));
    assert!(lines.clone().count() > 20 && lines.all(|line| line.matches(":0x").count() == 1));
}
