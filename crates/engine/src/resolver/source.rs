//! Functions, source lines and inlined calls, looked up once for each site.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::{Binary, Position, SourceFrame, SourceLine, SymbolIndex};

use super::sites::Origin;
use super::{Frame, Resolver, Site, SiteId};
use crate::names::{inlined_key, path_id};
use crate::{BinaryId, Key, Sample, TextId};

/// The vectors are indexed by site.
#[derive(Default)]
pub(super) struct Sources {
    frames: Vec<Option<Arc<[SourceFrame]>>>,
    functions: Vec<Option<Key>>,
    lines: Vec<Option<Key>>,
    user_lines: Vec<Option<Option<Key>>>,
    user_functions: Vec<Option<Option<Key>>>,
    files: HashMap<Arc<str>, TextId>,
    inlined: HashMap<(BinaryId, usize), Key>,
    last_unnamed: Option<(BinaryId, Range<Position>)>,
    last_met: Option<(Key, bool)>,
}

fn slot<T>(known: &mut Vec<Option<T>>, id: SiteId) -> &mut Option<T> {
    known.resize_with(known.len().max(id.index() + 1), || None);
    &mut known[id.index()]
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

    /// The value of `sym`.
    #[inline]
    pub(crate) fn function_key(&mut self, id: SiteId) -> Key {
        if let Some(&Some(known)) = self.sources.functions.get(id.index()) {
            return known;
        }
        let (site, profile) = (self.site(id), self.profile);
        let key = match (self.sites.origin(id), self.function(id)) {
            (Origin::Inlined { within, level }, _) => {
                let frame = &self.source_frames(within)[level as usize];
                // A binary keeps these for as long as it lives, so their addresses identify them.
                let source = frame.declaration.as_ref().map_or(0, |it| Arc::as_ptr(it).addr());
                let new = || inlined_key(site.binary, frame, &profile.texts);
                *self.sources.inlined.entry((site.binary, source)).or_insert_with(new)
            }
            (_, Some(symbol)) => Key::Symbol(site.binary, symbol),
            (_, None) => self.function_without_symbol(site.binary, site.instruction()),
        };
        self.meet(key, !site.is_return);
        *slot(&mut self.sources.functions, id).insert(key)
    }

    /// Sorted sites mostly lie in the function of the site before.
    fn function_without_symbol(&mut self, binary: BinaryId, at: Position) -> Key {
        let last = &mut self.sources.last_unnamed;
        if !last.as_ref().is_some_and(|(id, bounds)| *id == binary && bounds.contains(&at)) {
            let bounds = self.profile.binaries.load(binary).and_then(|it| it.function_bounds(at));
            *last = bounds.map(|bounds| (binary, bounds));
        }
        last.as_ref().map_or(Key::UnknownCode(Some(binary)), |it| Key::Unnamed(binary, it.1.start))
    }

    /// Notes that a function or a file needs a name. `is_sampled` says that it is no mere caller.
    pub fn meet(&mut self, key: Key, is_sampled: bool) {
        if self.sources.last_met.replace((key, is_sampled)) != Some((key, is_sampled)) {
            let new = || {
                // Workers demangle in parallel, and the binary keeps the result.
                self.profile.plain(key);
                false
            };
            *self.tally.seen.entry(key).or_insert_with(new) |= is_sampled;
        }
    }

    pub(crate) fn offset_in(&self, symbol: SymbolIndex, id: SiteId) -> u32 {
        let site = self.site(id);
        site.position.0.wrapping_sub(self.profile.binaries.symbol_start(site.binary, symbol).0)
            as u32
    }

    /// The value of `srcline`. Without a line it is the place in the code, as perf spells it.
    pub(crate) fn line_key(&mut self, id: SiteId) -> Key {
        if let Some(known) = *slot(&mut self.sources.lines, id) {
            return known;
        }
        let (site, profile) = (self.site(id), self.profile);
        let key = match (self.line(id), self.function(id)) {
            (Some(line), _) => self.key_of(&line, id),
            (None, Some(symbol)) => {
                self.meet(Key::Symbol(site.binary, symbol), !site.is_return);
                Key::LinelessOffset(site.binary, symbol, self.offset_in(symbol, id))
            }
            (None, None) => Key::Text(
                profile.texts.intern(profile.binaries.spell_address(site.binary, site.position)),
            ),
        };
        *slot(&mut self.sources.lines, id).insert(key)
    }

    fn key_of(&mut self, line: &SourceLine, id: SiteId) -> Key {
        let (Site { binary, is_return, .. }, texts) = (self.site(id), &self.profile.texts);
        let known = self.sources.files.entry(Arc::clone(&line.file));
        let path = *known.or_insert_with(|| path_id(&line.file, texts));
        self.meet(Key::File(binary, path), !is_return);
        Key::Line(binary, path, line.line)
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

    /// The same for the instruction that the sample is due to.
    pub fn user_line_of_cause(&mut self, sample: &Sample<'_>) -> Option<Key> {
        let own = self.cause(sample).and_then(|cause| self.user_line_at(cause));
        own.or_else(|| self.user_line(sample))
    }

    /// The innermost function that is not in a library of the system's or of the language's.
    pub fn user_function(&mut self, sample: &Sample<'_>) -> Option<Key> {
        let ask = |frame: Frame, resolver: &mut Self| resolver.user_function_at(frame.site?);
        self.frame(sample)
            .and_then(|frame| ask(frame, self))
            .or_else(|| self.find_caller(sample, ask))
    }

    /// The function at a site, if it is the user's. Where the user's code was inlined into a library's,
    /// as a thread's closure is in Rust, it is the outermost of the inlined functions.
    pub fn user_function_at(&mut self, id: SiteId) -> Option<Key> {
        if let Some(known) = *slot(&mut self.sources.user_functions, id) {
            return known;
        }
        let is_in_kernel = self.profile.binaries.info(self.site(id).binary).is_in_kernel();
        let binary = self.binary_of(id).filter(|it| !it.is_system_library() && !is_in_kernel);
        let key = binary.and_then(|binary| {
            let frames = if binary.is_library() { Arc::default() } else { self.source_frames(id) };
            // An instruction that belongs to no one line has line 0, and still has its file.
            let is_own = |frame: &SourceFrame| {
                frame.line.as_ref().is_some_and(|it| !binary.is_library_source(&it.file))
            };
            let is_inlined = |&level: &usize| {
                frames[level + 1..].iter().any(|it| it.line.as_ref().is_some_and(|it| it.line != 0))
            };
            let site = match frames.iter().rposition(is_own) {
                Some(level) if is_inlined(&level) => self.sites.add_inlined(id, level as u32),
                None if frames.iter().any(|frame| frame.line.is_some()) => return None,
                _ => id,
            };
            Some(self.function_key(site))
        });
        *slot(&mut self.sources.user_functions, id).insert(key)
    }

    /// The innermost line of the user's own at an instruction, through inlined calls.
    pub fn user_line_of_site(&mut self, site: Site) -> Option<Key> {
        let id = self.sites.number(site);
        self.user_line_at(id)
    }

    pub(super) fn user_line_at(&mut self, id: SiteId) -> Option<Key> {
        if let Some(known) = *slot(&mut self.sources.user_lines, id) {
            return known;
        }
        // This spares reading the debug information of the system's libraries.
        let binary = self.binary_of(id).filter(|binary| !binary.is_library());
        let key = binary.and_then(|binary| {
            let frames = self.source_frames(id);
            let mut lines = frames.iter().filter_map(|frame| frame.line.as_ref());
            let own = lines.find(|it| it.line != 0 && !binary.is_library_source(&it.file))?;
            Some(self.key_of(own, id))
        });
        *slot(&mut self.sources.user_lines, id).insert(key)
    }
}
