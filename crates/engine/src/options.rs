//! How to read and resolve, as opposed to what to select.

use std::num::NonZeroUsize;
use std::sync::Arc;

use skidless_binary::SearchPaths;
use skidless_binary::disassembly::Syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Indexing,
    Scanning,
}

/// Told how much is done and of what total, from any thread, a few thousand times a second at most.
pub type Progress = Arc<dyn Fn(Stage, u64, u64) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub jobs: NonZeroUsize,
    pub search_paths: SearchPaths,
    /// Whether to show names as the source spells them.
    pub demangle: bool,
    /// Whether source files are named by their whole paths.
    pub full_source_paths: bool,
    /// How the browser and the page spell instructions.
    pub syntax: Syntax,
    /// Whether stacks have frames for inlined calls. By default, only unwound ones do.
    pub inlines: Option<bool>,
    /// The most frames of a stack that are used.
    pub max_stack: usize,
    pub progress: Option<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            search_paths: SearchPaths::from_environment(),
            demangle: true,
            full_source_paths: false,
            syntax: Syntax::Att,
            inlines: None,
            max_stack: usize::MAX,
            progress: None,
        }
    }
}

impl Options {
    pub(crate) fn report(&self, stage: Stage, done: u64, total: u64) {
        if let Some(progress) = &self.progress {
            progress(stage, done, total);
        }
    }
}
