use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use skidless_testkit::{need, tool};

use crate::rig::{EVERY_FAULT, IN_TOUCH, Rig, items, text};

const PATIENCE: Duration = Duration::from_secs(120);

/// The Firefox Profiler's own client, whose daemon runs the profiler's code.
struct Profiler<'r> {
    rig: &'r Rig,
    daemon: Child,
}

impl<'r> Profiler<'r> {
    /// Gives the tracks too. The client's `load` allows its daemon only half a second to start.
    fn load(rig: &'r Rig, flags: &str) -> Option<(Self, Vec<Value>)> {
        let mut command = rig.0.command(tool("profiler-cli")?);
        rig.skidless(&format!("export --to firefox -o out.json {flags}")).ok();
        command.arg("--daemon").arg(rig.0.path("out.json")).args(["--session", "test"]);
        let daemon = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (profiler, start) = (Self { rig, daemon }, Instant::now());
        // It writes this once it listens. A client that came earlier would remove its files.
        while !rig.0.path(".profiler-cli/test.json").exists() {
            assert!(start.elapsed() < PATIENCE, "the daemon did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        let tracks = items(&profiler.ask("thread list --limit 0")["threads"]).to_vec();
        Some((profiler, tracks))
    }

    /// Asks again while the profile is loading.
    fn ask(&self, question: &str) -> Value {
        let start = Instant::now();
        loop {
            let answer = self.rig.run("profiler-cli", &format!("{question} --json --session test"));
            if answer.status == Some(0) || start.elapsed() > PATIENCE {
                return serde_json::from_str(&answer.ok().stdout).unwrap();
            }
        }
    }

    /// One member of each function, summed over the tracks whose names end so.
    fn functions(&self, tracks: &[Value], ending: &str, member: &str) -> BTreeMap<String, f64> {
        let mut sums = BTreeMap::new();
        for track in tracks.iter().filter(|track| text(&track["name"]).ends_with(ending)) {
            let handle = text(&track["threadHandle"]);
            let answer = self.ask(&format!("thread functions --limit 0 --thread {handle}"));
            for it in items(&answer["functions"]) {
                *sums.entry(text(&it["name"])).or_default() += it[member].as_f64().unwrap();
            }
        }
        sums.retain(|_, sum| *sum > 0.0);
        sums
    }
}

impl Drop for Profiler<'_> {
    fn drop(&mut self) {
        let _ = self.daemon.kill().and_then(|()| self.daemon.wait());
    }
}

#[test]
fn each_event_has_its_own_tracks_with_the_reports_totals() {
    let recorded = need!(Rig::on("google+perf_data_converter/perf.data.lost_samples-4.4"));
    for rig in [recorded, need!(Rig::live("-g -e cpu-clock,page-faults"))] {
        let (profiler, tracks) = need!(Profiler::load(&rig, ""));
        assert_eq!(tracks.len(), rig.rows("--sort pid,tid").len());
        for (event, functions) in rig.totals("") {
            let scale = if event.starts_with("cpu-clock") { 1e6 } else { 1.0 };
            let read = profiler.functions(&tracks, &format!("({event})"), "selfSamples");
            let read = read.into_iter().map(|(name, own)| (name, (own * scale).round() as u64));
            let expected = functions.into_iter().map(|(name, (_, period))| (name, period));
            assert_eq!(Vec::from_iter(read), Vec::from_iter(expected), "{event}");
        }
    }
}

#[test]
fn a_threads_track_has_inlined_calls_and_cuts() {
    let rig = need!(Rig::live(EVERY_FAULT));
    let (profiler, tracks) = need!(Profiler::load(&rig, IN_TOUCH));
    let functions = profiler.functions(&tracks, "toucher", "totalSamples");
    let totals = ["touch", "fill", "toucher", "[cut]"].map(|name| functions[name]);
    assert_eq!(totals, [40.0, 40.0, 30.0, 10.0]);
}
