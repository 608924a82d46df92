//! Stacks that do not reach their root, or that leave out callers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_engine::{BinaryId, Cut, Profile, StackTally};
use skidless_findings::{Finding, Kind, counted, share};

/// A smaller share of the stacks is left to `check`.
const NOTABLE_SHARE: f64 = 0.01;
/// Even with frame pointers, a function has none in its first and last instructions.
const NOTABLE_GAPS: f64 = 0.1;
/// So many samples may fall into the exec of a command, which has no stack yet.
const MOST_IN_EXEC: u64 = 10;
const LARGEST_DUMP: u32 = 65528;
const MOST_NAMED: usize = 3;
const FRAME_POINTERS: &str = "record with -g alone, which unwinds, and with no precise event";

pub fn of_stacks(profile: &Profile, tally: &StackTally) -> Vec<Finding> {
    let some = |count| {
        format!("{count} of {} ({})", counted(tally.judged, "stack"), share(count, tally.judged))
    };
    let mut by_reason = BTreeMap::<Cut, Vec<(u64, Option<BinaryId>)>>::new();
    for (&(cut, binary), &count) in &tally.cut {
        by_reason.entry(cut).or_default().push((count, binary));
    }
    let mut findings = Vec::new();
    for (cut, binaries) in by_reason {
        let count = binaries.iter().map(|it| it.0).sum();
        let why = explain(cut, &commonest(&binaries, profile), profile);
        let finding = Finding::new(Kind::CutStacks, format!("{} are cut: {why}", some(count)));
        let is_notable = count as f64 >= NOTABLE_SHARE * tally.judged as f64
            && (cut != Cut::NotMapped || count > MOST_IN_EXEC);
        findings.push(finding.counting(count).warn_if(is_notable));
    }
    findings.sort_by_key(|finding| Reverse(finding.count));
    let doubts = [
        (
            Kind::DoubtfulCallers,
            tally.doubtful_callers,
            "lack `caller`, or may give `userline` from too far up: a function in them had no frame \
             pointer",
            FRAME_POINTERS,
        ),
        (
            Kind::DoubtfulCallers,
            tally.late_callers,
            "may give `caller` or `userline` from too far up: the function had returned by the time \
             that its precise sample's stack was taken",
            "for callers, record an event that is not precise, such as -e cycles",
        ),
        (
            Kind::ShortenedStacks,
            tally.shortened,
            "are shown without their outer frames",
            "raise --max-stack",
        ),
        (
            Kind::SkippedCallers,
            tally.with_gaps,
            "have `[gap]` for the caller of a function that had no frame pointer",
            FRAME_POINTERS,
        ),
        (
            Kind::GuessedFrames,
            tally.guessed,
            "pass code without unwind tables, and lack callers if it has no frame pointers either",
            "build it with -fasynchronous-unwind-tables",
        ),
    ];
    for (kind, count, what, remedy) in doubts.into_iter().filter(|it| it.1 > 0) {
        let matters = matches!(kind, Kind::DoubtfulCallers | Kind::ShortenedStacks)
            || kind == Kind::SkippedCallers && count as f64 >= NOTABLE_GAPS * tally.judged as f64;
        let finding = Finding::new(kind, format!("{} {what}", some(count))).remedy(remedy);
        findings.push(finding.counting(count).warn_if(matters));
    }
    findings
}

/// As in " (most in libc.so.6, cc1)".
fn commonest(binaries: &[(u64, Option<BinaryId>)], profile: &Profile) -> String {
    let name =
        |&(count, id): &(u64, Option<_>)| Some((Reverse(count), &*profile.binaries.info(id?).name));
    let mut named: Vec<_> = binaries.iter().filter_map(name).collect();
    named.sort_unstable();
    let names: Vec<&str> = named.iter().take(MOST_NAMED).map(|it| it.1).collect();
    match named.len() {
        0 => String::new(),
        1..=MOST_NAMED => format!(" (in {})", names.join(", ")),
        _ => format!(" (most in {})", names.join(", ")),
    }
}

/// The reason and the remedy.
fn explain(cut: Cut, place: &str, profile: &Profile) -> String {
    const BY_FRAME_POINTERS: &str = "build with frame pointers and record with -g";
    let dump = profile.attrs().map(|attr| attr.sample_stack_user).max().unwrap_or(0) & !7;
    match cut {
        Cut::NoFramePointer => format!("the code has no frame pointers{place}; {FRAME_POINTERS}"),
        Cut::ChainFull => "they are deeper than the kernel follows; raise the sysctl \
             kernel.perf_event_max_stack, or record with -g alone, which unwinds"
            .into(),
        Cut::DumpTooShort if dump < LARGEST_DUMP - 2048 => format!(
            "they are larger than the dump of {dump} bytes; record with --call-graph dwarf,{LARGEST_DUMP}"
        ),
        Cut::DumpTooShort | Cut::TooDeep => {
            format!(
                "they are larger than any dump can be; {BY_FRAME_POINTERS}, and beyond 127 frames \
                 raise the sysctl kernel.perf_event_max_stack"
            )
        }
        Cut::DumpFailed => format!(
            "the kernel's copy stopped at a page of the stack that was not in memory, such as the \
             unused part of a large local buffer; {BY_FRAME_POINTERS}"
        ),
        Cut::WaitEnded => "their waits ended before more than the top of a deep stack was read; \
             the innermost frames are right, so use --sort userline"
            .into(),
        Cut::EarlyRegisters => "a precise event's registers are older than its stack dump; \
             record --call-graph dwarf with an event that is not precise, such as -e cycles"
            .into(),
        Cut::OtherStack => format!(
            "their callers are on another stack, such as the one beneath a signal handler{place}; \
             {BY_FRAME_POINTERS}"
        ),
        Cut::NoUnwindInfo => format!(
            "the code has neither unwind tables nor frame pointers{place}; build it with \
             -fasynchronous-unwind-tables"
        ),
        Cut::MissingBinary => format!(
            "the recorded build of a binary is missing{place}; give --symfs a folder that holds it"
        ),
        Cut::NotMapped => format!(
            "they lead to an address where nothing was mapped, as during an exec{place}; if \
             records were lost, record with a larger -m"
        ),
        Cut::MissingRegister if profile.has_waits() => format!(
            "they need a register that the kernel does not show for a blocked thread{place}; as \
             root, record -e sched:sched_switch --switch-events -g"
        ),
        Cut::MissingRegister => {
            format!("a register that is needed was not recorded{place}; record without --user-regs")
        }
        Cut::BadRule => format!("the unwind tables lead nowhere{place}; {BY_FRAME_POINTERS}"),
        Cut::UnsupportedMachine => {
            format!("only x86 and arm64 code can be unwound{place}; {BY_FRAME_POINTERS}")
        }
    }
}
