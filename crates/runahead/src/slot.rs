//! Where an operand is. Numbers below 16 are general or vector registers.

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const RDX: u8 = 2;
pub const RBX: u8 = 3;
pub const RSP: u8 = 4;
pub const RBP: u8 = 5;
pub const RSI: u8 = 6;
pub const RDI: u8 = 7;
/// Holds zero: an absent register, or an immediate.
pub const ZERO: u8 = 16;
pub const FS: u8 = 17;
pub const GS: u8 = 18;
/// CH, DH and BH follow.
pub const AH: u8 = 20;
/// Four vectors that hold copies of an AVX-512 instruction's operands.
pub const STAGED: u8 = 24;
pub const MEMORY: u8 = 31;
