//! Running skidless and perf in a folder of the test's own.

use std::path::{Path, PathBuf};

use skidless_testkit::{Scratch, perf_6_12, perf_events, run};

const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
const FIELDS: &str = "--ns -G --no-itrace --symfs none -F comm,pid,tid,time,event,period,ip,dso";

/// Spends 80 ms in user mode, in a child too. Field 14 of `stat` is that time, in hundredths.
pub const WORK: &str = "used() { read -r line < /proc/self/stat; set -- $line; [ ${14} -ge 8 ]; }
    work() { until used; do i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; done; }
    work & work; wait";

#[derive(Default)]
pub struct Rig(pub Scratch);

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Rig {
    /// What `script` prints for each sample of `input`, in order.
    pub fn samples(&self, input: &str) -> Vec<String> {
        self.samples_by(SKIDLESS, input)
    }

    pub fn samples_by(&self, reader: impl AsRef<Path>, input: &str) -> Vec<String> {
        self.try_samples_by(reader, input).unwrap_or_else(|why| panic!("{input}: {why}"))
    }

    pub fn try_samples_by(
        &self,
        reader: impl AsRef<Path>,
        input: &str,
    ) -> Result<Vec<String>, String> {
        let script = self.run(reader.as_ref(), &format!("script -i {input} {FIELDS}"));
        if script.status == Some(0) { Ok(lines(&script.stdout)) } else { Err(script.stderr) }
    }

    pub fn check(&self, input: &str) -> serde_json::Value {
        self.skidless(&format!("check --format json --symfs none -i {input}")).json()
    }

    pub fn finding_kinds(&self, input: &str) -> Vec<String> {
        let findings = self.check(input)["findings"].as_array().unwrap().clone();
        findings.iter().map(|finding| finding["kind"].as_str().unwrap().to_owned()).collect()
    }

    /// Splits `input`, and gives the paths of the parts.
    pub fn split(&self, input: &str) -> Vec<String> {
        let _ = std::fs::remove_dir_all(self.path("parts"));
        let parts = self.rows(&format!("split -i {input} -o parts"));
        parts.iter().map(|part| part["file"].as_str().unwrap().to_owned()).collect()
    }

    /// Records [`WORK`] with perf, which it gives back.
    pub fn record(&self, flags: &str) -> Option<PathBuf> {
        let perf = perf_events().and_then(|()| perf_6_12())?;
        let words = format!("record -N --no-bpf-event {flags} -- sh -c");
        run(self.call(&perf, &words).arg(WORK)).ok();
        Some(perf)
    }
}

/// With single spaces, since columns are as wide as the longest name in a file.
pub fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}
