//! A mistake in an expression, and where it is.

use std::ops::Range;

/// Bytes of the expression.
pub(super) type Span = Range<usize>;

/// How many characters of a long expression are shown on each side of the mistake's start.
const CONTEXT: usize = 48;

pub(super) struct Fault {
    span: Span,
    message: String,
}

pub(super) type Parsed<T> = Result<T, Fault>;

pub(super) fn fault<T>(span: &Span, message: impl Into<String>) -> Parsed<T> {
    Err(Fault { span: span.clone(), message: message.into() })
}

/// Displays as a message, the expression, and a line that points into it.
#[derive(Debug, thiserror::Error)]
#[error("{message}\n    {excerpt}\n    {pointer}")]
pub struct Mistake {
    message: String,
    excerpt: String,
    pointer: String,
}

impl Fault {
    pub fn within(self, text: &str) -> Mistake {
        let printable = |character: char| if character.is_control() { ' ' } else { character };
        let (before, rest) = text.split_at(self.span.start);
        let skipped = before.chars().count().saturating_sub(CONTEXT);
        let mut excerpt = String::from(if skipped > 0 { "…" } else { "" });
        excerpt.extend(before.chars().skip(skipped).map(printable));
        let carets = text[self.span].chars().count().clamp(1, CONTEXT);
        let pointer = " ".repeat(excerpt.chars().count()) + &"^".repeat(carets);
        excerpt.extend(rest.chars().take(CONTEXT).map(printable));
        excerpt.extend(rest.chars().nth(CONTEXT).map(|_| '…'));
        Mistake { message: self.message, excerpt, pointer }
    }
}
