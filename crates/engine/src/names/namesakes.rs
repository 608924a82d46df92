//! What is known of a function, a file or a binary that may share its name, and its label.

use std::borrow::Cow;
use std::mem::discriminant;
use std::sync::OnceLock;

use foldhash::HashMap;
use skidless_binary::{Binary, SourceFrame, SymbolIndex, parallel, rust_hash};

use super::qualifiers::{Apart, Described, Detail, choose};
use crate::{BinaryId, BinaryKind, Key, Profile, TextId, Texts};

/// Ends the name of a function that was inlined.
pub const INLINED: &str = " (inlined)";
/// Every program has these, and they are the same thing in each.
const IN_ANY_PROGRAM: [&str; 3] = ["_start", "_init", "_fini"];
const HASH_DIGITS: usize = 6;

/// A path without its folders.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Compilers spell one file in many ways, such as `lib/../include/a.h`.
fn normalised(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match (part, parts.last()) {
            (".", _) | ("", Some(_)) => {}
            ("..", Some(&last)) if !matches!(last, "" | "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn suffix(path: &str, components: usize) -> &str {
    path.rmatch_indices('/').nth(components - 1).map_or(path, |(at, _)| &path[at + 1..])
}

pub(crate) fn path_id(path: &str, texts: &Texts) -> TextId {
    texts.intern(normalised(path))
}

/// The text of a [`Key::Inlined`]: these, with a zero byte between. What is not known is empty.
pub(super) struct Declared<'t> {
    pub name: &'t str,
    signature: &'t str,
    path: &'t str,
    line: &'t str,
}

impl<'t> Declared<'t> {
    pub fn unpack(text: &'t str) -> Self {
        let mut parts = text.split('\0');
        let [name, signature, path, line] = [(); 4].map(|()| parts.next().unwrap_or_default());
        Self { name, signature, path, line }
    }
}

pub(crate) fn inlined_key(binary: BinaryId, frame: &SourceFrame, texts: &Texts) -> Key {
    let (name, declared) = (frame.function.as_deref(), frame.declaration.as_deref());
    let signature = declared.and_then(|it| it.signature.as_deref()).unwrap_or_default();
    let place = declared.and_then(|it| it.line.as_ref());
    let place = place.map_or(String::new(), |it| format!("{}\0{}", normalised(&it.file), it.line));
    Key::Inlined(binary, texts.intern([name.unwrap_or("[unknown]"), signature, &place].join("\0")))
}

/// A function, a source file or a binary that a scan has met. A comparison changes its public
/// members, so that two recordings' things meet under the same names.
pub struct Namesake<'p> {
    pub key: Key,
    /// Its label if nothing else has this name.
    pub name: Cow<'p, str>,
    pub binary: Cow<'p, str>,
    pub side: usize,
    /// Differs between the builds of a binary.
    build: u64,
    pub(super) binary_id: BinaryId,
    profile: &'p Profile,
    is_sampled: bool,
    signature: OnceLock<Cow<'p, str>>,
    /// The path and the line, from the debug information.
    source: OnceLock<Option<(String, String)>>,
}

impl<'p> Namesake<'p> {
    /// `None` for keys of other things.
    pub(super) fn of(profile: &'p Profile, key: Key, is_sampled: bool) -> Option<Self> {
        let (binary_id, name) = match key {
            Key::Symbol(id, symbol) => (id, profile.binaries.symbol_name(id, symbol)),
            Key::Inlined(id, text) => {
                (id, Declared::unpack(profile.texts.as_str(text)).name.into())
            }
            Key::File(id, path) => (id, base_name(profile.texts.as_str(path)).into()),
            Key::Binary(Some(id)) => (id, (&profile.binaries.info(id).name).into()),
            _ => return None,
        };
        let binary = (&profile.binaries.info(binary_id).name).into();
        // Several recordings may come from machines that keep one program in different folders.
        let is_one_build = matches!(key, Key::Binary(_)) && profile.inputs.len() == 1;
        let build = if is_one_build { 0 } else { binary_id.0.into() };
        let (signature, source) = Default::default();
        Some(Self {
            key,
            name,
            binary,
            side: 0,
            build,
            binary_id,
            profile,
            is_sampled,
            signature,
            source,
        })
    }

    /// What `other`, of another recording, is in this one's binary, if that is not this thing itself.
    pub fn counterpart(&self, other: &Self) -> Option<Self> {
        let (name, binary) = (self.name.clone(), self.binary.clone());
        let like_this =
            |thing| Self { name: name.clone(), binary: binary.clone(), side: self.side, ..thing };
        let id = |it: &Self| it.profile.binaries.info(it.binary_id).build_id().map(<[u8]>::to_vec);
        if let Key::File(..) = self.key {
            // Two builds may come from different folders, so only in one build do paths differ for real.
            let (path, _) =
                other.source().filter(|_| id(self).is_some() && id(self) == id(other))?;
            let key = Key::File(self.binary_id, path_id(path, &self.profile.texts));
            return Self::of(self.profile, key, true).filter(|_| key != self.key).map(like_this);
        }
        let (binary, symbol) = self.in_file()?;
        let rivals = binary.namesakes(symbol).into_iter();
        let rivals =
            rivals.filter_map(|it| Self::of(self.profile, Key::Symbol(self.binary_id, it), true));
        // The one that the most details have in common with `other`.
        let details = Detail::all(true);
        let likeness =
            |it: &Self| details.iter().filter(|&&of| it.detail(of) == other.detail(of)).count();
        rivals.max_by_key(likeness).filter(|it| likeness(it) > likeness(self)).map(like_this)
    }

    /// `None` for generated code, where a name that comes again is a function compiled again.
    fn in_file(&self) -> Option<(&'p Binary, SymbolIndex)> {
        let Key::Symbol(id, symbol) = self.key else { return None };
        let binaries = &self.profile.binaries;
        let is_generated = matches!(binaries.info(id).kind(), BinaryKind::Generated { .. });
        binaries.load(id).filter(|_| !is_generated).map(|binary| (binary, symbol))
    }

    fn source(&self) -> Option<&(String, String)> {
        let (texts, binaries) = (&self.profile.texts, &self.profile.binaries);
        let find = || match self.key {
            Key::File(_, path) => Some((texts.as_str(path).into(), String::new())),
            Key::Inlined(_, text) => {
                let Declared { path, line, .. } = Declared::unpack(texts.as_str(text));
                (!path.is_empty()).then(|| (path.into(), line.into()))
            }
            Key::Binary(_) => {
                // Copies of one build are one binary, wherever they lie.
                let own = binaries.info(self.binary_id);
                let path = String::from_utf8_lossy(binaries.info(own.first_copy).path());
                (base_name(&path) == own.name).then(|| (path.into(), String::new()))
            }
            _ => {
                let (binary, symbol) = self.in_file()?;
                let line = binary.frames_at(binary.symbol(symbol).start).pop()?.line?;
                Some((normalised(&line.file), line.line.to_string()))
            }
        };
        self.source.get_or_init(find).as_ref()
    }

    fn is_function(&self) -> bool {
        matches!(self.key, Key::Symbol(..) | Key::Inlined(..))
    }

    /// As in `run(int) (app, a/util.c:12)`.
    fn label(&self, details: &[Detail]) -> String {
        let of = |detail| details.contains(&detail).then(|| self.detail(detail)).flatten();
        let longest = details.iter().rfind(|it| matches!(it, Detail::Path(_)));
        let path = longest.and_then(|&it| self.detail(it));
        if !self.is_function() {
            return path.unwrap_or_else(|| self.name.to_string());
        }
        let place = match of(Detail::Line) {
            Some(line) => path.or(self.detail(Detail::Path(1))).map(|it| format!("{it}:{line}")),
            None => path,
        };
        let qualifiers = [of(Detail::Binary), place, of(Detail::Hash), of(Detail::Ordinal)];
        let qualifiers = Vec::from_iter(qualifiers.into_iter().flatten()).join(", ");
        let name = of(Detail::Parameters).unwrap_or_else(|| self.name.to_string());
        let mark = if matches!(self.key, Key::Inlined(..)) { INLINED } else { "" };
        match qualifiers.is_empty() {
            true => format!("{name}{mark}"),
            false => format!("{name} ({qualifiers}){mark}"),
        }
    }

    /// Whether some set of namesakes would give it this label.
    pub(super) fn may_be_labelled(&self, text: &str) -> bool {
        let ends = |path: &str, end: &str| path == end || path.ends_with(&format!("/{end}"));
        if !self.is_function() {
            let own = self.profile.binaries.info(self.binary_id).path();
            let is_binary = matches!(self.key, Key::Binary(_));
            return is_binary && ends(&String::from_utf8_lossy(own), text)
                || !is_binary && self.source().is_some_and(|it| ends(&it.0, text));
        }
        // The debug information is read only for functions that may be meant.
        let stem = self.name.split([':', '<', '@']).next().unwrap_or_default();
        let text = if matches!(self.key, Key::Inlined(..)) {
            text.strip_suffix(INLINED)
        } else {
            Some(text)
        };
        let Some(text) = text.filter(|it| it.starts_with(stem)) else { return false };
        let is_own = |qualifier: &str| {
            let (path, line) = qualifier.rsplit_once(':').unwrap_or((qualifier, ""));
            let is_place = |(own, own_line): &(String, String)| {
                ends(own, path) && (line.is_empty() || line == own_line)
            };
            self.profile.is_named(Key::Binary(Some(self.binary_id)), qualifier)
                || self.source().is_some_and(is_place)
                || [Detail::Path(1), Detail::Hash, Detail::Ordinal]
                    .into_iter()
                    .any(|it| self.detail(it).is_some_and(|own| own == qualifier))
        };
        [Some(self.name.to_string()), self.detail(Detail::Parameters)].iter().flatten().any(
            |name| {
                let Some(rest) = text.strip_prefix(name) else { return false };
                let qualifiers = rest.strip_prefix(" (").and_then(|it| it.strip_suffix(')'));
                rest.is_empty() || qualifiers.is_some_and(|it| it.split(", ").all(is_own))
            },
        )
    }
}

impl Described for Namesake<'_> {
    fn build(&self) -> ((usize, &str), u64) {
        ((self.side, &self.binary), self.build)
    }

    fn signature(&self) -> &str {
        self.signature.get_or_init(|| match (self.key, self.in_file()) {
            (Key::Inlined(_, text), _) => {
                Declared::unpack(self.profile.texts.as_str(text)).signature.into()
            }
            (_, Some((binary, symbol))) => binary.name_with_parameters(symbol).into(),
            _ => "".into(),
        })
    }

    fn symbol(&self) -> &[u8] {
        self.in_file().map_or(&[], |(binary, symbol)| binary.symbol(symbol).raw_name)
    }

    fn is_sampled(&self) -> bool {
        self.is_sampled
    }

    fn detail(&self, detail: Detail) -> Option<String> {
        let signature = || Described::signature(self);
        match detail {
            Detail::Binary => self.is_function().then(|| self.binary.to_string()),
            Detail::Parameters => {
                let has_them = signature().contains('(') && rust_hash(signature()).is_none();
                (has_them && self.profile.options.demangle).then(|| signature().into())
            }
            Detail::Path(components) => match self.source() {
                Some((path, _)) => Some(suffix(path, components).into()),
                None => {
                    let (binary, symbol) = self.in_file()?;
                    Some(suffix(binary.symbol_file(symbol)?, components).into())
                }
            },
            Detail::Line => self.source().map(|it| it.1.clone()).filter(|_| self.is_function()),
            Detail::Hash => Some(format!("h{}", &rust_hash(signature())?[..HASH_DIGITS])),
            Detail::Ordinal => {
                // Copies that have the same source line, or the same hash, are one function.
                let is_unknown = self.source().is_none() && rust_hash(signature()).is_none();
                let (binary, symbol) = self.in_file().filter(|_| is_unknown)?;
                let own = binary.symbol(symbol);
                let others = binary.namesakes(symbol).into_iter().map(|it| binary.symbol(it));
                let earlier =
                    others.filter(|it| it.raw_name == own.raw_name && it.start < own.start);
                Some(format!("#{}", earlier.count() + 1))
            }
        }
    }
}

/// The index and the label of each thing whose name is not enough. With `across_builds`, labels
/// hold only what the next build of a program would have too.
pub fn labels(things: &[Namesake<'_>], across_builds: bool) -> Vec<(usize, Apart, String)> {
    let mut groups = HashMap::<_, Vec<usize>>::default();
    for (index, it) in things.iter().enumerate() {
        groups.entry((discriminant(&it.key), &it.name)).or_default().push(index);
    }
    let groups = Vec::from_iter(groups.into_values().filter(|group| group.len() > 1));
    let details = Detail::all(across_builds);
    // A group may need a binary's debug information, which takes a while to load.
    let jobs = things.first().map_or(1, |it| it.profile.options.jobs.get());
    parallel::map(groups.len(), jobs, |at| label_group(things, groups[at].clone(), &details))
        .concat()
}

fn label_group(
    things: &[Namesake<'_>],
    mut group: Vec<usize>,
    details: &[Detail],
) -> Vec<(usize, Apart, String)> {
    let mut labels = Vec::new();
    let mut label = |group: &[usize], apart| {
        let members = Vec::from_iter(group.iter().map(|&index| &things[index]));
        let chosen = group.iter().zip(choose(&members, details)).filter(|it| !it.1.is_empty());
        labels
            .extend(chosen.map(|(&index, details)| (index, apart, things[index].label(&details))));
    };
    let first = &things[group[0]];
    let is_own = matches!(first.key, Key::Symbol(..))
        && !IN_ANY_PROGRAM.contains(&&*first.name)
        && !first.name.ends_with("@plt");
    group.sort_by_key(|&index| &things[index].binary);
    let by_binary = || group.chunk_by(|&a, &b| things[a].binary == things[b].binary);
    match first.is_function() {
        true => by_binary().for_each(|group| label(group, Apart::InBinary)),
        false => label(&group, Apart::InBinary),
    }
    match first.is_function() && !is_own {
        true => by_binary().for_each(|group| label(group, Apart::Everywhere)),
        false => label(&group, Apart::Everywhere),
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_become_equal() {
        assert_eq!(normalised("/src/./lib//../include/a.h"), "/src/include/a.h");
        assert_eq!(normalised("./string/../../a.h"), "../a.h");
        assert_eq!(
            [1, 2, 9].map(|count| suffix("/src/a/b.c", count)),
            ["b.c", "a/b.c", "/src/a/b.c"]
        );
    }
}
