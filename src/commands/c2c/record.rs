//! `skidless c2c record`.

use skidless_pmu::MemoryEvents;

use crate::commands::record::Preset;

/// As in perf, some letters mean something else here than in `record`.
#[derive(clap::Args)]
#[command(
    next_help_heading = "Memory",
    mut_arg("uid", |arg| arg.short(None)),
    mut_arg("clockid", |arg| arg.short(None)),
    mut_arg("all_user", |arg| arg.short('u')),
    mut_arg("all_kernel", |arg| arg.short('k')),
)]
pub(super) struct Sharing {
    /// Sample only loads that take at least this many cycles [default: 30 on Intel]
    #[arg(short, long, value_name = "CYCLES")]
    ldlat: Option<u32>,
}

impl Preset for Sharing {
    const NAME: &str = "skidless c2c record";
    const ABOUT: &str = "Sample loads and stores, to find cache lines that threads fight over";

    fn wanted(&self) -> Option<skidless_pmu::Preset> {
        let wanted = MemoryEvents { operation: None, least_latency: self.ldlat };
        Some(skidless_pmu::Preset::Memory(wanted))
    }
}
