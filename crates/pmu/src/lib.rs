//! Event syntax, machine descriptions and attr planning (internal to skidless).

mod catalogue;
pub mod counts;
mod generic;
mod machine;
mod naming;
mod near_calls;
mod obstacles;
mod options;
mod plan;
mod refusal;
pub mod sample;
pub mod software;
mod syntax;

pub use catalogue::{Catalogue, NamedEvent, matches_glob, named_events};
pub use machine::{Cpu, KernelVersion, Machine, Pmu, Vendor, parse_cpu_list};
pub use naming::{describe, name_of};
pub use near_calls::counts_near_calls;
pub use options::{CallGraph, Rate, parse_branch_filter, parse_registers};
pub use plan::{
    CallSource, Calls, Emulation, Fallbacks, LargePebs, MemoryEvents, Plan, PlannedEvent,
    PmuChoice, Preset, Request, Scope, Symbolic, Ticks, TimeEvent, plan_counting, plan_sampling,
};
pub use refusal::Refusal;
pub use syntax::{EventGroup, EventSpec, parse_events};
