//! `waits`: where each thread's time went, what the threads waited for, and who held their locks.

use skidless_analysis::findings;
use skidless_analysis::waits::{self, Lock, Overview, Sum, Thread, Wait};
use skidless_engine::waits::State;
use skidless_engine::{Profile, Value, Weight};
use skidless_findings::{Finding, Kind, counted};

use super::view::{Error, Request, View};
use crate::document::{
    Bars, Block, Builder, Cell, Document, Format, Picture, Reference, StackedBar, Table,
};

pub const VIEW: View = View {
    name: "Waits",
    about: "what threads wait for, from a recording with --off-cpu",
    command: "waits",
    has_own_flags: false,
    keys: "syscall,wait,userline",
    is_of_recorded_events: false,
    suits: Profile::has_waits,
    document,
};

/// What an overview has room for. The browser, the page and JSON have all.
const MOST_THREADS: usize = 12;
const MOST_WAITS: usize = 20;
const MOST_DETAILS: usize = 5;
const MOST_BARS: usize = 10;
/// People are not shown a lock with a smaller percentage of the blocked time.
const LEAST_LOCK: f64 = 0.5;

fn document(request: Request<'_>) -> Result<Document<'_>, Error> {
    let Request { profile, selection, keys, format, .. } = request;
    if !profile.has_waits() {
        return Err(Error::Unsuited("the recording has no waits; record with --off-cpu".into()));
    }
    let (overview, tally) = waits::overview(profile, selection, keys)?;
    let mut document = Document { findings: findings::of(profile, &tally), ..Document::default() };
    if !keys.iter().map(|key| &key.name).eq(VIEW.keys.split(',')) {
        document.findings.extend(findings::of_fields(profile, keys));
    }
    if overview.threads.is_empty() {
        let finding = Finding::new(Kind::NoSamples, "no sample of a thread's time is selected");
        document.findings.push(finding.remedy("select more, or record for longer"));
    }
    let tables = Tables { request, overview: &overview };
    match format {
        Format::Csv => document.push(tables.waits(|_| true, usize::MAX)),
        Format::Json => tables.for_programs(&mut document),
        _ => tables.for_people(&mut document),
    }
    Ok(document)
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn seconds(nanoseconds: u64) -> String {
    format!("{:.3} s", nanoseconds as f64 / 1e9)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn time_in<'t>(state: State, threads: impl Iterator<Item = &'t Thread<'t>>) -> u64 {
    threads.map(|it| it.times[state as usize]).fold(0, u64::saturating_add)
}

/// The columns of any sum of waits.
fn sums<'a, R: Copy, I: Iterator<Item = R> + Clone>(
    table: &mut Builder<'a, I>,
    sum: impl Fn(R) -> (Sum, Weight),
) {
    let known = |number: u64| Some(number).filter(|&it| it > 0);
    table
        .weights(|row| (sum(row).0.weight, sum(row).1))
        .shown("Share", |row| Cell::Percent(sum(row).0.weight.percent_of(sum(row).1)))
        .shown("Time (ms)", |row| milliseconds(sum(row).0.weight.period))
        .column("count", "Count", |row| known(sum(row).0.count))
        .data("longest_ns", |row| known(sum(row).0.longest))
        .shown("Longest (ms)", |row| known(sum(row).0.longest).map(milliseconds));
}

struct Tables<'o, 'a> {
    request: Request<'a>,
    overview: &'o Overview<'a>,
}

impl<'a> Tables<'_, 'a> {
    fn states(&self) -> impl Iterator<Item = State> + use<'a> {
        State::ALL.into_iter().skip(usize::from(!self.overview.has_running))
    }

    fn blocked(&self, is_idle: bool) -> Weight {
        self.overview.waits.iter().filter(|it| it.is_idle == is_idle).map(|it| it.sum.weight).sum()
    }

    fn for_programs(&self, document: &mut Document<'a>) {
        let (threads, mut facts) = (&self.overview.threads, Table::of(Format::Json, [()]));
        for state in State::ALL {
            let time = self.states().any(|it| it == state).then(|| time_in(state, threads.iter()));
            facts.data(&format!("{}_ns", state.name()), |()| time);
        }
        document.push(Block::Facts(facts.finish()));
        document.push(self.threads(threads.iter()));
        document.push(self.waits(|_| true, usize::MAX));
        let locks = Table::of(Format::Json, self.overview.locks.iter().take(waits::MOST_LOCKS))
            .heading("locks", "")
            .data("wait", |lock| lock.name.clone())
            .data("pid", |lock| lock.pid.clone())
            .data("period", |lock| lock.sum.weight.period)
            .data("count", |lock| Some(lock.sum.count).filter(|&it| it > 0))
            .data("waiters", |lock| self.waiters(lock, usize::MAX))
            .data("holders", |lock| self.holders(lock, usize::MAX))
            .finish();
        document.push(locks);
    }

    fn for_people(&self, document: &mut Document<'a>) {
        let most = |rows| if self.request.format == Format::Text { rows } else { usize::MAX };
        let more = |count: usize, shown: usize, noun| {
            (count > shown).then(|| {
                format!("These are the first {shown} of {count} {noun}; --format json has all.")
            })
        };
        let (idle, busy): (Vec<_>, Vec<_>) =
            self.overview.threads.iter().partition(|it| it.is_idle);
        let whole = busy.iter().map(|it| it.total()).fold(0, u64::saturating_add);
        let share = |state: State| {
            format!("{:.1}% {}", percent(time_in(state, busy.iter().copied()), whole), state.name())
        };
        let (threads, shares) = (
            counted(busy.len() as u64, "thread"),
            Vec::from_iter(self.states().map(share)).join(", "),
        );
        let what = if self.overview.has_running { "in all" } else { "off the CPU" };
        let title = format!("{threads}, {} {what}: {shares}", seconds(whole));
        document.heading(title, more(busy.len(), most(MOST_THREADS), "threads"));
        document.push(self.states_picture(&busy));
        document.push(self.waits_picture());
        document.push(self.threads(busy.iter().copied().take(most(MOST_THREADS))));

        let (blocked, count) =
            (self.blocked(false), self.overview.waits.iter().filter(|it| !it.is_idle).count());
        let title = format!("Waits, as shares of {} blocked", seconds(blocked.period));
        let note = "Where a thread has many waits, their time and count are divided among places by sampling.";
        document.heading(
            title,
            [note.into()].into_iter().chain(more(count, most(MOST_WAITS), "waits")),
        );
        document.push(self.waits(|it| !it.is_idle, most(MOST_WAITS)));

        let least = LEAST_LOCK.max(self.request.least_percent);
        let locks = self.overview.locks.iter().take(waits::MOST_LOCKS);
        for lock in locks.filter(|it| it.sum.weight.percent_of(blocked) >= least) {
            let time = seconds(lock.sum.weight.period);
            document.heading(format!("Lock {} in process {}: {time}", lock.name, lock.pid), []);
            document.push(self.waiters(lock, most(MOST_DETAILS)));
            let unknown = || {
                "Its holders are not known. Only glibc's pthread mutex names one, and it must stay the same for some milliseconds.".into()
            };
            document.blocks.push(match lock.holders.typical().is_empty() {
                true => Block::Text(vec![unknown()]),
                false => self.holders(lock, most(MOST_DETAILS)).into(),
            });
        }

        if !idle.is_empty() {
            let (threads, time) =
                (counted(idle.len() as u64, "thread"), seconds(self.blocked(true).period));
            let note = "They are in none of the figures above. A lock that is built on a condition variable, as Python's is, looks the same.".into();
            document.heading(
                format!("Set apart: {threads} that only waited for work, for {time}"),
                [note],
            );
            document.push(self.waits(|it| it.is_idle, most(MOST_DETAILS)));
        }
    }

    fn states_picture(&self, threads: &[&Thread<'a>]) -> Picture {
        let bar = |it: &&Thread<'_>| StackedBar {
            label: vec![(format!("{} {}", it.comm, it.tid), Reference::thread(&it.tid))],
            parts: self.states().map(|state| milliseconds(it.times[state as usize])).collect(),
            figure: seconds(it.total()),
        };
        let note = match threads.len() {
            ..=MOST_BARS => "Each thread's time, by state.".into(),
            count => format!("The time of the first {MOST_BARS} of {count} threads, by state."),
        };
        Picture::Bars(Bars {
            title: "Threads".into(),
            note,
            legend: self.states().map(|it| it.name().into()).collect(),
            whole: None,
            rows: threads.iter().take(MOST_BARS).map(bar).collect(),
        })
    }

    fn waits_picture(&self) -> Picture {
        let whole = self.blocked(false);
        let bar = |it: &Wait<'_>| {
            let (time, share) = (it.sum.weight.period, it.sum.weight.percent_of(whole));
            StackedBar {
                label: StackedBar::label_of(self.request.keys, &it.values, &it.function),
                parts: vec![share],
                figure: format!("{}, {share:.1}%", seconds(time)),
            }
        };
        let waits = self.overview.waits.iter().filter(|it| !it.is_idle);
        Picture::Bars(Bars {
            title: "Costliest waits".into(),
            note: format!("Shares are of {} blocked.", seconds(whole.period)),
            whole: Some(100.0),
            rows: waits.take(MOST_BARS).map(bar).collect(),
            ..Bars::default()
        })
    }

    fn threads<'t>(&self, threads: impl Iterator<Item = &'t Thread<'a>> + Clone) -> Table<'a>
    where
        'a: 't,
    {
        let mut table = Table::of(self.request.format, threads);
        table.heading("threads", "").shown("Time (ms)", |it| milliseconds(it.total()));
        for (state, title) in State::ALL.into_iter().zip(["Running", "Runnable", "Blocked"]) {
            let is_known = self.states().any(|it| it == state);
            let time = |it: &Thread<'_>| is_known.then_some(it.times[state as usize]);
            table
                .data(&format!("{}_ns", state.name()), time)
                .shown(title, |it| Some(Cell::Percent(percent(time(it)?, it.total()))));
        }
        table
            .column("pid", "pid", |it| it.pid.clone())
            .column("tid", "tid", |it| it.tid.clone())
            .column("comm", "Command", |it| it.comm.clone())
            .data("idle", |it| it.is_idle)
            .finish()
    }

    fn waits(&self, chosen: fn(&&Wait<'a>) -> bool, most: usize) -> Table<'a> {
        let Request { keys, least_percent, format, .. } = self.request;
        let wholes = [false, true].map(|is_idle| self.blocked(is_idle));
        let whole = |wait: &Wait<'_>| wholes[usize::from(wait.is_idle)];
        let rows = self.overview.waits.iter().filter(chosen);
        let mut table = Table::of(
            format,
            rows.filter(|it| it.sum.weight.percent_of(whole(it)) >= least_percent).take(most),
        );
        sums(table.heading("waits", ""), |it| (it.sum, whole(it)));
        table
            .column("threads", "Threads", |it| it.tids.len())
            .fields(keys, |it, key| it.values[key].clone())
            .column("function", "Function", |it| it.function.clone())
            .data("idle", |it| it.is_idle)
            .finish()
    }

    fn waiters(&self, lock: &Lock<'a>, most: usize) -> Table<'a> {
        let mut table = Table::of(self.request.format, lock.waiters.iter().take(most));
        sums(table.heading("", "Who waited"), |it| (it.sum, lock.sum.weight));
        table
            .column("tid", "tid", |it| it.tid.clone())
            .column("comm", "Command", |it| it.comm.clone())
            .column("userline", "userline", |it| it.line.clone())
            .column("function", "Function", |it| it.function.clone())
            .finish()
    }

    fn holders(&self, lock: &Lock<'a>, most: usize) -> Table<'a> {
        let whole =
            lock.holders.typical().iter().map(|it| it.nanoseconds).fold(0, u64::saturating_add);
        let mut table = Table::of(self.request.format, lock.holders.typical().iter().take(most));
        table
            .heading("", "What its holders did meanwhile")
            .column("percent", "Share", |it| Cell::Percent(percent(it.nanoseconds, whole)));
        type Column<'a> = for<'r> fn(&'r waits::Activity<'a>) -> &'r Value<'a>;
        let columns: [(_, _, Column<'a>); 7] = [
            ("tid", "tid", |it| &it.tid),
            ("comm", "Command", |it| &it.comm),
            ("state", "State", |it| &it.state),
            ("syscall", "System Call", |it| &it.syscall),
            ("wait", "Wait", |it| &it.object),
            ("userline", "userline", |it| &it.line),
            ("function", "Function", |it| &it.function),
        ];
        for (name, title, value) in columns {
            table.column(name, title, |it| value(it).clone());
        }
        table.finish()
    }
}
