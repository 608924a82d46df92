//! Handlers of the commonest instructions exist once for each size and kind of operands, so that
//! they run without branches of their own.

use crate::machine::{Machine, Outcome, truncate};
use crate::op::Op;
use crate::slot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A register, then a register or an immediate.
    Registers,
    /// A register, then memory.
    FromMemory,
    /// Memory, then a register or an immediate.
    ToMemory,
    Any,
}

impl Form {
    pub fn of(op: &Op) -> Self {
        match op.operands {
            [..slot::ZERO, ..=slot::ZERO, ..] => Self::Registers,
            [..slot::ZERO, slot::MEMORY, ..] => Self::FromMemory,
            [slot::MEMORY, ..=slot::ZERO, ..] => Self::ToMemory,
            _ => Self::Any,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub form: Form,
    pub size: u8,
}

impl Shape {
    #[inline(always)]
    pub fn first(self, machine: &mut Machine<'_>, op: &Op) -> Outcome<u64> {
        match self.form {
            Form::Registers | Form::FromMemory => {
                Ok(truncate(machine.slot(op.operands[0]), self.size))
            }
            Form::ToMemory => machine.load(machine.address(op), self.size),
            Form::Any => machine.get(op, 0, self.size),
        }
    }

    #[inline(always)]
    pub fn second(self, machine: &mut Machine<'_>, op: &Op) -> Outcome<u64> {
        match self.form {
            // One of the two is zero.
            Form::Registers | Form::ToMemory => Ok(truncate(
                machine.slot(op.operands[1]) | i64::from(op.immediate) as u64,
                self.size,
            )),
            Form::FromMemory => machine.load(machine.address(op), self.size),
            Form::Any => machine.get(op, 1, self.size),
        }
    }

    #[inline(always)]
    pub fn set_first(self, machine: &mut Machine<'_>, op: &Op, value: u64) -> Outcome {
        match self.form {
            Form::Registers | Form::FromMemory => {
                machine.set_register(op.operands[0], self.size, value);
                Ok(())
            }
            Form::ToMemory => machine.store(machine.address(op), self.size, value),
            Form::Any => machine.put(op, 0, self.size, value),
        }
    }
}

/// The handler that runs `$body` with the shape of `$of`, whose size is its field `$size`.
macro_rules! shaped {
    ($of:ident.$size:ident, |$machine:ident, $op:ident, $shape:ident| $body:expr) => {
        $crate::ops::shape::shaped!(
            $of.$size, |$machine, $op, $shape| $body,
            Registers 1, Registers 2, Registers 4, Registers 8,
            FromMemory 1, FromMemory 2, FromMemory 4, FromMemory 8,
            ToMemory 1, ToMemory 2, ToMemory 4, ToMemory 8
        )
    };
    ($of:ident.$size:ident, |$machine:ident, $op:ident, $shape:ident| $body:expr, $($form:ident $bytes:literal),+) => {{
        use $crate::ops::shape::{Form, Shape};
        #[inline(always)]
        fn run($machine: &mut $crate::machine::Machine<'_>, $op: &Op, $shape: Shape) -> $crate::machine::Outcome {
            $body
        }
        let handler: $crate::op::Handler = match (Form::of($of), $of.$size) {
            $((Form::$form, $bytes) => |machine, op| run(machine, op, Shape { form: Form::$form, size: $bytes }),)+
            _ => |machine, op| run(machine, op, Shape { form: Form::Any, size: op.$size }),
        };
        handler
    }};
}

pub(super) use shaped;
