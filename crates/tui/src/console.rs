//! Drawing, keys, and waiting for slow work.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{Clear, ClearType};
use ratatui::{Frame, Terminal};
use skidless_engine::Profile;

use crate::screen::{self, Bar, Screen};
use crate::{terminal, theme};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Work that ends sooner is not worth a flicker.
const PATIENCE: Duration = Duration::from_millis(150);
const TICK: Duration = Duration::from_millis(80);
const IDLE_TICK: Duration = Duration::from_secs(1);

/// What [`Console::key`] gives when only the size may have changed.
pub const RESIZED: KeyCode = KeyCode::Null;

/// As a terminal spells a letter that is typed with Ctrl.
pub const fn control(letter: char) -> KeyCode {
    KeyCode::Char((letter as u8 & 0x1f) as char)
}

/// Why every screen ends.
pub enum Stop {
    Quit,
    Failed(Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("cannot use the terminal: {error}; --stdio prints the report").into())
    }
}

pub type Flow<T = ()> = Result<T, Stop>;

enum Input {
    Key(KeyCode),
    WorkEnded,
    Failed(io::Error),
}

/// How a scan and the screen hear of each other.
#[derive(Default)]
struct Activity {
    percent: AtomicU64,
    is_unwanted: AtomicBool,
}

/// Unwinds a scan that is no longer wanted, from between two of its blocks.
struct Unwanted;

type Output = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

pub struct Console {
    pub bar: Bar,
    /// Dropping it would write to a terminal that may be gone.
    output: ManuallyDrop<Output>,
    last_drawn: Buffer,
    inputs: Receiver<Input>,
    sender: Sender<Input>,
    typed_ahead: VecDeque<KeyCode>,
    activity: Arc<Activity>,
    _modes: terminal::Modes,
}

fn blank_output() -> io::Result<ManuallyDrop<Output>> {
    terminal::if_taken(|| execute!(io::stdout(), Clear(ClearType::All)))?;
    let buffered = BufWriter::with_capacity(64 << 10, io::stdout());
    Terminal::new(CrosstermBackend::new(buffered)).map(ManuallyDrop::new)
}

fn keys_of(event: Event) -> Vec<KeyCode> {
    let Event::Key(KeyEvent { code, modifiers, .. }) = event else { return vec![RESIZED] };
    let key = match (code, modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Char('h'), true) => KeyCode::Backspace,
        (KeyCode::Char('j'), true) => KeyCode::Enter,
        (KeyCode::Char(letter), true) => control(letter),
        _ => code,
    };
    // A key that closely follows Esc arrives as that key with Alt.
    if modifiers.contains(KeyModifiers::ALT) { vec![KeyCode::Esc, key] } else { vec![key] }
}

fn read_keys(sender: &Sender<Input>) {
    let error = loop {
        match event::read() {
            Ok(event) => keys_of(event).into_iter().for_each(|it| _ = sender.send(Input::Key(it))),
            Err(error) => break error,
        }
    };
    let _ = sender.send(Input::Failed(error));
}

impl Console {
    /// From here on, the profile's scans report to the console.
    pub fn open(profile: &mut Profile) -> io::Result<Self> {
        let (sender, inputs) = mpsc::channel();
        let (for_signals, for_keys) = (sender.clone(), sender.clone());
        let modes = terminal::Modes::take(move || _ = for_signals.send(Input::Key(control('l'))))?;
        std::thread::Builder::new().spawn(move || read_keys(&for_keys))?;
        let console = Self {
            bar: Bar::of(profile),
            output: blank_output()?,
            last_drawn: Buffer::default(),
            inputs,
            sender,
            typed_ahead: VecDeque::new(),
            activity: Arc::default(),
            _modes: modes,
        };
        console.watch_scans(profile);
        Ok(console)
    }

    /// Lets the profile's scans show their progress and be stopped.
    pub fn watch_scans(&self, profile: &mut Profile) {
        let watched = Arc::clone(&self.activity);
        watched.is_unwanted.store(false, Ordering::Relaxed);
        profile.options.progress = Some(Arc::new(move |_, done, total| {
            watched.percent.store(done / (total / 100).max(1), Ordering::Relaxed);
            if watched.is_unwanted.load(Ordering::Relaxed) {
                resume_unwind(Box::new(Unwanted));
            }
        }));
    }

    pub fn width(&self) -> usize {
        self.output.size().map_or(80, |size| size.width.into())
    }

    /// Shown until the next key.
    pub fn say(&mut self, message: impl ToString) {
        self.bar.message = Some(message.to_string());
    }

    /// The result of [`Self::work`], or else a word on why there is none.
    pub fn or_say<T>(&mut self, outcome: Option<Result<T, Error>>) -> Option<T> {
        outcome.unwrap_or_else(|| Err("stopped".into())).map_err(|why| self.say(why)).ok()
    }

    /// Acts as if this were the next key.
    pub fn press(&mut self, key: KeyCode) {
        self.typed_ahead.push_front(key);
    }

    /// Draws the screen and waits for a key.
    pub fn key(&mut self, screen: &mut dyn Screen) -> Flow<KeyCode> {
        self.key_over(screen, |_| {})
    }

    /// The same, with something in front of the screen.
    pub fn key_over(
        &mut self,
        screen: &mut dyn Screen,
        front: impl FnOnce(&mut Frame<'_>),
    ) -> Flow<KeyCode> {
        self.show(screen, front)?;
        loop {
            if let Some(key) = self.next_key(IDLE_TICK)? {
                return Ok(key);
            }
        }
    }

    /// As [`Self::key`], but `None` if no key has come by the deadline.
    pub fn key_until(
        &mut self,
        screen: &mut dyn Screen,
        deadline: Option<Instant>,
    ) -> Flow<Option<KeyCode>> {
        let Some(deadline) = deadline else { return self.key(screen).map(Some) };
        self.show(screen, |_| {})?;
        self.next_key(deadline.saturating_duration_since(Instant::now()))
    }

    fn show(
        &mut self,
        screen: &mut dyn Screen,
        front: impl FnOnce(&mut Frame<'_>),
    ) -> io::Result<()> {
        let (bar, behind) = (&self.bar, &mut self.last_drawn);
        draw(&mut self.output, |frame| {
            screen::draw(screen, bar, frame.buffer_mut());
            behind.clone_from(frame.buffer_mut());
            front(frame);
        })
    }

    fn next_key(&mut self, longest: Duration) -> Flow<Option<KeyCode>> {
        if self.typed_ahead.is_empty() {
            self.listen(longest)?;
        }
        let key = self.typed_ahead.pop_front();
        self.bar.message.take_if(|_| key.is_some_and(|key| key != RESIZED));
        Ok(key)
    }

    /// Takes in all that has come, waiting for the first. `true` if that says the work has ended.
    fn listen(&mut self, longest: Duration) -> Flow<bool> {
        let first = self.inputs.recv_timeout(longest).ok();
        if first.is_none() && terminal::is_gone() {
            return Err(Stop::Quit);
        }
        let mut has_ended = false;
        for input in Vec::from_iter(first.into_iter().chain(self.inputs.try_iter())) {
            match input {
                Input::Key(key) => self.take(key)?,
                Input::WorkEnded => has_ended = true,
                Input::Failed(error) => return Err(error.into()),
            }
        }
        Ok(has_ended)
    }

    fn take(&mut self, mut key: KeyCode) -> Flow {
        if key == control('c') {
            return Err(Stop::Quit);
        } else if key == control('z') {
            if !terminal::suspend() {
                self.say("there is no shell to return to");
            }
            key = RESIZED;
        } else if key == control('l') {
            (self.output, key) = (blank_output()?, RESIZED);
        }
        if key != RESIZED || self.typed_ahead.is_empty() {
            self.typed_ahead.push_back(key);
        }
        Ok(())
    }

    /// Runs `job` while showing its progress. `None` if the user stopped it.
    pub fn work<T: Send>(
        &mut self,
        doing: &str,
        job: impl FnOnce() -> T + Send,
    ) -> Flow<Option<T>> {
        /// Also tells of a job that unwinds.
        struct Ending(Sender<Input>);
        impl Drop for Ending {
            fn drop(&mut self) {
                let _ = self.0.send(Input::WorkEnded);
            }
        }
        self.activity.percent.store(0, Ordering::Relaxed);
        self.activity.is_unwanted.store(false, Ordering::Relaxed);
        let ending = Ending(self.sender.clone());
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().spawn_scoped(scope, || {
                let _ending = ending;
                job()
            })?;
            let watched = self.watch(doing).inspect_err(|_| {
                self.activity.is_unwanted.store(true, Ordering::Relaxed);
                terminal::give_back();
            });
            match worker.join() {
                Err(panic) if !panic.is::<Unwanted>() => resume_unwind(panic),
                outcome => watched.map(|is_wanted| outcome.ok().filter(|_| is_wanted)),
            }
        })
    }

    /// Until the work ends. Gives whether its result is still wanted.
    fn watch(&mut self, doing: &str) -> Flow<bool> {
        let (start, mut is_wanted) = (Instant::now(), true);
        while !self.listen(TICK)? {
            if start.elapsed() < PATIENCE {
                continue;
            }
            self.typed_ahead.retain(|&key| key != RESIZED);
            if is_wanted
                && matches!(self.typed_ahead.front(), Some(KeyCode::Esc | KeyCode::Char('q')))
            {
                self.typed_ahead.pop_front_if(|key| *key == KeyCode::Esc);
                self.activity.is_unwanted.store(true, Ordering::Relaxed);
                is_wanted = false;
            }
            let percent = self.activity.percent.load(Ordering::Relaxed).min(100);
            let line = screen::progress(if is_wanted { doing } else { "Stopping" }, percent, start);
            let behind = &self.last_drawn;
            draw(&mut self.output, |frame| {
                let buffer = frame.buffer_mut();
                for position in behind.area.intersection(buffer.area).positions() {
                    buffer[position] = behind[position].clone();
                }
                screen::draw_from_bottom(vec![line], buffer);
            })?;
        }
        Ok(is_wanted)
    }
}

fn draw(output: &mut Output, paint: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
    terminal::if_taken(|| {
        let painted = output.draw(|frame| {
            paint(frame);
            theme::honour_no_color(frame.buffer_mut());
        });
        painted.map(drop)
    })
}
