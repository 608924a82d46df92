//! The events that the kernel names itself, whatever the CPU.

use skidless_perfdata::EventType;

/// A generic event's spellings, the usual one first, and the suffix of the kernel's constant.
/// Its place in the table is its `config`.
pub(crate) type Row = (&'static [&'static str], &'static str);

pub(crate) const HARDWARE: &[Row] = &[
    (&["cycles", "cpu-cycles"], "CPU_CYCLES"),
    (&["instructions"], "INSTRUCTIONS"),
    (&["cache-references"], "CACHE_REFERENCES"),
    (&["cache-misses"], "CACHE_MISSES"),
    (&["branches", "branch-instructions"], "BRANCH_INSTRUCTIONS"),
    (&["branch-misses"], "BRANCH_MISSES"),
    (&["bus-cycles"], "BUS_CYCLES"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "STALLED_CYCLES_FRONTEND"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "STALLED_CYCLES_BACKEND"),
    (&["ref-cycles"], "REF_CPU_CYCLES"),
];

pub(crate) const SOFTWARE: &[Row] = &[
    (&["cpu-clock"], "CPU_CLOCK"),
    (&["task-clock"], "TASK_CLOCK"),
    (&["page-faults", "faults"], "PAGE_FAULTS"),
    (&["context-switches", "cs"], "CONTEXT_SWITCHES"),
    (&["cpu-migrations", "migrations"], "CPU_MIGRATIONS"),
    (&["minor-faults"], "PAGE_FAULTS_MIN"),
    (&["major-faults"], "PAGE_FAULTS_MAJ"),
    (&["alignment-faults"], "ALIGNMENT_FAULTS"),
    (&["emulation-faults"], "EMULATION_FAULTS"),
    (&["dummy"], "DUMMY"),
    (&["bpf-output"], "BPF_OUTPUT"),
    (&["cgroup-switches"], "CGROUP_SWITCHES"),
];

pub(crate) const CACHES: &[Row] = &[
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], "L1D"),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], "L1I"),
    (&["LLC", "L2"], "LL"),
    (&["dTLB", "d-tlb", "Data-TLB"], "DTLB"),
    (&["iTLB", "i-tlb", "Instruction-TLB"], "ITLB"),
    (&["branch", "bpu", "btb", "bpc"], "BPU"),
    (&["node"], "NODE"),
];

/// Singular, then plural.
pub(crate) const CACHE_OPERATIONS: &[Row] = &[
    (&["load", "loads", "read"], "READ"),
    (&["store", "stores", "write"], "WRITE"),
    (&["prefetch", "prefetches", "speculative-read", "speculative-load"], "PREFETCH"),
];

pub(crate) const CACHE_RESULTS: &[Row] =
    &[(&["refs", "Reference", "ops", "access"], "ACCESS"), (&["misses", "miss"], "MISS")];

/// A cache event's `config`, as indices into the three tables.
pub(crate) fn cache_parts(config: u64) -> [usize; 3] {
    [0, 8, 16].map(|shift| usize::from((config >> shift) as u8))
}

/// Nothing stores to an instruction cache, and nothing prefetches into a branch predictor.
fn cache_performs(cache: usize, operation: usize) -> bool {
    match CACHES[cache].1 {
        "L1I" => operation != 1,
        "ITLB" | "BPU" => operation == 0,
        _ => true,
    }
}

/// A cache event's name, or else perf's placeholder for it.
pub(crate) fn cache_name(config: u64) -> Result<String, &'static str> {
    let [cache, operation, result] = cache_parts(config);
    let (names, _) = CACHES.get(cache).ok_or("unknown-ext-hardware-cache-type")?;
    let (verbs, _) = CACHE_OPERATIONS.get(operation).ok_or("unknown-ext-hardware-cache-op")?;
    match result {
        2.. => Err("unknown-ext-hardware-cache-result"),
        _ if !cache_performs(cache, operation) => Err("invalid-cache"),
        0 => Ok(format!("{}-{}", names[0], verbs[1])),
        _ => Ok(format!("{}-{}-misses", names[0], verbs[0])),
    }
}

/// The type and config of the generic event called `name`.
pub(crate) fn find(name: &str) -> Option<(EventType, u64)> {
    let index = |table: &[Row]| table.iter().position(|(names, _)| names.contains(&name));
    let hardware = index(HARDWARE).map(|config| (EventType::HARDWARE, config as u64));
    hardware
        .or_else(|| Some((EventType::SOFTWARE, index(SOFTWARE)? as u64)))
        .or_else(|| Some((EventType::HW_CACHE, cache_config(name)?)))
}

/// Parses `CACHE[-OPERATION][-RESULT]`.
fn cache_config(name: &str) -> Option<u64> {
    let mut rest = &*format!("{}-", name.to_lowercase());
    let mut take = |table: &[Row]| {
        let strip = |name: &&str| rest.strip_prefix(&format!("{}-", name.to_lowercase()));
        let mut rows = table.iter().enumerate();
        let (index, after) =
            rows.find_map(|(index, (names, _))| Some((index, names.iter().find_map(strip)?)))?;
        rest = after;
        Some(index)
    };
    let cache = take(CACHES)?;
    let (operation, result) = (take(CACHE_OPERATIONS).unwrap_or(0), take(CACHE_RESULTS));
    let config = cache | operation << 8 | result.unwrap_or(0) << 16;
    (rest.is_empty() && cache_performs(cache, operation)).then_some(config as u64)
}

/// The usual name of every cache event.
pub(crate) fn cache_names() -> impl Iterator<Item = String> {
    let configs = (0..CACHES.len() as u64 * 6).map(|n| (n / 6) | (n / 2 % 3) << 8 | (n % 2) << 16);
    configs.filter_map(|config| cache_name(config).ok())
}
