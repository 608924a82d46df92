//! What is kept of a burst: all its taken branches, and some of its accesses, calls and operands.

use std::ops::Range;

use crate::bounds::Bound;
use crate::subset::Subset;
use crate::{Access, Branch, BranchKind, Culprit, Emulator, End, Limits, Observer};
use crate::{Registers, Source, State, slot};

/// The bytes of code before a burst's start in which the instruction that delayed the tick lies.
const BEFORE_START: u64 = 16;
const CACHE_LINE: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub limits: Limits,
    /// The most to read. The emulator has a limit of its own too.
    pub pages: usize,
    /// The most to keep of each.
    pub accesses: usize,
    pub calls: usize,
    /// They are those of the instructions at the burst's start and just before it.
    pub operands: usize,
    /// Whether loads count among the accesses, and whether stores do.
    pub kinds_of_access: [bool; 2],
    /// The address of a function of which every entry is kept, even by a jump or at the burst's start.
    pub function: Option<u64>,
    /// The time-stamp counter now. It also seeds the choice of events.
    pub clock: u64,
}

/// A taken branch, and the straight run of instructions that it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taken {
    pub from: u64,
    pub to: u64,
    /// At the target. Zero if it is unknown.
    pub stack_pointer: u64,
    pub kind: BranchKind,
    /// Of the branch instruction.
    pub length: u8,
    /// Those of the run, and the cache lines that its string instructions wrote.
    pub instructions: u16,
    pub lines_written: u16,
    /// The pages that the burst had read by then.
    pub pages: u16,
}

impl Taken {
    pub fn is_call(&self) -> bool {
        matches!(self.kind, BranchKind::Call | BranchKind::IndirectCall)
    }

    /// A call's return address.
    pub fn next(&self) -> u64 {
        self.from.wrapping_add(self.length.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<T> {
    /// Its place among all events of its kind.
    pub number: u32,
    /// The taken branches before it. A call comes just after its own.
    pub branches: usize,
    pub value: T,
}

/// The registers at a function's first instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// As in [`Registers::general`].
    pub general: [Option<u64>; 16],
    /// `xmm0` to `xmm7`.
    pub vectors: [Option<u128>; 8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub instruction: u64,
    pub value: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub end: End,
    pub branches: Vec<Taken>,
    pub accesses: Vec<Event<Access>>,
    pub calls: Vec<Event<Call>>,
    pub operands: Vec<Event<Operand>>,
    /// The first three arguments at each entry of [`Wanted::function`].
    pub entries: Vec<Event<[Option<u64>; 3]>>,
    /// All that the burst has read.
    pages: u16,
}

struct Tracer<const ACCESSES: bool> {
    branches: Vec<Taken>,
    accesses: Subset<Access>,
    calls: Subset<Call>,
    operands: Subset<Operand>,
    entries: Vec<Event<[Option<u64>; 3]>>,
    function: Option<u64>,
    kinds_of_access: [bool; 2],
    watched: Range<u64>,
    /// The burst's instructions and bytes at the last branch.
    done: [u32; 2],
}

impl<const ACCESSES: bool> Tracer<ACCESSES> {
    #[inline]
    fn arrive(&mut self, address: u64, state: &State) {
        if self.function == Some(address) {
            let [first, second, third, ..] = state.arguments();
            let (number, branches) = (self.entries.len() as u32, self.branches.len());
            self.entries.push(Event { number, branches, value: [first, second, third] });
        }
    }
}

impl<const ACCESSES: bool> Observer for Tracer<ACCESSES> {
    const ACCESSES: bool = ACCESSES;

    #[inline]
    fn branch(&mut self, Branch { from, to, next, kind }: Branch, state: &State) {
        let work = state.work;
        let [instructions, bytes] =
            std::mem::replace(&mut self.done, [work.instructions, work.bytes]);
        let taken = Taken {
            from,
            to,
            stack_pointer: state.general(slot::RSP.into()).unwrap_or(0),
            kind,
            length: next.wrapping_sub(from) as u8,
            instructions: (work.instructions - instructions).try_into().unwrap_or(u16::MAX),
            lines_written: ((work.bytes - bytes) / CACHE_LINE).try_into().unwrap_or(u16::MAX),
            pages: work.pages,
        };
        self.branches.push(taken);
        self.arrive(to, state);
        if taken.is_call() {
            self.calls.offer(self.branches.len(), || Call {
                general: std::array::from_fn(|number| state.general(number)),
                vectors: std::array::from_fn(|number| state.vector(number)[0]),
            });
        }
    }

    #[inline]
    fn access(&mut self, access: Access) {
        if self.kinds_of_access[usize::from(access.store)] {
            self.accesses.offer(self.branches.len(), || access);
        }
    }

    fn watched(&self) -> Range<u64> {
        self.watched.clone()
    }

    fn operand(&mut self, instruction: u64, value: u64) {
        self.operands.offer(self.branches.len(), || Operand { instruction, value });
    }
}

impl Emulator {
    /// Runs a burst. One that reads the clock runs twice, and keeps what holds at either time.
    pub fn trace(&mut self, start: &Registers, source: &mut dyn Source, wanted: &Wanted) -> Trace {
        let mut run = |emulator: &mut Self, bound: Bound, wanted: &Wanted| {
            let state = bound.start(start, wanted.clock);
            match wanted.accesses {
                0 => emulator.trace_once::<false>(state, source, wanted),
                _ => emulator.trace_once::<true>(state, source, wanted),
            }
        };
        self.memory.start_burst(wanted.pages);
        let (mut trace, reader) = run(self, Bound::Low, wanted);
        if let Some(reader) = reader {
            self.memory.rewind();
            trace.keep_common(&run(self, Bound::High, wanted).0, reader);
        }
        trace
    }

    fn trace_once<const ACCESSES: bool>(
        &mut self,
        state: State,
        source: &mut dyn Source,
        wanted: &Wanted,
    ) -> (Trace, Option<Culprit>) {
        let watched = state.rip.saturating_sub(BEFORE_START)..state.rip.saturating_add(1);
        let mut tracer = Tracer::<ACCESSES> {
            branches: Vec::with_capacity(wanted.limits.branches as usize),
            accesses: Subset::new(wanted.accesses, wanted.clock),
            calls: Subset::new(wanted.calls, wanted.clock),
            operands: Subset::new(wanted.operands, wanted.clock),
            entries: Vec::new(),
            function: wanted.function,
            kinds_of_access: wanted.kinds_of_access,
            watched: if wanted.operands > 0 { watched } else { 0..0 },
            done: [0; 2],
        };
        tracer.arrive(state.rip, &state);
        let (burst, reader) = self.run_on_pages(state, source, wanted.limits, &mut tracer);
        let trace = Trace {
            end: burst.end,
            branches: tracer.branches,
            accesses: tracer.accesses.kept,
            calls: tracer.calls.kept,
            operands: tracer.operands.kept,
            entries: tracer.entries,
            pages: self.memory.pages_read(),
        };
        (trace, reader.map(Culprit))
    }
}

fn counterpart<'a, T>(event: &Event<T>, others: &'a [Event<T>]) -> Option<&'a Event<T>> {
    others.get(others.binary_search_by_key(&event.number, |other| other.number).ok()?)
}

fn keep_equal<T: PartialEq>(own: &mut [Option<T>], others: &[Option<T>]) {
    own.iter_mut().zip(others).filter(|(own, other)| *own != *other).for_each(|it| *it.0 = None);
}

impl Trace {
    /// Drops all that depends on a later page than the first `pages`.
    pub fn keep_pages(&mut self, pages: usize) {
        if pages < self.pages.into() {
            let valid = self.branches.partition_point(|it| usize::from(it.pages) <= pages);
            self.cut(valid, End::Released);
        }
    }

    /// Keeps this many branches, and what happened before the last of them.
    fn cut(&mut self, branches: usize, end: End) {
        self.end = end;
        self.branches.truncate(branches);
        self.accesses.retain(|event| event.branches < branches);
        self.operands.retain(|event| event.branches < branches);
        self.calls.retain(|event| event.branches <= branches);
        self.entries.retain(|event| event.branches <= branches);
    }

    fn keep_common(&mut self, other: &Self, culprit: Culprit) {
        let path = |it: &Taken| (it.from, it.to, it.stack_pointer);
        let pairs = self.branches.iter().zip(&other.branches);
        let common = pairs.take_while(|(own, other)| path(own) == path(other)).count();
        if common < self.branches.len().max(other.branches.len()) {
            self.cut(common, End::UnknownCondition(culprit));
        }
        self.accesses.retain(|event| counterpart(event, &other.accesses) == Some(event));
        self.operands.retain(|event| counterpart(event, &other.operands) == Some(event));
        for (own, other) in self.entries.iter_mut().zip(&other.entries) {
            keep_equal(&mut own.value, &other.value);
        }
        self.calls.retain_mut(|event| {
            let Some(other) = counterpart(event, &other.calls) else { return false };
            keep_equal(&mut event.value.general, &other.value.general);
            keep_equal(&mut event.value.vectors, &other.value.vectors);
            true
        });
    }
}
