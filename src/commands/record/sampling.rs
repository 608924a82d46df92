//! The flags that say what is sampled, and what a sample holds.

use skidless_perfdata::{BranchFilter, SampleType};
use skidless_pmu::{CallGraph, Machine, PmuChoice, Rate, Refusal, Request};
use skidless_pmu::{parse_branch_filter, parse_registers};

use super::filters::KernelFilters;
use super::values;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pmu {
    Auto,
    Hardware,
    Software,
}

#[derive(clap::Args)]
pub struct SamplingFlags {
    #[command(flatten)]
    filters: KernelFilters,
    /// Events to sample (see `skidless list`); by default the most precise that the machine has
    #[arg(short, long, value_name = "EVENTS", alias = "pfm-events")]
    event: Vec<String>,
    /// What samples branches, memory accesses and calls; auto is software where hardware is missing
    #[arg(long, value_enum, default_value = "auto")]
    pmu: Pmu,
    /// Samples a second, or `max` [default: 4001; 67 bursts with the software PMU]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency)]
    freq: Option<values::Frequency>,
    /// Take a sample after every N events; with the software PMU, a burst after every N ns
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "freq")]
    count: Option<u64>,
    /// Fail instead of lowering a frequency to the kernel's limit
    #[arg(long)]
    strict_freq: bool,
    /// Record whole call stacks, with or without frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// Record call stacks as perf does: by fp[,FRAMES], dwarf[,BYTES] or lbr
    #[arg(long, value_name = "METHOD", verbatim_doc_comment)]
    call_graph: Option<String>,
    /// Leave the kernel's frames out of call stacks
    #[arg(long)]
    user_callchains: bool,
    /// Leave the user's frames out of call stacks
    #[arg(long)]
    kernel_callchains: bool,
    /// Sample only in user mode
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Sample only in the kernel
    #[arg(long)]
    all_kernel: bool,
    /// Record the last taken branches
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// Record the last branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "FILTERS")]
    branch_filter: Option<String>,
    /// Record the registers at the sampled instruction, or these ones: -Idi,si
    #[arg(short = 'I', long, value_name = "REGS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    intr_regs: Option<String>,
    /// Record the user's registers, or these ones
    #[arg(long, value_name = "REGS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    user_regs: Option<String>,
    /// Record data addresses and data sources
    #[arg(short, long)]
    data: bool,
    /// Record weights, such as the latency of a load
    #[arg(short = 'W', long)]
    weight: bool,
    /// Record physical data addresses
    #[arg(long)]
    phys_data: bool,
    /// Record the size of the data's page
    #[arg(long)]
    data_page_size: bool,
    /// Record the size of the code's page
    #[arg(long)]
    code_page_size: bool,
    /// Record transaction flags
    #[arg(long)]
    transaction: bool,
    /// Record each event's raw data, such as IBS's registers
    #[arg(short = 'R', long)]
    raw_samples: bool,
    /// Record the CPU
    #[arg(long)]
    sample_cpu: bool,
    /// Record the period even if it is fixed
    #[arg(short = 'P', long)]
    period: bool,
    /// With :S, record how long each counter ran
    #[arg(long)]
    running_time: bool,
    /// Take times from monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = values::clock)]
    clockid: Option<i32>,
    /// Also record the time off the CPU, as offcpu-time: what each thread waits for, and where
    #[arg(long, conflicts_with_all = ["cpu", "cgroup", "threads"])]
    off_cpu: bool,
    /// Follow the command's heap with a preloaded library, for alloc_site, alloc-bytes and live-bytes
    #[arg(long, conflicts_with = "threads")]
    heap: bool,
    /// Record what `report --latency` needs, to give shares of wall time
    #[arg(long)]
    latency: bool,
    /// Record context switches
    #[arg(long)]
    switch_events: bool,
    /// Record changes of namespace
    #[arg(long)]
    namespaces: bool,
}

impl SamplingFlags {
    pub fn request(&self, machine: &Machine) -> Result<Request, Refusal> {
        let frequency =
            self.freq.map(|values::Frequency(hertz)| hertz.unwrap_or(machine.max_sample_rate));
        let method = self.call_graph.as_deref().map(CallGraph::parse).transpose()?;
        let branches = self.branch_filter.as_deref().or(self.branch_any.then_some("any"));
        let registers = |names: &Option<String>| {
            names.as_ref().map_or(Ok(0), |names| parse_registers(names, machine))
        };
        Ok(Request {
            events: self.filters.events(&self.event)?,
            all_user: self.all_user,
            all_kernel: self.all_kernel,
            rate: self.count.map(Rate::Period).or(frequency.map(Rate::Frequency)),
            strict_frequency: self.strict_freq,
            call_graph: method.or(self.stacks.then_some(CallGraph::Unwound(CallGraph::USUAL_DUMP))),
            only_user_frames: self.user_callchains,
            only_kernel_frames: self.kernel_callchains,
            fields: self.fields(),
            branches: branches.map_or(Ok(BranchFilter::empty()), parse_branch_filter)?,
            interrupt_registers: registers(&self.intr_regs)?,
            user_registers: registers(&self.user_regs)?,
            clock: self.clockid,
            running_time: self.running_time,
            switch_events: self.switch_events || self.off_cpu || self.latency,
            off_cpu: self.off_cpu,
            heap: self.heap,
            namespaces: self.namespaces,
            pmu: match self.pmu {
                Pmu::Auto => PmuChoice::Auto,
                Pmu::Hardware => PmuChoice::Hardware,
                Pmu::Software => PmuChoice::Software,
            },
            ..Request::default()
        })
    }

    fn fields(&self) -> SampleType {
        let fields = [
            (self.data, SampleType::ADDR | SampleType::DATA_SRC),
            (self.weight, SampleType::WEIGHT),
            (self.phys_data, SampleType::PHYS_ADDR),
            (self.data_page_size, SampleType::DATA_PAGE_SIZE),
            (self.code_page_size, SampleType::CODE_PAGE_SIZE),
            (self.transaction, SampleType::TRANSACTION),
            (self.raw_samples, SampleType::RAW | SampleType::CPU),
            (self.sample_cpu, SampleType::CPU),
            (self.period, SampleType::PERIOD),
        ];
        fields.into_iter().filter(|(wanted, _)| *wanted).map(|(_, field)| field).collect()
    }
}
