//! Carrying out a whole row of call frame information, expressions included.

use gimli::{
    CfaRule, Evaluation, EvaluationResult, EvaluationStorage, Piece, RegisterRule,
    UnwindExpression, Value,
};

use super::Cut;
use super::abi::tracked;
use super::state::State;
use crate::elf::unwind_tables::{Reader, Row};

/// An expression can loop.
const MOST_OPERATIONS: u32 = 1000;

struct WithoutAllocating;

impl<'a> EvaluationStorage<Reader<'a>> for WithoutAllocating {
    type Stack = [Value; 32];
    type ExpressionStack = [(Reader<'a>, Reader<'a>); 0];
    type Result = [Piece<Reader<'a>>; 1];
}

impl From<gimli::Error> for Cut {
    fn from(_: gimli::Error) -> Self {
        Self::BadRule
    }
}

/// Turns `state` into the caller's and gives the address to go on at.
pub(super) fn leave_by_row(state: &mut State, row: &Row, is_exact: bool) -> Result<u64, Cut> {
    let callee = Callee { state: state.clone(), row };
    let frame_address = match callee.row.rules.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            callee.register(*register)?.wrapping_add_signed(*offset)
        }
        CfaRule::Expression(expression) => callee.evaluate(expression, None)?,
    };
    let return_address = match row.rules.register(row.return_column) {
        Some(rule) => callee.callers_value(row.return_column, &rule, frame_address)?,
        None if tracked(row.return_column) == state.abi.link_register => {
            callee.register(row.return_column)?
        }
        None => return Err(Cut::BadRule),
    };

    state.forget_scratch_registers();
    state.set(state.abi.stack_pointer, Ok(frame_address));
    for (column, rule) in row.rules.registers() {
        if let Some(register) = tracked(*column) {
            state.set(register, callee.callers_value(*column, rule, frame_address));
        }
    }
    let stack_pointer = state.get(state.abi.stack_pointer)?;
    if row.is_signal {
        state.jump_to(stack_pointer);
    } else {
        state.rise_to(stack_pointer, is_exact)?;
    }
    Ok(return_address)
}

/// Every rule reads the registers as they were before any of the row was applied.
struct Callee<'a> {
    state: State<'a>,
    row: &'a Row<'a>,
}

impl Callee<'_> {
    fn register(&self, register: gimli::Register) -> Result<u64, Cut> {
        self.state.get(tracked(register).ok_or(Cut::MissingRegister)?)
    }

    fn callers_value(
        &self,
        column: gimli::Register,
        rule: &RegisterRule<usize>,
        frame_address: u64,
    ) -> Result<u64, Cut> {
        let saved = |address| match tracked(column) {
            Some(register) if register != self.state.abi.instruction_pointer => {
                self.state.saved(register, address)
            }
            _ => self.state.read(address),
        };
        match rule {
            RegisterRule::SameValue => self.register(column),
            RegisterRule::Register(other) => self.register(*other),
            RegisterRule::Offset(offset) => saved(frame_address.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Ok(frame_address.wrapping_add_signed(*offset)),
            RegisterRule::Expression(address) => {
                let address = self.evaluate(address, Some(frame_address))?;
                // GCC finds the saved frame pointer of a realigned frame through the frame pointer
                // itself, and keeps that rule once it is restored and points outside the frame.
                let is_stale = tracked(column) == Some(self.state.abi.frame_pointer)
                    && !self.row.is_signal
                    && address >= frame_address;
                if is_stale { self.register(column) } else { saved(address) }
            }
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(frame_address)),
            RegisterRule::Constant(value) => Ok(*value),
            RegisterRule::Undefined | RegisterRule::Architectural => Err(Cut::BadRule),
        }
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        frame_address: Option<u64>,
    ) -> Result<u64, Cut> {
        let bytecode = self.row.bytecode(expression).ok_or(Cut::BadRule)?;
        let mut machine = Evaluation::<_, WithoutAllocating>::new_in(bytecode, self.row.encoding);
        machine.set_max_iterations(MOST_OPERATIONS);
        if let Some(address) = frame_address {
            machine.set_initial_value(address);
        }
        let mut step = machine.evaluate()?;
        loop {
            step = match step {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    machine.resume_with_register(Value::Generic(self.register(register)?))?
                }
                EvaluationResult::RequiresMemory { address, size: size @ ..=8, .. } => {
                    let value = self.state.read_sized(address, size.into())?;
                    machine.resume_with_memory(Value::Generic(value))?
                }
                _ => return Err(Cut::BadRule),
            };
        }
        Ok(machine.value_result().ok_or(Cut::BadRule)?.to_u64(u64::MAX)?)
    }
}
