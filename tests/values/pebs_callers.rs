//! The field `caller` in a made recording of PEBS on near calls, which has no stacks.

#![cfg(target_arch = "x86_64")]

use skidless_perfdata::*;
use skidless_testkit::made::page;
use skidless_testkit::{need, run};

use crate::rig::Rig;

const STACK_POINTER: u64 = 1 << 7;

/// A sample at each address, whose dump begins with `return_address`.
fn write(rig: &Rig, precise_ip: u8, misc: Misc, addresses: &[u64], return_address: u64) {
    use SampleType as S;
    let attr = Attr {
        kind: EventType::RAW,
        config: 0x02c4,
        precise_ip,
        sample_period: 1,
        sample_type: S::IP | S::TID | S::REGS_INTR | S::REGS_USER | S::STACK_USER,
        sample_regs_intr: STACK_POINTER,
        sample_regs_user: STACK_POINTER,
        sample_stack_user: 8,
        ..Attr::default()
    };
    let (program, mut records) = (rig.0.path("calls"), Vec::new());
    let map = Mmap { len: 0x8000, ..page(1, 0, program.to_str().unwrap()) };
    SideBand::Mmap(map).encode(Misc::USER, &Trailer::default(), &attr, &mut records);
    let registers = Some((RegisterAbi::Bits64, vec![0x7000_0000]));
    for &ip in addresses {
        let sample = SampleFields {
            interrupt_registers: registers.clone(),
            user_registers: registers.clone(),
            user_stack: return_address.to_le_bytes().to_vec(),
            ..SampleFields { misc, ip, pid: 1, tid: 1, ..SampleFields::default() }
        };
        sample.encode(&attr, &mut records);
    }
    let events = [Event { attr, ids: vec![1], name: Some("calls".into()) }];
    let file = std::fs::File::create(rig.0.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, &events).unwrap();
    writer.write(&records).unwrap();
    let (arch, cpu_id) = (Some("x86_64".into()), Some("GenuineIntel,6,106,6".into()));
    writer.finish(&events, &Features { arch, cpu_id, ..Features::default() }).unwrap();
}

#[test]
fn reports_know_the_caller_from_the_return_address() {
    let rig = need!(Rig::built("-pie -fPIE"));
    let listing = run(&mut rig.call("objdump", "-d calls")).ok().stdout;
    let address = |after: &str, ending: &str| {
        let mut lines = listing.lines().skip_while(|line| !line.ends_with(after));
        let line = lines.find(|line| line.ends_with(ending)).unwrap();
        u64::from_str_radix(line.trim().split([' ', ':']).next().unwrap(), 16).unwrap()
    };
    let (work, small) = (address("", "<work>:"), address("", "<small>:"));
    let call = address("<small>:", "<work>");

    // That return address is not of a call to `small`, so the stack has changed since.
    write(&rig, 1, Misc::USER, &[work, work, small], call + 5);
    assert_eq!(rig.rows("sym,caller"), ["1 small ", "2 work small"]);
    rig.skidless("report --sort caller").says(0, &["callers are read at the later interrupt"]);
    let said = rig.skidless("values report -F caller").ok().stderr;
    assert_eq!(said.matches("callers are read").count(), 1, "{said}");

    // An exact address is the call's, and nothing says who called the function that made it.
    write(&rig, 2, Misc::USER | Misc::EXACT_IP, &[call], call + 5);
    assert_eq!(rig.rows("sym,caller"), ["1 small "]);
}
