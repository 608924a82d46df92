//! Any text as a filter expression, which is then tried on a sample.

#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use skidless_engine::filter::Filter;
use skidless_engine::{Fold, Options, Profile, Resolver, Sample, Selection};
use skidless_perfdata::{Attr, Event, EventType, Features, SampleFields, SampleType, Writer};

/// One IBS sample, of a load that missed.
static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let sample_type = SampleType::IP | SampleType::TID | SampleType::PERIOD | SampleType::RAW;
    let attr = Attr { kind: EventType(11), sample_type, ..Attr::default() };
    let events = [Event { attr, ids: vec![1], name: Some("ibs_op//".into()) }];
    let registers = [0x6_0000u64, 0x1000, u64::MAX, 3, 0x1dc_0006_0081, u64::MAX, 1, 2];
    let raw =
        0xbffu32.to_le_bytes().into_iter().chain(registers.into_iter().flat_map(u64::to_le_bytes));
    let (mut record, file) = (Vec::new(), tempfile::NamedTempFile::new().unwrap());
    SampleFields { pid: -1, period: u64::MAX, raw: raw.collect(), ..SampleFields::default() }
        .encode(&attr, &mut record);
    let (cpu_id, pmu_types) = (Some("AuthenticAMD,25,17,1".into()), vec![(11, "ibs_op".into())]);
    let mut writer = Writer::file(file.reopen().unwrap(), &events).unwrap();
    writer.write(&record).unwrap();
    writer.finish(&events, &Features { cpu_id, pmu_types, ..Features::default() }).unwrap();
    Profile::open(&[file.path()], Options::default()).unwrap()
});

struct Nothing;

impl Fold for Nothing {
    type Part = ();

    fn add(&mut self, _: &Sample<'_>, _: &mut Resolver<'_>) {}

    fn finish(self, _: &mut Resolver<'_>) {}
}

fn matches(filter: Filter) -> u64 {
    let selection = Selection { filter: Some(filter), ..Selection::default() };
    PROFILE.scan(&selection, || Nothing).unwrap().1.kept
}

fuzz_target!(|text: &str| {
    match Filter::parse(text) {
        Err(mistake) => drop(black_box(mistake.to_string())),
        Ok(filter) => {
            let kept = matches(filter);
            // It may now be too deep.
            if let Ok(opposite) = Filter::parse(&format!("!({text})")) {
                assert_eq!(kept + matches(opposite), 1);
            }
        }
    }
});
