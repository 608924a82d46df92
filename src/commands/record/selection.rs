//! `record --where`.

use skidless_analysis::findings;
use skidless_engine::Field;
use skidless_engine::Formats;
use skidless_engine::filter::Filter;
use skidless_engine::live::FilterRequest;
use skidless_perfdata::SampleType;
use skidless_perfdata::tracing::TracingData;
use skidless_pmu::{Machine, Refusal, Request, parse_registers, plan_sampling};
use skidless_record::{Error, SystemCatalogue};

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
    ) -> Result<Option<FilterRequest>, Error> {
        if self.filter.is_empty() {
            return Ok(None);
        }
        let formats = formats_of(request, machine)?;
        let joined = Filter::all(&self.filter, &formats)
            .map_err(|mistake| Refusal::mistake("cannot use --where", mistake.to_string()))?;
        let Some(filter) = joined else { return Ok(None) };
        let live = FilterRequest { filter, accumulate: self.accumulate_period };
        if let Some(field) = live.filter.fields().iter().find(|field| formats.lack(field)) {
            let cause = format!("--where reads `{}`, which no event has", field.name);
            Err(Refusal::mistake(cause, "check the name in the tracepoint's `format` in tracefs"))?;
        }
        if let Some(field) = live.field_out_of_reach() {
            let cause = format!("--where cannot read `{}` while recording", field.name);
            Err(Refusal::mistake(cause, AFTERWARDS))?;
        }
        // What is dropped by a misunderstanding cannot be had back, so this is said even with -q.
        let names = live.filter.fields().iter();
        names
            .filter_map(|field| findings::of_name(&formats, field))
            .for_each(|it| super::warn(&it));
        record_fields(live.filter.fields(), live.filter.reads_ibs(), request, machine)?;
        request.fields.set(SampleType::STREAM_ID, !live.accumulate);
        Ok(Some(live))
    }
}

/// The formats of the tracepoints that are to be recorded.
pub fn formats_of(request: &Request, machine: &Machine) -> Result<Formats, Error> {
    if request.events.is_empty() {
        return Ok(Formats::NONE);
    }
    let catalogue = SystemCatalogue::default();
    let section = catalogue.tracing_data(&plan_sampling(request, machine, &catalogue)?)?;
    let data = section.and_then(|section| TracingData::parse(&section).ok());
    Ok(Formats::Of(data.iter().flat_map(TracingData::tracepoints).collect()))
}

/// Adds what the fields read to what is sampled.
pub fn record_fields<'f>(
    fields: impl IntoIterator<Item = &'f Field>,
    reads_ibs: bool,
    request: &mut Request,
    machine: &Machine,
) -> Result<(), Refusal> {
    for field in fields {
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
    if reads_ibs {
        request.fields |= SampleType::RAW;
    }
    Ok(())
}
