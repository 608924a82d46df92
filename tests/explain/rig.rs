//! A folder with the program that has each fault.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use skidless_testkit::{Scratch, items, machine, text};

const SOURCE: &str = include_str!("programs/slow.c");

/// Threads contend only while they run at once, so the tests take turns.
static MACHINE: Mutex<()> = Mutex::new(());

pub struct Slow {
    pub scratch: Scratch,
    _turn: MutexGuard<'static, ()>,
}

impl Slow {
    pub fn build() -> Option<Self> {
        machine::perf_events().and_then(|()| machine::ptrace())?;
        let (scratch, _turn) =
            (Scratch::default(), MACHINE.lock().unwrap_or_else(PoisonError::into_inner));
        scratch.build("gcc", "slow.c", SOURCE, "-O2 -g -pthread").map(|_| Self { scratch, _turn })
    }

    pub fn with_bursts() -> Option<Self> {
        machine::x86_64().and_then(|()| Self::build())
    }

    #[track_caller]
    pub fn causes(&self, flags: &str, arguments: &str) -> Vec<Value> {
        let line = format!("explain --format json {flags} -- ./slow {arguments}");
        items(&self.scratch.skidless(&line).ok().json()).to_vec()
    }

    /// The mode's first cause is this, at the line of this name, and its command shows `shown`. After
    /// the fix, the function has no such cause.
    #[track_caller]
    pub fn finds(&self, mode: &str, [kind, function, name, shown]: [&str; 4]) -> Value {
        let causes = self.causes("", mode);
        let found = ["kind", "sym", "userline"].map(|column| text(&causes[0][column]));
        assert_eq!(found, [kind, function, &line(name)], "{causes:#?}");
        let percents = Vec::from_iter(causes.iter().map(|it| it["percent"].as_f64().unwrap()));
        assert!(
            percents.is_sorted_by(|a, b| a >= b) && percents.iter().sum::<f64>() < 100.1,
            "{percents:?}"
        );
        let bound = |name: &str| causes[0][name].as_f64().unwrap();
        assert!(
            (bound("percent_low")..=bound("percent_high")).contains(&percents[0]),
            "{causes:#?}"
        );
        let more = self.scratch.shell(&text(&causes[0]["command"])).ok().stdout;
        assert!(more.contains(shown), "{}: {more}", causes[0]["command"]);

        let after = self.causes("--percent-limit 10", &format!("{mode} fixed"));
        let is_left = after.iter().any(|it| it["kind"] == kind && it["sym"] == function);
        assert!(!is_left, "the cause is still there after the fix: {after:#?}");
        causes[0].clone()
    }
}

/// The value of `userline` for the line that ends in a comment with this name.
pub fn line(name: &str) -> String {
    let index = SOURCE.lines().position(|it| it.ends_with(&format!("// {name}"))).unwrap();
    format!("slow.c:{}", index + 1)
}
