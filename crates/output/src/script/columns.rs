//! What `-F` asks for.

use bitflags::bitflags;
use skidless_engine::{Field, Formats, UnknownField};
use skidless_perfdata::{Attr, EventType};

bitflags! {
    /// The fields that perf has a place and a spelling for, under their names in upper case.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Columns: u64 {
        const SYM = 1 << 0;
        const SYMOFF = 1 << 1;
        const DSO = 1 << 2;
        const DSOFF = 1 << 3;
        const COMM = 1 << 4;
        const PID = 1 << 5;
        const TID = 1 << 6;
        const CPU = 1 << 7;
        const MISC = 1 << 8;
        const TOD = 1 << 9;
        const TIME = 1 << 10;
        const PERIOD = 1 << 11;
        const EVENT = 1 << 12;
        const FLAGS = 1 << 13;
        const TRACE = 1 << 14;
        const ADDR = 1 << 15;
        const DATA_SRC = 1 << 16;
        const WEIGHT = 1 << 17;
        const INS_LAT = 1 << 18;
        const RETIRE_LAT = 1 << 19;
        const CGROUP = 1 << 20;
        const IP = 1 << 21;
        const IREGS = 1 << 22;
        const UREGS = 1 << 23;
        const BRSTACK = 1 << 24;
        const BRSTACKSYM = 1 << 25;
        const BRSTACKOFF = 1 << 26;
        const INSNLEN = 1 << 27;
        const INSN = 1 << 28;
        const BRSTACKINSN = 1 << 29;
        const BRSTACKINSNLEN = 1 << 30;
        const PHYS_ADDR = 1 << 31;
        const DATA_PAGE_SIZE = 1 << 32;
        const CODE_PAGE_SIZE = 1 << 33;
        const SRCLINE = 1 << 34;
    }
}

/// The union of the named columns, as a constant.
macro_rules! columns {
    ($($name:ident)|+) => { Columns::empty()$(.union(Columns::$name))+ };
}
pub(super) use columns;

impl Columns {
    fn named(name: &str) -> Option<Self> {
        Self::from_name(&name.to_uppercase()).filter(|_| name == name.to_lowercase())
    }

    pub fn name(self) -> String {
        self.iter_names().next().map(|(name, _)| name.to_lowercase()).unwrap_or_default()
    }
}

/// perf's other fields.
const UNSUPPORTED: &str = "srccode bpf-output callindent synth metric ipc machine_pid vcpu \
    disasm brstackdisasm brcntr";

/// Events that share their fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    Breakpoint,
    Other,
}

impl Family {
    pub const ALL: [Self; 7] = {
        use Family::*;
        [Hardware, Software, Tracepoint, Cache, Raw, Breakpoint, Other]
    };

    pub const NAMED: [(&str, Self); 5] = [
        ("hw", Self::Hardware),
        ("sw", Self::Software),
        ("trace", Self::Tracepoint),
        ("raw", Self::Raw),
        ("break", Self::Breakpoint),
    ];

    pub fn of(attr: &Attr) -> Self {
        let EventType(number) = attr.kind;
        Self::ALL.get(number as usize).copied().unwrap_or(Self::Other)
    }

    fn defaults(self) -> Columns {
        let usual = columns!(PERIOD | IP | SYM | SYMOFF | DSO);
        let memory = columns!(ADDR | DATA_SRC | WEIGHT | INS_LAT | RETIRE_LAT | PHYS_ADDR);
        columns!(COMM | TID | CPU | TIME | EVENT)
            | match self {
                Self::Tracepoint => Columns::TRACE,
                Self::Raw => usual | memory | columns!(DATA_PAGE_SIZE | CODE_PAGE_SIZE),
                _ => usual,
            }
    }
}

/// The fields of one family.
#[derive(Clone, Default)]
pub(super) struct Choice {
    pub columns: Columns,
    /// Fields of the engine's table that perf's `script` does not have.
    pub further: Vec<Field>,
    /// Asked for by name, so it is an error if they were not recorded.
    pub demanded: Columns,
    pub removed: Columns,
    pub is_changed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Unknown(#[from] UnknownField),
    #[error("perf's field `{0}` is not supported; leave it out of -F")]
    Unsupported(String),
    #[error("-F has no event type `{0}`; the types are hw, sw, trace, raw and break")]
    UnknownType(String),
    #[error("-F cannot mix +field or -field with a plain list; give -F once for each")]
    Mixed,
    #[error("-F names no field; give a list such as comm,tid,ip,sym")]
    Empty,
    #[error("only tracepoints have the field `trace`; ask for it with -F trace:trace")]
    NotATracepoint,
}

#[derive(Clone)]
pub struct Request {
    choices: [Choice; Family::ALL.len()],
    /// Families that were given no fields. A recording must have them, as in perf.
    pub(super) silenced: Vec<Family>,
}

impl Default for Request {
    fn default() -> Self {
        let choice = |family: Family| Choice { columns: family.defaults(), ..Choice::default() };
        Self { choices: Family::ALL.map(choice), silenced: Vec::new() }
    }
}

impl Request {
    pub(super) fn choice(&self, family: Family) -> &Choice {
        &self.choices[family as usize]
    }

    /// Applies one `-F`.
    pub fn apply(&mut self, argument: &str, formats: &Formats) -> Result<(), RequestError> {
        let (only, list) = split_family(argument)?;
        let names: Vec<&str> = list.split(',').filter(|name| !name.is_empty()).collect();
        let signed = names.iter().filter(|name| name.starts_with(['+', '-'])).count();
        if signed != 0 && signed != names.len() {
            return Err(RequestError::Mixed);
        }
        self.silenced.retain(|&family| only.is_some_and(|only| only != family));
        if names.is_empty() {
            self.silenced.push(only.ok_or(RequestError::Empty)?);
        }
        for family in Family::ALL.into_iter().filter(|&it| only.is_none_or(|only| only == it)) {
            let choice = &mut self.choices[family as usize];
            choice.is_changed = true;
            if signed == 0 {
                choice.columns = Columns::empty();
                choice.further.clear();
            }
            for name in &names {
                let (adds, name) = (!name.starts_with('-'), &name[usize::from(signed != 0)..]);
                match (name, family, only) {
                    ("trace", Family::Tracepoint, _) => {
                        choice.set(name, adds, only.is_none(), formats)?
                    }
                    ("trace", _, Some(_)) => return Err(RequestError::NotATracepoint),
                    ("trace", _, None) => {}
                    _ => choice.set(name, adds, only.is_none(), formats)?,
                }
            }
        }
        Ok(())
    }
}

fn split_family(argument: &str) -> Result<(Option<Family>, &str), RequestError> {
    let Some((name, list)) = argument.split_once(':') else { return Ok((None, argument)) };
    match Family::NAMED.iter().find(|(known, _)| *known == name) {
        Some(&(_, family)) => Ok((Some(family), list)),
        None => Err(RequestError::UnknownType(name.into())),
    }
}

impl Choice {
    /// As in perf, a field that is asked of one type only is dropped where it was not recorded.
    fn set(
        &mut self,
        name: &str,
        adds: bool,
        of_all_types: bool,
        formats: &Formats,
    ) -> Result<(), RequestError> {
        if let Some(column) = Columns::named(name) {
            self.columns.set(column, adds);
            if of_all_types {
                self.demanded.set(column, adds);
                self.removed.set(column, !adds);
            }
            return Ok(());
        }
        self.further.retain(|field| field.name != name);
        let is_unsupported = UNSUPPORTED.split(' ').any(|it| it == name);
        match if is_unsupported { Field::named(name) } else { formats.field(name) } {
            Ok(field) => self.further.extend(adds.then_some(field)),
            Err(unknown) if !is_unsupported => Err(unknown)?,
            Err(_) if adds => return Err(RequestError::Unsupported(name.into())),
            Err(_) => {}
        }
        Ok(())
    }
}
