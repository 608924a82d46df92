//! Text, CSV and JSON renderers (internal to skidless).
