//! The system calls behind recording (internal to skidless).
