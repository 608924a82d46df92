//! Any text given to `-e` is planned or refused, and never panics.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use skidless_perfdata::{Attr, EventType};
use skidless_pmu::{Catalogue, Machine, Pmu, Refusal, Request, Vendor};
use skidless_pmu::{parse_events, plan_counting, plan_sampling};

struct AnyName;

impl Catalogue for AnyName {
    fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>, Refusal> {
        Ok(vec![(pattern.to_owned(), 1)])
    }

    fn vendor_event(&self, name: &str) -> Result<Vec<Attr>, Refusal> {
        let attr = Attr { kind: EventType::RAW, ..Attr::default() };
        Ok(Vec::from_iter(name.contains('.').then_some(attr)))
    }

    fn check_uprobes(&self) -> Result<(), Refusal> {
        Ok(())
    }
}

fn pmu(name: &str, kind: u32) -> Pmu {
    let map = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    };
    Pmu {
        name: name.to_owned(),
        kind: EventType(kind),
        is_core: name == "cpu",
        cpus: None,
        formats: map(&[
            ("event", "config:0-7,32-35"),
            ("ldlat", "config1:0-63"),
            ("swfilt", "config2:0"),
        ]),
        aliases: map(&[("mem-loads", "event=0xcd,ldlat=?"), ("mem-loads-aux", "event=3")]),
        caps: map(&[("max_precise", "3"), ("branches", "32")]),
    }
}

static MACHINES: LazyLock<[Machine; 2]> = LazyLock::new(|| {
    [Vendor::Intel, Vendor::Amd].map(|vendor| {
        let mut machine = Machine::read(Path::new("/dev/null"));
        (machine.cpu.vendor, machine.paranoid) = (vendor, Some(1));
        machine.pmus = vec![pmu("cpu", 4), pmu("ibs_op", 11)];
        machine
    })
});

fuzz_target!(|text: &str| {
    if let Ok(events) = parse_events(text) {
        let request = Request { events, ..Request::default() };
        for machine in &*MACHINES {
            let _ = plan_sampling(&request, machine, &AnyName);
            let _ = plan_counting(&request, machine, &AnyName);
        }
    }
});
