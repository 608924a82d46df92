//! A finding is something that limits how far a result can be trusted. The recorder, the readers
//! and the views all make them. Internal to skidless: nothing here is a stable interface.

mod kind;

pub use kind::Kind;

use std::fmt;

/// The [`Kind::CommandStatus`] of a command that was stopped by Ctrl-C, or with the recording.
pub const INTERRUPTED: u8 = 130;

/// Whether a command that ended with this status was asked to, by SIGINT or SIGTERM.
pub fn was_stopped(status: u64) -> bool {
    status == u64::from(INTERRUPTED) || status == 143
}

/// Which commands show a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Every command prints it.
    Warning,
    /// It is too small to change a result, so only `check`, the browser and the page list it.
    Minor,
    /// It is a count of the recorder's that limits nothing, so only `check` lists it.
    Figure,
}

/// Displays as its message and its remedy, which may hold unescaped names from the recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    /// What happened.
    pub message: String,
    /// What the user can do so that the finding goes away.
    pub remedy: Option<String>,
    /// The number of samples, records or other things that the message is about.
    pub count: Option<u64>,
}

impl Finding {
    /// A warning.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let (severity, message) = (Severity::Warning, message.into());
        Self { kind, severity, message, remedy: None, count: None }
    }

    /// A warning about `count` things, or `None` if there are none.
    pub fn if_any(kind: Kind, count: u64, message: impl FnOnce(u64) -> String) -> Option<Self> {
        (count > 0).then(|| Self::new(kind, message(count)).counting(count))
    }

    /// A figure whose message is the count and then `words`.
    pub fn figure(kind: Kind, count: u64, words: impl fmt::Display) -> Self {
        let finding = Self::new(kind, format!("{count} {words}")).counting(count);
        Self { severity: Severity::Figure, ..finding }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn counting(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Makes it a warning if `is_notable`, and minor otherwise.
    pub fn warn_if(self, is_notable: bool) -> Self {
        Self { severity: if is_notable { Severity::Warning } else { Severity::Minor }, ..self }
    }

    /// Puts `subject`, such as a file's name and a colon, in front of the message.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject} {}", self.message), ..self }
    }

    pub fn is_warning(&self) -> bool {
        self.severity == Severity::Warning
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(formatter, "; {remedy}"))
    }
}

/// As in "1 sample", "2 samples" and "2 accesses".
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

/// As in "12.5%".
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if percent > 0.0 && percent < 0.1 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}
