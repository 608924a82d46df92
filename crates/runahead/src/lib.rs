//! An x86-64 emulator that runs ahead of a stopped thread. Internal to skidless.
