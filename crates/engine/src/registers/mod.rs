//! A sample's registers, and when they were captured.
