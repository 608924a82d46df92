//! The walk up a stack, and the rules that it remembers.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::abi::{Abi, RESULT};
use super::evaluate::leave_by_row;
use super::frame_search::Shape;
use super::frameless::{Pushes, below_root, generated_leaf, system_call_entry};
use super::known_code::Spot;
use super::rule::{Offsets, Rule};
use super::state::State;
use super::{Code, Cut, Frame, FrameKind, Outcome, Place, ReturnAddress};
use crate::elf::unwind_tables::{Context, Function};
use crate::{ElfAddress, Machine, Position, SymbolIndex};

/// More than the largest dump can hold, at 8 bytes a frame.
const MOST_FRAMES: usize = 8200;
/// Bounds the cache at about 7 MB.
const MOST_RULES: usize = 100_000;

/// The scratch space of one thread.
#[derive(Default)]
pub struct Unwinder {
    /// The next dumps are only the tops of their stacks.
    pub has_only_top: bool,
    rules: HashMap<(u32, bool, Position), Rule>,
    /// The rows that rules came from, by binary and first address, each with its end. Most new
    /// places lie in a row that is known, and finding a row takes running its function's program.
    rows: BTreeMap<(u32, u64), (u64, Rule)>,
    shapes: HashMap<(u32, Position), Option<Shape>>,
    pushes: HashMap<(u32, bool, Position), Option<Pushes>>,
    context: Box<Context>,
}

impl Unwinder {
    /// Replaces the contents of `frames` with the stack, innermost first.
    ///
    /// `registers` are pairs of a bit of perf's register mask and a value, and `dump` is the valid
    /// part of the stack from their stack pointer up. Both must be from the same moment, which
    /// precise registers are not. `locate` is given each frame's [`Frame::instruction`].
    pub fn unwind<'a>(
        &mut self,
        machine: Machine,
        registers: impl IntoIterator<Item = (u8, u64)>,
        dump: &[u8],
        mut locate: impl FnMut(u64) -> Place<'a>,
        frames: &mut Vec<Frame>,
    ) -> Outcome {
        frames.clear();
        let mut outcome = Outcome { cut: None, guessed: 0, callers_by_frame_pointers: None };
        let end = Abi::of(machine).ok_or(Cut::UnsupportedMachine).and_then(|abi| {
            self.walk(&mut State::new(abi, registers, dump), &mut locate, frames, &mut outcome)
        });
        Outcome { cut: end.err(), ..outcome }
    }

    fn walk<'a>(
        &mut self,
        state: &mut State<'_>,
        locate: &mut impl FnMut(u64) -> Place<'a>,
        frames: &mut Vec<Frame>,
        Outcome { guessed, callers_by_frame_pointers, .. }: &mut Outcome,
    ) -> Result<(), Cut> {
        let abi = state.abi;
        let mut frame = Frame { address: state.get(abi.instruction_pointer)?, is_return: false };
        let mut place = locate(frame.address);
        let first_record = state.get(abi.frame_pointer).ok();
        let mut was_in_vdso = false;
        while frames.len() < MOST_FRAMES {
            let rule = match (self.rule_for(abi, place, frame.is_return), place) {
                // The vDSO calls only its own code, so other code that returns to it is a handler.
                (_, Place::Vdso32) if frame.is_return && !was_in_vdso => Rule::SignalTrampoline,
                (Rule::NoInformation, _) => {
                    self.rule_from_stack(state, place, frame.is_return, locate)
                }
                (rule, _) => rule,
            };
            was_in_vdso = matches!(place, Place::Vdso32) && !rule.is_signal();
            frames.push(Frame { is_return: frame.is_return && !rule.is_signal(), ..frame });
            if frames.len() == 1 {
                state.get(abi.stack_pointer)?;
            }
            if state.get(abi.frame_pointer) == Err(Cut::MissingRegister) {
                self.find_frame_pointer(state, &rule, place, locate);
            }
            let is_guess = matches!(rule, Rule::NoInformation);
            let record = state.get(abi.frame_pointer).ok();
            let left = self.leave(state, &rule, place, !frame.is_return).inspect_err(|cut| {
                let is_out_of_reach = matches!(cut, Cut::DumpTooShort | Cut::OtherStack);
                if is_out_of_reach && (is_guess || rule.frame_kind() == FrameKind::FramePointer) {
                    *callers_by_frame_pointers =
                        first_record.zip(record).and_then(|it| state.records_before(it.0, it.1));
                }
            });
            let Some(address) = left? else { return Ok(()) };
            // Coroutines and some thread libraries mark their root by a return address of zero.
            // It is also the commonest word on a stack, so believe only a sound walk.
            if address == 0 && frame.is_return && *guessed == 0 && !is_guess && !rule.is_signal() {
                return Ok(());
            }
            let caller = find_caller(abi, Frame { address, is_return: !rule.is_signal() }, locate);
            (frame, place) =
                caller.ok_or(if is_guess { Cut::NoUnwindInfo } else { Cut::NotMapped })?;
            *guessed += u32::from(is_guess);
            state.set(abi.instruction_pointer, Ok(frame.address));
        }
        Err(Cut::TooDeep)
    }

    /// For code without tables, if the stack shows that it keeps no frame record.
    fn rule_from_stack<'a>(
        &mut self,
        state: &State<'_>,
        place: Place<'_>,
        is_return: bool,
        locate: &mut impl FnMut(u64) -> Place<'a>,
    ) -> Rule {
        let offsets = match place {
            Place::Code(code) => {
                let by_code = self.pushes(code, is_return).and_then(|it| it.rule(state, locate));
                let is_root =
                    |it| matches!(self.rule_for(state.abi, Place::Code(it), true), Rule::Root);
                by_code.or_else(|| below_root(state, locate, is_root))
            }
            Place::Vdso32 if is_return => None,
            Place::Vdso32 => system_call_entry(state, locate),
            _ if is_return => python_trampoline(state, locate),
            _ => python_trampoline(state, locate).or_else(|| generated_leaf(state, locate)),
        };
        offsets.map_or(Rule::NoInformation, Rule::Offsets)
    }

    fn pushes(&mut self, code: Code<'_>, is_return: bool) -> Option<Pushes> {
        let key = (code.id, is_return, code.position);
        *self.pushes.entry(key).or_insert_with(|| Pushes::of(code, is_return))
    }

    #[cold]
    fn find_frame_pointer<'a>(
        &mut self,
        state: &mut State<'_>,
        rule: &Rule,
        place: Place<'_>,
        locate: &mut impl FnMut(u64) -> Place<'a>,
    ) {
        let register = state.abi.frame_pointer;
        let is_needed = match rule {
            Rule::Offsets(offsets) => offsets.base == register,
            rule => rule.frame_kind() == FrameKind::FramePointer,
        };
        if is_needed
            && let Place::Code(code) = place
            && let Some(shape) =
                *self.shapes.entry((code.id, code.position)).or_insert_with(|| Shape::of(code))
        {
            // The true record of a frame of any size may lie in the part that was not read.
            let record = match self.has_only_top && !shape.is_fixed {
                true => Err(Cut::DumpTooShort),
                false => shape.find_record(code, state, locate).ok_or(Cut::MissingRegister),
            };
            state.set(register, record);
        }
    }

    /// The address at which the caller goes on, or `None` at the root.
    fn leave(
        &mut self,
        state: &mut State<'_>,
        rule: &Rule,
        place: Place<'_>,
        is_exact: bool,
    ) -> Result<Option<u64>, Cut> {
        Ok(Some(match rule {
            Rule::Offsets(offsets) => state.leave_by_offsets(offsets, is_exact)?,
            Rule::Evaluate { .. } => {
                let Place::Code(code) = place else { return Err(Cut::BadRule) };
                let address = code.binary.address_of(code.position).ok_or(Cut::BadRule)?;
                let function = code.binary.unwind_entry(address).ok_or(Cut::BadRule)?;
                leave_by_row(state, &function.row(address, &mut self.context)?, is_exact)?
            }
            Rule::SignalTrampoline => state.leave_signal_trampoline()?,
            Rule::AfterClone if state.get(RESULT)? == 0 => return Ok(None),
            Rule::AfterClone => state.leave_by_offsets(&Offsets::leaf(state.abi, 0), is_exact)?,
            Rule::OtherStack { .. } => return Err(Cut::OtherStack),
            Rule::Root => return Ok(None),
            Rule::NoInformation => state.leave_by_frame_pointer()?,
            Rule::Cut(cut) => return Err(*cut),
        }))
    }

    fn rule_for(&mut self, abi: &'static Abi, place: Place<'_>, is_return: bool) -> Rule {
        match place {
            Place::Code(code) if code.binary.machine().is_some_and(|it| it != abi.machine) => {
                Rule::Cut(Cut::UnsupportedMachine)
            }
            Place::Described(code, function) => self.described_rule(abi, code, function),
            Place::Code(code) => self.rule_at(abi, code, is_return),
            Place::Generated => Rule::NoInformation,
            Place::Vdso32 if abi.machine == Machine::X86 => Rule::NoInformation,
            Place::Vdso32 => Rule::Cut(Cut::UnsupportedMachine),
            Place::MissingBinary => Rule::Cut(Cut::MissingBinary),
            Place::NotMapped => Rule::Cut(Cut::NotMapped),
        }
    }

    /// An address may have held several functions, so the rule is kept by the function.
    fn described_rule(&mut self, abi: &'static Abi, code: Code<'_>, index: SymbolIndex) -> Rule {
        let Some(tables) = code.binary.jit_code().and_then(|it| it.unwind_tables(index)) else {
            return Rule::NoInformation;
        };
        let offset = code.position.0.wrapping_sub(code.binary.symbol(index).start.0);
        let key = (code.id, false, Position(u64::from(index.0) << 32 | offset));
        *self.rules.entry(key).or_insert_with(|| {
            let rule = Function::generated(tables).and_then(|function| {
                let address = ElfAddress(function.addresses().start.wrapping_add(offset));
                Some(Rule::of(abi, &function.row(address, &mut self.context).ok()?))
            });
            rule.filter(|it| !matches!(it, Rule::Evaluate { .. })).unwrap_or(Rule::NoInformation)
        })
    }

    fn rule_at(&mut self, abi: &'static Abi, code: Code<'_>, is_return: bool) -> Rule {
        let key = (code.id, is_return, code.position);
        if let Some(rule) = self.rules.get(&key) {
            return *rule;
        }
        if self.rules.len() >= MOST_RULES {
            self.rules.clear();
            self.rows.clear();
            self.shapes.clear();
            self.pushes.clear();
        }
        let rule = self.work_out(abi, code, is_return).unwrap_or(Rule::NoInformation);
        self.rules.insert(key, rule);
        rule
    }

    #[cold]
    fn work_out(&mut self, abi: &'static Abi, code: Code<'_>, is_return: bool) -> Option<Rule> {
        let Code { binary, position, .. } = code;
        let spot = Spot { abi, binary, position, address: binary.address_of(position)?, is_return };
        if let Some(rule) = spot.overriding_rule() {
            return Some(rule);
        }
        let address = spot.address.0;
        let known = self.rows.range((code.id, 0)..=(code.id, address)).next_back();
        if let Some((_, &(_, rule))) = known.filter(|(_, (end, _))| address < *end) {
            return Some(rule);
        }
        match binary.unwind_entry(spot.address).map(|it| it.row(spot.address, &mut self.context)) {
            Some(Ok(row)) => {
                let (start, rule) = (row.rules.start_address(), Rule::of(abi, &row));
                self.rows.insert((code.id, start), (row.rules.end_address(), rule));
                Some(rule)
            }
            Some(Err(error)) => Some(Rule::Cut(error.into())),
            None => spot.fallback_rule(|at| binary.unwind_entry(at).is_some()),
        }
    }

    /// Where the return address is when `code` is about to run, if that is simple to say.
    pub fn return_address(&mut self, code: Code<'_>) -> Option<ReturnAddress> {
        let abi = Abi::of(code.binary.machine()?)?;
        let Rule::Offsets(rule) = self.rule_at(abi, code, false) else { return None };
        let Some(slot) = rule.return_address else { return Some(ReturnAddress::LinkRegister) };
        let offset = i64::from(rule.size) + i64::from(slot.get());
        if rule.base == abi.stack_pointer {
            Some(ReturnAddress::FromStackPointer(offset))
        } else {
            (rule.base == abi.frame_pointer).then_some(ReturnAddress::FromFramePointer(offset))
        }
    }

    /// For judging a stack that the kernel took from frame pointers. If the frame's address
    /// `is_return`, `place` is the byte before it.
    pub fn frame_kind(&mut self, place: Place<'_>, is_return: bool) -> FrameKind {
        let (Place::Code(code) | Place::Described(code, _)) = place else {
            return FrameKind::Unknown;
        };
        let Some(abi) = code.binary.machine().and_then(Abi::of) else { return FrameKind::Unknown };
        match self.rule_for(abi, place, is_return) {
            Rule::NoInformation if !is_return && self.pushes(code, false).is_some() => {
                FrameKind::SkipsCaller
            }
            rule => rule.frame_kind(),
        }
    }
}

/// CPython calls each Python function through a few generated instructions, which on x86-64 keep no
/// frame pointer before version 3.14. Their only word on the stack aligns it. A perf map has no
/// tables for them, and Python writes a jitdump file out only as it exits.
fn python_trampoline<'a>(
    state: &State<'_>,
    locate: &mut impl FnMut(u64) -> Place<'a>,
) -> Option<Offsets> {
    let top =
        state.get(state.abi.stack_pointer).ok().filter(|_| state.abi.machine == Machine::X86_64)?;
    let Place::Code(caller) = locate(state.read(top | 8).ok()?.checked_sub(1)?) else {
        return None;
    };
    let is_python = caller.binary.image()?.file.has(".PyRuntime");
    let has_record = state.get(state.abi.frame_pointer) == Ok(top);
    (is_python && !has_record).then(|| Offsets::leaf(state.abi, 8 - (top & 8) as i32))
}

/// A recording does not say how many bits of an arm64 return address are its authentication
/// code, so take the first width that leads to a mapping.
fn find_caller<'a>(
    abi: &Abi,
    signed: Frame,
    locate: &mut impl FnMut(u64) -> Place<'a>,
) -> Option<(Frame, Place<'a>)> {
    abi.address_bits.iter().find_map(|bits| {
        let frame = Frame { address: signed.address & (u64::MAX >> (64 - bits)), ..signed };
        let place = locate(frame.instruction());
        (!matches!(place, Place::NotMapped)).then_some((frame, place))
    })
}
