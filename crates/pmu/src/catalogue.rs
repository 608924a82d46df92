//! The events that have names on a machine.

use skidless_perfdata::Attr;

use crate::{Machine, Refusal, generic};

/// What is too large or too slow to put in a machine's description.
pub trait Catalogue {
    /// The name and id of each tracepoint that matches a `SYSTEM:NAME` pattern.
    fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>, Refusal>;

    /// The type and configs of an event that the CPU's vendor names, for each type of core that
    /// has it.
    fn vendor_event(&self, name: &str) -> Result<Vec<Attr>, Refusal>;

    /// Whether this user can set uprobes.
    fn check_uprobes(&self) -> Result<(), Refusal>;
}

/// An event that `-e` takes by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedEvent {
    pub name: String,
    /// `hardware`, `cache`, `software`, `pmu`, `tracepoint` or `vendor`.
    pub kind: &'static str,
    pub description: String,
}

/// The generic events and the aliases in sysfs. Hardware events are among them even without a PMU.
pub fn named_events(machine: &Machine) -> Vec<NamedEvent> {
    let mut events = Vec::new();
    let mut add = |name, kind, description| events.push(NamedEvent { name, kind, description });
    for (kind, table) in [("hardware", generic::HARDWARE), ("software", generic::SOFTWARE)] {
        for (names, _) in table {
            let also = names.get(1).map(|other| format!("also {other}"));
            add(names[0].to_owned(), kind, also.unwrap_or_default());
        }
    }
    for (_, name, description) in crate::TimeEvent::ALL {
        add(name.to_owned(), "tool", description.to_owned());
    }
    generic::cache_names().for_each(|name| add(name, "cache", String::new()));
    for pmu in &machine.pmus {
        if pmu.is_core || pmu.is_ibs() {
            let terms = Vec::from_iter(pmu.formats.keys().map(String::as_str)).join(", ");
            add(format!("{}//", pmu.name), "pmu", format!("terms: {terms}"));
        }
        for alias in pmu.events() {
            add(format!("{}/{alias}/", pmu.name), "pmu", pmu.aliases[alias].clone());
        }
    }
    events
}

/// Matches `text` against a pattern in which `*` is any run of bytes and `?` is one.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    // Element n says whether the pattern so far matches the first n bytes.
    let mut matched = vec![false; text.len() + 1];
    matched[0] = true;
    for symbol in pattern.bytes() {
        if symbol == b'*' {
            (0..text.len()).for_each(|n| matched[n + 1] |= matched[n]);
            continue;
        }
        for (n, byte) in text.bytes().enumerate().rev() {
            matched[n + 1] = matched[n] && (symbol == b'?' || symbol == byte);
        }
        matched[0] = false;
    }
    matched[text.len()]
}
