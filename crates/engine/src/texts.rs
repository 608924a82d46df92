//! Names, kept once and passed around as numbers.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

/// Equal texts have equal ids. Their order means nothing, and may differ from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextId(u32);

#[derive(Default)]
pub struct Texts {
    texts: boxcar::Vec<Arc<[u8]>>,
    ids: Mutex<HashMap<Arc<[u8]>, TextId>>,
}

impl Texts {
    /// Takes a lock, so workers keep the ids of what they see often.
    pub fn intern(&self, text: impl AsRef<[u8]>) -> TextId {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = ids.get(text.as_ref()) {
            return id;
        }
        let text = Arc::<[u8]>::from(text.as_ref());
        let id = TextId(self.texts.push(Arc::clone(&text)) as u32);
        ids.insert(text, id);
        id
    }

    /// Bytes, because the kernel cuts a thread's name wherever its limit falls.
    pub fn get(&self, id: TextId) -> Arc<[u8]> {
        Arc::clone(&self.texts[id.0 as usize])
    }

    /// For a text that was interned from a string.
    pub(crate) fn as_str(&self, id: TextId) -> &str {
        str::from_utf8(&self.texts[id.0 as usize]).unwrap_or_default()
    }

    pub fn text(&self, id: TextId) -> Cow<'_, str> {
        let bytes = &self.texts[id.0 as usize];
        // The strict check is several times faster.
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }
}
