//! A recording's events, as `perf evlist` prints them.

use std::io::{self, Write};
use std::ops::Range;

use bitflags::Flags;
use skidless_engine::{Input, Profile};
use skidless_perfdata::{Attr, AttrFlags, EventType, SampleType};

use super::numbers::c_hex;
use crate::escape;

#[derive(Clone, Copy, Default)]
pub struct EventDetail {
    pub attr: bool,
    pub rate: bool,
    pub groups: bool,
    pub trace_fields: bool,
}

pub fn list_events(
    profile: &Profile,
    input: &Input,
    detail: EventDetail,
    out: &mut dyn Write,
) -> io::Result<()> {
    let names: Vec<&str> = input.event_ids.iter().map(|&id| &*profile.event(id).name).collect();
    let (events, mut index) = (input.metadata.events.list(), 0);
    while index < names.len() {
        let line = match group_led_by(input, index).filter(|_| detail.groups) {
            Some((name, members)) => {
                index = members.end;
                format!("{name}{{{}}}", names[members].join(","))
            }
            None => {
                index += 1;
                names[index - 1].to_owned() + &details(input, index - 1, detail)
            }
        };
        writeln!(out, "{}", escape::for_terminal(&line))?;
    }
    if !detail.trace_fields && events.iter().any(|it| it.attr.kind == EventType::TRACEPOINT) {
        writeln!(
            out,
            "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events"
        )?;
    }
    if !detail.groups && (0..events.len()).any(|index| group_led_by(input, index).is_some()) {
        writeln!(out, "# Tip: use 'perf evlist -g' to show group information")?;
    }
    Ok(())
}

/// The group's name, if it has one, and its events.
fn group_led_by(input: &Input, leader: usize) -> Option<(&str, Range<usize>)> {
    let group = input.metadata.features.groups.iter().find(|it| it.leader as usize == leader)?;
    let members = leader..input.event_ids.len().min(leader.saturating_add(group.members as usize));
    let name = if group.name == "{anon_group}" { "" } else { &group.name };
    (members.len() > 1).then_some((name, members))
}

fn details(input: &Input, event: usize, detail: EventDetail) -> String {
    let attr = &input.metadata.events.list()[event].attr;
    let mut items = Vec::new();
    if detail.attr {
        items = attr_items(input, attr, input.metadata.attr_sizes[event]);
    } else if detail.rate {
        let unit = if attr.flags.contains(AttrFlags::FREQ) { "freq" } else { "period" };
        items.push(format!("sample_{unit}={}", attr.sample_period));
    }
    if detail.trace_fields {
        let fields = input.tracepoint(attr).into_iter().flat_map(|format| &format.fields);
        let names: Vec<&str> = fields.map(|field| &*field.name).collect();
        items.push(match attr.kind {
            EventType::TRACEPOINT if names.is_empty() => "(no trace field)".into(),
            EventType::TRACEPOINT => format!("trace_fields: {}", names.join(",")),
            _ => "(not a tracepoint)".into(),
        });
    }
    if items.is_empty() { String::new() } else { format!(": {}", items.join(", ")) }
}

/// What is zero is left out, apart from the type and the config.
fn attr_items(input: &Input, attr: &Attr, size: usize) -> Vec<String> {
    let explained = |number: String, name: Option<String>| {
        name.map_or_else(|| number.clone(), |name| format!("{number} ({name})"))
    };
    let mut items = vec![
        format!("type: {}", explained(attr.kind.0.to_string(), type_name(input, attr.kind))),
        format!("size: {size}"),
        format!("config: {}", explained(c_hex(attr.config), config_name(input, attr))),
    ];
    let mut add = |name: &str, value: String| {
        items.extend((!value.is_empty() && value != "0").then(|| format!("{name}: {value}")));
    };
    add("{ sample_period, sample_freq }", attr.sample_period.to_string());
    add("sample_type", sample_type_names(attr.sample_type));
    add("read_format", flag_names(attr.read_format));
    for (name, flag) in AttrFlags::all().iter_names() {
        add(&name.to_lowercase(), u8::from(attr.flags.contains(flag)).to_string());
        if flag == AttrFlags::WATERMARK {
            add("precise_ip", attr.precise_ip.to_string());
        }
    }
    add("{ wakeup_events, wakeup_watermark }", attr.wakeup_events.to_string());
    add("bp_type", attr.bp_type.to_string());
    add("{ bp_addr, config1 }", c_hex(attr.config1));
    add("{ bp_len, config2 }", c_hex(attr.config2));
    add("branch_sample_type", flag_names(attr.branch_sample_type));
    add("sample_regs_user", c_hex(attr.sample_regs_user));
    add("sample_stack_user", attr.sample_stack_user.to_string());
    add("clockid", attr.clockid.to_string());
    add("sample_regs_intr", c_hex(attr.sample_regs_intr));
    add("aux_watermark", attr.aux_watermark.to_string());
    add("sample_max_stack", attr.sample_max_stack.to_string());
    add("aux_sample_size", attr.aux_sample_size.to_string());
    add("sig_data", attr.sig_data.to_string());
    add("config3", c_hex(attr.config3));
    add("config4", c_hex(attr.config4));
    items
}

fn flag_names(flags: impl Flags) -> String {
    flags.iter_names().map(|(name, _)| name).collect::<Vec<_>>().join("|")
}

/// perf names four bits out of their order.
fn sample_type_names(sample_type: SampleType) -> String {
    use SampleType as S;
    let early = S::from_bits_retain(S::WEIGHT.bits() - 1);
    let moved = [S::IDENTIFIER, S::REGS_INTR, S::DATA_SRC, S::WEIGHT];
    let late = !early - S::from_iter(moved);
    let runs = [early].into_iter().chain(moved).chain([late]).map(|run| run & sample_type);
    runs.filter(|run| !run.is_empty()).map(flag_names).collect::<Vec<_>>().join("|")
}

fn nth_word(words: &'static str, index: u64) -> Option<&'static str> {
    words.split(' ').nth(usize::try_from(index).ok()?)
}

/// The name of the recorded machine's PMU. perf gives that of the machine which reads the file.
fn type_name(input: &Input, kind: EventType) -> Option<String> {
    const FIXED: &str = "PERF_TYPE_HARDWARE software tracepoint PERF_TYPE_HW_CACHE cpu breakpoint";
    let pmu = input.metadata.features.pmu_types.iter().find(|(number, _)| *number == kind.0);
    pmu.map(|(_, name)| &**name).or(nth_word(FIXED, kind.0.into())).map(str::to_owned)
}

fn config_name(input: &Input, attr: &Attr) -> Option<String> {
    const HARDWARE: &str = "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES \
        BRANCH_INSTRUCTIONS BRANCH_MISSES BUS_CYCLES STALLED_CYCLES_FRONTEND \
        STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
    const SOFTWARE: &str = "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS \
        PAGE_FAULTS_MIN PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT \
        CGROUP_SWITCHES";
    let cache_part = |words, byte: u32| {
        nth_word(words, attr.config >> (8 * byte) & 0xff)
            .map(|it| format!("PERF_COUNT_HW_CACHE_{it}"))
    };
    Some(match attr.kind {
        EventType::HARDWARE => format!("PERF_COUNT_HW_{}", nth_word(HARDWARE, attr.config)?),
        EventType::SOFTWARE => format!("PERF_COUNT_SW_{}", nth_word(SOFTWARE, attr.config)?),
        EventType::HW_CACHE => [
            cache_part("RESULT_ACCESS RESULT_MISS", 2)?,
            cache_part("OP_READ OP_WRITE OP_PREFETCH", 1)?,
            cache_part("L1D L1I LL DTLB ITLB BPU NODE", 0)?,
        ]
        .join(" | "),
        _ => input.tracepoint(attr)?.name.clone(),
    })
}
