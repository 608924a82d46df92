//! Instructions as text, laid out as objdump does.

use std::fmt::{Display, Write};

use iced_x86::{Formatter, GasFormatter, IntelFormatter, MemorySizeOptions};

use super::{Flow, Instruction};

/// Where the operands start, unless the mnemonic is longer.
const OPERAND_COLUMN: usize = 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Make one on each thread that needs it.
pub struct Printer(Box<dyn Formatter>);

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
        Self(formatter)
    }

    /// Appends the instruction to `out`. `name` is asked about the target of a direct jump or
    /// call, which its answer replaces, and about a `rip`-relative operand, which it explains in
    /// a comment. Where it has no answer, the address stands.
    pub fn write<Name: Display>(
        &mut self,
        instruction: &Instruction<'_>,
        out: &mut String,
        mut name: impl FnMut(u64) -> Option<Name>,
    ) {
        if instruction.flow == Flow::Invalid {
            return out.push_str("(bad)");
        }
        // Writing to a `String` cannot fail.
        if let Some(target) = instruction.target.and_then(&mut name) {
            let start = out.len();
            self.0.format_mnemonic(&instruction.decoded, out);
            let padding = OPERAND_COLUMN.saturating_sub(out.len() - start).max(1);
            let _ = write!(out, "{:padding$}{target}", "");
            return;
        }
        self.0.format(&instruction.decoded, out);
        if let Some(address) = instruction.data_address() {
            let _ = match name(address) {
                Some(name) => write!(out, "  # {name}"),
                None => write!(out, "  # {address:#x}"),
            };
        }
    }
}
