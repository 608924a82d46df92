use std::collections::BTreeMap;

use serde_json::Value;
use skidless_perfdata::*;
use skidless_testkit::{Scratch, perf_events, run, tool};
pub use skidless_testkit::{items, number, text};

/// Real and made recordings with branches, memory accesses, IBS, several events and hybrid cores.
pub const CORPUS: [&str; 6] = [
    "google+perf_data_converter/perf.data.branch-4.14",
    "google+perf_data_converter/perf.data.callgraph-3.8",
    "google+perf_data_converter/perf.data.hw_and_sw-3.4",
    "google+perf_data_converter/perf.data.hybrid_topology",
    "made/ibs-two-phases.data",
    "made/pebs-contended.data",
];

/// With dumps so small that all of them fit the ring, however late it is drained.
pub const EVERY_FAULT: &str = "--call-graph dwarf,2048 -e page-faults:u -c 1";
pub const IN_TOUCH: &str = "--where srcline==\"layers.c:13\"";

/// Samples and period, by event and then by function.
pub type Totals = BTreeMap<String, BTreeMap<String, (u64, u64)>>;

#[derive(Default)]
pub struct Rig(pub Scratch);

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Rig {
    /// With one of the corpus's recordings as `perf.data`.
    pub fn on(name: &str) -> Option<Self> {
        Scratch::with_recording(name).map(Self)
    }

    /// With a recording of `programs/layers.c`.
    pub fn live(flags: &str) -> Option<Self> {
        perf_events()?;
        let rig = Self::default();
        let source = include_str!("programs/layers.c");
        rig.0.build("gcc", "layers.c", source, "-O1 -g -fno-omit-frame-pointer -pthread")?;
        rig.skidless(&format!("record {flags} -- ./layers")).ok();
        Some(rig)
    }

    /// With a recording of one thread, in which every event has these samples.
    pub fn made(events: &[&str], attr: Attr, comm: &[u8], samples: &[SampleFields]) -> Self {
        let features = Features { arch: Some("x86_64".into()), ..Features::default() };
        Self::made_on(&features, events, attr, comm, samples)
    }

    pub fn made_on(
        features: &Features,
        events: &[&str],
        attr: Attr,
        comm: &[u8],
        samples: &[SampleFields],
    ) -> Self {
        let sample_type = attr.sample_type | SampleType::IDENTIFIER | SampleType::TID;
        let attr = Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..attr };
        let event =
            |(id, name): (u64, &&str)| Event { attr, ids: vec![id], name: Some(name.to_string()) };
        let events = Vec::from_iter((1..).zip(events).map(event));
        let (mut records, trailer) = (Vec::new(), Trailer { id: Some(1), ..Trailer::default() });
        SideBand::Comm { pid: 7, tid: 7, name: comm }.encode(
            Misc::USER,
            &trailer,
            &attr,
            &mut records,
        );
        for (event, sample) in events.iter().flat_map(|it| samples.iter().map(move |one| (it, one)))
        {
            SampleFields { misc: Misc::USER, id: event.ids[0], pid: 7, tid: 7, ..sample.clone() }
                .encode(&attr, &mut records);
        }
        let rig = Self::default();
        let file = std::fs::File::create(rig.0.path("perf.data")).unwrap();
        let mut writer = Writer::file(file, &events).unwrap();
        writer.write(&records).unwrap();
        writer.finish(&events, features).unwrap();
        rig
    }

    /// The rows of a flat report, without its sums over a hybrid CPU's core types.
    #[track_caller]
    pub fn rows(&self, flags: &str) -> Vec<Value> {
        let mut rows =
            self.0.rows(&format!("report --no-children --no-branch-stack -g none {flags}"));
        rows.retain(|row| !text(&row["event"]).contains("+cpu_"));
        rows
    }

    #[track_caller]
    pub fn totals(&self, flags: &str) -> Totals {
        let mut totals = Totals::new();
        for row in self.rows(&format!("--sort sym {flags}")) {
            let weight = (number(&row["samples"]), number(&row["period"]));
            totals.entry(text(&row["event"])).or_default().insert(text(&row["sym"]), weight);
        }
        assert!(!totals.is_empty());
        totals
    }

    /// DuckDB's rows for each query. The table `samples` is all Parquet files in the folder.
    #[track_caller]
    pub fn sql(&self, queries: &[&str]) -> Option<Vec<Value>> {
        // The script that pyspark installs marks the environment that has both engines.
        let mut command = self.0.command(tool("pyspark")?.with_file_name("python3"));
        let done = run(command.args(["-c", include_str!("query.py")]).args(queries)).ok();
        Some(items(&done.json()).to_vec())
    }
}

pub fn recording(sample_type: SampleType) -> Attr {
    Attr { sample_type: sample_type | SampleType::IP | SampleType::PERIOD, ..Attr::default() }
}
