//! What the user has asked to see.

use skidless_engine::{Field, Scope, Selection};

use crate::Question;

/// Only what has one of some values.
#[derive(Clone)]
pub struct Zoom {
    /// The key that made it, and undoes it.
    pub key: char,
    pub field: Field,
    pub values: Vec<String>,
    pub label: String,
}

#[derive(Clone)]
pub struct Choice {
    pub question: Question,
    pub zooms: Vec<Zoom>,
}

impl Choice {
    /// The first of the sort keys that has one of these names.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        let keys = &self.question.query.keys;
        names.iter().find_map(|name| keys.iter().position(|key| key.name == *name))
    }

    fn narrowed(&self, by: impl Fn(&Zoom) -> bool) -> Selection {
        let mut selection = self.question.selection.clone();
        // A sample has many branches, so a zoom on one end of them can only hide rows.
        let zooms = self.zooms.iter().filter(|zoom| !zoom.field.is_of_branch() && by(zoom));
        selection.lists.extend(zooms.map(|zoom| (zoom.field.clone(), zoom.values.clone())));
        selection
    }

    /// The samples that are left.
    pub fn selection(&self) -> Selection {
        self.narrowed(|_| true)
    }

    /// As in perf, a zoom into a binary hides the other rows, and leaves its functions their callees.
    pub fn for_tables(&self) -> Question {
        let query = &self.question.query;
        let only_hides_rows = |zoom: &Zoom| {
            (query.children && !query.relative && zoom.field.scope() == Scope::Frame)
                && self.column(&[&zoom.field.name]).is_some()
        };
        Question {
            selection: self.narrowed(|zoom| !only_hides_rows(zoom)),
            ..self.question.clone()
        }
    }

    /// Drops the zooms that the sort keys leave no way to apply.
    pub fn drop_idle_zooms(&mut self) {
        let keys = &self.question.query.keys;
        let is_key = |field: &Field| keys.iter().any(|key| key.name == field.name);
        self.zooms.retain(|zoom| !zoom.field.is_of_branch() || is_key(&zoom.field));
    }

    /// In words, all that leaves samples out.
    pub fn limits(&self) -> Vec<String> {
        let Selection { times, cpus, filter, lists, .. } = &self.question.selection;
        let mut limits = Vec::from_iter(filter.iter().map(|it| format!("where {}", it.text())));
        limits.extend(lists.iter().map(|(field, _)| format!("the listed `{}`", field.name)));
        limits.extend((!times.is_empty()).then(|| "the given --time".into()));
        limits.extend((!cpus.is_empty()).then(|| "the given --cpu".into()));
        limits.extend(self.zooms.iter().map(|zoom| zoom.label.clone()));
        let least = self.question.query.least_percent;
        limits.extend((least > 0.0).then(|| format!("rows from {least}%")));
        limits
    }
}
