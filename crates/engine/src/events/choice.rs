//! From the names that the user gives to recorded and derived events.

use skidless_hardware::ibs::{self, Caps, Cpu, Unit};
use skidless_perfdata::{Note, SampleType};
use skidless_pmu::matches_glob;
use skidless_waits::EVENT_NAME as OFF_CPU_TIME;

use super::{Derived, Rule, WaitFormat};
use crate::filter::Filter;
use crate::ibs::Decoder;
use crate::waits::WALL_TIME;
use crate::{Error, EventId, EventInfo, Fold, Input, Profile, Resolver, Sample, Selection};

/// An event of the user's own.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub filter: Filter,
}

/// Which events are chosen if none is named. Each has those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Defaults {
    Recorded,
    /// An event that was recorded for some pseudo events stands for those.
    PseudoEvents,
    /// Stacks of `sched_switch` that come with switch records give `offcpu-time` too.
    Waits,
}

pub struct Chosen {
    /// For [`Selection::only_wall_time`].
    pub only_wall_time: bool,
    /// For [`Selection::events`].
    pub events: Option<Vec<EventId>>,
    /// Pseudo events that were asked for and that the recorded CPU cannot report.
    pub unavailable: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotChoose {
    /// The user's mistake.
    #[error("{0}")]
    Name(String),
    #[error("{event} is unavailable: {why}")]
    Unavailable { event: String, why: String },
    #[error("the profile already has other derived events; open it again")]
    Again,
    #[error(transparent)]
    Read(#[from] Error),
}

/// A recorded event, or a rule over one with its name.
#[derive(PartialEq)]
struct Wanted(EventId, Option<(String, Rule)>);

struct Chooser<'p> {
    profile: &'p Profile,
    wanted: Vec<Wanted>,
    /// The parts of `wall-time`, if that was named.
    for_wall_time: Vec<Wanted>,
    unavailable: Vec<String>,
}

impl Profile {
    /// Adds the derived events among `lists` and `definitions` to [`Self::events`].
    /// Definitions are all added, unless the names pick among them.
    pub fn choose_events(
        &self,
        lists: &[String],
        definitions: &[Definition],
        defaults: Defaults,
    ) -> Result<Chosen, CannotChoose> {
        let mut chooser = Chooser {
            profile: self,
            wanted: Vec::new(),
            for_wall_time: Vec::new(),
            unavailable: Vec::new(),
        };
        let mut names = Vec::from_iter(lists.iter().flat_map(|list| self.split_names(list)));
        if names.is_empty() {
            let as_recorded_for = defaults >= Defaults::PseudoEvents;
            self.recorded().for_each(|(id, _)| chooser.add_by_default(id, as_recorded_for));
            let is_for_waits = |it: &Wanted| {
                self.event(it.0).attr.sample_type.contains(SampleType::CALLCHAIN)
                    && self.inputs.iter().all(Input::has_switches)
            };
            let waits =
                self.wanted_off_cpu().filter(|it| defaults == Defaults::Waits && is_for_waits(it));
            waits.into_iter().for_each(|it| chooser.want(it));
        }
        if !definitions.iter().any(|it| names.contains(&it.name)) {
            names.extend(definitions.iter().map(|it| it.name.clone()));
        }
        for name in &names {
            match definitions.iter().find(|it| it.name == *name) {
                Some(definition) => chooser.add_defined(definition)?,
                None => chooser.add_named(name)?,
            }
        }
        chooser.finish(lists.is_empty())
    }

    fn recorded(&self) -> impl Iterator<Item = (EventId, &EventInfo)> + Clone {
        (0..).map(EventId).zip(&self.events.list)
    }

    /// The recorded `offcpu-time`, or else the rule that derives it.
    fn wanted_off_cpu(&self) -> Option<Wanted> {
        let recorded = self.recorded().find(|it| it.1.capabilities.is_off_cpu);
        recorded.map(|it| Wanted(it.0, None)).or_else(|| {
            let switches =
                self.recorded().find(|it| it.1.capabilities.waits == Some(WaitFormat::Switch))?;
            Some(Wanted(switches.0, Some((OFF_CPU_TIME.into(), Rule::OffCpu))))
        })
    }

    /// Commas separate, except within the name of a recorded event.
    fn split_names(&self, list: &str) -> Vec<String> {
        let pieces = Vec::from_iter(list.split(',').map(str::trim));
        let (mut names, mut rest) = (Vec::new(), &pieces[..]);
        while !rest.is_empty() {
            let joined = self.recorded().filter_map(|(_, event)| {
                let count = event.name.split(',').count();
                (rest.get(..count)?.join(",") == event.name).then_some(count)
            });
            let (name, after) = rest.split_at(joined.max().unwrap_or(1));
            names.push(name.join(","));
            rest = after;
        }
        names
    }

    /// Each input that has the event, with the event's index there.
    fn instances(&self, event: EventId) -> impl Iterator<Item = (&Input, usize)> {
        let index = move |input: &Input| input.event_ids.iter().position(|&id| id == event);
        self.inputs.iter().filter_map(move |input| Some((input, index(input)?)))
    }

    /// The unit that sampled a recorded event, whether or not it holds the registers.
    pub(crate) fn ibs_unit(&self, event: EventId) -> Option<Unit> {
        self.instances(event).find_map(|(input, index)| {
            Decoder::unit_of(input.metadata.events.layout(index).attr(), &input.metadata.features)
        })
    }

    /// The recorded events of a unit whose registers can be read in every input, or why none can.
    pub fn ibs_events(&self, unit: Unit) -> Result<Vec<EventId>, String> {
        let name = unit.name();
        let mut events = Vec::from_iter(self.recorded().map(|(id, _)| id));
        events.retain(|&id| self.ibs_unit(id) == Some(unit));
        if events.is_empty() {
            return Err(format!("the recording has no {name} event; record -e {name}:ALL on AMD"));
        }
        events.retain(|&id| self.instances(id).all(|(input, index)| input.ibs[index].is_some()));
        if events.is_empty() {
            return Err(format!(
                "the recording lacks the registers of {name}, or its CPU's model; record with -R"
            ));
        }
        Ok(events)
    }

    /// Whether `is_available` holds for every CPU that sampled the event.
    pub fn can_report(&self, event: EventId, is_available: impl Fn(Cpu, Caps) -> bool) -> bool {
        self.instances(event).all(|(input, index)| {
            let caps = input.health.events[index].ibs_caps;
            input.ibs[index].is_some_and(|it| caps.is_none_or(|caps| is_available(it.cpu, caps)))
        })
    }
}

impl Chooser<'_> {
    fn want(&mut self, wanted: Wanted) {
        self.wanted.extend((!self.wanted.contains(&wanted)).then_some(wanted));
    }

    fn add_by_default(&mut self, event: EventId, as_recorded_for: bool) {
        let lists = self.profile.instances(event).map(|(input, index)| {
            input.notes_on(index, Note::PSEUDO_EVENTS).next().filter(|_| as_recorded_for)
        });
        let lists = lists.collect::<Option<Vec<_>>>().unwrap_or_default();
        let names = lists.into_iter().flat_map(|list| list.split(','));
        let before = self.wanted.len();
        for pseudo in names.filter_map(ibs::Event::find) {
            let bases = self.profile.ibs_events(pseudo.unit()).unwrap_or_default();
            if bases.contains(&event) {
                self.add_pseudo(pseudo, event, &bases);
            }
        }
        if self.wanted.len() == before {
            self.want(Wanted(event, None));
        }
    }

    fn add_named(&mut self, name: &str) -> Result<(), CannotChoose> {
        let pseudo = ibs::Event::find(name);
        if self.add_recorded(&pseudo.map_or(name.into(), ToString::to_string)) {
            return Ok(());
        }
        if [OFF_CPU_TIME, WALL_TIME].contains(&name) {
            return self.add_time(name);
        }
        let pattern = name.to_lowercase();
        let fits = |it: &&ibs::Event| matches_glob(&pattern, &it.to_string().to_lowercase());
        let events =
            Vec::from_iter(pseudo.into_iter().chain(ibs::Event::all().iter().filter(fits)));
        let mut outcome = Err(CannotChoose::Name(self.unknown(name)));
        for event in events {
            match self.profile.ibs_events(event.unit()) {
                Ok(bases) => {
                    bases.iter().for_each(|&base| self.add_pseudo(event, base, &bases));
                    outcome = Ok(());
                }
                Err(why) => {
                    outcome =
                        outcome.or(Err(CannotChoose::Unavailable { event: name.into(), why }));
                }
            }
        }
        outcome
    }

    fn add_time(&mut self, name: &str) -> Result<(), CannotChoose> {
        let unavailable =
            |why: &str| CannotChoose::Unavailable { event: name.into(), why: why.into() };
        let no_waits = || unavailable("the recording has no waits; record with --off-cpu");
        let waits = self.profile.wanted_off_cpu().ok_or_else(no_waits)?;
        if name == OFF_CPU_TIME {
            self.want(waits);
            return Ok(());
        }
        let no_timer = || {
            unavailable("no event measures CPU time in seconds; record with -e cpu-clock --off-cpu")
        };
        self.for_wall_time =
            vec![Wanted(self.profile.timer_event().ok_or_else(no_timer)?, None), waits];
        Ok(())
    }

    /// By its whole name; failing that, by a pattern or without its modifiers and terms.
    fn add_recorded(&mut self, name: &str) -> bool {
        let is_exact = self.profile.recorded().any(|(_, event)| event.name == name);
        let is_meant = |recorded: &str| match recorded.strip_prefix(name) {
            Some(rest) if is_exact => rest.is_empty(),
            Some(rest) if rest.starts_with([':', '/']) => !name.is_empty(),
            _ => !is_exact && matches_glob(name, recorded),
        };
        let meant = self.profile.recorded().filter(|(_, event)| is_meant(&event.name));
        meant.map(|(id, _)| self.want(Wanted(id, None))).count() > 0
    }

    fn unknown(&self, name: &str) -> String {
        if name.to_lowercase().starts_with("ibs_") {
            return no_such_event(name);
        }
        let sampled = self.profile.recorded().filter(|(_, event)| !event.attr.is_dummy());
        let names = Vec::from_iter(sampled.take(8).map(|(_, event)| &event.name));
        format!("the recording has no event {name:?}; choose among {names:?}, or --define it")
    }

    /// A name says which recorded event it filters where that is not plain.
    fn derive(&mut self, name: &str, rule: Rule, base: EventId, is_plain: bool) {
        let of = &self.profile.event(base).name;
        let name = if is_plain { name.into() } else { format!("{name}@{of}") };
        self.want(Wanted(base, Some((name, rule))));
    }

    fn add_pseudo(&mut self, event: &'static ibs::Event, base: EventId, bases: &[EventId]) {
        let (profile, name) = (self.profile, event.to_string());
        if profile.can_report(base, |cpu, caps| event.is_available(cpu, caps)) {
            let is_whole = ibs::Event::find(&profile.event(base).name).is_none();
            self.derive(&name, Rule::Catalogue(event), base, is_whole && bases.len() == 1);
        } else if !self.unavailable.contains(&name) {
            self.unavailable.push(name);
        }
    }

    /// Periods of different events do not add up, so each that has matches gets its own.
    fn add_defined(
        &mut self,
        Definition { name, filter }: &Definition,
    ) -> Result<(), CannotChoose> {
        let profile = self.profile;
        if profile.recorded().any(|it| it.1.name == *name) || ibs::Event::find(name).is_some() {
            let message = format!("an event is already called {name:?}; define another name");
            return Err(CannotChoose::Name(message));
        }
        let mut bases = Vec::from_iter(profile.recorded().filter(|(_, event)| event.samples > 0));
        if bases.len() > 1 {
            let selection = Selection { filter: Some(filter.clone()), ..Selection::default() };
            let (_, tally) = profile.scan(&selection, || Nothing)?;
            bases.retain(|(id, _)| tally.events[id.0 as usize].samples > 0);
        }
        for &(base, _) in &bases {
            self.derive(name, Rule::Defined(filter.clone()), base, bases.len() == 1);
        }
        Ok(())
    }

    fn finish(mut self, is_default: bool) -> Result<Chosen, CannotChoose> {
        let parts = std::mem::take(&mut self.for_wall_time);
        let only_wall_time = !parts.is_empty() && parts.iter().all(|it| !self.wanted.contains(it));
        parts.into_iter().for_each(|it| self.want(it));
        let Self { profile, mut wanted, unavailable, .. } = self;
        if wanted.is_empty() && !unavailable.is_empty() {
            let why = "the recorded CPU cannot report it; record on another".into();
            return Err(CannotChoose::Unavailable { event: unavailable.join(", "), why });
        }
        let mut derived = Derived { events: profile.events.list.clone(), rules: Vec::new() };
        let (mut ids, chosen) = (Vec::new(), wanted.len());
        let derives = wanted.iter().any(|it| it.1.is_some());
        // It is there for the view of waits, even if it is not chosen.
        wanted.extend(profile.wanted_off_cpu().filter(|it| !wanted.contains(it)));
        for Wanted(base, rule) in wanted {
            ids.push(if rule.is_some() { EventId(derived.events.len() as u32) } else { base });
            if let Some((name, rule)) = rule {
                let mut event = EventInfo { name, ..profile.event(base).clone() };
                if rule == Rule::OffCpu {
                    event.capabilities = event.capabilities.off_cpu();
                }
                derived.events.push(event);
                derived.rules.push((base, rule));
            }
        }
        let rules = derived.rules.clone();
        if !rules.is_empty() && profile.derived.get_or_init(|| derived).rules != rules {
            return Err(CannotChoose::Again);
        }
        ids.truncate(chosen);
        Ok(Chosen { events: (!is_default || derives).then_some(ids), only_wall_time, unavailable })
    }
}

/// For a scan of which only the tally matters.
struct Nothing;

impl Fold for Nothing {
    type Part = ();

    fn add(&mut self, _: &Sample<'_>, _: &mut Resolver<'_>) {}

    fn finish(self, _: &mut Resolver<'_>) {}
}

pub(crate) fn no_such_event(name: &str) -> String {
    let (asked, names) = (name.to_lowercase(), ibs::Event::all().iter().map(ToString::to_string));
    let distances = names.map(|it| (strsim::osa_distance(&asked, &it.to_lowercase()), it));
    let nearest = distances.min().filter(|(distance, _)| *distance <= 1 + name.len() / 4);
    let suggestion = nearest.map_or(String::new(), |(_, it)| format!("did you mean `{it}`? "));
    format!("there is no pseudo event {name:?}; {suggestion}`skidless list ibs` shows them all")
}
