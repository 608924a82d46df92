//! The loop that drains the rings, and handles signals, commands and timers in between.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use skidless_findings::{Finding, INTERRUPTED, Kind};
use skidless_perfdata::Note;
use skidless_pmu::PlannedEvent;

use super::Session;
use crate::drain::{Drain, Drops, Message, TICK};
use crate::heap::HeapRings;
use crate::software::SoftwarePmu;
use crate::system::signals::Signal;
use crate::system::workload::Workload;
use crate::watch::Watcher;
use crate::{Control, Error, Figures, Notice, Target, multiplexing};

#[derive(Default)]
pub(super) struct Ending {
    pub dropped_samples: u64,
    pub dropped_side_band: u64,
    pub drops_are_exact: bool,
    pub figures: Option<Figures>,
    pub elapsed: Duration,
}

pub(super) struct EventLoop<'a> {
    session: &'a Session<'a>,
    drain: Drain,
    watcher: Option<Watcher>,
    workload: Option<&'a mut Workload>,
    control: Option<Control>,
    began: Instant,
    schedule: VecDeque<(Duration, bool)>,
    /// The time and the size of the recording when the present file began.
    file_began: (Duration, u64),
    last_target_check: Duration,
    /// What each instance had dropped when the present file began.
    dropped: Vec<u64>,
    ending: Ending,
    is_over: bool,
}

impl<'a> EventLoop<'a> {
    pub fn new(
        session: &'a Session<'a>,
        drain: Drain,
        watcher: Option<Watcher>,
        workload: Option<&'a mut Workload>,
        control: Option<Control>,
    ) -> Self {
        Self {
            session,
            drain,
            watcher,
            workload,
            control,
            began: Instant::now(),
            schedule: session.options.schedule.clone().into(),
            file_began: (Duration::ZERO, 0),
            last_target_check: Duration::ZERO,
            dropped: vec![0; session.attached.instances.len()],
            ending: Ending::default(),
            is_over: false,
        }
    }

    /// The file is finished even after an error.
    pub fn run(mut self) -> Result<Ending, Error> {
        let looped = self.run_until_stopped();
        self.ending.elapsed = self.began.elapsed();
        // Its last looks are checked against switch records, so the events must still be on.
        let watched = self.watcher.take().and_then(|watcher| watcher.flush());
        let stopped = self.session.attached.set_enabled(&self.session.plan, false, |_| true);
        self.session.software.iter().for_each(SoftwarePmu::close);
        let finished = self.finish_file(watched, true);
        looped.and(stopped).and(finished).map(|()| self.ending)
    }

    fn run_until_stopped(&mut self) -> Result<(), Error> {
        let session = self.session;
        while !self.is_over && !session.progress.must_stop.load(Relaxed) {
            let commands = self.control.as_ref().and_then(|control| control.commands.as_ref());
            let mut others = vec![session.signals.as_fd()];
            others.extend(commands.map(AsFd::as_fd));
            others.extend(session.software.as_ref().map(AsFd::as_fd));
            let timeout = self.next_deadline().saturating_sub(self.began.elapsed()).min(TICK);
            let has_input = self.drain.sleep(&others, timeout)?;
            self.drain.pass()?;
            if has_input {
                self.handle_signals()?;
                self.handle_commands()?;
                session.software.iter().try_for_each(SoftwarePmu::keep_pace)?;
            }
            self.handle_timers()?;
        }
        Ok(())
    }

    fn next_switch(&self) -> Option<Duration> {
        self.session.options.switching.every.map(|every| self.file_began.0.saturating_add(every))
    }

    fn next_deadline(&self) -> Duration {
        let deadlines =
            self.schedule.front().map(|(time, _)| *time).into_iter().chain(self.next_switch());
        deadlines.min().unwrap_or(Duration::MAX)
    }

    fn handle_signals(&mut self) -> Result<(), Error> {
        let signals = self.session.signals.pending();
        if signals.contains(&Signal::Dump) && self.session.options.switching.on_signal {
            self.switch_file()?;
        }
        self.is_over |= signals.contains(&Signal::Stop)
            || self.workload.as_mut().is_some_and(|workload| workload.status().is_some());
        Ok(())
    }

    fn handle_commands(&mut self) -> Result<(), Error> {
        let session = self.session;
        let is_event = |name| session.plan.events.iter().any(|event| event.name == name);
        for line in self.control.as_mut().map(Control::receive).unwrap_or_default() {
            match line.split_once(' ').map_or((&*line, None), |(verb, name)| (verb, Some(name))) {
                (verb @ ("enable" | "disable"), name)
                    if name.is_none_or(|name| is_event(name.to_owned())) =>
                {
                    self.set_enabled(verb == "enable", name)?;
                }
                ("snapshot", None) if session.options.switching.on_signal => self.switch_file()?,
                ("stop", None) => self.is_over = true,
                ("ping", None) => {}
                _ => (session.notify)(Notice::UnknownCommand(&line)),
            }
            self.control.iter().for_each(Control::acknowledge);
        }
        Ok(())
    }

    fn handle_timers(&mut self) -> Result<(), Error> {
        let (options, now) = (self.session.options, self.began.elapsed());
        while let Some((_, enabled)) = self.schedule.pop_front_if(|(time, _)| *time <= now) {
            self.set_enabled(enabled, None)?;
        }
        self.is_over |= options.recent.as_ref().is_some_and(|recent| recent.is_unwanted());
        let size = self.session.progress.bytes.load(Relaxed) - self.file_began.1;
        let is_large = options.switching.at_size.is_some_and(|limit| size >= limit);
        if !self.is_over && (is_large || self.next_switch().is_some_and(|time| time <= now)) {
            self.switch_file()?;
        }
        if now - self.last_target_check >= TICK / 2 {
            self.last_target_check = now;
            self.is_over |= options.target.has_ended();
        }
        Ok(())
    }

    /// The side-band event runs on, so that later samples can be named.
    fn set_enabled(&self, enabled: bool, name: Option<&str>) -> Result<(), Error> {
        let Session { attached, plan, notify, software, .. } = self.session;
        let is_of_bursts =
            |it: &PlannedEvent| it.is_made() && !it.is_off_cpu() && !it.counts_bytes();
        if name.is_none_or(|name| plan.events.iter().any(|it| is_of_bursts(it) && name == it.name))
        {
            software.iter().try_for_each(|it| it.set_enabled(enabled))?;
        }
        attached.set_enabled(plan, enabled, |event| {
            !event.is_side_band && name.is_none_or(|name| name == event.name)
        })?;
        // Running and waiting are measured together.
        let measures_time = |it: &PlannedEvent| it.is_off_cpu() || it.counts_unsampled;
        if plan.events.iter().any(|it| measures_time(it) && name.is_none_or(|name| name == it.name))
        {
            self.watcher.iter().for_each(|watcher| watcher.set_enabled(enabled));
        }
        if plan.events.iter().any(|it| it.counts_bytes() && name.is_none_or(|name| name == it.name))
        {
            self.drain.heap.iter().for_each(|heap| heap.is_sampling.store(enabled, Relaxed));
        }
        notify(Notice::Enabled(enabled));
        Ok(())
    }

    fn switch_file(&mut self) -> Result<(), Error> {
        self.finish_file(self.watcher.as_ref().and_then(Watcher::flush), false)
    }

    fn finish_file(&mut self, watched: Option<Finding>, is_last: bool) -> Result<(), Error> {
        let flushed = self.drain.flush();
        self.session.tracer.catch_up();
        let drops = self.count_drops();
        let mut findings = self.session.attached.symbol_events.findings(&self.session.plan);
        findings.extend(self.session.left_out.finding().into_iter().chain(watched));
        findings.extend(self.drain.heap.iter().flat_map(HeapRings::findings));
        let bytes = self.session.progress.bytes.load(Relaxed);
        if self.session.options.max_size.is_some_and(|limit| bytes >= limit) {
            let message = "the recording stopped at its size limit";
            findings.push(Finding::new(Kind::SizeLimit, message).remedy("raise --max-size"));
        }
        let Session { software, attached, plan, machine, .. } = self.session;
        findings.extend(multiplexing::finding(plan, &attached.instances, machine));
        let figures = software.as_ref().map(|software| software.figures(attached));
        findings.extend(figures.iter().flat_map(Figures::findings));
        let id = attached.instances[0].id;
        let mut notes = Vec::from_iter(figures.iter().flat_map(|it| it.notes(id)));
        notes.extend(self.command_status().filter(|_| is_last).map(|it| Note::finding(id, &it)));
        self.ending.figures = figures;
        self.drain.send(Message::Finish { drops, findings, notes, is_last });
        self.file_began = (self.began.elapsed(), self.session.progress.bytes.load(Relaxed));
        flushed
    }

    /// `None` if the recorded command succeeded. One that still runs counts as interrupted.
    fn command_status(&mut self) -> Option<Finding> {
        let is_recorded = self.session.options.target == Target::Command;
        let status =
            self.workload.as_mut().filter(|_| is_recorded)?.status().unwrap_or(INTERRUPTED);
        let words = "was the exit status of the command";
        (status != 0).then(|| Finding::figure(Kind::CommandStatus, status.into(), words))
    }

    /// Asks each event what it has dropped, since the last drops leave no record in a ring.
    fn count_drops(&mut self) -> Vec<Drops> {
        let (mut drops, by_symbol_events) =
            (Vec::new(), self.session.attached.symbol_events.lost());
        self.ending.drops_are_exact = true;
        for (instance, known) in self.session.attached.instances.iter().zip(&mut self.dropped) {
            let event = &self.session.plan.events[instance.event];
            let total = instance.descriptor.lost(event.attr.read_format, instance.id);
            self.ending.drops_are_exact &= total.is_some();
            let total = total.unwrap_or(0) + by_symbol_events.get(&instance.id).unwrap_or(&0);
            let count = total.saturating_sub(*known);
            *known += count;
            match event.is_side_band {
                true => self.ending.dropped_side_band += count,
                false => self.ending.dropped_samples += count,
            }
            drops.extend((count > 0).then_some(Drops {
                event: instance.event,
                id: instance.id,
                count,
            }));
        }
        drops
    }
}
