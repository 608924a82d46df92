//! A precise sampling profiler for Linux.
