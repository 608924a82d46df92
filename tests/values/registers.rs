//! Registers and their origins, in recordings of hardware that a test cannot count on.

use skidless_perfdata::*;
use skidless_testkit::{Scratch, corpus, need, perf_6_12, run};

use crate::rig::{Rig, pairs};

const GENERAL: u64 = 0xff_0fff;
const INTEL: &str = "GenuineIntel,6,106,6";

struct Made {
    attr: Attr,
    records: Vec<u8>,
}

impl Made {
    fn new(kind: EventType, config: u64, precise_ip: u8, sample_regs_intr: u64) -> Self {
        let sample_type = SampleType::IP | SampleType::TID | SampleType::REGS_INTR;
        let attr =
            Attr { kind, config, precise_ip, sample_type, sample_regs_intr, ..Attr::default() };
        Self { attr: Attr { sample_period: 1, ..attr }, records: Vec::new() }
    }

    /// Registers that are not `given` hold their own number.
    fn sample(&self, ip: u64, misc: Misc, given: &[(u64, u64)]) -> SampleFields {
        let bits = (0..64).filter(|bit| self.attr.sample_regs_intr >> bit & 1 != 0);
        let values = bits.map(|bit| given.iter().find(|it| it.0 == bit).map_or(bit, |it| it.1));
        let interrupt_registers = Some((RegisterAbi::Bits64, values.collect()));
        SampleFields { misc, ip, pid: 1, tid: 1, interrupt_registers, ..SampleFields::default() }
    }

    fn add(&mut self, sample: &SampleFields) {
        sample.encode(&self.attr, &mut self.records);
    }

    fn write(&self, rig: &Rig, arch: &str, cpu: &str) {
        let events = [Event { attr: self.attr, ids: vec![1], name: Some("made".into()) }];
        let file = std::fs::File::create(rig.0.path("perf.data")).unwrap();
        let mut writer = Writer::file(file, &events).unwrap();
        writer.write(&self.records).unwrap();
        let (arch, cpu_id) = (Some(arch.into()), Some(cpu.into()));
        writer.finish(&events, &Features { arch, cpu_id, ..Features::default() }).unwrap();
    }
}

#[test]
fn registers_of_the_32_bit_abi_are_what_perf_prints() {
    let (rig, perf) = (Rig(Scratch::default()), need!(perf_6_12()));
    let file = need!(corpus()).join("made/pebs-registers-32bit.data");
    std::fs::copy(file, rig.0.path("perf.data")).unwrap();
    let script = run(&mut rig.call(perf, "script -F iregs")).ok().stdout;
    let row = |line: &str| {
        let values = line.split_whitespace().skip(1).map(|it| it.split_once(':').unwrap().1);
        format!("1 {}  pebs", Vec::from_iter(values).join(" "))
    };
    let mut expected = Vec::from_iter(script.lines().map(row));
    expected.sort();
    let names =
        "ax bx cx dx si di bp sp ip flags r8 origin".split(' ').map(|it| format!("reg.{it}"));
    assert_eq!(rig.rows(&Vec::from_iter(names).join(",")), expected);
}

#[test]
fn only_what_pebs_captured_is_called_so() {
    let rig = Rig(Scratch::default());
    let mut made = Made::new(EventType::HARDWARE, 0, 2, GENERAL | 3 << 34);
    made.add(&made.sample(0x1000, Misc::USER | Misc::EXACT_IP, &[(9, 0x246 | 1 << 3 | 1 << 5)]));
    made.write(&rig, "x86_64", INTEL);
    assert_eq!(
        rig.rows("reg.flags,reg.r15,reg.xmm1,reg.xmm1.high,reg.xmm0,reg.di.origin,reg.ss.origin"),
        ["1 0x246 0x17 0x22 0x23  pebs interrupt"]
    );
    rig.skidless("values report -F reg.ss").says(0, &["segment registers"]);
    made.write(&rig, "x86_64", "AuthenticAMD,25,17,1");
    assert_eq!(rig.rows("reg.origin"), ["1 interrupt"]);
    let text = rig.skidless("values report -F reg.di").says(0, &["later interrupt"]).stdout;
    assert!(text.contains("Shares are of time. Registers are the interrupt's"), "{text}");
}

#[test]
fn arm64_has_its_own_names() {
    let rig = Rig(Scratch::default());
    let mut made = Made::new(EventType::SOFTWARE, 0, 0, (1 << 33) - 1);
    made.add(&made.sample(0x1000, Misc::USER, &[]));
    made.write(&rig, "aarch64", "0x00000000410fd0c0");
    assert_eq!(rig.rows("reg.x9,reg.lr,reg.sp,reg.di,reg.origin"), ["1 0x9 0x1e 0x1f  interrupt"]);
}

#[test]
fn distinct_values_are_counted_exactly_and_alike_for_any_number_of_jobs() {
    let rig = Rig(Scratch::default());
    let mut made = Made::new(EventType::SOFTWARE, 0, 0, 1);
    for index in 0..200_000 {
        // 7 has 5%, 8 has exactly 1% and 9 just under.
        let value = match index {
            _ if index % 20 == 0 => 7,
            _ if index % 100 == 1 => 8,
            _ if index % 100 == 2 && index > 2 => 9,
            _ => (1 << 20) + index,
        };
        made.add(&made.sample(0x1000, Misc::USER, &[(0, value)]));
    }
    made.write(&rig, "x86_64", INTEL);
    let one = rig.values("-F reg.ax --jobs 1");
    let ax = &one[0]["arguments"][0];
    assert_eq!(pairs(&ax["values"], "value"), "0x7=10000 0x8=2000");
    assert_eq!(pairs(&ax["histogram"], "low"), "4=10000 8=3999 1048576=186001");
    assert!(ax["distinct"].is_null());
    for jobs in [2, 5] {
        assert_eq!(rig.values(&format!("-F reg.ax --jobs {jobs}")), one);
    }
}

/// A recording of `calls`, and the addresses of `work`, of its call in `small`, and of `small`.
#[cfg(target_arch = "x86_64")]
fn of_calls(rig: &Rig, config: u64, precise_ip: u8) -> (Made, [u64; 3]) {
    let listing = run(&mut rig.call("objdump", "-d calls")).ok().stdout;
    let address = |after: &str, ending: &str| {
        let mut lines = listing.lines().skip_while(|line| !line.ends_with(after));
        let line = lines.find(|line| line.ends_with(ending)).unwrap();
        u64::from_str_radix(line.trim().split([' ', ':']).next().unwrap(), 16).unwrap()
    };
    let (mut made, path) =
        (Made::new(EventType::RAW, config, precise_ip, GENERAL), rig.0.path("calls"));
    made.attr.sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
    (made.attr.sample_regs_user, made.attr.sample_stack_user) = (1 << 7, 8);
    let mmap = Mmap {
        pid: 1,
        tid: 1,
        start: 0,
        len: 0x8000,
        file_offset: 0,
        identity: FileIdentity::PathOnly,
        protection: 0,
        flags: 0,
        path: path.as_os_str().as_encoded_bytes(),
    };
    SideBand::Mmap(mmap).encode(Misc::USER, &Trailer::default(), &made.attr, &mut made.records);
    (made, [address("", "<work>:"), address("<small>:", "<work>"), address("", "<small>:")])
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_arguments_in_a_pebs_sample_of_a_call_are_the_callees() {
    let rig = need!(Rig::built("-pie -fPIE"));
    let callers = || pairs(&rig.values("--at work")[0]["arguments"][0]["callers"], "caller");
    let (mut made, [work, call, small]) = of_calls(&rig, 0x02c4, 1);
    for ip in [work, work, small] {
        let user_registers = Some((RegisterAbi::Bits64, vec![7]));
        let user_stack = (call + 5).to_le_bytes().to_vec();
        let sample = made.sample(ip, Misc::USER, &[(8, ip), (5, 16)]);
        made.add(&SampleFields { user_registers, user_stack, ..sample });
    }
    made.write(&rig, "x86_64", INTEL);
    assert_eq!(
        (rig.rows("sym,arg.len"), callers()),
        (vec!["1 small ".into(), "2 work 16".into()], "small=2".into())
    );
    // That return address is not of a call to `small`, so the stack has changed since.
    let of_small = rig.values("--at small -F reg.di");
    assert_eq!(pairs(&of_small[0]["arguments"][0]["callers"], "caller"), "null=1");

    // An exact address is the instruction that has just run: a call, or the first of a function.
    let (mut made, _) = of_calls(&rig, 0x00c0, 2);
    for ip in [call, work, work] {
        made.add(&made.sample(ip, Misc::USER | Misc::EXACT_IP, &[(8, ip), (5, 16)]));
    }
    made.write(&rig, "x86_64", INTEL);
    assert_eq!(
        (rig.rows("sym,arg1"), callers()),
        (vec!["1 small 0x10".into(), "2 work ".into()], "small=1".into())
    );
    made.write(&rig, "x86_64", "AuthenticAMD,25,17,1");
    assert_eq!(rig.rows("arg1"), ["3 "]);
}
