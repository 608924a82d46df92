//! The things that the views refer to, each once.

use foldhash::HashMap;
use serde_json::{Value as Json, json};

use crate::document::Reference;

/// Cells and blocks hold places in this list.
#[derive(Default)]
pub(super) struct References {
    /// In the order in which the views first have them, and so the weightier first.
    list: Vec<Reference>,
    places: HashMap<Reference, usize>,
}

impl References {
    pub fn add<'r>(&mut self, reference: impl Into<Option<&'r Reference>>) -> Option<usize> {
        let reference = reference.into()?;
        Some(*self.places.entry(reference.clone()).or_insert_with(|| {
            self.list.push(reference.clone());
            self.list.len() - 1
        }))
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let all = self.list.iter();
        all.filter_map(|it| if let Reference::Function(name) = it { Some(&**name) } else { None })
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        let all = self.list.iter();
        all.filter_map(|it| if let Reference::Line(name) = it { Some(&**name) } else { None })
    }

    pub fn json(&self) -> Json {
        let json = |reference: &Reference| {
            let (kind, name) = match reference {
                Reference::Data { type_name, member: Some(member) } => {
                    return json!({ "kind": "data", "name": type_name, "member": member });
                }
                Reference::Data { type_name, .. } => ("data", type_name),
                Reference::Function(name) => ("function", name),
                Reference::Line(name) => ("line", name),
                Reference::Variable(name) => ("variable", name),
                Reference::Thread(name) => ("thread", name),
                Reference::Event(name) => ("event", name),
                Reference::View(name) => ("view", name),
            };
            json!({ "kind": kind, "name": name })
        };
        self.list.iter().map(json).collect()
    }
}
