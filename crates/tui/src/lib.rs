//! The terminal browser. Internal to skidless.
