//! What is said of each cause: its evidence, what usually helps, and where to see more.

use skidless_analysis::data::{Pattern, spell_bytes};
use skidless_analysis::explain::{Cause, Evidence, KernelWork, Turns};
use skidless_engine::waits::Cause as Reason;
use skidless_engine::{Profile, Value};
use skidless_findings::counted;

use crate::escape;

/// In a sentence, a name loses its template arguments beyond this many columns.
pub(super) const LONGEST_NAME: usize = 60;

fn quoted(name: impl ToString) -> String {
    format!("`{}`", escape::fold(&name.to_string(), LONGEST_NAME))
}

/// Nothing if the value is absent.
fn clause(start: &str, value: &Value<'_>) -> String {
    match value {
        Value::Absent => String::new(),
        value => format!("{start}{}", quoted(value)),
    }
}

fn names(data: &[String], otherwise: &str) -> String {
    match data {
        [] => otherwise.into(),
        names => Vec::from_iter(names.iter().map(quoted)).join(" and "),
    }
}

pub(super) fn allocation_site<'e, 'p>(evidence: &'e Evidence<'p>) -> &'e Value<'p> {
    match evidence {
        Evidence::Memory { allocated_at, .. } | Evidence::Sharing { allocated_at, .. } => {
            allocated_at
        }
        _ => &Value::Absent,
    }
}

/// The variable, member, lock, file or value that the cause is about.
pub(super) fn data(evidence: &Evidence<'_>) -> Option<String> {
    let text = |value: &Value<'_>| (*value != Value::Absent).then(|| value.to_string());
    match evidence {
        Evidence::Memory { data, .. } | Evidence::Sharing { data, .. } => {
            (!data.is_empty()).then(|| data.join(", "))
        }
        Evidence::Lock { name, .. } => text(name),
        Evidence::Waiting { object, .. } => text(object),
        Evidence::Argument { name, values, .. } => Some(format!("{name} = {values}")),
        Evidence::Divisor { value, .. } => Some(format!("divisor = {value}")),
        _ => None,
    }
}

pub(super) fn evidence(cause: &Cause<'_>) -> String {
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let allocated = match allocation_site(&cause.evidence) {
        Value::Absent => String::new(),
        line => format!(", allocated at {line}"),
    };
    let waiter = if cause.is_in_callee { quoted(&cause.sampled) } else { "It".into() };
    match &cause.evidence {
        Evidence::Memory { data, pattern, is_chained, span, is_measured, .. } => {
            let order = match pattern {
                Some(Pattern::Stride(bytes)) => format!(", in steps of {} bytes", bytes.unsigned_abs()),
                _ if *is_chained => ", a dependent chain".into(),
                Some(Pattern::Random(_)) => ", in no order".into(),
                _ => String::new(),
            };
            let comma = if order.is_empty() { ", spread" } else { "" };
            let size = span.map_or(String::new(), |it| format!("{comma} over {}", spell_bytes(it)));
            let measured = if *is_measured { ", which the hardware found slow" } else { "" };
            let doubt = if *is_measured || span.is_some() { "" } else { " That it misses the caches is an estimate: the recording has no addresses." };
            format!("{waiter} waits for {}{measured}{order}{size}{allocated}.{doubt}", names(data, "data of unknown type"))
        }
        Evidence::Branch { targets, taken, missed, is_estimate, others } => {
            let branch = match (targets, taken) {
                (Some(count), _) => format!("an indirect branch with {}", counted(*count as u64, "target")),
                (None, Some(share)) => format!("a branch that is taken {} of the time", percent(*share)),
                (None, None) => "a branch".into(),
            };
            let missed = match is_estimate {
                true => format!("by an estimate from its history, {} are", percent(*missed)),
                false => format!("of those that were taken, {} were", percent(*missed)),
            };
            let others = match others {
                0 => String::new(),
                count => format!(" The share includes {count} more in the function."),
            };
            let place = if cause.is_in_callee { format!(", in {waiter}") } else { String::new() };
            format!("The time follows {branch}{place}; {missed} mispredicted.{others}")
        }
        Evidence::Sharing { is_false, data, threads, .. } => {
            let what = names(data, "data of unknown type");
            let how = if *is_false { "different bytes" } else { "the same bytes" };
            format!("It waits for {what}{allocated}: {threads} threads use {how} of one cache line at once, and write to it.")
        }
        Evidence::Lock { name, locks, threads, blocked, unread, holder, meanwhile } => {
            let holder = match holder {
                Some([function, call]) => clause(", while its holder was in ", function) + &clause(", waiting in ", call),
                None => clause(", while another ran mostly in ", meanwhile),
            };
            let more = match *unread > blocked / 10 {
                true => format!(" Waits too short to be read add an estimated {:.2} s.", *unread as f64 / 1e9),
                false => String::new(),
            };
            let (threads, seconds) = (counted(*threads as u64, "thread"), *blocked as f64 / 1e9);
            let what = match locks {
                1 => format!("the lock{}", clause(" ", name)),
                _ => format!("{locks} locks{}", clause(", above all ", name)),
            };
            format!("{threads} waited {seconds:.2} s in all for {what}{holder}.{more}")
        }
        Evidence::Locking => {
            format!("The time is in taking and releasing a lock{}, without blocking.", clause(", in ", &cause.sampled))
        }
        Evidence::Waiting { system_call, object, objects, stops_all, count, .. } => {
            let times = if *count > 0 { format!(", {}", counted(*count, "time")) } else { String::new() };
            let what = match objects {
                ..=1 => clause(" on ", object),
                _ => format!(" on {objects} objects{}", clause(", above all ", object)),
            };
            let start = if *stops_all { "No thread ran while this one" } else { "The thread" };
            format!("{start} was blocked{}{what}{times}.", clause(" in ", system_call))
        }
        Evidence::Serial { alone, here, most_threads, turns } => {
            let turns = turns.as_ref().map_or(String::new(), |Turns { threads, function, line }| {
                let place = clause(" in ", function) + &clause(" at ", line);
                format!(" {threads} threads ran alone in turn, and waited{place}.")
            });
            format!(
                "Only one thread could run for {} of the running time; at other times up to {most_threads} could. This function has {} of the cause.{turns}",
                percent(*alone),
                percent(*here)
            )
        }
        Evidence::Unsampled => "Threads ran without a sample, as one does that ends before its first.".into(),
        Evidence::Allocation { share, next_line } => format!(
            "The time is in allocating and freeing, {} of it from here{}.",
            percent(*share),
            clause("; next is ", next_line)
        ),
        Evidence::Kernel(KernelWork::PageFaults) => {
            "The kernel handles page faults, above all from here.".into()
        }
        Evidence::Kernel(KernelWork::SystemCall(name)) => {
            match name {
                Value::Absent => "The kernel enters and leaves system calls, above all from here.".into(),
                name => format!("The time is in the system call {}, above all from here.", quoted(name)),
            }
        }
        Evidence::Kernel(KernelWork::Other) => "The kernel runs, and no stack names a system call or a fault.".into(),
        Evidence::Kernel(KernelWork::Unsampled) => {
            "Threads were on a CPU but had no samples, as in the kernel, which this user may not sample.".into()
        }
        Evidence::Argument { name, values, share, caller, routine, is_scarce } => {
            let (name, share, caller) = (quoted(name), percent(*share), clause(" from ", caller));
            match (routine, is_scarce) {
                (Some(routine), _) => format!("Calls with {name} = {values}{caller} have {share} of its time, most of it in `{routine}` of that many bytes."),
                (None, true) => format!("Long calls{caller} have {share} of its time, and the few that were seen had {name} = {values}."),
                (None, false) => format!("Calls with {name} = {values}{caller} have {share} of its time; those with small values are far shorter."),
            }
        }
        Evidence::Divisor { value, share, next_function } => format!(
            "{waiter} waits for a division{}, whose divisor was {value} in {} of those seen.",
            clause(", here and in ", next_function),
            percent(*share)
        ),
        Evidence::Compute { was_examined } => {
            let verdict = if *was_examined { "No stall stands out" } else { "The recording cannot tell whether it stalls" };
            match cause.is_in_callee {
                true => format!("{verdict}: the work is in {}, called from here.", quoted(&cause.sampled)),
                false => format!("{verdict}: this is where the work is."),
            }
        }
    }
}

pub(super) fn advice<'a>(cause: &Cause<'_>) -> &'a str {
    match &cause.evidence {
        Evidence::Memory { pattern: Some(Pattern::Stride(_)), .. } => {
            "Read adjacent bytes: swap the loops, or give the members that this code reads an array of their own."
        }
        Evidence::Memory { is_chained: true, .. } => {
            "Keep what this code reads in an array, in the order in which it is visited."
        }
        Evidence::Memory { .. } => {
            "Make the data smaller, visit it in order, or prefetch a batch of addresses before using them."
        }
        Evidence::Branch { targets: Some(_), .. } => {
            "Group the items by type or target, so that the same one comes many times in a row."
        }
        Evidence::Branch { .. } => {
            "Sort or partition the data by the condition, or compute the result without a branch."
        }
        Evidence::Sharing { is_false: true, .. } => {
            "Give each thread's data a cache line of its own, by aligning it to 64 bytes or more."
        }
        Evidence::Sharing { .. } => {
            "Let each thread work on its own copy, and combine them seldom."
        }
        Evidence::Lock { .. } | Evidence::Locking => {
            "Move work out from under the lock, take it less often, or split it."
        }
        Evidence::Waiting { cause, object, .. } => match cause {
            Reason::File => {
                "Read, write or sync in fewer and larger batches, or beside other work."
            }
            Reason::Timer => "Sleep less, or wait for the event itself and not for a time.",
            Reason::Channel | Reason::Event => {
                "The time is spent at the other end: profile that, or keep several requests in flight."
            }
            Reason::Child if object.to_string() == "thread" => {
                "See what the other thread waits for."
            }
            Reason::Child => "The child was not recorded; start the whole job under skidless.",
            _ => "Wait less often, or do other work meanwhile.",
        },
        Evidence::Serial { turns: Some(_), .. } => {
            "If that wait guards a resource, do less work while holding it. If it ends a round, even out the threads' work."
        }
        Evidence::Serial { .. } => {
            "Divide this phase among the threads, or overlap it with the parallel one."
        }
        Evidence::Allocation { .. } => {
            "Reuse objects and buffers, reserve their size at once, or allocate from an arena."
        }
        Evidence::Kernel(work) => match work {
            KernelWork::PageFaults => {
                "Reuse memory that is already mapped, touch less of it, or use huge pages."
            }
            KernelWork::SystemCall(_) => {
                "Make fewer calls, each with more work, as a larger buffer does."
            }
            KernelWork::Other => {
                "Record with stacks and the kernel's symbols, to see what it does."
            }
            KernelWork::Unsampled => {
                "Record as root, or with kernel.perf_event_paranoid=1, to see what it does."
            }
        },
        Evidence::Argument { .. } => {
            "Avoid or shrink the calls with these values; the small ones hardly matter."
        }
        Evidence::Divisor { .. } => {
            "Test for that value and divide by the constant, which the compiler turns into a multiplication."
        }
        Evidence::Unsampled => "Sample faster, as `skidless record -g -F 9999` does, to see where.",
        Evidence::Compute { .. } => "Call it less often, or give it a better algorithm.",
    }
}

/// The command that shows a cause's evidence. A flag and its value are one word, so that no name can
/// pass for a flag.
pub(super) struct Pointer {
    /// The same as its view's [`super::View::command`], if it has a view.
    pub command: &'static str,
    pub arguments: Vec<String>,
}

pub(super) fn pointer(cause: &Cause<'_>, profile: &Profile) -> Pointer {
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
    let function = Some(&cause.function).filter(|it| **it != Value::Absent);
    let code = || match &cause.sampled {
        Value::Text(name) if name != skidless_engine::UNKNOWN => {
            ("annotate", vec![format!("--symbol={name}")])
        }
        _ => ("report", Vec::new()),
    };
    let flat = |keys: &str| {
        let of_time = profile.timer_event().map(|it| format!("--event={}", profile.event(it).name));
        let flags = words(&format!("--no-children -g none --sort {keys}"));
        ("report", flags.into_iter().chain(of_time).collect())
    };
    let (command, arguments) = match &cause.evidence {
        Evidence::Memory { is_measured: true, .. } => ("mem report", Vec::new()),
        Evidence::Memory { type_name: Some(name), .. } => {
            ("annotate", vec![format!("--data-type={name}")])
        }
        Evidence::Branch { .. } => ("branches", Vec::new()),
        Evidence::Sharing { .. } => ("c2c report", Vec::new()),
        Evidence::Lock { .. }
        | Evidence::Waiting { .. }
        | Evidence::Serial { turns: Some(_), .. } => ("waits", Vec::new()),
        Evidence::Allocation { .. } if (super::allocations::VIEW.suits)(profile) => {
            (super::allocations::VIEW.command, Vec::new())
        }
        Evidence::Serial { .. } => flat("parallelism,sym"),
        Evidence::Allocation { .. }
        | Evidence::Kernel(_)
        | Evidence::Locking
        | Evidence::Unsampled => flat("userline,sym"),
        Evidence::Argument { .. } => {
            ("values report", Vec::from_iter(function.map(|it| format!("--at={it}"))))
        }
        Evidence::Memory { .. } | Evidence::Divisor { .. } | Evidence::Compute { .. } => code(),
    };
    Pointer { command, arguments }
}
