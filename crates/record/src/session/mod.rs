//! A recording from start to end: setting it up, its threads, and its summary.

mod event_loop;

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, SystemTime};

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags, Event, Events, Features, IdIndexEntry, Note};
use skidless_pmu::{Machine, Plan, Refusal, plan_sampling};

use crate::arming::{Changes, Tracer};
use crate::attach::{Attached, Opener};
use crate::drain::Drain;
use crate::error::Context;
use crate::heap::{self, HeapRings, HeapSites};
use crate::off_cpu::OffCpu;
use crate::output::{
    Destination, Duplicates, Header, Progress, SampleCounts, SampleFilter, Stream, WriterThread,
    Written,
};
use crate::output::{
    GeneratedCode, Outcome, SampledPages, describe_run, drain_to_file, needs_samples,
};
use crate::ring::{Ring, Rings, largest_ring};
use crate::runtimes::environment;
use crate::software::{BurstEncoder, SoftwarePmu};
use crate::synthesize::Synthesizer;
use crate::system::file_clock;
use crate::system::process::{raise_priority, read_clock, run_in_real_time, times_of_children};
use crate::system::procfs::threads_of;
use crate::system::signals::Signals;
use crate::system::workload::Workload;
use crate::target::{LeftOut, open_cgroup};
use crate::watch::Watcher;
use crate::{Control, Error, Figures, Notice, Options, Stacks, SystemCatalogue, Target};
use event_loop::{Ending, EventLoop};

/// Enough to catch the threads that are born while we attach to their parents.
const LISTINGS: usize = 5;

#[derive(Debug, Default)]
pub struct Summary {
    /// Where the last file went. `None` if it was empty, and an earlier recording stayed instead.
    pub output: Option<PathBuf>,
    /// The sampled events.
    pub events: Vec<String>,
    pub samples: u64,
    pub lost: u64,
    /// The samples that were removed by [`Options::processing`].
    pub dropped: u64,
    pub stacks: Stacks,
    /// If false, the kernel may have dropped more than `lost`.
    pub loss_is_exact: bool,
    pub bytes: u64,
    /// The findings that arose after planning.
    pub findings: Vec<Finding>,
    /// The software PMU's figures, if it ran.
    pub figures: Option<Figures>,
    /// For a recorded command: how long it was recorded, and its CPU time with that of its children.
    pub command_times: Option<[Duration; 2]>,
    /// The command's exit status, or 0 if we had to terminate it.
    pub status: u8,
    /// Whether a signal told the recorder to stop.
    pub was_stopped: bool,
}

/// Records until the target or the command ends, or until a signal or a limit stops it. A command
/// that still runs then is terminated. Call it before starting any thread: it takes over signals.
pub fn record(
    mut options: Options,
    machine: &Machine,
    notify: &(dyn Fn(Notice<'_>) + Sync),
) -> Result<Summary, Error> {
    let began = SystemTime::now();
    options.target.check(machine)?;
    let control = options.control.take();
    // Switch records get rings as large as those of the samples.
    let parts = 1 + u64::from(options.request.switch_events);
    options.request.largest_ring =
        options.ring_size.is_none().then(|| largest_ring(machine.online_cpus.len()) / parts);
    let signals = Signals::take_over().context("take over signals")?;
    let (standard_error, mut streams) =
        (io::stderr(), options.command_streams.each_ref().map(|it| it.as_ref().map(AsFd::as_fd)));
    if options.output.is_none() && options.recent.is_none() {
        // The recording takes standard output.
        streams[1] = Some(standard_error.as_fd());
    }
    let mut environment = environment(options.runtimes);
    let heap = heap::prepare(&options, &mut environment)?;
    let mut workload =
        Workload::fork(&options.command, environment, &signals, streams).context("fork")?;
    let (catalogue, left_out) = (SystemCatalogue::default(), LeftOut::of(&options.target));
    let (plan, attached, software) =
        open_events(&options, machine, &catalogue, workload.as_ref(), heap.as_ref())?;
    let changes = Changes::map(&plan, machine)?;
    let (rings, index) = Rings::connect(&plan, &attached.instances, &options)?;
    let child = workload.as_ref().map(Workload::pid);
    let tracer =
        Tracer::start(&plan, &attached, (&rings, &index, changes), &options, machine, child)?;
    let mut header = header(&plan, &attached, index, machine, &options);
    header.features.tracing_data = catalogue.tracing_data(&plan)?;
    let lay_out = |header: &Header| {
        Events::new(header.events.clone()).map_err(io::Error::other).context("lay out the events")
    };
    let events = lay_out(&header)?;
    if let Some(processing) = &options.processing {
        header.notes.extend(processing.prepare(&plan, &mut header.events, &header.features)?);
    }
    let progress = Progress::default();
    let session = Session {
        options: &options,
        machine,
        plan,
        attached,
        left_out,
        tracer,
        software,
        events,
        written_events: lay_out(&header)?,
        signals,
        progress,
        notify,
    };
    // Otherwise a program that was linked a moment ago would seem to have changed during the run.
    file_clock::pass(began);
    let summary = session.run(header, (rings, heap), workload.as_mut(), control);
    drop((session.tracer, session.software));
    let status = workload.map_or(0, |mut it| it.terminate(&session.signals));
    let (mut summary, generated) = summary?;
    summary.was_stopped = session.signals.was_stopped();
    if options.recent.is_some() && !summary.was_stopped {
        // The caller goes on showing the samples.
        session.signals.give_back();
    }
    summary.findings.extend(generated.keep(&options));
    let cpu_time = times_of_children().into_iter().sum();
    // The kernel's figure lacks the descendants that nobody waited for, such as daemons.
    let command_times =
        summary.command_times.map(|[elapsed, sampled]| [elapsed, sampled.max(cpu_time)]);
    Ok(Summary { status, command_times, ..summary })
}

fn open_events(
    options: &Options,
    machine: &Machine,
    catalogue: &SystemCatalogue,
    workload: Option<&Workload>,
    heap: Option<&HeapRings>,
) -> Result<(Plan, Attached, Option<SoftwarePmu>), Error> {
    let cgroup = |name: &String| (!name.is_empty()).then(|| open_cgroup(name)).transpose();
    let cgroups: Vec<_> = options.cgroups.iter().map(cgroup).collect::<Result<_, _>>()?;
    let opener = Opener {
        machine,
        target: &options.target,
        workload: workload.map(Workload::pid),
        for_each_cpu: !options.per_thread,
        listings: LISTINGS,
        cgroups: &cgroups,
    };
    let mut request = options.request.clone();
    loop {
        let (mut plan, attached) =
            opener.open_plan(&mut request, |request| plan_sampling(request, machine, catalogue))?;
        check_opened(&mut plan, &attached, options)?;
        match SoftwarePmu::start(&plan, &opener, options, heap) {
            Err(Error::Refused(why)) if request.fallbacks.leave_source(&plan.events[0], &why) => {}
            software => return Ok((plan, attached, software?)),
        }
    }
}

/// Refuses events that can have no samples, and notes the threads that were left out.
fn check_opened(plan: &mut Plan, attached: &Attached, options: &Options) -> Result<(), Error> {
    let mut sampled = plan.events.iter().filter(|event| !event.is_side_band);
    if let Some(why) = &plan.events[0].never_fires
        && sampled.all(|event| event.never_fires.is_some())
        && !options.request.switch_events
    {
        return Err(why.clone().into());
    }
    if attached.forbidden > 0 {
        let message = format!(
            "{} of the user's threads may not be watched, and are left out",
            attached.forbidden
        );
        plan.findings
            .push(Finding::new(Kind::ThreadsLeftOut, message).remedy("record with CAP_PERFMON"));
    }
    Ok(())
}

fn header(
    plan: &Plan,
    attached: &Attached,
    index: Vec<IdIndexEntry>,
    machine: &Machine,
    options: &Options,
) -> Header {
    let events = plan.events.iter().map(|event| Event {
        attr: event.attr,
        ids: Vec::new(),
        name: Some(event.name.clone()),
    });
    let mut events = Vec::from_iter(events);
    attached.instances.iter().for_each(|instance| events[instance.event].ids.push(instance.id));
    // The samples that the recorder makes have ids of their own, above all of the kernel's.
    let unused_ids = attached.instances.iter().map(|it| it.id + 1).max().unwrap_or(1)..;
    let made =
        plan.events.iter().zip(&mut events).filter(|it| it.0.is_made() || it.0.counts_unsampled);
    made.zip(unused_ids).for_each(|((_, event), id)| event.ids.push(id));
    let notes = plan.events.iter().zip(&events).filter_map(|(planned, event)| {
        let (key, value) = (Note::PSEUDO_EVENTS.into(), planned.pseudo_events.join(","));
        Some(Note { event_id: *event.ids.first().filter(|_| !value.is_empty())?, key, value })
    });
    Header {
        notes: notes.collect(),
        events,
        features: describe_run(machine, plan, options),
        index,
        findings: plan.findings.clone(),
    }
}

/// What the threads of a recording share.
struct Session<'a> {
    options: &'a Options,
    machine: &'a Machine,
    plan: Plan,
    attached: Attached,
    left_out: LeftOut,
    tracer: Tracer,
    software: Option<SoftwarePmu>,
    /// As the kernel has them, and as the file does.
    events: Events,
    written_events: Events,
    signals: Signals,
    progress: Progress,
    notify: &'a (dyn Fn(Notice<'_>) + Sync),
}

type DrainThread<'scope> = ScopedJoinHandle<'scope, Result<SampleCounts, Error>>;

impl Session<'_> {
    fn run(
        &self,
        header: Header,
        (mut rings, heap): (Rings, Option<HeapRings>),
        mut workload: Option<&mut Workload>,
        control: Option<Control>,
    ) -> Result<(Summary, GeneratedCode), Error> {
        let shares = share_out(&mut rings.samples, self.options.threads);
        let (mut destination, mut files) = Destination::create(self.options, shares.len())?;
        let (stop_signal, stop_threads) = io::pipe().context("make a pipe")?;
        let (mut drain, queue) = Drain::new(rings, &self.events);
        drain.software = self.software.as_ref().map(SoftwarePmu::output);
        drain.heap = heap;
        (self.notify)(Notice::Planned(&self.plan));
        let existing = self.describe_existing(&mut drain, workload.as_deref())?;
        let file = (!files.is_empty()).then(|| files.remove(0));
        let stream = self.stream(&header.features)?;
        let streams: Result<Vec<_>, _> = files
            .into_iter()
            .map(|file| self.stream(&header.features).map(|stream| (stream, file)))
            .collect();
        let streams: Vec<(Stream<'_>, File)> = streams?;
        self.take_priority()?;
        let command = workload.as_deref().filter(|_| self.options.target == Target::Command);
        let watcher = Watcher::start(
            self.options,
            self.side_band_event().attr,
            (&existing, command.map(Workload::pid)),
            drain.side_band.clone(),
            drain.watched.clone(),
        )
        .context("start a thread")?;
        self.start(workload.as_deref_mut(), watcher.as_ref())?;
        let needs_samples = needs_samples(&header.events);
        let result = thread::scope(|scope| {
            let destination = &mut destination;
            let stop = stop_signal.as_fd();
            let threads =
                Vec::from_iter(shares.into_iter().zip(streams).map(|(samples, (stream, file))| {
                    scope.spawn(move || {
                        drain_to_file(Rings { samples, side_band: Vec::new() }, stream, file, stop)
                    })
                }));
            let writer = scope.spawn(move || {
                WriterThread::new(header, destination, stream, self.options, self.notify)
                    .run(&queue, file, existing)
            });
            let ending =
                EventLoop::new(self, drain, watcher, workload.as_deref_mut(), control).run();
            let in_threads = join_threads(threads, stop_threads);
            let mut written = writer.join().expect("the writer does not panic")?;
            written.counts += in_threads?;
            Ok(self.summarize(written, ending?))
        });
        let outcome = match workload.and_then(Workload::status) {
            _ if needs_samples && !self.progress.has_samples.load(Relaxed) => Outcome::Empty,
            // A shell, `env` or `taskset` could not find or run the real command.
            Some(126 | 127) => Outcome::Failed,
            _ if result.is_err() => Outcome::Failed,
            _ => Outcome::Succeeded,
        };
        let closed = destination.close(outcome, self.notify).context("rename the recording");
        result.and_then(|(summary, generated)| {
            Ok((Summary { output: closed?, ..summary }, generated))
        })
    }

    fn stream(&self, features: &Features) -> Result<Stream<'_>, Error> {
        let Attached { may_overlap, instances, .. } = &self.attached;
        let filter = SampleFilter {
            events: &self.events,
            written_events: &self.written_events,
            symbol_events: &self.attached.symbol_events,
            duplicates: may_overlap.then(|| Duplicates::new(instances)),
            off_cpu: OffCpu::new(&self.plan, &self.events),
            bursts: BurstEncoder::new(&self.plan, &self.events),
            heap: HeapSites::new(&self.plan, &self.events),
            processor: self
                .options
                .processing
                .as_ref()
                .and_then(|it| it.processor(&self.plan, &self.events, features)),
            pages: SampledPages::if_useful(&self.plan, self.options),
            counts: SampleCounts::default(),
        };
        Stream::new(filter, self.options, &self.progress).context("start zstd")
    }

    fn side_band_event(&self) -> &Event {
        self.events.list().last().expect("a plan ends in its side-band event")
    }

    /// Reads what already runs. The side-band event is started first, so that no change is missed.
    fn describe_existing(
        &self,
        drain: &mut Drain,
        workload: Option<&Workload>,
    ) -> Result<Vec<u8>, Error> {
        let (mut out, request) = (Vec::new(), &self.options.request);
        let mut synthesizer = Synthesizer { event: self.side_band_event(), out: &mut out };
        let began = self.plan.clock().and_then(read_clock).filter(|_| request.switch_events);
        if request.off_cpu {
            synthesizer.unsampled();
        }
        match workload {
            Some(workload) if self.options.target == Target::Command => {
                synthesizer.command(workload.pid())
            }
            _ => self.attached.set_enabled(&self.plan, true, |event| event.is_side_band)?,
        }
        for pid in self.options.target.processes() {
            synthesizer.process(pid);
            if let Some([time, _]) = began {
                let threads =
                    threads_of(pid).into_iter().filter(|tid| self.options.target.covers(*tid));
                threads.for_each(|tid| synthesizer.state((pid, tid), time));
            }
            drain.pass()?;
        }
        Ok(out)
    }

    /// The threads that start afterwards inherit it. The workload was forked before.
    fn take_priority(&self) -> Result<(), Refusal> {
        let Some(priority) = self.options.real_time else {
            raise_priority();
            return Ok(());
        };
        run_in_real_time(priority).map_err(|error| {
            let cause = format!("cannot run at real-time priority {priority}: {error}");
            Refusal::new(cause, "choose from 1 to 99, within `ulimit -r` or as root")
        })
    }

    fn start(
        &self,
        workload: Option<&mut Workload>,
        watcher: Option<&Watcher>,
    ) -> Result<(), Error> {
        if self.options.request.start_disabled {
            (self.notify)(Notice::Enabled(false));
        } else if self.options.target != Target::Command {
            self.attached.set_enabled(&self.plan, true, |event| !event.is_side_band)?;
            self.software.iter().try_for_each(|it| it.set_enabled(true))?;
        }
        watcher.inspect(|it| it.set_enabled(!self.options.request.start_disabled));
        Ok(workload.map_or(Ok(()), Workload::start)?)
    }

    fn summarize(&self, written: Written, ending: Ending) -> (Summary, GeneratedCode) {
        let Written { counts, lost_side_band, mut findings, stacks, generated } = written;
        let lost_side_band = lost_side_band.max(ending.dropped_side_band);
        let of_switches = match self.options.request.switch_events {
            true => "; so may parallelism, and the waits of that time are left out",
            false => "",
        };
        let mut note = |applies: bool, kind, message: String, remedy| {
            findings.extend(applies.then(|| Finding::new(kind, message).remedy(remedy)));
        };
        note(
            lost_side_band > 0,
            Kind::LostSideBand,
            format!(
                "{lost_side_band} records of mappings and threads were lost, so names may be missing or wrong{of_switches}"
            ),
            "raise `ulimit -l`, or record fewer processes",
        );
        note(
            counts.throttles > 0,
            Kind::Throttled,
            format!("the kernel paused sampling {} times, for going too fast", counts.throttles),
            "sample less often, or raise kernel.perf_event_max_sample_rate",
        );
        let bytes = self.progress.bytes.load(Relaxed);
        let sampled = self.plan.events.iter().filter(|event| !event.is_side_band);
        let attr = &self.plan.events[0].attr;
        let nanoseconds = match attr.flags.contains(AttrFlags::FREQ) {
            true => 1_000_000_000 / attr.sample_period.max(1),
            false => attr.sample_period * u64::from(attr.is_timer()),
        };
        let sampled_time = Duration::from_nanos(match &ending.figures {
            Some(figures) => figures.cpu_time,
            None => nanoseconds.saturating_mul(counts.samples + counts.dropped),
        });
        let summary = Summary {
            stacks,
            events: sampled.map(|event| event.name.clone()).collect(),
            samples: counts.samples,
            lost: counts.lost_in_rings.max(ending.dropped_samples) + counts.lost_in_hardware,
            dropped: counts.dropped,
            loss_is_exact: ending.drops_are_exact,
            bytes,
            findings,
            figures: ending.figures,
            command_times: (self.options.target == Target::Command)
                .then_some([ending.elapsed, sampled_time]),
            ..Summary::default()
        };
        (summary, generated)
    }
}

/// Divides the rings among at most `threads` threads. Neighbouring CPUs go to the same thread.
fn share_out(rings: &mut Vec<Ring>, threads: Option<usize>) -> Vec<Vec<Ring>> {
    let Some(threads) = threads.map(|threads| threads.min(rings.len())) else { return Vec::new() };
    (1..=threads).rev().map(|left| Vec::from_iter(rings.drain(..rings.len() / left))).collect()
}

fn join_threads(threads: Vec<DrainThread<'_>>, stop: PipeWriter) -> Result<SampleCounts, Error> {
    drop(stop);
    threads.into_iter().try_fold(SampleCounts::default(), |mut total, stream| {
        total += stream.join().expect("a draining thread does not panic")?;
        Ok(total)
    })
}
