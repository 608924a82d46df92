//! The floating-point control words, which the C library reads to learn the rounding mode.

use iced_x86::Mnemonic;

use crate::End;
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::parts::{FLOAT_MODE, Flow, X87_MODE};
use crate::state::Mxcsr;

pub fn handler(name: &str, flow: &mut Flow) -> Option<Handler> {
    let (handler, reads): (Handler, _) = match name {
        "stmxcsr" => (store, FLOAT_MODE),
        "ldmxcsr" => (load, 0),
        "fldcw" => (load_x87, 0),
        "fnstcw" => {
            (|machine, op| machine.put(op, 0, 2, machine.state.x87_control.into()), X87_MODE)
        }
        _ => return None,
    };
    flow.reads |= reads;
    Some(handler)
}

fn store(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    if !machine.state.knows_float_status {
        return Err(machine.unknown_result());
    }
    machine.state.bounded.iter_mut().for_each(|it| it.note_use(Mnemonic::Stmxcsr));
    machine.put(op, 0, 4, machine.state.mxcsr.0.into())
}

fn load(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let value = machine.get(op, 0, 4)?;
    let mxcsr = Mxcsr(u16::try_from(value).map_err(|_| machine.end(End::Fault))?);
    if !mxcsr.is_modelled() {
        return Err(machine.unknown_result());
    }
    machine.state.mxcsr = mxcsr;
    machine.state.knows_float_status = true;
    Ok(())
}

fn load_x87(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let control = machine.get(op, 0, 2)? as u16;
    // Reserved bits do not read back as they were written.
    if control & 0xe0c0 != 0x40 {
        return Err(machine.unknown_result());
    }
    machine.state.x87_control = control;
    Ok(())
}
