//! x86 instructions as text.
