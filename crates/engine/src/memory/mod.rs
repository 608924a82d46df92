//! A sample's memory access, whichever hardware described it.
