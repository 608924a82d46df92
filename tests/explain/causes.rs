//! Each kind of cause comes first where it was planted, and is gone once its advice is followed.

use skidless_testkit::{Scratch, items, machine, need, text};

use crate::rig::{Slow, line};

#[test]
fn a_chain_of_loads_is_memory_and_the_heap_gives_its_line() {
    let slow = need!(Slow::with_bursts());
    let cause = slow.finds("chain", ["memory", "follow", "chain", "dependent chain"]);
    assert!(cause["data"] == "node.next" && cause["alloc_site"].is_null(), "{cause}");
    let cause = &slow.causes("--heap", "chain")[0];
    assert!(
        text(&cause["evidence"]).ends_with(&format!("allocated at {}.", line("nodes"))),
        "{cause}"
    );
}

#[test]
fn a_long_stride_is_memory_and_a_walk_in_order_is_not() {
    let cause =
        need!(Slow::with_bursts()).finds("stride", ["memory", "add_grid", "stride", "stride "]);
    assert!(
        cause["data"] == "grid[][]" && text(&cause["evidence"]).contains("in steps of"),
        "{cause}"
    );
}

#[test]
fn an_unrolled_walk_in_order_is_not_told_to_read_adjacent_bytes() {
    let causes = need!(Slow::with_bursts()).causes("--percent-limit 10", "unrolled");
    assert!(causes.iter().any(|it| it["sym"] == "add_rows"), "{causes:#?}");
    assert!(causes.iter().all(|it| it["kind"] != "memory"), "{causes:#?}");
}

#[test]
fn a_random_branch_is_estimated_to_be_mispredicted_and_a_sorted_one_is_not() {
    let slow = need!(Slow::with_bursts());
    let cause = slow.finds("branch", ["mispredicted-branch", "add_large", "branch", "add_large"]);
    assert!(text(&cause["evidence"]).contains("estimate"), "{cause}");
}

#[test]
fn sharing_is_false_or_true_and_needs_threads_that_run_at_once() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::with_bursts()));
    for kind in ["false-sharing", "true-sharing"] {
        let cause = slow.finds(kind, [kind, "count_hits", "hits", "tallies"]);
        assert!(text(&cause["data"]).ends_with(".hits"), "{cause}");
    }
    let causes = slow.causes("--percent-limit 10", "one-by-one");
    assert!(causes.iter().all(|it| it["kind"] == "compute"), "{causes:#?}");
}

#[test]
fn work_under_a_lock_is_the_locks_while_others_wait() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    let cause = slow.finds("lock", ["lock", "post_entries", "lock", "ledger_lock"]);
    assert!(
        cause["data"] == "ledger_lock" && text(&cause["evidence"]).contains("`innocent`"),
        "{cause}"
    );
}

#[test]
fn a_lock_that_changes_hands_too_quickly_to_see_its_holders_or_its_waits_is_still_the_cause() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    for mode in ["quick-turns", "short-turns"] {
        let cause = slow.finds(mode, ["lock", "take_turns", "turns", "ledger_lock"]);
        assert!(text(&cause["evidence"]).contains("`check_entry`"), "{cause}");
    }
}

#[test]
fn a_lock_is_the_cause_where_its_threads_are_bound_several_to_a_cpu() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    slow.finds("bound-turns", ["lock", "take_turns", "turns", "ledger_lock"]);
}

#[test]
fn threads_with_one_cpu_lose_nothing_by_taking_turns() {
    let Slow { scratch, .. } = &need!(Slow::build());
    let cpu = rustix::thread::sched_getcpu();
    let line = format!("explain --format json -- taskset -c {cpu} ./slow quick-turns");
    let causes = scratch.skidless(&line).ok().json();
    let is_of_threads = |it: &serde_json::Value| it["kind"] == "lock" || it["kind"] == "serial";
    assert!(causes[0]["sym"] == "check_entry", "{causes:#}");
    assert!(!items(&causes).iter().any(is_of_threads), "{causes:#}");
}

#[test]
fn the_lock_of_a_file_is_a_lock() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    let cause = slow.finds("file-lock", ["lock", "share_file", "file", "/ledger"]);
    assert!(text(&cause["data"]).ends_with("/ledger"), "{cause}");
}

#[test]
fn the_system_calls_of_a_streams_lock_are_not_taken_for_its_writes() {
    let needs = machine::two_cpus().and(machine::kernel_samples()).and(machine::kernel_addresses());
    let causes = need!(needs.and_then(|()| Slow::build())).causes("--percent-limit 10", "stream");
    assert!(causes.iter().any(|it| it["sym"] == "print_lines"), "{causes:#?}");
    assert!(causes.iter().all(|it| !text(&it["evidence"]).contains("`write`")), "{causes:#?}");
}

#[test]
fn a_lock_has_none_of_the_time_of_a_thread_that_never_takes_it() {
    let causes = need!(Slow::build()).causes("--percent-limit 20", "bystander");
    assert!(causes[0]["sym"] == "innocent", "{causes:#?}");
    assert!(causes.iter().all(|it| it["kind"] != "lock"), "{causes:#?}");
}

#[test]
fn a_line_that_waits_for_many_locks_or_pipes_is_one_cause() {
    let slow = need!(Slow::build());
    let cause = &slow.causes("", "pipes")[0];
    assert!(cause["userline"] == line("pipes") && cause["data"].is_null(), "{cause}");
    assert!(cause["percent"].as_f64() > Some(50.0), "{cause}");
    let causes = slow.causes("--percent-limit 0", "stripes");
    let locks = Vec::from_iter(causes.iter().filter(|it| it["userline"] == line("stripes")));
    let is_of_many = |it: &&&serde_json::Value| text(&it["evidence"]).contains(" locks");
    assert_eq!(locks.iter().filter(is_of_many).count(), 1, "{causes:#?}");
}

#[test]
fn a_process_that_reads_anothers_output_leaves_the_time_to_it() {
    let Slow { scratch, .. } = &need!(Slow::build());
    let causes = scratch.shell("skidless explain --format json -- sh -c './slow waiting | cat'");
    assert_eq!(causes.ok().json()[0]["userline"], line("waiting"));
}

#[test]
fn a_phase_with_one_thread_is_serial_in_a_program_that_has_more() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    let cause = slow.finds("serial", ["serial", "link_units", "serial", "link_units"]);
    assert!(!text(&cause["evidence"]).contains("in turn"), "{cause}");
}

#[test]
fn threads_that_run_alone_in_turn_get_the_line_at_which_they_wait() {
    let slow = need!(machine::two_cpus().and_then(|()| Slow::build()));
    let is_serial = |it: &serde_json::Value| it["kind"] == "serial";
    let causes = slow.causes("", "semaphore");
    let cause = causes.iter().find(|it| is_serial(it)).unwrap_or_else(|| panic!("{causes:#?}"));
    let place = format!("in `pass_gate` at `{}`", line("gate"));
    assert!(cause["sym"] == "check_entry" && text(&cause["evidence"]).contains(&place), "{cause}");
    assert!(slow.scratch.shell(&text(&cause["command"])).ok().stdout.contains(&line("gate")));
    let after = slow.causes("", "semaphore fixed");
    assert!(!after.iter().any(is_serial), "{after:#?}");
}

#[test]
fn a_sleep_has_its_time_and_the_thread_that_joins_has_none() {
    let slow = need!(Slow::build());
    slow.finds("waiting", ["waiting", "poll_device", "waiting", "clock_nanosleep"]);
    let causes = slow.causes("", "waiting");
    assert!(!causes.iter().any(|it| it["sym"] == "in_threads"), "{causes:#?}");
}

#[test]
fn the_allocator_has_the_line_that_calls_it() {
    let slow = need!(Slow::build());
    let causes = slow.causes("", "allocation");
    assert!(causes[0]["kind"] == "allocation" && causes[0]["sym"] == "make_tokens", "{causes:#?}");
    let named = format!("{} {}", causes[0]["userline"], causes[0]["evidence"]);
    assert!(named.contains(&line("allocation")), "{named}");
    assert!(slow.causes("", "allocation fixed").iter().all(|it| it["kind"] != "allocation"));
}

#[test]
fn the_kernel_has_faults_and_system_calls_apart() {
    let slow = need!(
        machine::kernel_samples().and(machine::kernel_addresses()).and_then(|()| Slow::build())
    );
    let cause = slow.finds("faults", ["kernel", "fill_pages", "faults", &line("faults")]);
    assert!(text(&cause["evidence"]).contains("page faults"), "{cause}");
    let cause = &slow.causes("", "calls").into_iter().find(|it| it["kind"] == "kernel").unwrap();
    assert!(
        text(&cause["evidence"]).contains("`write`") && cause["userline"] == line("calls"),
        "{cause}"
    );
}

#[test]
fn a_rare_large_length_is_an_argument() {
    let cause =
        need!(Slow::with_bursts()).finds("argument", ["argument", "checksum", "argument", "2000"]);
    assert!(
        cause["data"] == "length = 2000" && text(&cause["evidence"]).contains("`check_body`"),
        "{cause}"
    );
}

#[test]
fn a_length_that_is_always_large_is_an_argument_if_memcpy_gets_it() {
    let cause = need!(Slow::with_bursts()).finds("copy", ["argument", "save", "copy", "32768"]);
    assert!(
        cause["data"] == "length = 32768" && text(&cause["evidence"]).contains("`mem"),
        "{cause}"
    );
}

#[test]
fn a_divisor_that_never_changes_is_an_argument() {
    let cause = need!(Slow::with_bursts())
        .finds("divisor", ["argument", "bucket", "divisor", "operand 1000"]);
    assert_eq!(cause["data"], "divisor = 1000");
}

#[test]
fn a_busy_loop_in_the_cache_is_only_compute() {
    let causes = need!(Slow::build()).causes("--percent-limit 10", "compute");
    assert!(
        causes[0]["sym"] == "innocent" && causes.iter().all(|it| it["kind"] == "compute"),
        "{causes:#?}"
    );
}

#[test]
fn the_hardwares_own_word_is_evidence_too() {
    let scratch = need!(Scratch::with_recording("made/pebs-contended.data"));
    // perf's report of it has most of the cycles at a mutex, which all threads use.
    let cause = &scratch.rows("explain")[0];
    assert!(cause["kind"] == "true-sharing" && cause["shares_of"] == "latency", "{cause:#}");
}
