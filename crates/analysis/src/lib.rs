//! Tables, call trees and findings from recordings (internal to skidless).
