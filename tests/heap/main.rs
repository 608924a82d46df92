//! `record --heap`: allocation sites, bytes, and what the recorded program may notice.

mod bytes;
mod harmless;
mod rig;
mod sites;
