//! Samples and stacks as exports need them.
