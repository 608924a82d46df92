//! Each check passes a made recording that is right, and fails those with one fault.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::time::Duration;

use skidless_engine::{Options, Profile};
use skidless_perfdata::{SampleType as S, *};
use skidless_self_test::Label::{self, *};
use skidless_self_test::Verdict::{Fail, Pass, Unavailable};
use skidless_self_test::{Answers, Check, Outcome, Source, Verdict, judge};
use skidless_testkit::Scratch;
use skidless_testkit::made::{Made, in_process};

const ANSWERS: Answers = Answers {
    code: 0x40_0000,
    variable: 0x90_0000,
    rounds: 1_000_000,
    elapsed: Duration::from_millis(450),
};
const PID: i32 = 7;
const IBS_OP: EventType = EventType(11);
const IBS_FETCH: EventType = EventType(10);
const INTEL: &str = "GenuineIntel,6,106,6";
const ZEN4: &str = "AuthenticAMD,25,17,1";

fn at(label: Label) -> u64 {
    ANSWERS.at(label)
}

fn sample(label: Label) -> SampleFields {
    in_process(PID, at(label))
}

fn exact(sample: SampleFields) -> SampleFields {
    SampleFields { misc: Misc::USER | Misc::EXACT_IP, ..sample }
}

/// A recording of one event, which is a timer until `change` has made it another.
fn recording(name: &str, cpu: &str, fields: S, change: impl FnOnce(&mut Attr)) -> Made {
    let mut made = Made::new(&[name]);
    let attr = &mut made.events[0].attr;
    attr.sample_type = (attr.sample_type - S::CALLCHAIN) | fields;
    change(attr);
    made.features.arch = Some("x86_64".into());
    made.features.cpu_id = Some(cpu.into());
    made.features.pmu_types = vec![(IBS_OP.0, "ibs_op".into()), (IBS_FETCH.0, "ibs_fetch".into())];
    made.map(Misc::USER, PID, ANSWERS.code, "/absent/skidless");
    made
}

fn timer(fields: S) -> Made {
    recording("cpu-clock", INTEL, fields, |_| {})
}

fn pebs(fields: S, change: impl FnOnce(&mut Attr)) -> Made {
    recording("precise", INTEL, fields, |attr| {
        (attr.kind, attr.precise_ip) = (EventType::HARDWARE, 2);
        change(attr);
    })
}

fn with(mut made: Made, samples: impl IntoIterator<Item = (usize, SampleFields)>) -> Made {
    samples.into_iter().for_each(|(count, sample)| made.add(0, count, sample));
    made
}

fn outcome(made: &Made, source: Source, check: Check, answers: &Answers) -> Outcome {
    let scratch = Scratch::default();
    made.write(&scratch);
    let options = Options { search_paths: Default::default(), ..Options::default() };
    let profile = Profile::open(&[scratch.path("perf.data")], options).unwrap();
    judge(&profile, source, answers, &[check]).unwrap().remove(0)
}

/// Asserts each recording's verdict, and a phrase of what was measured or noted.
#[track_caller]
fn assert_all<const N: usize>(source: Source, check: Check, cases: [(Made, Verdict, &str); N]) {
    for (made, verdict, phrase) in cases {
        let outcome = outcome(&made, source, check, &ANSWERS);
        let text = format!("{outcome:?}");
        assert!(outcome.verdict == verdict && text.contains(phrase), "no {phrase:?} in {text}");
    }
}

fn split(made: Made, heavy: usize, light: usize) -> Made {
    with(made, [(heavy, sample(Heavy)), (light, sample(Light))])
}

#[test]
fn the_split_must_be_three_to_one_in_enough_samples() {
    let plain = |heavy, light| split(timer(S::empty()), heavy, light);
    let long_periods = (200, SampleFields { period: 3, ..sample(Light) });
    assert_all(
        Source::Timer,
        Check::Split,
        [
            (plain(600, 200), Pass, "75.0% in 800 samples"),
            (plain(570, 230), Pass, "71.2%"),
            (plain(480, 320), Fail, "60.0%"),
            (plain(800, 0), Fail, "100.0%"),
            (with(plain(600, 0), [long_periods]), Fail, "50.0%"),
            (plain(30, 10), Fail, "only 40 samples"),
            (plain(0, 0), Fail, "only 0 samples"),
        ],
    );
}

#[test]
fn a_reported_loss_excuses_only_that_samples_are_few() {
    let with_loss = |heavy, light| {
        let mut made = split(timer(S::empty()), heavy, light);
        made.side_band(0, Misc::USER, SideBand::Lost { id: 1, count: 700 });
        made
    };
    assert_all(
        Source::Timer,
        Check::Split,
        [
            (with_loss(30, 10), Unavailable, "lost about 700"),
            (with_loss(0, 0), Fail, "lost about 700"),
            (with_loss(400, 400), Fail, "50.0%"),
        ],
    );
}

#[test]
fn a_source_passes_under_no_other_name() {
    let counter = || recording("cycles", INTEL, S::empty(), |it| it.kind = EventType::HARDWARE);
    let ibs = || recording("cycles:p", ZEN4, S::empty(), |it| it.kind = IBS_OP);
    let recordings = [
        (Source::Timer, timer(S::empty())),
        (Source::Counter, counter()),
        (Source::Pebs, pebs(S::empty(), |_| {})),
        (Source::IbsOp, ibs()),
    ];
    for (own, made) in recordings {
        let made = split(made, 600, 200);
        for source in Source::NAMES.iter().map(|name| name.parse().unwrap()) {
            let Outcome { verdict, notes, .. } = outcome(&made, source, Check::Split, &ANSWERS);
            assert_eq!(verdict, if source == own { Pass } else { Fail }, "{own} as {source}");
            assert!(source == own || notes[0].contains("was recorded instead"), "{notes:?}");
        }
    }
}

#[test]
fn the_caller_must_be_the_call_site() {
    let called_from = |callers: &[Label]| {
        let addresses = [Heavy].iter().chain(callers).map(|&it| at(it));
        let callchain = [Callchain::USER].into_iter().chain(addresses).collect();
        with(timer(S::CALLCHAIN), [(200, SampleFields { callchain, ..sample(Heavy) })])
    };
    assert_all(
        Source::Timer,
        Check::Caller,
        [
            (called_from(&[AfterHeavy]), Pass, "200 of 200 samples right"),
            (called_from(&[AfterLight]), Fail, "0 of 200"),
            (called_from(&[]), Fail, "200 unknown"),
        ],
    );
}

fn branch(from: Label, to: Label) -> Branch {
    Branch { from: at(from), to: at(to), flags: BranchFlags::default() }
}

fn with_branch_stacks(filter: BranchFilter, fields: S) -> Made {
    recording("cycles", INTEL, S::BRANCH_STACK | fields, |attr| {
        (attr.kind, attr.branch_sample_type) = (EventType::HARDWARE, filter);
    })
}

#[test]
fn a_call_stack_from_lbr_must_have_the_call() {
    let called_at = |call| {
        let (callchain, branches) = (vec![Callchain::USER, at(Heavy)], vec![branch(call, Heavy)]);
        let made = with_branch_stacks(BranchFilter::CALL_STACK, S::CALLCHAIN);
        with(made, [(200, SampleFields { callchain, branches, ..sample(Heavy) })])
    };
    assert_all(
        Source::LbrCallStacks,
        Check::Caller,
        [(called_at(CallOfHeavy), Pass, "200 of 200"), (called_at(AfterLight), Fail, "0 of 200")],
    );
}

/// `dx`, `si`, `di` and `sp`.
const ARGUMENT_REGISTERS: u64 = 0b1011_1000;

fn call([first, second, third]: [u64; 3], returns_to: Label) -> SampleFields {
    const SP: u64 = 0x7000_0000;
    SampleFields {
        interrupt_registers: Some((RegisterAbi::Bits64, vec![third, second, first, SP])),
        user_registers: Some((RegisterAbi::Bits64, vec![SP])),
        user_stack: at(returns_to).to_le_bytes().to_vec(),
        ..sample(Callee)
    }
}

fn pebs_calls() -> Made {
    pebs(S::REGS_INTR | S::REGS_USER | S::STACK_USER, |attr| {
        (attr.kind, attr.config, attr.precise_ip) = (EventType::RAW, 0x02c4, 1);
        (attr.sample_regs_intr, attr.sample_regs_user) = (ARGUMENT_REGISTERS, 1 << 7);
        attr.sample_stack_user = 8;
    })
}

#[test]
fn a_sampled_call_must_have_its_arguments_and_its_caller() {
    let (right, late) = (call([9, !9, 0x5eed], AfterCall), call([9, !9, 0], AfterCall));
    let calls = |samples: &[(usize, &SampleFields)]| {
        with(pebs_calls(), samples.iter().map(|&(count, it)| (count, it.clone())))
    };
    assert_all(
        Source::Pebs,
        Check::Arguments,
        [
            (calls(&[(199, &right), (1, &late)]), Pass, "199 of 200 calls right"),
            (calls(&[(190, &right), (10, &late)]), Fail, "190 of 200"),
            (calls(&[(200, &call([9, 9, 0x5eed], AfterCall))]), Fail, "0 of 200"),
            (calls(&[(200, &call([!9, 9, 0x5eed], AfterCall))]), Fail, "0 of 200"),
            (calls(&[(20, &right)]), Fail, "only 20 calls"),
        ],
    );
    assert_all(
        Source::Pebs,
        Check::Caller,
        [
            (calls(&[(200, &right)]), Pass, "200 of 200"),
            (calls(&[(200, &call([9, !9, 0x5eed], AfterHeavy))]), Fail, "0 of 200"),
        ],
    );
}

#[test]
fn a_breakpoint_must_have_each_call_and_none_wrong() {
    let answers = Answers { rounds: 500, ..ANSWERS };
    let verdicts = |right, wrong| {
        let made = recording("mem:callee:x", INTEL, S::REGS_INTR, |attr| {
            (attr.kind, attr.bp_type) = (EventType::BREAKPOINT, 4);
            attr.sample_regs_intr = ARGUMENT_REGISTERS;
        });
        let calls = [(right, call([9, !9, 0x5eed], AfterCall)), (wrong, call([0; 3], AfterCall))];
        let made = with(made, calls);
        [Check::Count, Check::Arguments]
            .map(|check| outcome(&made, Source::Breakpoint, check, &answers).verdict)
    };
    assert_eq!(verdicts(500, 0), [Pass, Pass]);
    assert_eq!(verdicts(499, 0), [Fail, Pass]);
    assert_eq!(verdicts(501, 0), [Fail, Pass]);
    assert_eq!(verdicts(499, 1), [Pass, Fail]);
}

#[test]
fn an_access_must_have_its_own_address_and_kind() {
    // As in `perf_mem_data_src`.
    const LOAD: u64 = 1 << 1;
    const STORE: u64 = 1 << 2;
    let loads_with = |label, address, data_source| {
        let load = SampleFields { address, data_source, ..sample(label) };
        let store = SampleFields { address: ANSWERS.variable, data_source: STORE, ..sample(Store) };
        with(pebs(S::ADDR | S::DATA_SRC, |_| {}), [(100, exact(load)), (100, exact(store))])
    };
    let loaded = ANSWERS.loaded();
    assert_all(
        Source::Pebs,
        Check::Address,
        [
            (loads_with(Load, loaded, LOAD), Pass, "200 of 200 accesses right"),
            (loads_with(Load, loaded + 8, LOAD), Fail, "100 of 200"),
            (loads_with(Load, loaded, STORE), Fail, "100 of 200"),
            (loads_with(Store, loaded, LOAD), Fail, "100 of 200"),
            (loads_with(Load, 0, LOAD), Fail, "100 unknown"),
        ],
    );
}

#[test]
fn pebs_registers_must_be_those_after_the_sampled_instruction() {
    let size = (at(AfterSteps) - at(FirstStep)) / 32;
    let registers_of = |misc, step_of: fn(u64) -> u64| {
        let steps = (1..31).map(|step| {
            let interrupt_registers = Some((RegisterAbi::Bits64, vec![step_of(step)]));
            let ip = at(FirstStep) + step * size;
            (10, SampleFields { misc, interrupt_registers, ..in_process(PID, ip) })
        });
        with(pebs(S::REGS_INTR, |attr| attr.sample_regs_intr = 1), steps)
    };
    let exact = Misc::USER | Misc::EXACT_IP;
    assert_all(
        Source::Pebs,
        Check::Registers,
        [
            (registers_of(exact, |step| step), Pass, "300 of 300"),
            (registers_of(Misc::USER, |step| step - 1), Pass, "300 of 300"),
            (registers_of(exact, |step| step - 1), Fail, "0 of 300"),
            // The interrupt's registers are right only by chance.
            (registers_of(exact, |_| 17), Fail, "10 of 300"),
        ],
    );
}

#[test]
fn a_large_pebs_buffer_must_have_a_record_for_each_period() {
    // A round is 34 instructions.
    let taken = |count, flags| {
        let made = pebs(S::empty(), |attr| {
            (attr.sample_period, attr.flags) = (3400, attr.flags | flags);
        });
        with(made, [(count, exact(sample(FirstStep)))])
    };
    let plain = |count| taken(count, AttrFlags::empty());
    let mut throttled = plain(9000);
    throttled.side_band(0, Misc::USER, SideBand::Throttle { time: 1, id: 1, stream_id: 1 });
    assert_all(
        Source::Pebs,
        Check::LargeBuffer,
        [
            (plain(9998), Pass, "9998 samples of 10000"),
            // Skylake's buffer has 327 records.
            (plain(10_000 - 327), Fail, "9673 samples of 10000"),
            (plain(10_000 + 327), Fail, "10327 samples of 10000"),
            (taken(10_000, AttrFlags::USE_CLOCKID), Fail, "turned large PEBS off"),
            (throttled, Unavailable, "the kernel paused"),
        ],
    );
}

/// Stacks of four trips, after the branch back. `change` gets them oldest first.
fn trips(taken: usize, change: impl Fn(&mut Vec<Branch>)) -> Made {
    let trip = |number| {
        let conditional = (number < taken).then(|| branch(Conditional, Jump));
        conditional.into_iter().chain([branch(Jump, JumpTarget), branch(Back, Top)])
    };
    let mut branches = Vec::from_iter([branch(Back, Top)].into_iter().chain((0..4).flat_map(trip)));
    change(&mut branches);
    branches.reverse();
    let made = with_branch_stacks(BranchFilter::ANY, S::empty());
    with(made, [(1000, SampleFields { branches, ..sample(Top) })])
}

#[test]
fn branch_stacks_must_show_the_direction() {
    let plain = |taken| trips(taken, |_| {});
    assert_all(
        Source::BranchRecords,
        Check::Direction,
        [(plain(3), Pass, "75.0%"), (plain(2), Fail, "50.0%"), (plain(4), Fail, "100.0%")],
    );
}

#[test]
fn branch_stacks_must_follow_the_code() {
    let from_kernel = Branch { from: 0xffff_ffff_9000_0000, ..branch(Top, Top) };
    assert_all(
        Source::BranchRecords,
        Check::Path,
        [
            (trips(3, |_| {}), Pass, "11000 of 11000 pairs right"),
            (trips(3, |all| all.insert(4, from_kernel)), Pass, "10000 of 10000"),
            (trips(3, |all| all.reverse()), Fail, "of 11000"),
            (trips(3, |all| _ = all.remove(2)), Fail, "9000 of 10000"),
            (trips(3, |all| all[2].to += 1), Fail, "9000 of 11000"),
            (trips(3, Vec::clear), Fail, "only 0 pairs"),
        ],
    );
}

#[test]
fn the_software_pmu_does_not_pass_for_branch_records() {
    let mut emulated = trips(3, |_| {});
    let attr = &mut emulated.events[0].attr;
    (attr.kind, attr.config1, attr.config2) =
        (EventType::SOFTWARE, u64::from_le_bytes(*b"skidless"), 1);
    let verdict = |source| outcome(&emulated, source, Check::Path, &ANSWERS).verdict;
    assert_eq!([Source::BranchRecords, Source::SoftwarePmu].map(verdict), [Fail, Pass]);
}

/// Bits of IBS's control register, of its first data register and of its third.
const VALID_OP: u64 = 0b111 << 17;
const BRANCH: u64 = 1 << 37;
const TAKEN: u64 = BRANCH | 1 << 35;
const LOADS: u64 = 1 | 1 << 17;
const STORES: u64 = 1 << 1 | 1 << 17;

fn tagged(label: Label, registers: &[u64]) -> SampleFields {
    const CAPS: u32 = 0xbff;
    let words = registers.iter().flat_map(|it| it.to_le_bytes());
    let raw = CAPS.to_le_bytes().into_iter().chain(words).collect();
    SampleFields { raw, period: 2000, ..sample(label) }
}

fn op(label: Label, [control, data, data3]: [u64; 3], address: u64) -> SampleFields {
    tagged(label, &[control, at(label), data, 0, data3, address, 0, at(Jump)])
}

fn ibs(name: &str, kind: EventType) -> Made {
    recording(name, ZEN4, S::RAW, |attr| attr.kind = kind)
}

#[test]
fn ibs_must_show_the_direction() {
    let ways = |taken, others| {
        let branch = |data| op(Conditional, [VALID_OP, data, 0], 0);
        with(ibs("ibs_op//", IBS_OP), [(taken, branch(TAKEN)), (others, branch(BRANCH))])
    };
    assert_all(
        Source::IbsOp,
        Check::Direction,
        [(ways(600, 200), Pass, "75.0%"), (ways(200, 600), Fail, "25.0%")],
    );
}

#[test]
fn ibs_ops_must_add_up_and_have_their_addresses() {
    let loads = |count, control, data3, address| {
        let store = op(Store, [VALID_OP, 0, STORES], ANSWERS.variable);
        // Any other address in the loop will do for its branch.
        let back = SampleFields { ip: at(AccessesEnd) - 1, ..op(Load, [VALID_OP, TAKEN, 0], 0) };
        let load = op(Load, [control, 0, data3], address);
        with(ibs("ibs_op//", IBS_OP), [(count, load), (500, store), (500, back)])
    };
    let (loaded, uncached) = (ANSWERS.loaded(), 1 << 14);
    assert_all(
        Source::IbsOp,
        Check::Sums,
        [
            (loads(500, VALID_OP, LOADS, loaded), Pass, "LOAD 1.00 a round"),
            (loads(100, VALID_OP, LOADS, loaded), Fail, "LOAD 0.20 a round"),
            (loads(1000, VALID_OP, LOADS, loaded), Fail, "LOAD 2.00 a round"),
            (loads(500, VALID_OP, LOADS | STORES, loaded), Fail, "LOAD + STORE 3000000"),
            (loads(500, VALID_OP, LOADS | uncached, loaded), Fail, "DATA_CACHE_MISS 1000000"),
            (loads(500, 0, LOADS, loaded), Fail, "ALL has 1000 of 1500"),
        ],
    );
    assert_all(
        Source::IbsOp,
        Check::Address,
        [
            (loads(500, VALID_OP, LOADS, loaded), Pass, "1000 of 1000"),
            (loads(500, VALID_OP, LOADS, loaded + 64), Fail, "500 of 1000"),
        ],
    );
}

#[test]
fn ibs_fetches_must_add_up() {
    const VALID: u64 = 0b11 << 48;
    const COMPLETED: u64 = 1 << 50;
    let fetches = |label, other| {
        let fetch = |control| tagged(label, &[control, at(label), 0, 0]);
        with(ibs("ibs_fetch//", IBS_FETCH), [(150, fetch(VALID | COMPLETED)), (50, fetch(other))])
    };
    assert_all(
        Source::IbsFetch,
        Check::Sums,
        [
            (fetches(Load, VALID), Pass, "200 samples"),
            (fetches(Load, 0), Fail, "ALL has 150 of 200"),
            (fetches(Heavy, VALID), Fail, "only 0 samples"),
        ],
    );
}

#[test]
fn a_wait_must_have_its_time_its_call_and_its_place() {
    use skidless_waits::{Call, State, Wait};
    let waited = |milliseconds: u64, name: &str, label| {
        let (period, call) =
            (milliseconds * 1_000_000, Call { name: name.as_bytes(), ..Call::default() });
        let wait =
            Wait { state: State::Blocked, count: 1, longest: period, elapsed: 0, seen: None, call };
        let made = recording("offcpu-time", INTEL, S::RAW, |attr| {
            let Attr { sample_type, flags, .. } = *attr;
            *attr = Attr { sample_type, flags, ..skidless_waits::attr() };
        });
        with(made, [(1, SampleFields { period, raw: wait.encode(), ..sample(label) })])
    };
    let mut forbidden = waited(400, "", Heavy);
    forbidden.note("finding", "waits-not-seen it takes the permission to trace");
    assert_all(
        Source::SwitchRecords,
        Check::Wait,
        [
            (waited(400, "nanosleep", Sleep), Pass, "400 ms of 450"),
            (waited(450, "nanosleep", Sleep), Pass, "450 ms of 450"),
            (waited(300, "nanosleep", Sleep), Fail, "300 ms"),
            (waited(800, "nanosleep", Sleep), Fail, "800 ms"),
            (waited(400, "futex", Sleep), Fail, "0 ms"),
            (waited(400, "nanosleep", Heavy), Fail, "0 ms"),
            (forbidden, Unavailable, "permission"),
        ],
    );
}
