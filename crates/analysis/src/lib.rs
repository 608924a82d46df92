//! Tables, call trees and findings from recordings. Internal to skidless: nothing here is a stable
//! interface.

pub mod check;
pub mod findings;
pub mod groups;
pub mod table;
