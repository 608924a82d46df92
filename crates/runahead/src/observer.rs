//! What a burst reports as it runs.

use std::ops::Range;

use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchKind {
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
}

/// A taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    /// The address after the branch instruction: a call's return address.
    pub next: u64,
    pub kind: BranchKind,
}

/// A load or a store. An instruction that modifies memory makes one of each, and a repeated string
/// instruction reports only its first element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub instruction: u64,
    pub address: u64,
    pub size: u32,
    pub store: bool,
    pub locked: bool,
}

/// Hears of each completed instruction's accesses, then of its branch, then of its step.
pub trait Observer {
    /// Whether `access` is called. Bursts are faster without.
    const ACCESSES: bool = true;
    /// Whether `step` is called.
    const STEPS: bool = false;

    /// `state` is as at the target's first instruction.
    fn branch(&mut self, _branch: Branch, _state: &State) {}

    fn access(&mut self, _access: Access) {}

    fn step(&mut self, _state: &State) {}

    /// The addresses of the instructions for which `operand` is called.
    fn watched(&self) -> Range<u64> {
        0..0
    }

    /// The instruction at `_address` is about to run with this as its last input.
    fn operand(&mut self, _address: u64, _value: u64) {}
}

impl Observer for () {
    const ACCESSES: bool = false;
}
