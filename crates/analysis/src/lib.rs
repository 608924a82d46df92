//! Tables, call trees and findings from recordings. Internal to skidless: nothing here is a stable
//! interface.

pub mod aggregate;
pub mod allocations;
pub mod annotate;
pub mod branches;
pub mod check;
pub mod data;
pub mod diff;
pub mod explain;
pub mod findings;
pub mod flame;
pub mod ibs;
pub mod memory;
pub mod samples;
pub mod spread;
pub mod table;
pub mod values;
pub mod waits;
