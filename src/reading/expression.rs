//! Flags whose values are filter expressions. They are checked before any file is opened, and compiled
//! again once the recording's tracepoints are known.

use std::ffi::OsStr;

use clap::builder::{StringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Command, Error};
use skidless_engine::filter::Filter;
use skidless_engine::{Definition, Formats};

/// clap's own wording would repeat the value, which a mistake already shows.
fn invalid(message: String) -> Error {
    Error::raw(ErrorKind::ValueValidation, message + "\n")
}

/// The value of `--where`.
#[derive(Clone)]
pub struct Expression;

impl TypedValueParser for Expression {
    type Value = Filter;

    fn parse_ref(&self, of: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<Filter, Error> {
        let text = StringValueParser::new().parse_ref(of, flag, value)?;
        Filter::parse_with(&text, &Formats::NotYetKnown)
            .map_err(|mistake| invalid(format!("--where: {mistake}")))
    }
}

/// The value of `--define`.
#[derive(Clone)]
pub struct Named;

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "_-.:".contains(it))
}

impl TypedValueParser for Named {
    type Value = Definition;

    fn parse_ref(
        &self,
        of: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Definition, Error> {
        let text = StringValueParser::new().parse_ref(of, flag, value)?;
        let parts = text.split_once('=').map(|(name, expression)| (name.trim(), expression));
        let Some((name, expression)) = parts.filter(|it| is_name(it.0) && !it.1.starts_with('='))
        else {
            return Err(invalid(format!(
                "--define takes NAME=EXPR, as in 'slow=weight > 200', and not {text:?}"
            )));
        };
        match Filter::parse_with(expression, &Formats::NotYetKnown) {
            Ok(filter) => Ok(Definition { name: name.into(), filter }),
            Err(mistake) => Err(invalid(format!("--define {name}: {mistake}"))),
        }
    }
}
