//! The field `alloc_site`, for samples of time and of accesses.

use std::collections::BTreeSet;

use skidless_testkit::machine;

use crate::rig::Program;

/// Of the samples that `flags` select, none has another site than `site`, and this share has that.
#[track_caller]
fn assert_site(program: &Program, flags: &str, site: &str, least_percent: u64) {
    let mut found = program.table("alloc_site", "samples", flags);
    let (right, absent) = (found.remove(site).unwrap_or(0), found.remove("null").unwrap_or(0));
    assert!(found.is_empty(), "{flags}: {right} of {site}, but also {found:?}");
    assert!(
        right + absent > 0 && right * 100 >= (right + absent) * least_percent,
        "{flags}: {right}, {absent} absent"
    );
}

fn in_function(event: &str, function: &str) -> String {
    format!("--event {event} --where 'sym == \"{function}\"'")
}

/// The function's return loads from the stack, so only its stores are of the object.
fn stores_of(site: &str) -> String {
    format!("--event software-accesses --where 'sym == \"touch_{site}\" && op == \"STORE\"'")
}

#[test]
fn a_timer_finds_the_site_of_a_million_small_objects_also_in_a_forked_child() {
    let Some(program) = machine::x86_64().and_then(|()| Program::build("cc", "list.c", "-O2"))
    else {
        return;
    };
    for command in ["./list", "-g -- sh -c './list fork'"] {
        program.scratch.skidless(&format!("record --heap -e cpu-clock:u {command}")).ok();
        assert_site(&program, &in_function("cpu-clock:u", "walk"), "node", 90);
    }
}

#[test]
fn a_timer_tells_the_objects_apart_that_take_turns_at_one_address() {
    let Some(program) =
        machine::x86_64().and_then(|()| Program::build("cc", "reuse.c", "-O2 -pthread"))
    else {
        return;
    };
    // In the second run, most allocations have no time of their own.
    for (arguments, least_percent) in [("10000 2000", 10), ("1000000 10", 0)] {
        let line = format!("record --heap -e cpu-clock:u ./reuse {arguments}");
        assert_eq!(program.scratch.skidless(&line).ok().stdout, "reused\n");
        assert_site(&program, &in_function("cpu-clock:u", "touch_apple"), "apple", least_percent);
        assert_site(&program, &in_function("cpu-clock:u", "touch_pear"), "pear", least_percent);
    }
}

#[test]
fn a_burst_has_the_sites_of_objects_that_are_allocated_after_its_tick() {
    let needs = machine::x86_64().and(machine::ptrace());
    let Some(program) = needs.and_then(|()| Program::build("cc", "reuse.c", "-O2 -pthread")) else {
        return;
    };
    // After an exec, the main thread has a second ring.
    let commands =
        ["./reuse 200000 100", "./reuse 2000000 4", "sh -c 'exec ./reuse 1500000 8 threads'"];
    for command in commands {
        let line = format!("record --heap --pmu software -g -b -d -I --off-cpu -- {command}");
        assert_eq!(program.scratch.skidless(&line).ok().stdout, "reused\n");
        for site in ["apple", "pear"] {
            assert_site(&program, &format!("--no-branch-stack {}", stores_of(site)), site, 70);
        }
    }
}

#[test]
fn objects_that_threads_trade_have_their_own_site_or_none() {
    let build = || Program::build("cc", "handover.c", "-O2 -pthread");
    let Some(program) = machine::x86_64().and(machine::ptrace()).and_then(|()| build()) else {
        return;
    };
    program.scratch.skidless("record --heap -e cpu-clock:u ./handover 2000").ok();
    for site in ["apple", "pear"] {
        assert_site(&program, &in_function("cpu-clock:u", &format!("touch_{site}")), site, 0);
    }
    program.scratch.skidless("record --heap --pmu software -d ./handover 2000").ok();
    for site in ["apple", "pear"] {
        assert_site(&program, &stores_of(site), site, 20);
    }
}

#[test]
fn the_views_of_memory_name_sites_by_default() {
    let needs = machine::x86_64().and(machine::ptrace());
    let Some(program) = needs.and_then(|()| Program::build("cc", "reuse.c", "-O2 -pthread")) else {
        return;
    };
    program.scratch.skidless("mem record --heap --pmu software ./reuse 10000 2000").ok();
    let rows = program.scratch.skidless("mem report --format csv").ok().stdout;
    for (function, site) in [("touch_apple", "apple"), ("touch_pear", "pear")] {
        let cells = rows.lines().filter(|it| it.contains(function)).flat_map(|it| it.split(','));
        let sites = cells.filter(|it| it.starts_with("reuse.c:")).map(|it| program.name_of(it));
        assert_eq!(BTreeSet::from_iter(sites), BTreeSet::from([site.to_owned()]), "{rows}");
    }
}

#[test]
fn a_sample_with_a_data_address_from_the_kernel_has_a_site() {
    let Some(program) = Program::build("cc", "pages.c", "-O1") else { return };
    program.scratch.skidless("record --heap -d -e page-faults:u -c 1 ./pages").ok();
    assert_site(&program, &in_function("page-faults:u", "touch_block"), "block", 100);
    assert_site(&program, &in_function("page-faults:u", "touch_mapping"), "mapping", 100);
}
