//! Why something cannot be recorded.

use skidless_findings::{Finding, Kind};

/// Why a request cannot be met, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Refusal {
    pub cause: String,
    pub remedy: String,
    /// The request is mistaken in itself; otherwise the machine is the obstacle.
    pub is_mistake: bool,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), is_mistake: false }
    }

    pub fn mistake(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { is_mistake: true, ..Self::new(cause, remedy) }
    }

    /// Puts what cannot be done in front of the cause.
    pub fn of(self, consequence: impl std::fmt::Display) -> Self {
        Self { cause: format!("{consequence}: {}", self.cause), ..self }
    }

    /// For a request that goes ahead in a lesser form.
    pub(crate) fn into_finding(self, kind: Kind) -> Finding {
        Finding::new(kind, self.cause).remedy(self.remedy)
    }
}
