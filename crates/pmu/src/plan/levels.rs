//! Which privilege levels an event sees.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags as F, EventType, SampleType};

use super::{Draft, Planner, Scope, Step};
use crate::Refusal;

pub(super) const LEVELS: F = F::EXCLUDE_USER.union(F::EXCLUDE_KERNEL).union(F::EXCLUDE_HV);

/// Context switches, CPU migrations and cgroup switches.
const SCHEDULER_EVENTS: [u64; 3] = [3, 4, 11];

impl Planner<'_> {
    pub(super) fn set_levels(&mut self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let mut excluded = self.excluded_by_request(draft);
        // Counters outside the cores see everything, and reject every filter.
        let sees_all = draft.pmu.is_some_and(|pmu| !pmu.is_core && !pmu.is_ibs());
        let has_own_cpus = sees_all && draft.event.cpus.is_some();
        if has_own_cpus && self.request.scope != Scope::Cpus {
            return Err(Refusal::new("it counts for the whole machine", "add -a"));
        }
        let mut denial = None;
        let kernel = self.machine.permits(1).and(self.request.fallbacks.check(Step::UserOnly));
        if !sees_all && !excluded.intersects(LEVELS) {
            draft.event.steps.extend(kernel.is_ok().then_some(Step::UserOnly));
        }
        if let Err(why) = kernel.clone()
            && !excluded.contains(F::EXCLUDE_KERNEL)
        {
            if sees_all || excluded.intersects(LEVELS) {
                return Err(why.of("it includes the kernel"));
            }
            excluded |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
            draft.append_modifier('u');
            let fate =
                if draft.event.counts_unsampled { "shown as [unsampled]" } else { "left out" };
            let message = format!("the kernel's share is {fate}");
            // The paranoid level is met in every run, so it gets one short line.
            self.note(match self.machine.permits(1) {
                Ok(()) => why.clone().of(message).into_finding(Kind::UserOnly),
                Err(_) => Finding::new(Kind::UserOnly, message)
                    .remedy("it needs kernel.perf_event_paranoid=1"),
            });
            denial = Some(why);
        }
        let attr = &draft.event.attr;
        if attr.kind == EventType::SOFTWARE
            && SCHEDULER_EVENTS.contains(&attr.config)
            && excluded.contains(F::EXCLUDE_KERNEL)
        {
            let why = denial.or(kernel.clone().err()).unwrap_or_else(|| {
                Refusal::new("the kernel was excluded", "leave :u and --all-user out")
            });
            let why = why.of(format_args!(
                "{} happens only in the kernel, so it can never fire",
                draft.spec.text
            ));
            // `stat` shows its default events as not counted, which needs no second warning.
            if !self.request.events.is_empty() {
                self.note(why.clone().into_finding(Kind::NeverFires));
            }
            draft.event.never_fires = Some(why);
        }
        let has_stacks = draft.event.attr.sample_type.contains(SampleType::CALLCHAIN);
        // Newer kernels treat their frames as privileged even in a sample of user mode.
        excluded.set(F::EXCLUDE_CALLCHAIN_KERNEL, has_stacks && kernel.is_err());
        // As in perf, guests are left out by a bare name and by these modifiers.
        let is_for_host = draft.spec.is_bare || "upPH".chars().any(|letter| draft.has(letter));
        if is_for_host && !sees_all && !draft.has('G') {
            excluded |= F::EXCLUDE_GUEST;
        }
        draft.event.attr.flags |= excluded;
        Ok(())
    }

    fn excluded_by_request(&self, draft: &Draft<'_>) -> F {
        let named = [('u', F::EXCLUDE_USER), ('k', F::EXCLUDE_KERNEL), ('h', F::EXCLUDE_HV)];
        let wanted = F::from_iter(named.into_iter().filter(|(c, _)| draft.has(*c)).map(|l| l.1));
        let mut excluded = if wanted.is_empty() { F::empty() } else { LEVELS - wanted };
        if self.request.all_user {
            excluded = (excluded | F::EXCLUDE_KERNEL) - F::EXCLUDE_USER;
            // Otherwise the kernel adds the hypervisor's branches, which are privileged.
            if !draft.event.attr.branch_sample_type.is_empty() {
                excluded |= F::EXCLUDE_HV;
            }
        } else if self.request.all_kernel {
            excluded = (excluded | F::EXCLUDE_USER) - F::EXCLUDE_KERNEL;
        }
        excluded.set(F::EXCLUDE_IDLE, draft.has('I'));
        excluded.set(F::EXCLUDE_HOST, draft.has('G') && !draft.has('H'));
        excluded
    }
}
