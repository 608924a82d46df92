//! `script`, `evlist` and `buildid-list`.

mod live;
mod made;
mod others;
mod rig;
