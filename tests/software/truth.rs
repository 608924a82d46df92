//! Live bursts are the path that the program really takes.

use skidless_testkit::{Live, machine, need};

use crate::rig::*;

/// The values that `sequence.c` passes, by step.
fn sequence() -> Vec<u64> {
    let next = |state: &mut u64, step: u64| {
        *state = (*state ^ *state >> 29 ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        Some(*state)
    };
    (0..1 << 16).scan(0, next).collect()
}

/// The words of each sample of each burst.
fn bursts(text: &str) -> Vec<Vec<Vec<&str>>> {
    let samples = Vec::from_iter(text.lines().filter_map(|line| line.split_once(':')));
    let time = |sample: &(&str, &str)| sample.0.trim().replace('.', "").parse::<u64>().unwrap();
    let bursts = samples.chunk_by(|a, b| time(a) + 1 == time(b));
    bursts.map(|all| all.iter().map(|it| it.1.split_whitespace().collect()).collect()).collect()
}

#[test]
fn calls_and_branches_follow_a_deterministic_program_on_a_busy_machine() {
    let rig = need!(Rig::with("gcc", "sequence.c", include_str!("programs/sequence.c"), "-O2"));
    let values = sequence();
    let path = String::from_iter(values.iter().map(|it| if it >> 63 == 1 { 'o' } else { 'e' }));
    let has_true_arguments = |call: &Vec<&str>| {
        let register = |name| {
            let digits = call.iter().find_map(|word| word.strip_prefix(name)).unwrap();
            u64::from_str_radix(digits, 16).unwrap()
        };
        !["odd", "even"].contains(&call[1])
            || values[register("DI:0x") as usize] == register("SI:0x")
    };
    let is_on_path = |stacks: &Vec<Vec<&str>>| {
        // A stack's oldest entry is the newest of the one before.
        let entries = stacks.iter().flat_map(|stack| stack.iter().rev().skip(1));
        let callees = entries.filter_map(|it| it.split('/').nth(1)?.strip_suffix("+0x0"));
        let taken = callees.filter(|it| ["odd", "even"].contains(it)).map(|it| &it[..1]);
        path.contains(&String::from_iter(taken))
    };
    let _rivals = [(); 2].map(|()| Live::start(&mut rig.call("sh", "-c 'while :; do :; done'")));
    let user = rig.admit_user(54321).map(|user| format!("setpriv {user} ./skidless"));
    for skidless in [SKIDLESS.to_owned()].into_iter().chain(user) {
        let line = "record --pmu software -N -F 199 -b -I -o - ./sequence > perf.data";
        rig.strict_shell(&format!("{skidless} {line}")).ok();
        let script =
            |words: &str| rig.skidless(&format!("script --ns --event {words}")).ok().stdout;
        let (calls, stacks) = (
            script("software-calls -F time,ip,sym,iregs"),
            script("software-branches -F time,brstacksym"),
        );
        let (calls, stacks) = (bursts(&calls), bursts(&stacks));
        // Without real-time priority, a thread that ran on for some microseconds can pass for held.
        let tolerated = if skidless == SKIDLESS && machine::is_root() { 0 } else { 2 };
        assert!(calls.len() > 10 && stacks.len() > 10);
        assert!(calls.iter().filter(|it| !it.iter().all(has_true_arguments)).count() <= tolerated);
        assert!(stacks.iter().filter(|it| !is_on_path(it)).count() <= tolerated);
    }
}
