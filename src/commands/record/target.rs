//! The flags that say whom `record` and `stat` measure.

use std::ffi::OsString;

use skidless_pmu::{Machine, Refusal, parse_cpu_list};
use skidless_record::Target;

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Measure all CPUs (the default without a command)
    #[arg(short, long)]
    all_cpus: bool,
    /// Measure these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    pub cpu: Option<String>,
    /// Measure these running processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',', value_parser = 1..=i64::from(i32::MAX), conflicts_with_all = ["all_cpus", "cpu"])]
    pid: Vec<i64>,
    /// With -p, also measure the children that are already running, and theirs
    #[arg(long, requires = "pid")]
    descendants: bool,
    /// Measure these running threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',', value_parser = 1..=i64::from(i32::MAX), conflicts_with_all = ["all_cpus", "cpu", "pid"])]
    tid: Vec<i64>,
    /// Measure the running processes of this user
    #[arg(short, long, value_name = "USER", conflicts_with_all = ["all_cpus", "cpu", "pid", "tid"])]
    uid: Option<String>,
    /// Leave out the threads and processes that start later
    #[arg(short = 'i', long)]
    pub no_inherit: bool,
    /// The command to measure; with another target, it only sets how long
    #[arg(trailing_var_arg = true, help_heading = "Arguments")]
    pub command: Vec<OsString>,
}

impl TargetFlags {
    /// With `whole_machine`, even a command does not narrow the target.
    pub fn target(&self, machine: &Machine, whole_machine: bool) -> Result<Target, Refusal> {
        let ids = |numbers: &[i64]| Vec::from_iter(numbers.iter().map(|&id| id as i32));
        Ok(if let Some(list) = &self.cpu {
            Target::Cpus(parse_cpu_list(list).ok_or_else(|| {
                Refusal::mistake(format!("`{list}` is not a list of CPUs"), "write it as in 0,2-3")
            })?)
        } else if let Some(user) = &self.uid {
            Target::User(user_id(user).ok_or_else(|| {
                Refusal::mistake(
                    format!("/etc/passwd has no user `{user}`"),
                    "give the number from `id -u`",
                )
            })?)
        } else if !self.pid.is_empty() {
            Target::Processes { pids: ids(&self.pid), with_descendants: self.descendants }
        } else if !self.tid.is_empty() {
            Target::Threads(ids(&self.tid))
        } else if self.all_cpus || whole_machine || self.command.is_empty() {
            Target::Cpus(machine.online_cpus.clone())
        } else {
            Target::Command
        })
    }
}

fn user_id(user: &str) -> Option<u32> {
    user.parse().ok().or_else(|| {
        let users = std::fs::read_to_string("/etc/passwd").ok()?;
        let entry = users.lines().find_map(|line| line.strip_prefix(user)?.strip_prefix(':'))?;
        entry.split(':').nth(1)?.parse().ok()
    })
}
