//! The line that allocated the object which a sample touches.

use skidless_heap::Code;
use skidless_perfdata::{CpuMode, Part};

use super::{Resolver, SiteId, Usage};
use crate::{Key, Sample};

/// How the names of C++'s allocating functions begin when mangled, and those of Rust's when not.
const CPP_RUNTIME: [&str; 6] = ["_Znw", "_Zna", "_ZSt", "_ZNSt", "_ZNKSt", "_ZN9__gnu_cxx"];
const RUST_RUNTIME: [&str; 6] = ["alloc::", "core::", "std::", "hashbrown::", "__rust", "__rdl_"];

impl Resolver<'_> {
    fn call_before(&mut self, sample: &Sample<'_>, return_address: u64) -> Option<SiteId> {
        let view = self.view(sample, CpuMode::User);
        self.resolve(sample, view, return_address, Usage::Return).site
    }

    /// The value of `alloc_site`. Without a line of the user's it is the call's `srcline`.
    pub fn allocation_site(&mut self, sample: &Sample<'_>) -> Option<Key> {
        let id =
            self.call_before(sample, skidless_heap::site_in(sample.word(Part::Transaction)?)?)?;
        Some(self.user_line_at(id).unwrap_or_else(|| self.line_key(id)))
    }

    pub(crate) fn whose_code(&mut self, sample: &Sample<'_>, return_address: u64) -> Option<Code> {
        let id = self.call_before(sample, return_address)?;
        if self.user_line_at(id).is_some() {
            return Some(Code::User);
        }
        let binary = self.profile.binaries.load(self.site(id).binary)?;
        let is_runtime = self.function(id).is_some_and(|function| {
            let (raw, name) = (binary.symbol(function).raw_name, binary.name(function));
            CPP_RUNTIME.iter().any(|start| raw.starts_with(start.as_bytes()))
                || RUST_RUNTIME.iter().any(|start| name.trim_start_matches('<').starts_with(start))
        });
        // In a program without lines, its own functions are the best that there is.
        let is_shared = self.profile.binaries.info(self.site(id).binary).name.contains(".so");
        Some(match is_runtime {
            true => Code::Runtime,
            false if !is_shared && self.line(id).is_none() => Code::User,
            false => Code::Library,
        })
    }
}
