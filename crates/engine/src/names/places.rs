//! Names for views that count by position in a binary, and so read no field in their scan.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skidless_binary::Position;

use super::{Apart, Namesake, Seen, labels, path_id};
use crate::{BinaryId, Key, Profile};

impl Profile {
    /// The function at a position, for code whose meaning does not depend on the time.
    pub fn function_at(&self, binary: BinaryId, at: Position) -> Key {
        match self.binaries.symbol_at(binary, at) {
            Some(symbol) => Key::Symbol(binary, symbol),
            None => self.function_without_symbol(binary, at),
        }
    }

    pub(super) fn function_without_symbol(&self, binary: BinaryId, at: Position) -> Key {
        match self.binaries.load(binary).and_then(|it| it.function_bounds(at)) {
            Some(bounds) => Key::Unnamed(binary, bounds.start),
            None => Key::UnknownCode(Some(binary)),
        }
    }

    /// The source line at a position, if the binary has one.
    pub fn line_at(&self, binary: BinaryId, at: Position) -> Key {
        let line = self.binaries.load(binary).and_then(|it| it.line_at(at));
        line.filter(|it| it.line > 0)
            .map_or(Key::Absent, |it| Key::Line(binary, path_id(&it.file, &self.texts), it.line))
    }

    /// Gives labels to the functions at these places, and to their source files if `with_lines`.
    pub fn name_places(
        &self,
        places: impl IntoIterator<Item = (BinaryId, Position)>,
        with_lines: bool,
    ) {
        let (mut seen, mut files) = (Seen::default(), HashSet::default());
        for (id, at) in places {
            seen.insert(self.function_at(id, at), true);
            let binary = self.binaries.load(id).filter(|_| with_lines);
            files.extend(binary.and_then(|it| Some((id, it.line_at(at)?.file))));
        }
        let file = |(id, path): (_, Arc<str>)| (Key::File(id, path_id(&path, &self.texts)), true);
        seen.extend(files.into_iter().map(file));
        self.learn_names(seen);
    }

    /// A label for each of these source files that tells it apart from the others among them.
    pub fn label_files<'f>(
        &self,
        binary: BinaryId,
        paths: impl IntoIterator<Item = &'f Arc<str>>,
    ) -> HashMap<Arc<str>, String> {
        let paths = HashSet::from_iter(paths).into_iter();
        let keys =
            Vec::from_iter(paths.map(|it| (it, Key::File(binary, path_id(it, &self.texts)))));
        let distinct = HashSet::from_iter(keys.iter().map(|it| it.1)).into_iter();
        let files = Vec::from_iter(distinct.filter_map(|key| Namesake::of(self, key, true)));
        let qualified = labels(&files, false).into_iter().filter(|it| it.1 == Apart::InBinary);
        let qualified = HashMap::from_iter(qualified.map(|(at, _, label)| (files[at].key, label)));
        let label = |key| qualified.get(&key).cloned().unwrap_or(self.plain(key).to_string());
        keys.into_iter().map(|(path, key)| (Arc::clone(path), label(key))).collect()
    }
}
