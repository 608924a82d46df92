//! Call stacks from registers and a copy of the stack.
