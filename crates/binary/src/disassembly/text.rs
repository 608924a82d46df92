//! Instructions as text, laid out as objdump does.

use std::fmt::{self, Display, Write};

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64::ArchMode};
use iced_x86::{Formatter, GasFormatter, IntelFormatter, MemorySizeOptions};

use super::{Decoded, Instruction};

/// Where the operands start, unless the mnemonic is longer.
const OPERAND_COLUMN: usize = 7;

/// Of x86. arm64 has only one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Make one on each thread that needs it.
pub struct Printer {
    x86: Box<dyn Formatter>,
    /// Capstone also spells SVE and the aliases that compilers write, such as `mov` and `cmp`.
    arm64: Option<Capstone>,
}

impl Printer {
    pub fn new(syntax: Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        let options = formatter.options_mut();
        options.set_first_operand_char_index(OPERAND_COLUMN as u32);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        if syntax == Syntax::Intel {
            options.set_memory_size_options(MemorySizeOptions::Always);
        }
        Self { x86: formatter, arm64: Capstone::new().arm64().mode(ArchMode::Arm).build().ok() }
    }

    /// Appends the instruction to `out`. `name` is asked about the target of a direct jump or
    /// call, which its answer replaces, and about an operand relative to the instruction's address,
    /// which it explains in a comment. Where it has no answer, the address stands.
    pub fn write<Name: Display>(
        &mut self,
        instruction: &Instruction<'_>,
        out: &mut String,
        mut name: impl FnMut(u64) -> Option<Name>,
    ) {
        let target = instruction.target.and_then(&mut name);
        let data = instruction.data_address().map(|address| (address, name(address)));
        // Writing to a `String` cannot fail.
        let _ = match &instruction.decoded {
            Decoded::Invalid => out.write_str("(bad)"),
            Decoded::X86(decoded) => self.write_x86(decoded, out, target, data),
            Decoded::Arm64(word) => match self.arm64_text(instruction) {
                Some((mnemonic, operands)) => {
                    write_arm64(instruction, (&mnemonic, &operands), out, target, data)
                }
                None => write!(out, "{:OPERAND_COLUMN$}{:#010x}", ".inst", word.0),
            },
        };
    }

    fn write_x86(
        &mut self,
        decoded: &iced_x86::Instruction,
        out: &mut String,
        target: Option<impl Display>,
        data: Option<(u64, Option<impl Display>)>,
    ) -> fmt::Result {
        if let Some(target) = target {
            let start = out.len();
            self.x86.format_mnemonic(decoded, out);
            let padding = OPERAND_COLUMN.saturating_sub(out.len() - start).max(1);
            return write!(out, "{:padding$}{target}", "");
        }
        self.x86.format(decoded, out);
        match data {
            Some((_, Some(name))) => write!(out, "  # {name}"),
            Some((address, None)) => write!(out, "  # {address:#x}"),
            None => Ok(()),
        }
    }

    /// The mnemonic and the operands, unless the instruction is unknown.
    fn arm64_text(&self, instruction: &Instruction<'_>) -> Option<(String, String)> {
        let all =
            self.arm64.as_ref()?.disasm_count(instruction.bytes, instruction.address, 1).ok()?;
        let it = all.first()?;
        Some((it.mnemonic()?.into(), it.op_str()?.into()))
    }
}

fn write_arm64(
    instruction: &Instruction<'_>,
    (mnemonic, operands): (&str, &str),
    out: &mut String,
    target: Option<impl Display>,
    data: Option<(u64, Option<impl Display>)>,
) -> fmt::Result {
    if operands.is_empty() {
        return out.write_str(mnemonic);
    }
    write!(out, "{mnemonic:width$} ", width = OPERAND_COLUMN - 1)?;
    // An address is always the last operand.
    let others = &operands[..operands.rfind(' ').map_or(0, |space| space + 1)];
    match (target, instruction.target, data) {
        (Some(name), ..) => write!(out, "{others}{name}"),
        (_, Some(address), _) | (.., Some((address, None))) => write!(out, "{others}{address:#x}"),
        (.., Some((address, Some(name)))) => write!(out, "{others}{address:#x}  // {name}"),
        _ => out.write_str(operands),
    }
}
