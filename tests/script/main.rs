//! `script`, `evlist` and `buildid-list`.

mod made;
mod others;
mod rig;
