//! IBS samples, and pseudo events over them.
