//! Gathers and scatters, AVX2's among them: an access for each lane, at an index of its own.

use iced_x86::{Instruction, Register};

use super::operands::{build, lane};
use super::{Avx512, Handler};
use crate::machine::{Machine, Outcome, sign_extend};

pub fn handler(instruction: &Instruction, op: &mut Avx512) -> Option<Handler> {
    let (data, indexes) = (op.registers[usize::from(op.is_memory(0))], instruction.memory_index());
    if data == Register::None {
        return None;
    }
    op.registers[3] = indexes;
    op.variant = if instruction.is_vsib64() { 8 } else { 4 };
    op.lane = op.op.source_size;
    op.lanes = (data.size() as u8 / op.lane).min(indexes.size() as u8 / op.variant);
    Some(if op.is_memory(0) { scatter } else { gather })
}

/// Each chosen lane, and its address. AVX2 chooses by the signs of a third operand.
fn places(machine: &Machine<'_>, op: &Avx512) -> impl Iterator<Item = (usize, u64)> + use<> {
    let mut active = machine.active(op);
    if op.mask == Register::None {
        let signs = machine.whole(op.registers[2]);
        let is_idle = |index| sign_extend(lane(&signs, op.lane, index), op.lane) >= 0;
        (0..op.lanes.into()).for_each(|index| active &= !(u64::from(is_idle(index)) << index));
    }
    let (indexes, size) = (machine.whole(op.registers[3]), op.variant);
    let (base, scale) = (machine.address(&op.op), i64::from(op.op.scale));
    crate::parts::each(active).map(move |index| {
        let offset = sign_extend(lane(&indexes, size, index), size).wrapping_mul(scale);
        (index, base.wrapping_add_signed(offset))
    })
}

fn gather(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    let old = machine.whole(op.registers[0]);
    let mut lanes: [u64; 16] = std::array::from_fn(|index| lane(&old, op.lane, index));
    for (index, address) in places(machine, op) {
        lanes[index] = machine.load(address, op.lane)?;
    }
    machine.set_whole(op.registers[0], build(op.lane, op.lanes, |index| lanes[index]));
    clear_mask(machine, op)
}

fn scatter(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    let data = machine.whole(op.registers[1]);
    for (index, address) in places(machine, op) {
        machine.store(address, op.lane, lane(&data, op.lane, index))?;
    }
    clear_mask(machine, op)
}

fn clear_mask(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    machine.set_whole(if op.mask == Register::None { op.registers[2] } else { op.mask }, [0; 8]);
    Ok(())
}
