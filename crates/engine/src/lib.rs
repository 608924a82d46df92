//! Index, timeline, fields and scans over recordings (internal to skidless).
