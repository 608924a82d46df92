use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use skidless_analysis::findings;
use skidless_analysis::samples::{Detail, Locator};
use skidless_engine::{
    self as engine, Formats, Item, Options, Profile, Resolver, Selection, Sequence,
};

use super::sample::Current;
use super::{Error, ErrorKind, Field, Filter, Sample};

/// An open recording. Its samples can be read any number of times, and by several threads.
pub struct Recording(Profile);

impl Recording {
    /// Opens and indexes anything that `skidless report -i` reads; `-` is standard input. Binaries
    /// are looked for as that command does, with debuginfod if `DEBUGINFOD_URLS` is set.
    ///
    /// A file that is cut short or damaged opens, and reading it gives a [`Finding`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        // One worker, since samples are resolved as the caller asks.
        let options = Options { jobs: NonZeroUsize::MIN, ..Options::default() };
        Profile::open(&[path], options).map(Self).map_err(unreadable)
    }

    /// Like [`Field::new`], but it also finds the fields of this recording's tracepoints by their
    /// bare names, such as `next_comm`.
    pub fn field(&self, name: &str) -> Result<Field, Error> {
        let field = Formats::of([&self.0]).field(name);
        field.map(Field).map_err(|unknown| Error::new(ErrorKind::UnknownField, unknown))
    }

    /// Like [`Filter::new`], with the fields that [`Self::field`] finds, as in `count > 5`.
    pub fn filter(&self, expression: &str) -> Result<Filter, Error> {
        let parsed = engine::filter::Filter::parse_with(expression, &Formats::of([&self.0]));
        parsed.map(Filter).map_err(|mistake| Error::new(ErrorKind::InvalidFilter, mistake))
    }

    /// The samples of all recorded events. The field `event` tells them apart.
    pub fn samples(&self) -> Samples<'_> {
        Samples { recording: self, filters: Vec::new() }
    }
}

fn unreadable(cause: engine::Error) -> Error {
    Error::new(ErrorKind::Read, cause)
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Recording").field(&self.0.inputs[0].path).finish()
    }
}

/// A choice of a recording's samples, to be read in order of time.
#[derive(Clone, Debug)]
#[must_use = "nothing is read before `for_each` or `try_for_each`"]
pub struct Samples<'r> {
    recording: &'r Recording,
    filters: Vec<Filter>,
}

impl Samples<'_> {
    /// Only those that also pass `filter`.
    pub fn filter(mut self, filter: &Filter) -> Self {
        self.filters.push(filter.clone());
        self
    }

    /// Calls `visit` with each sample. Gives the warnings that `skidless report` would: about the
    /// file, and about the binaries, stacks and fields that were asked for.
    pub fn for_each(
        self,
        mut visit: impl FnMut(&mut Sample<'_>) + Send,
    ) -> Result<Vec<Finding>, Error> {
        self.try_for_each(|sample| {
            visit(sample);
            Ok(())
        })
    }

    /// Like [`Self::for_each`], but stops at the first error that `visit` returns.
    ///
    /// ```
    /// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/recording.rs"));
    /// use std::io::Write;
    /// use skidless::{Field, Recording};
    ///
    /// type Failure = Box<dyn std::error::Error + Send + Sync>;
    /// let (weight, mut out) = (Field::new("weight")?, Vec::new());
    /// Recording::open("perf.data")?.samples().try_for_each(|sample| {
    ///     let cycles = sample.get(&weight).ok_or("record with -W")?;
    ///     Ok::<(), Failure>(writeln!(out, "{cycles}")?)
    /// })?;
    /// assert_eq!(out, b"40\n250\n900\n");
    /// # Ok::<(), Failure>(())
    /// ```
    pub fn try_for_each<E: From<Error> + Send>(
        self,
        visit: impl FnMut(&mut Sample<'_>) -> Result<(), E> + Send,
    ) -> Result<Vec<Finding>, E> {
        let profile = &self.recording.0;
        let filters = Vec::from_iter(self.filters.into_iter().map(|filter| filter.0));
        let filter = engine::filter::Filter::all(&filters, &Formats::of([profile]))
            .map_err(|mistake| Error::new(ErrorKind::InvalidFilter, mistake))?;
        let selection = Selection { filter, ..Selection::default() };
        let visitor = Mutex::new(Visitor { visit, outcome: Ok(()), missed: Vec::new() });
        let new_worker = || Worker {
            visitor: visitor.lock().unwrap_or_else(PoisonError::into_inner),
            locator: Locator::new(Detail::as_in_reports(profile)),
        };
        let scanned = profile.scan_in_order(&selection, new_worker, |worker| {
            // This ends the scan. The visitor's own error is the one that is returned.
            worker.visitor.outcome.as_ref().copied().map_err(|_| std::io::ErrorKind::Other.into())
        });
        let visitor = visitor.into_inner().unwrap_or_else(PoisonError::into_inner);
        visitor.outcome?;
        let mut all = findings::of(profile, &scanned.map_err(unreadable)?);
        all.extend(filters.iter().flat_map(|filter| findings::of_filter(profile, filter)));
        all.extend(findings::of_fields(profile, &visitor.missed));
        Ok(all.into_iter().filter(|finding| finding.is_warning()).map(Finding::of).collect())
    }
}

struct Visitor<F, E> {
    visit: F,
    outcome: Result<(), E>,
    missed: Vec<engine::Field>,
}

/// The scan's only one.
struct Worker<'w, F, E> {
    visitor: MutexGuard<'w, Visitor<F, E>>,
    locator: Locator,
}

impl<F: FnMut(&mut Sample<'_>) -> Result<(), E>, E> Sequence for Worker<'_, F, E> {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        let Visitor { visit, outcome, missed } = &mut *self.visitor;
        if let (Item::Sample(sample), true) = (item, outcome.is_ok()) {
            let mut current = Current { sample, resolver, locator: &mut self.locator, missed };
            *outcome = visit(&mut Sample(&mut current));
        }
    }
}

/// Something that limits how far the samples can be trusted, such as lost samples or a missing
/// binary. It displays as a message for people, which may hold names from the recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    kind: String,
    message: String,
}

impl Finding {
    fn of(finding: skidless_findings::Finding) -> Self {
        Self { kind: finding.kind.to_string(), message: finding.to_string() }
    }

    /// A stable name for programs, such as `cut-stacks`, as in `skidless check --format json`.
    pub fn kind(&self) -> &str {
        &self.kind
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
