//! Names, kept once and passed around as numbers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

/// Equal texts have equal ids. Their order means nothing, and may differ from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextId(u32);

/// Takes a lock, so workers keep the ids of what they see often.
#[derive(Default)]
pub struct Texts(Mutex<Table>);

#[derive(Default)]
struct Table {
    texts: Vec<Arc<[u8]>>,
    ids: HashMap<Arc<[u8]>, TextId>,
}

impl Texts {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn intern(&self, text: impl AsRef<[u8]>) -> TextId {
        let mut table = self.table();
        if let Some(&id) = table.ids.get(text.as_ref()) {
            return id;
        }
        let (id, text) = (TextId(table.texts.len() as u32), Arc::<[u8]>::from(text.as_ref()));
        table.texts.push(Arc::clone(&text));
        table.ids.insert(text, id);
        id
    }

    /// Bytes, because the kernel cuts a thread's name wherever its limit falls.
    pub fn get(&self, id: TextId) -> Arc<[u8]> {
        Arc::clone(&self.table().texts[id.0 as usize])
    }
}
