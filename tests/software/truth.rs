//! Live bursts are the path that the program really takes.

use skidless_testkit::{Live, need};

use crate::rig::*;

/// The values that `sequence.c` passes, by step.
fn sequence() -> Vec<u64> {
    let next = |state: &mut u64, step: u64| {
        *state = (*state ^ *state >> 29 ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        Some(*state)
    };
    (0..1 << 16).scan(0, next).collect()
}

#[test]
fn calls_and_branches_follow_a_deterministic_program_on_a_busy_machine() {
    let rig = need!(Rig::with("gcc", "sequence.c", include_str!("programs/sequence.c"), "-O2"));
    let values = sequence();
    let path = String::from_iter(values.iter().map(|it| if it >> 63 == 1 { 'o' } else { 'e' }));
    let _rivals = [(); 2].map(|()| Live::start(&mut rig.call("sh", "-c 'while :; do :; done'")));
    let user = rig.admit_user(54321).map(|user| format!("setpriv {user} ./skidless"));
    for skidless in [SKIDLESS.to_owned()].into_iter().chain(user) {
        rig.strict_shell(&format!("{skidless} record {OFTEN} -b -I -o - ./sequence > perf.data"))
            .ok();
        let of_both = "--where 'sym == \"odd\" || sym == \"even\"'";
        let calls = rig.rows(&format!(
            "report --no-branch-stack --event software-calls {of_both} --sort arg1,arg2"
        ));
        let hex = |cell: &serde_json::Value| {
            u64::from_str_radix(&cell.as_str().unwrap()[2..], 16).unwrap()
        };
        assert!(calls.len() > 100);
        calls.iter().for_each(|it| assert_eq!(values[hex(&it["arg1"]) as usize], hex(&it["arg2"])));

        let text =
            rig.skidless("script --ns --event software-branches -F time,brstacksym").ok().stdout;
        let stacks = Vec::from_iter(text.lines().filter_map(|line| line.split_once(':')));
        let time = |stack: &(&str, &str)| stack.0.trim().replace('.', "").parse::<u64>().unwrap();
        for burst in stacks.chunk_by(|a, b| time(a) + 1 == time(b)) {
            // A stack's oldest entry is the newest of the one before.
            let entries = burst.iter().flat_map(|it| it.1.split_whitespace().rev().skip(1));
            let callees = entries.filter_map(|it| it.split('/').nth(1)?.strip_suffix("+0x0"));
            let taken = callees.filter(|it| ["odd", "even"].contains(it)).map(|it| &it[..1]);
            let taken = String::from_iter(taken);
            assert!(path.contains(&taken), "the program never calls {taken}");
        }
    }
}
