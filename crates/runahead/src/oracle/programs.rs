//! Real programs, each from the moment that it has read its input.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::{Command, Stdio};

use skidless_testkit::{Scratch, need, run, tool};

use super::lockstep::{Claims, Difference};
use super::tracee::Tracee;
use super::values::Random;
use crate::{Branch, Emulator, End, Limits, Observer, State};

/// For each of the six programs.
const INSTRUCTIONS: u32 = 170_000;

/// Asks for no more than a recorder of branches does, so that whole blocks run at once.
#[derive(Default)]
struct Branches(Vec<(Branch, [Option<u64>; 16])>);

impl Observer for Branches {
    const ACCESSES: bool = false;

    fn branch(&mut self, branch: Branch, state: &State) {
        self.0.push((branch, std::array::from_fn(|number| state.general(number))));
    }
}

fn follow(mut command: Command, input: &str) {
    let scratch = Scratch::default();
    scratch.write("input", input);
    command.stdin(File::open(scratch.path("input")).unwrap()).stdout(Stdio::null());
    let mut tracee = need!(Tracee::spawn(&mut command));
    tracee.run_to_input();
    let (mut emulator, mut random) = (Emulator::new(), Random(1));
    let (mut checked, mut ends) = (0, BTreeMap::<End, u32>::new());
    while checked < INSTRUCTIONS {
        let instructions = 1 + random.below(2000) as u32;
        let (limits, mut fast) = (Limits { branches: u32::MAX, instructions }, Branches::default());
        let burst = emulator.run_from(tracee.state(), &mut tracee, limits, &mut fast);
        let claims = Claims::of(&mut emulator, &mut tracee, instructions, 0..0);
        let mut slow = Branches::default();
        claims.steps.iter().for_each(|step| {
            step.branch.into_iter().for_each(|branch| slow.branch(branch, &step.state))
        });
        assert!(burst == claims.burst && fast.0 == slow.0, "blocks and single instructions differ");
        match claims.check(&tracee) {
            Ok(()) => {}
            Err(Difference::Fault(signal)) => panic!("signal {signal} was missed"),
            Err(Difference::Other(text)) => panic!("{text}"),
        }
        if burst.end != End::FullLength {
            tracee.step().unwrap();
        }
        checked += burst.instructions;
        *ends.entry(burst.end).or_default() += 1;
    }
    println!("{ends:?}");
    let gave_up: u32 =
        ends.iter().filter(|(end, _)| end.culprit().is_some()).map(|(_, count)| count).sum();
    assert!(gave_up < ends[&End::FullLength], "{ends:?}");
}

fn compiled(
    scratch: &Scratch,
    compiler: &str,
    name: &str,
    source: &str,
    flags: &str,
) -> Option<Command> {
    scratch.write(name, source);
    let mut command = Command::new(tool(compiler)?);
    run(command
        .arg(scratch.path(name))
        .arg("-o")
        .arg(scratch.path("program"))
        .args(flags.split(' ')))
    .ok();
    Some(Command::new(scratch.path("program")))
}

#[test]
fn lua() {
    let mut command = Command::new(need!(tool("lua5.4")));
    command.arg("-");
    follow(command, include_str!("programs/words.lua"));
}

#[test]
fn python() {
    // The first on the path may be a script that starts it.
    let found =
        run(Command::new(need!(tool("python3"))).args(["-c", "import sys; print(sys.executable)"]))
            .ok();
    let script = "while True: sorted({f'{n / 7:.3f}': n ** 30 % 97 for n in range(9)}.items())\n";
    follow(Command::new(found.stdout.trim()), script);
}

#[test]
fn sqlite() {
    let query = "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 9999) SELECT hex(i), i * 0.5 FROM n ORDER BY 1;\n";
    follow(Command::new(need!(tool("sqlite3"))), query);
}

#[test]
fn c_compiler() {
    let found = run(Command::new(need!(tool("gcc"))).arg("-print-prog-name=cc1")).ok();
    let mut command = Command::new(found.stdout.trim());
    command.args(["-quiet", "-O2", "-o", "-"]);
    follow(
        command,
        "int sum(int *from, int *to) { int sum = 0; while (from < to) sum += *from++; return sum; }\n",
    );
}

#[test]
fn floating_point() {
    let scratch = Scratch::default();
    let wide = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let flags = if wide { "-O3 -mavx2 -mfma -lm" } else { "-O3 -lm" };
    follow(
        need!(compiled(&scratch, "gcc", "waves.c", include_str!("programs/waves.c"), flags)),
        "0.37\n",
    );
}

#[test]
fn rust() {
    let (scratch, source) = (Scratch::default(), include_str!("programs/words.rs"));
    follow(need!(compiled(&scratch, "rustc", "words.rs", source, "-O")), source);
}
