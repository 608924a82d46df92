//! Turns the samples that the recorder keeps into a profile at each update.

use std::fs::File;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::fs::{MemfdFlags, memfd_create};
use skidless_engine::{Defaults, Fading, Options, Profile, Selection};
use skidless_record::{Recent, Snapshot};
use skidless_tui::Feed;

use super::flags::Args;
use super::save::save;

/// The first update comes when the recorder has drained its rings twice.
const FIRST_DELAY: Duration = Duration::from_millis(450);
/// A sample has a 64th of its weight left when it is dropped, so the figures do not jump then.
const HALF_LIVES: u32 = 6;

type FeedError = Box<dyn std::error::Error + Send + Sync>;

pub struct Updates {
    recent: Arc<Recent>,
    /// Nothing is sent. The sender is dropped when the recorder has ended.
    recorder: Receiver<()>,
    delay: Duration,
    half_life: Duration,
    zeroes: bool,
    output: PathBuf,
    next: Instant,
    shown: Option<Shown>,
}

/// What the last profile was made from.
struct Shown {
    snapshot: Snapshot,
    taken: Instant,
    description: String,
    is_last: bool,
    /// The profile reads from it.
    _file: File,
}

/// One job leaves the other CPUs to the programs that are watched.
pub fn reading_options() -> Options {
    let mut options = Options { jobs: NonZeroUsize::MIN, ..Options::default() };
    // A download would hold up the view.
    options.search_paths.debuginfod_urls.clear();
    options
}

impl Updates {
    pub fn new(args: &Args, recent: Arc<Recent>, recorder: Receiver<()>) -> Self {
        Self {
            recent,
            recorder,
            delay: args.delay,
            half_life: args.keep / HALF_LIVES,
            zeroes: args.zero,
            output: args.output.clone(),
            next: Instant::now() + FIRST_DELAY,
            shown: None,
        }
    }

    fn has_ended(&self) -> bool {
        self.recorder.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Waits until an update is due. `false` if there will be none.
    pub fn wait(&self) -> bool {
        let Some(due) = self.due() else { return false };
        let mut pause = due.saturating_duration_since(Instant::now());
        // On a large machine, the recorder may still be listing the processes.
        while self.recorder.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
            && self.recent.snapshot().is_none()
        {
            pause = FIRST_DELAY;
        }
        self.recent.snapshot().is_some()
    }

    /// Gives the next profile, and fits `selection` to it.
    pub fn take(
        &mut self,
        earlier: Option<Profile>,
        selection: &mut Selection,
    ) -> anyhow::Result<Profile> {
        let (is_last, taken) = (self.has_ended(), Instant::now());
        let snapshot = self.recent.snapshot().context("the recording has not begun")?;
        let before =
            self.shown.take().filter(|_| self.zeroes).map(|it| (it.snapshot.mark(), it.taken));
        let span = before.map_or(snapshot.span, |(_, then)| snapshot.span.min(taken - then));
        let binaries = earlier.map(|profile| profile.binaries);

        let write = || {
            let file = File::from(memfd_create("skidless top", MemfdFlags::CLOEXEC)?);
            snapshot.write(file.try_clone()?, before.map_or(0, |it| it.0)).map(|()| file)
        };
        let file =
            write().context("cannot copy the samples; lower --keep, or raise `ulimit -f`")?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut profile = Profile::open_snapshot(path.as_ref(), binaries, reading_options())?;
        profile.inputs[0].path = "(in memory)".into();
        let chosen = profile.choose_events(&[], &[], Defaults::Waits)?;
        (selection.events, selection.only_wall_time) = (chosen.events, chosen.only_wall_time);
        selection.by_measured_time = profile.measure_accesses()?;
        selection.fading = (!self.zeroes).then(|| Fading::new(&profile, self.half_life));

        let seconds = span.as_secs_f64();
        let description = format!("the last {seconds:.0$} s", usize::from(seconds < 10.0));
        let is_waiting = snapshot.mark() == 0 && snapshot.span < self.delay;
        self.next = Instant::now() + if is_waiting { FIRST_DELAY } else { self.delay };
        self.shown = Some(Shown { snapshot, taken, description, is_last, _file: file });
        Ok(profile)
    }
}

impl Feed for Updates {
    fn due(&self) -> Option<Instant> {
        match &self.shown {
            Some(Shown { is_last: true, .. }) => None,
            Some(Shown { taken, .. }) if self.has_ended() => Some(*taken),
            _ => Some(self.next),
        }
    }

    fn update(
        &mut self,
        earlier: Profile,
        selection: &mut Selection,
    ) -> Result<Profile, FeedError> {
        Ok(self.take(Some(earlier), selection)?)
    }

    fn describe(&self) -> String {
        self.shown.as_ref().map(|shown| shown.description.clone()).unwrap_or_default()
    }

    fn toggle_zeroing(&mut self) {
        (self.zeroes, self.next) = (!self.zeroes, Instant::now());
        self.shown.iter_mut().for_each(|shown| shown.is_last = false);
    }

    fn save(&mut self, newest: bool) -> Result<String, FeedError> {
        let shown = self.shown.as_ref().ok_or("there is nothing to save yet")?;
        let fresh = (newest && !shown.is_last).then(|| self.recent.snapshot()).flatten();
        let saved = save(fresh.as_ref().unwrap_or(&shown.snapshot), &self.output);
        Ok(saved.map_err(|why| format!("{why:#}"))?)
    }
}

/// However the view ends, the recorder ends too.
impl Drop for Updates {
    fn drop(&mut self) {
        self.recent.stop();
    }
}
