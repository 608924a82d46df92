//! `record --where`.

use skidless_engine::filter::{Filter, Live, LiveRequest};
use skidless_perfdata::{Event, Events, Features, Note, SampleType};
use skidless_pmu::{Machine, Refusal, Request, Scope, parse_registers};
use skidless_record::{Options, Selection, Selector};

use crate::reading::Expression;

const AFTERWARDS: &str = "record without it, and use `skidless filter` afterwards";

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
    pub fn apply(&self, options: &mut Options, machine: &Machine) -> Result<(), Refusal> {
        let joined = Filter::all(&self.filter)
            .map_err(|it| Refusal::mistake(it.to_string(), "give one --where"))?;
        let Some(filter) = &joined else { return Ok(()) };
        let follows_threads = options.request.scope != Scope::Cpus;
        let live = LiveRequest {
            filter: filter.clone(),
            accumulate: self.accumulate_period,
            follows_threads,
        };
        if let Some(field) = live.field_out_of_reach() {
            let cause = format!("--where cannot read `{}` while recording", field.name);
            return Err(Refusal::mistake(cause, AFTERWARDS));
        }
        record_fields(filter, &mut options.request, machine)?;
        options.request.fields.set(SampleType::STREAM_ID, !live.accumulate);
        options.selection = Some(Box::new(Where(live)));
        Ok(())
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

#[derive(Debug)]
struct Where(LiveRequest);

impl Selection for Where {
    fn prepare(&self, events: &mut [Event], features: &Features) -> Result<Vec<Note>, Refusal> {
        let refusal = |why| Refusal::mistake(format!("cannot use --where: {why}"), AFTERWARDS);
        self.0.prepare(events, features).map_err(refusal)
    }

    fn selector(&self, events: &Events, features: &Features) -> Box<dyn Selector> {
        Box::new(LiveSelector(Live::new(self.0.clone(), events, features)))
    }
}

struct LiveSelector(Live);

impl Selector for LiveSelector {
    fn apply(&mut self, records: &mut Vec<u8>) -> u64 {
        self.0.sift(records)
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.0.close(out);
    }
}
