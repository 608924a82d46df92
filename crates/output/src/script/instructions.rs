//! The bytes of the sampled instruction, and of all that ran between a sample's branches.

use skidless_binary::disassembly::{Flow, Instruction, Instructions};
use skidless_binary::{Position, SymbolIndex};
use skidless_engine::{BinaryId, Resolver, Sample};
use skidless_perfdata::{Branch, BranchFlags};

use super::branches::is_predicted;
use super::columns::{Columns, columns};
use super::numbers::{Append, hex_bytes};

pub(super) const COLUMNS: Columns = columns!(INSN | INSNLEN | BRSTACKINSN | BRSTACKINSNLEN);

const LONGEST_INSTRUCTION: usize = 16;
/// A longer run without a taken branch means that branches are missing.
const LONGEST_RUN: u64 = 16384 - LONGEST_INSTRUCTION as u64;
/// How far to look for the missing jump when the sample lies before the last branch's target.
const SEARCHED: u64 = 128;
/// It traps, and perf does not count that as a jump.
const UD2: [u8; 2] = [0x0f, 0x0b];

pub(super) fn append(
    sample: &Sample<'_>,
    columns: Columns,
    resolver: &mut Resolver<'_>,
    out: &mut Vec<u8>,
) {
    let with_lengths = columns.contains(Columns::BRSTACKINSNLEN);
    let mut path = Path { sample, resolver, out, with_lengths, function: None, cycles: 0 };
    let ip = sample.ip().unwrap_or(0);
    if columns.intersects(columns!(INSN | INSNLEN)) {
        let bytes = path.instruction_at(ip).map_or(&[][..], |it| it.bytes);
        if columns.contains(Columns::INSNLEN) {
            path.out.format(format_args!(" ilen: {}", bytes.len()));
        }
        if columns.contains(Columns::INSN) && !bytes.is_empty() {
            path.out.format(format_args!(" insn: {}", hex_bytes(bytes, " ")));
        }
    }
    if columns.intersects(columns!(BRSTACKINSN | BRSTACKINSNLEN)) {
        let branches: Vec<Branch> =
            sample.branches().iter().flat_map(|it| it.iter().rev()).collect();
        path.follow(&branches, ip);
    }
}

struct Path<'a, 'p> {
    sample: &'a Sample<'a>,
    resolver: &'a mut Resolver<'p>,
    out: &'a mut Vec<u8>,
    with_lengths: bool,
    /// The last one that was named.
    function: Option<(BinaryId, SymbolIndex)>,
    cycles: u64,
}

fn is_in_kernel(address: u64) -> bool {
    address >> 63 != 0
}

impl<'p> Path<'_, 'p> {
    fn place(&mut self, address: u64) -> Option<(BinaryId, Position)> {
        let mapping = self.resolver.mapping(self.sample, address)?;
        Some((mapping.binary, mapping.position_of(address)))
    }

    /// The instructions that start from `start` to `end`, both included.
    fn run(
        &mut self,
        start: u64,
        end: u64,
    ) -> Option<impl Iterator<Item = Instruction<'p>> + use<'p>> {
        let length = end.checked_sub(start).filter(|&it| it <= LONGEST_RUN && start != 0)? as usize;
        let (binary, position) = self.place(start)?;
        let binary = self.resolver.profile.binaries.load(binary)?;
        let mut sizes = (length + 1..=length + LONGEST_INSTRUCTION).rev();
        let code = sizes.find_map(|size| binary.bytes_at(position, size))?;
        let instructions = Instructions::new(binary.machine()?, code, start)?;
        Some(instructions.take_while(move |it| it.address <= end))
    }

    fn instruction_at(&mut self, address: u64) -> Option<Instruction<'p>> {
        self.run(address, address)?.next().filter(|it| it.flow != Flow::Invalid)
    }

    /// `branches` are oldest first.
    fn follow(&mut self, branches: &[Branch], ip: u64) {
        let Some((oldest, mut rest)) = branches.split_first() else { return };
        self.out.push(b'\n');
        if let Some(jump) = self.instruction_at(oldest.from) {
            self.name_function(oldest.from);
            self.jump(&jump, oldest.flags, 0);
        }
        let mut previous = oldest;
        while let Some(mut next) = rest.split_off_first() {
            // With the kernel filtered out, its return to the program is still recorded.
            if is_in_kernel(previous.to) != is_in_kernel(next.from) {
                next = rest.split_off_first().unwrap_or(next);
            }
            self.between(previous.to, next);
            previous = next;
        }
        if previous.from != ip && !previous.flags.aborted() {
            self.up_to_sample(previous.to, ip);
        }
    }

    fn between(&mut self, start: u64, branch: &Branch) {
        let Some(run) = self.run(start, branch.from) else { return };
        for (count, instruction) in (1..).zip(run) {
            self.name_function(instruction.address);
            if instruction.address == branch.from {
                return self.jump(&instruction, branch.flags, count);
            }
            if !self.plain(&instruction) {
                break;
            }
        }
        self.out.text("\tmismatch of LBR data and executable\n");
    }

    fn up_to_sample(&mut self, start: u64, ip: u64) {
        self.name_function(start);
        let Some(run) =
            self.run(start, if ip < start { start.saturating_add(SEARCHED) } else { ip })
        else {
            if let Some(sampled) = self.instruction_at(ip) {
                self.plain(&sampled);
            }
            return;
        };
        for instruction in run {
            if !self.plain(&instruction) {
                return;
            }
            let falls_through = matches!(instruction.flow, Flow::Plain | Flow::ConditionalJump)
                || instruction.bytes == UD2;
            if !falls_through && instruction.address != ip {
                return self.out.text("\t... not reaching sample ...\n");
            }
        }
    }

    fn name_function(&mut self, address: u64) {
        let binaries = &self.resolver.profile.binaries;
        let Some((binary, position)) = self.place(address) else { return };
        let Some(symbol) = binaries.symbol_at(binary, position) else { return };
        if self.function.replace((binary, symbol)) != Some((binary, symbol)) {
            self.out.push(b'\t');
            self.out.escaped(binaries.symbol_name(binary, symbol).as_bytes());
            match position.0.wrapping_sub(binaries.symbol_start(binary, symbol).0) {
                0 => self.out.text(":\n"),
                offset => self.out.format(format_args!("+{offset}:\n")),
            }
        }
    }

    /// Gives the instruction's length, which is 0 if it is not one.
    fn bytes(&mut self, instruction: &Instruction<'_>, width: usize) -> usize {
        let (text, length) = match instruction.flow {
            Flow::Invalid => ("<bad>".into(), 0),
            _ => (format!("insn: {} ", hex_bytes(instruction.bytes, " ")), instruction.bytes.len()),
        };
        self.out.format(format_args!("\t{:016x}\t{text:width$}", instruction.address));
        length
    }

    /// `false` if nothing after it can be decoded.
    fn plain(&mut self, instruction: &Instruction<'_>) -> bool {
        let length = self.bytes(instruction, 0);
        if self.with_lengths {
            self.out.format(format_args!("\tilen: {length}"));
        }
        self.out.push(b'\n');
        length != 0
    }

    /// `count` instructions ran since the branch before; 0 if that is not known.
    fn jump(&mut self, instruction: &Instruction<'_>, flags: BranchFlags, count: u16) {
        let length = self.bytes(instruction, 30);
        if self.with_lengths {
            self.out.format(format_args!("\tilen: {length}"));
        }
        self.out.text("\t#");
        let marks = [
            (is_predicted(flags), " PRED"),
            (flags.mispredicted() == Some(true), " MISPRED"),
            (flags.in_transaction(), " INTX"),
            (flags.aborted(), " ABORT"),
        ];
        marks.iter().filter(|mark| mark.0).for_each(|mark| self.out.text(mark.1));
        if let Some(cycles) = flags.cycles() {
            self.cycles += u64::from(cycles);
            self.out.format(format_args!(" {cycles} cycles [{}]", self.cycles));
            if count != 0 {
                self.out.format(format_args!(" {:.2} IPC", f32::from(count) / f32::from(cycles)));
            }
        }
        self.out.push(b'\n');
    }
}
