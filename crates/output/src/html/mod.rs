//! A report as one page that works offline.
