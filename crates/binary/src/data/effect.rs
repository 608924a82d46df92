//! What the analysis needs to know of an instruction, for any instruction set.

/// DWARF's number of a general register.
pub(crate) type Register = u8;

/// Stands for the value that the instruction's memory operand gives.
pub(crate) const LOADED: Register = 32;
/// The size of a pointer, in bytes.
pub(crate) const WORD: u64 = 8;

#[derive(Clone, Copy)]
pub(crate) struct Convention {
    pub stack_pointer: Register,
    /// Where a function returns a pointer.
    pub result: Register,
}

/// Up to two registers, each times a factor, plus a constant.
#[derive(Clone, Copy)]
pub(crate) struct Sum {
    pub terms: [Option<(Register, i64)>; 2],
    pub constant: i64,
    /// Whether the constant was given relative to the instruction, and so is a linked address.
    pub is_address: bool,
}

impl Sum {
    pub fn constant(constant: i64) -> Self {
        Self { terms: [None; 2], constant, is_address: false }
    }

    pub fn of(register: Register, factor: i64) -> Self {
        Self { terms: [Some((register, factor)), None], ..Self::constant(0) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub address: Sum,
    /// In bytes.
    pub width: u64,
    pub is_store: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Memory {
    At(Operand),
    /// A push, a pop, a call or a return.
    StackOperation,
    /// The stack protector's value.
    Canary,
    /// An access whose address is no [`Sum`].
    Other,
}

/// What a register is set to.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Sum(Sum),
    /// The same in fewer bits than a pointer has.
    Narrow(Sum),
    Product(Register, Register),
    /// Some number that is a multiple of this.
    MultipleOf(u64),
    /// A conditional move.
    Either(Register, Register),
    /// The result of the function at this address.
    Returned(u64),
}

pub(crate) struct Effect {
    pub memory: Option<Memory>,
    pub outcome: Option<(Register, Outcome)>,
    /// The register that a store copies whole.
    pub stored: Option<Register>,
    /// A bit for each register that changes.
    pub clobbered: u32,
    pub is_padding: bool,
}
