//! An attr in perf's words.

use skidless_perfdata::{Attr, AttrFlags, EventType};

use crate::generic::{self, Row};

/// The name that perf gives an event whose file stores none.
pub fn name_of(attr: &Attr) -> String {
    let usual = |table: &[Row], config: u64| Some(table.get(config as usize)?.0[0]);
    let base = match attr.kind {
        EventType::HARDWARE => {
            let name = usual(generic::HARDWARE, attr.config & 0xffff_ffff);
            let name = name.unwrap_or("unknown-hardware");
            // The upper half selects one core type of a hybrid CPU.
            if attr.config >> 32 == 0 { name.to_owned() } else { format!("cpu/{name}/") }
        }
        EventType::SOFTWARE => {
            usual(&generic::SOFTWARE[..10], attr.config).unwrap_or("unknown-software").to_owned()
        }
        EventType::HW_CACHE => generic::cache_name(attr.config).unwrap_or_else(str::to_owned),
        EventType::RAW => format!("raw {:#x}", attr.config),
        EventType::BREAKPOINT => {
            let access = [(1, 'r'), (2, 'w'), (4, 'x')].into_iter();
            let access = access.filter(|(bit, _)| attr.bp_type & bit != 0);
            format!("mem:{:#x}:{}", attr.config1, String::from_iter(access.map(|(_, c)| c)))
        }
        EventType::TRACEPOINT => return "unknown tracepoint".to_owned(),
        EventType(other) => return format!("unknown attr type: {other}"),
    };
    let modifiers = modifiers_of(attr);
    if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
}

fn modifiers_of(attr: &Attr) -> String {
    use AttrFlags as F;
    let included = |choices: &[(F, char)]| -> String {
        choices.iter().filter(|(flag, _)| !attr.flags.contains(*flag)).map(|(_, c)| c).collect()
    };
    let mut letters = String::new();
    let narrowed = attr.flags.intersects(F::EXCLUDE_KERNEL | F::EXCLUDE_USER | F::EXCLUDE_HV);
    if narrowed {
        letters +=
            &included(&[(F::EXCLUDE_KERNEL, 'k'), (F::EXCLUDE_USER, 'u'), (F::EXCLUDE_HV, 'h')]);
    }
    letters += &"p".repeat(attr.precise_ip.into());
    // A bare name stands for the host alone, and a name with modifiers for host and guest.
    let implied = if narrowed || attr.precise_ip > 0 { F::empty() } else { F::EXCLUDE_GUEST };
    if attr.flags & (F::EXCLUDE_HOST | F::EXCLUDE_GUEST) != implied {
        letters += &included(&[(F::EXCLUDE_HOST, 'H'), (F::EXCLUDE_GUEST, 'G')]);
    }
    letters
}

/// The one-bit options in the order of the struct, which has `precise_ip` after the first 15.
#[rustfmt::skip]
const OPTIONS: [&str; 40] = [
    "disabled", "inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel", "exclude_hv",
    "exclude_idle", "mmap", "comm", "freq", "inherit_stat", "enable_on_exec", "task", "watermark",
    "precise_ip", "", "mmap_data", "sample_id_all", "exclude_host", "exclude_guest",
    "exclude_callchain_kernel", "exclude_callchain_user", "mmap2", "comm_exec", "use_clockid",
    "context_switch", "write_backward", "namespaces", "ksymbol", "bpf_event", "aux_output",
    "cgroup", "text_poke", "build_id", "inherit_thread", "remove_on_exec", "sigtrap",
    "defer_callchain", "defer_output",
];

/// The fields that `perf evlist -v` shows, in its order and spelling: the type, the config and
/// whatever else is not zero. `size`, which perf shows second, is a property of the file and is
/// left to the caller, as is the name of a PMU that was numbered at boot.
pub fn describe(attr: &Attr) -> Vec<(&'static str, String)> {
    let mut fields = vec![("type", describe_type(attr.kind)), ("config", describe_config(attr))];
    let decimal = |value: u64| (value != 0).then(|| value.to_string());
    let hex = |value: u64| (value != 0).then(|| format!("{value:#x}"));
    let mut add = |name, value: Option<String>| fields.extend(value.map(|value| (name, value)));
    add("{ sample_period, sample_freq }", decimal(attr.sample_period));
    // perf does not list these in the order of their bits.
    let mut sample_type: Vec<_> = attr.sample_type.iter_names().map(|(name, _)| name).collect();
    sample_type.sort_by_key(|name| SAMPLE_ORDER.split('|').position(|known| known == *name));
    add("sample_type", joined(sample_type));
    add("read_format", joined(attr.read_format.iter_names().map(|(name, _)| name)));
    for (bit, name) in OPTIONS.into_iter().enumerate() {
        match name {
            "" => {}
            "precise_ip" => add(name, decimal(attr.precise_ip.into())),
            _ => add(name, decimal(attr.flags.bits() >> bit & 1)),
        }
    }
    add("{ wakeup_events, wakeup_watermark }", decimal(attr.wakeup_events.into()));
    add("bp_type", decimal(attr.bp_type.into()));
    add("{ bp_addr, config1 }", hex(attr.config1));
    add("{ bp_len, config2 }", hex(attr.config2));
    add("branch_sample_type", joined(attr.branch_sample_type.iter_names().map(|(name, _)| name)));
    add("sample_regs_user", hex(attr.sample_regs_user));
    add("sample_stack_user", decimal(attr.sample_stack_user.into()));
    add("clockid", (attr.clockid != 0).then(|| attr.clockid.to_string()));
    add("sample_regs_intr", hex(attr.sample_regs_intr));
    add("aux_watermark", decimal(attr.aux_watermark.into()));
    add("sample_max_stack", decimal(attr.sample_max_stack.into()));
    add("aux_sample_size", decimal(attr.aux_sample_size.into()));
    add("aux_action", hex(attr.aux_action.into()));
    add("sig_data", decimal(attr.sig_data));
    add("config3", hex(attr.config3));
    add("config4", hex(attr.config4));
    fields
}

const SAMPLE_ORDER: &str = "IP|TID|TIME|ADDR|READ|CALLCHAIN|ID|CPU|PERIOD|STREAM_ID|RAW|\
    BRANCH_STACK|REGS_USER|STACK_USER|IDENTIFIER|REGS_INTR|DATA_SRC|WEIGHT|PHYS_ADDR|AUX|CGROUP|\
    DATA_PAGE_SIZE|CODE_PAGE_SIZE|WEIGHT_STRUCT|TRANSACTION";

fn joined(names: impl IntoIterator<Item = &'static str>) -> Option<String> {
    Some(Vec::from_iter(names).join("|")).filter(|text| !text.is_empty())
}

fn describe_type(kind: EventType) -> String {
    let names =
        ["PERF_TYPE_HARDWARE", "software", "tracepoint", "PERF_TYPE_HW_CACHE", "cpu", "breakpoint"];
    match names.get(kind.0 as usize) {
        Some(name) => format!("{} ({name})", kind.0),
        None => kind.0.to_string(),
    }
}

fn describe_config(attr: &Attr) -> String {
    let constant = |prefix: &str, table: &[Row], index: usize| {
        table.get(index).map(|(_, suffix)| format!("PERF_COUNT_{prefix}_{suffix}"))
    };
    let cache = || {
        let [cache, operation, result] = generic::cache_parts(attr.config);
        let parts = [
            constant("HW_CACHE_RESULT", generic::CACHE_RESULTS, result)?,
            constant("HW_CACHE_OP", generic::CACHE_OPERATIONS, operation)?,
            constant("HW_CACHE", generic::CACHES, cache)?,
        ];
        Some(parts.join(" | "))
    };
    let meaning = match attr.kind {
        EventType::HARDWARE => constant("HW", generic::HARDWARE, attr.config as usize),
        EventType::SOFTWARE => constant("SW", generic::SOFTWARE, attr.config as usize),
        EventType::HW_CACHE => cache(),
        _ => None,
    };
    let number = if attr.config == 0 { "0".to_owned() } else { format!("{:#x}", attr.config) };
    meaning.map_or(number.clone(), |meaning| format!("{number} ({meaning})"))
}
