//! Timer samples that belong to code which the timer could not interrupt.

use skidless_engine::{Profile, Value};
use skidless_findings::{Finding, Kind, counted, share};

use crate::table::Table;

/// Kernel functions that turn interrupts back on, and do little else.
const REENABLERS: [&str; 8] = [
    "_raw_spin_unlock_irq",
    "_raw_read_unlock_irq",
    "_raw_write_unlock_irq",
    "finish_task_switch",
    "__do_softirq",
    "handle_softirqs",
    "arch_local_irq_restore",
    "arch_local_irq_enable",
];
const NOTABLE_SHARE: f64 = 0.02;
const FEWEST_SAMPLES: u64 = 10;

/// `table` must be sorted by function alone.
pub fn interrupts_off(table: &Table<'_>, profile: &Profile) -> Option<Finding> {
    let attr = profile.event(*table.section.events.first()?).attr;
    if !attr.is_timer() {
        return None;
    }
    let piles = table.rows.iter().filter_map(|row| match &row.values[..] {
        [Value::Text(name)] if REENABLERS.iter().any(|it| name.starts_with(it)) => {
            Some((row.own.samples, name))
        }
        _ => None,
    });
    let (samples, (_, largest)) = (piles.clone().map(|pile| pile.0).sum(), piles.max()?);
    let all = table.whole.samples;
    let message = format!(
        "{} of {} ({}) fell where the kernel turns interrupts back on, most in {largest}; that time \
         belongs to the code before it, which ran with interrupts off, and only an NMI-driven \
         event such as cycles can see into it",
        counted(samples, "sample"),
        table.section.name,
        share(samples, all),
    );
    (samples >= FEWEST_SAMPLES && samples as f64 >= NOTABLE_SHARE * all as f64)
        .then(|| Finding::new(Kind::InterruptsOff, message).counting(samples))
}
