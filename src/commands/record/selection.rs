//! `record --where`.

use skidless_engine::filter::Filter;
use skidless_engine::live::FilterRequest;
use skidless_perfdata::SampleType;
use skidless_pmu::{Machine, Refusal, Request, parse_registers};

use crate::reading::Expression;

pub const AFTERWARDS: &str = "record without it, and use `skidless filter` afterwards";

#[derive(clap::Args)]
pub struct SelectionFlags {
    /// Write only the samples for which this holds, as in 'reg.di == 4096'
    #[arg(id = "where", long = "where", value_name = "EXPR", value_parser = Expression, allow_hyphen_values = true)]
    filter: Vec<Filter>,
    /// Add the periods of the samples that are left out to the next that is kept
    #[arg(long, requires = "where")]
    accumulate_period: bool,
}

impl SelectionFlags {
    /// Also adds what the expression reads to `request`.
    pub fn filter(
        &self,
        request: &mut Request,
        machine: &Machine,
    ) -> Result<Option<FilterRequest>, Refusal> {
        let joined = Filter::all(&self.filter)
            .map_err(|it| Refusal::mistake(it.to_string(), "give one --where"))?;
        let Some(filter) = joined else { return Ok(None) };
        let live = FilterRequest { filter, accumulate: self.accumulate_period };
        if let Some(field) = live.field_out_of_reach() {
            let cause = format!("--where cannot read `{}` while recording", field.name);
            return Err(Refusal::mistake(cause, AFTERWARDS));
        }
        record_fields(&live.filter, request, machine)?;
        request.fields.set(SampleType::STREAM_ID, !live.accumulate);
        Ok(Some(live))
    }
}

/// Adds what the expression reads to what is sampled.
fn record_fields(filter: &Filter, request: &mut Request, machine: &Machine) -> Result<(), Refusal> {
    for field in filter.fields() {
        if let Some(name) = field.name.strip_prefix("reg.") {
            let name = name.split('.').next().filter(|name| *name != "origin");
            request.interrupt_registers |=
                parse_registers(name.unwrap_or("ip"), machine)? & !request.user_registers;
        } else {
            let needs = field.needs - SampleType::RAW;
            // The planner chooses between the two forms of a weight.
            let weight = needs.intersects(SampleType::WEIGHT_STRUCT).then_some(SampleType::WEIGHT);
            request.fields |= weight.unwrap_or(needs);
        }
    }
    if filter.reads_ibs() {
        request.fields |= SampleType::RAW;
    }
    Ok(())
}
