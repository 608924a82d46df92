//! Names and descriptions of attrs, against perf's for files that store no names.

use skidless_perfdata::{Attr, AttrFlags, BranchFilter, EventType, ReadFormat, SampleType};
use skidless_pmu::{describe, name_of};
use skidless_testkit::{Scratch, need, perf_6_12, run};

const SIZE: u64 = 136;

/// The smallest perf.data that holds `attrs`: no features, and one record that means nothing.
fn bare_file(attrs: &[Attr]) -> Vec<u8> {
    let table = (SIZE + 16) * attrs.len() as u64;
    let header = [104, SIZE + 16, 104, table, 104 + table, 8, 0, 0, 0, 0, 0, 0];
    let mut bytes = b"PERFILE2".to_vec();
    bytes.extend(header.into_iter().flat_map(u64::to_le_bytes));
    for attr in attrs {
        bytes.extend(attr.encode(SIZE as usize).into_iter().chain([0; 16]));
    }
    bytes.extend([68, 0, 0, 0, 0, 0, 8, 0]);
    bytes
}

fn assert_spelled_as_by_perf(attrs: &[Attr]) {
    let (perf, scratch) = (need!(perf_6_12()), Scratch::default());
    scratch.write("perf.data", bare_file(attrs));
    let theirs = run(scratch.command(perf).args(["evlist", "-v", "-i", "perf.data"])).ok().stdout;
    assert_eq!(theirs.lines().count(), attrs.len());
    for (attr, theirs) in attrs.iter().zip(theirs.lines()) {
        let mut fields = describe(attr);
        fields.insert(1, ("size", SIZE.to_string()));
        let fields = Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}: {value}")));
        // perf takes this name from the machine that it runs on.
        let theirs = theirs.replace("type: 4 (PERF_TYPE_RAW)", "type: 4 (cpu)");
        let theirs = theirs.replace("type: 4 (cpu_core)", "type: 4 (cpu)");
        assert_eq!(format!("{}: {}", name_of(attr), fields.join(", ")), theirs);
    }
}

#[test]
fn every_generic_event_is_named_as_by_perf() {
    let sample_type = SampleType::IDENTIFIER;
    let event = |kind, config| Attr { kind, config, sample_type, ..Attr::default() };
    let mut attrs = vec![event(EventType::RAW, 0x1c4)];
    attrs.extend((0..11).map(|config| event(EventType::HARDWARE, config)));
    attrs.extend((0..13).map(|config| event(EventType::SOFTWARE, config)));
    let caches = (0..8 * 4 * 3).map(|n| (n % 8) | (n / 8 % 4) << 8 | (n / 32) << 16);
    attrs.extend(caches.map(|config| event(EventType::HW_CACHE, config)));
    let breakpoint = Attr { config1: 0x1000, config2: 8, ..event(EventType::BREAKPOINT, 0) };
    attrs.extend((1..5).map(|bp_type| Attr { bp_type, ..breakpoint }));
    assert_spelled_as_by_perf(&attrs);
}

#[test]
fn every_set_of_modifiers_is_spelled_as_by_perf() {
    let attr = |n: u64| Attr {
        flags: AttrFlags::from_bits_retain((n & 7) << 4 | (n >> 3 & 3) << 19),
        precise_ip: (n >> 5) as u8,
        sample_type: SampleType::IDENTIFIER,
        ..Attr::default()
    };
    assert_spelled_as_by_perf(&Vec::from_iter((0..128).map(attr)));
}

#[test]
fn every_field_is_described_as_by_perf() {
    assert_spelled_as_by_perf(&[Attr {
        sample_period: 7,
        // perf 6.12 leaves out TRANSACTION, and does not know the two newest flags.
        sample_type: SampleType::all() - SampleType::TRANSACTION,
        flags: AttrFlags::all() - AttrFlags::DEFER_CALLCHAIN - AttrFlags::DEFER_OUTPUT,
        read_format: ReadFormat::all(),
        branch_sample_type: BranchFilter::all(),
        precise_ip: 2,
        wakeup_events: 3,
        sample_regs_user: 0xff,
        sample_stack_user: 64,
        clockid: 4,
        sample_regs_intr: 0xf0,
        aux_watermark: 5,
        sample_max_stack: 6,
        aux_sample_size: 8,
        sig_data: 9,
        ..Attr::default()
    }]);
}
