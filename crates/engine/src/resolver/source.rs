//! Source lines and inlined calls, looked up once for each site.

use std::sync::Arc;

use skidless_binary::{Binary, SourceFrame, SourceLine};

use super::sites::Origin;
use super::{Frame, Resolver, SiteId};
use crate::{Key, Sample};

/// What is known of each site, by its index.
#[derive(Default)]
pub(super) struct Sources {
    frames: Vec<Option<Arc<[SourceFrame]>>>,
    user_lines: Vec<Option<Option<Key>>>,
}

fn slot<T>(known: &mut Vec<Option<T>>, id: SiteId) -> &mut Option<T> {
    known.resize_with(known.len().max(id.index() + 1), || None);
    &mut known[id.index()]
}

/// A source file's name without its folders, as perf shows it.
pub fn base_name(line: &SourceLine) -> &str {
    line.file.rsplit('/').next().unwrap_or_default()
}

impl<'p> Resolver<'p> {
    fn binary_of(&self, id: SiteId) -> Option<&'p Binary> {
        self.profile.binaries.load(self.site(id).binary)
    }

    /// The function that was running at a site and those that it was inlined into, innermost
    /// first. Empty without debug information.
    pub fn source_frames(&mut self, id: SiteId) -> Arc<[SourceFrame]> {
        if let Some(frames) = slot(&mut self.sources.frames, id) {
            return frames.clone();
        }
        let (at, time) = (self.site(id).instruction(), self.sites.origin(id).time());
        let frames = self.binary_of(id).map(|binary| binary.frames_at_time(at, time));
        slot(&mut self.sources.frames, id).insert(frames.unwrap_or_default().into()).clone()
    }

    /// The calls that were inlined at a frame, innermost first, as frames that fields can read.
    /// Each call of this numbers them anew.
    pub fn inlined(&mut self, frame: Frame) -> Vec<Frame> {
        let Some(within) = frame.site else { return Vec::new() };
        let levels = 0..self.source_frames(within).len().saturating_sub(1) as u32;
        let sites = levels.map(|level| self.sites.add_inlined(within, level));
        sites.map(|site| Frame { site: Some(site), ..frame }).collect()
    }

    /// `name (inlined)`, for one of [`Self::inlined`].
    #[inline]
    pub(crate) fn inlined_name(&mut self, id: SiteId) -> Option<Key> {
        let Origin::Inlined { within, level } = self.sites.origin(id) else { return None };
        let name = self.source_frames(within)[level as usize].function.clone();
        // A binary keeps each name for as long as it lives, so the address identifies it.
        let source = ("inlined", name.as_ref().map_or(0, |name| name.as_ptr() as u64));
        Some(self.text(source, || format!("{} (inlined)", name.as_deref().unwrap_or("[unknown]"))))
    }

    /// The line that was running; for an inlined call, the line that calls it.
    pub fn line(&mut self, id: SiteId) -> Option<SourceLine> {
        match self.sites.origin(id) {
            Origin::Mapped => self.binary_of(id)?.line_at(self.site(id).instruction()),
            Origin::Generated { .. } => self.source_frames(id).first()?.line.clone(),
            Origin::Inlined { within, level } => {
                self.source_frames(within)[level as usize + 1].line.clone()
            }
        }
    }

    /// The innermost line of the user's own: through inlined calls, and then up the stack.
    pub(crate) fn user_line(&mut self, sample: &Sample<'_>) -> Option<Key> {
        let own = self.frame(sample).and_then(|frame| self.user_line_at(frame.site?));
        own.or_else(|| self.find_caller(sample, |frame, it| it.user_line_at(frame.site?)))
    }

    fn user_line_at(&mut self, id: SiteId) -> Option<Key> {
        if let Some(known) = *slot(&mut self.sources.user_lines, id) {
            return known;
        }
        // This spares reading the debug information of the system's libraries.
        let binary = self.binary_of(id).filter(|binary| !binary.is_library());
        let key = binary.and_then(|binary| {
            let frames = self.source_frames(id);
            let mut lines = frames.iter().filter_map(|frame| frame.line.as_ref());
            let own = lines.find(|it| it.line != 0 && !binary.is_library_source(&it.file))?;
            Some(Key::Text(self.profile.texts.intern(format!("{}:{}", base_name(own), own.line))))
        });
        *slot(&mut self.sources.user_lines, id).insert(key)
    }
}
