//! Joins the recorder to the engine's live driver, for `--where`, `-g` and `--heap`.

use skidless_analysis::findings;
use skidless_binary::unwind::{Cut, Frame};
use skidless_engine::live::{Driver, FilterRequest, Request};
use skidless_findings::{Finding, Kind, share};
use skidless_heap::Code;
use skidless_perfdata::{Event, Events, Features, Note, Record, Sample};
use skidless_pmu::{Plan, Refusal};
use skidless_record::{Processing, Processor, Stacks};

use super::selection::AFTERWARDS;

#[derive(Debug)]
pub struct Live {
    pub filter: Option<FilterRequest>,
    pub follows_threads: bool,
}

impl Live {
    fn request(&self, plan: &Plan) -> Request {
        let unwound = plan.events.iter().map(|event| event.unwound).collect();
        let registers = plan.events.iter().map(|event| event.asked_registers).collect();
        Request {
            filter: self.filter.clone(),
            unwound,
            registers,
            follows_threads: self.follows_threads,
        }
    }
}

impl Processing for Live {
    fn prepare(
        &self,
        plan: &Plan,
        events: &mut [Event],
        features: &Features,
    ) -> Result<Vec<Note>, Refusal> {
        let refusal = |why| Refusal::mistake(format!("cannot use --where: {why}"), AFTERWARDS);
        self.request(plan).prepare(events, features).map_err(refusal)
    }

    fn processor(
        &self,
        plan: &Plan,
        events: &Events,
        features: &Features,
    ) -> Option<Box<dyn Processor>> {
        let request = self.request(plan);
        let has_work = request.filter.is_some() || request.unwound.iter().any(Option::is_some);
        has_work.then(|| Box::new(LiveProcessor(Driver::new(request, events, features))) as _)
    }
}

struct LiveProcessor(Driver);

impl Processor for LiveProcessor {
    fn follow(&mut self, side_band: &[u8]) {
        self.0.follow(side_band);
    }

    fn restart(&mut self, history: &[u8]) {
        self.0.restart(history);
    }

    fn apply(&mut self, records: &mut Vec<u8>, is_behind: bool) -> u64 {
        self.0.process(records, is_behind)
    }

    fn unwind(&mut self, tick: Sample<'_>) -> (Vec<Frame>, Option<Cut>) {
        self.0.unwind(tick)
    }

    fn encode_chain(&self, frames: &[Frame], cut: Option<Cut>, chain: &mut Vec<u64>) {
        skidless_engine::append_user_chain(frames.iter().copied(), cut, chain);
    }

    fn data_addresses(
        &mut self,
        samples: &mut dyn Iterator<Item = Record<'_>>,
    ) -> Vec<Option<u64>> {
        self.0.data_addresses(samples)
    }

    fn whose_code(&self, task: (i32, i32), time: u64, return_address: u64) -> Code {
        self.0.whose_code(task, time, return_address)
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.0.close(out);
    }

    fn stacks(&self) -> Stacks {
        let Driver { profile, stacks, not_unwound, .. } = &self.0;
        let all = stacks.judged + not_unwound;
        let mut findings = findings::of_stacks(profile, stacks);
        let behind = Finding::if_any(Kind::NotUnwound, *not_unwound, |count| {
            format!(
                "{count} of {all} stacks ({}) follow frame pointers only, because the recorder could \
                 not unwind as fast as they came",
                share(count, all)
            )
        });
        findings.extend(behind.map(|it| it.remedy("sample less often")));
        Stacks { all, whole: stacks.judged - stacks.cut.values().sum::<u64>(), findings }
    }
}
