//! What the engine makes of each sample. The checks look at nothing else of it, so they judge the
//! same readings that reports show.

use skidless_engine::branches::{Cleaning, Hop};
use skidless_engine::memory::Access;
use skidless_engine::{Error, EventId, Field, Fold, Key, Precision, Profile, Resolver, Sample};
use skidless_engine::{Selection, Tally};
use skidless_perfdata::Misc;
use skidless_pmu::software::Product;

pub(crate) struct Observed {
    pub event: EventId,
    pub ip: u64,
    /// Whether `ip` is that of the instruction that caused the event.
    pub is_exact: bool,
    pub period: u64,
    pub burst: Option<u64>,
    /// The address of the call, or the one that it returns to.
    pub caller: Option<u64>,
    pub arguments: [Option<u64>; 3],
    /// Whether it is the software PMU's sample of an instruction's input, and so of no call.
    pub is_operand: bool,
    pub ax: Option<u64>,
    pub access: Access,
    /// Newest first.
    pub branches: Vec<Hop>,
    /// Where IBS sampled a branch: whether it was taken.
    pub is_taken: Option<bool>,
    pub is_in_nanosleep: bool,
}

struct Observer {
    arguments: [Field; 3],
    ax: Field,
    all: Vec<Observed>,
}

impl Fold for Observer {
    type Part = Vec<Observed>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let mut number = |field: &Field| match field.read(sample, resolver) {
            Key::Address(number) | Key::Unsigned(number) => Some(number),
            _ => None,
        };
        let (arguments, ax) = (self.arguments.each_ref().map(&mut number), number(&self.ax));
        let mut branches = Vec::new();
        resolver.branches(sample, &mut Cleaning::default(), &mut branches);
        self.all.push(Observed {
            event: sample.event,
            ip: sample.ip().unwrap_or(0),
            is_exact: sample.misc().has(Misc::EXACT_IP)
                || sample.capabilities().precision == Precision::Exact,
            period: sample.period.unwrap_or(0),
            burst: sample.burst(),
            caller: resolver.caller(sample).map(|frame| frame.address),
            arguments,
            is_operand: sample.capabilities().emulated == Some(Product::Operands),
            ax,
            access: sample.memory(),
            branches,
            is_taken: sample.ibs().and_then(|op| op.brn_taken()),
            is_in_nanosleep: sample.recorded_wait().is_some_and(|it| it.call.name == b"nanosleep"),
        });
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.all
    }
}

/// The samples of `events`, in no order.
pub(crate) fn observe(
    profile: &Profile,
    events: Vec<EventId>,
) -> Result<(Vec<Observed>, Tally), Error> {
    let selection = Selection { events: Some(events), ..Selection::default() };
    let (parts, tally) = profile.scan(&selection, || Observer {
        arguments: ["arg1", "arg2", "arg3"].map(Field::known),
        ax: Field::known("reg.ax"),
        all: Vec::new(),
    })?;
    Ok((parts.into_iter().flatten().collect(), tally))
}
