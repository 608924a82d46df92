//! Samples by instruction and source line.
