//! What the user has asked to see.

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Error, Field, Profile, Scope, Selection};
use skidless_findings::{Finding, counted};
use skidless_output::document::tree::TreeStyle;
use skidless_output::views::report::Question;

type Counted<'p> = Result<(Vec<Table<'p>>, Vec<Finding>), Error>;

/// What the report's flags say about how rows are counted and shown.
#[derive(Clone)]
pub struct Settings {
    /// [`Question::count`], except in the tests of slow and failing scans.
    pub count: for<'p> fn(&Question, &'p Profile) -> Counted<'p>,
    /// What to ask, apart from the keys, on switching from branches to samples.
    pub sample_query: Query,
    pub show_samples: bool,
    pub show_period: bool,
    /// Leave out the columns' titles.
    pub quiet: bool,
    pub tree: TreeStyle,
}

/// Narrows the report to the samples or rows in which a field has one of some values.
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
    pub most_rows: Option<usize>,
}

impl Choice {
    /// The position of `field` among the sort keys.
    pub fn column_of(&self, field: &Field) -> Option<usize> {
        self.question.query.keys.iter().position(|key| key.name == field.name)
    }

    fn narrowed(&self, by: impl Fn(&Zoom) -> bool) -> Selection {
        let mut selection = self.question.selection.clone();
        // A sample has many branches, so a zoom on one end of them can only hide rows.
        let zooms = self.zooms.iter().filter(|zoom| !zoom.field.is_of_branch() && by(zoom));
        selection.lists.extend(zooms.map(|zoom| (zoom.field.clone(), zoom.values.clone())));
        selection
    }

    /// The selection with all zooms applied.
    pub fn selection(&self) -> Selection {
        self.narrowed(|_| true)
    }

    /// As in perf, a zoom into a binary hides the other rows, and leaves its functions their callees.
    pub fn for_tables(&self) -> Question {
        let query = &self.question.query;
        let only_hides_rows = |zoom: &Zoom| {
            (query.children && !query.relative && zoom.field.scope() == Scope::Frame)
                && self.column_of(&zoom.field).is_some()
        };
        Question {
            selection: self.narrowed(|zoom| !only_hides_rows(zoom)),
            ..self.question.clone()
        }
    }

    /// Drops the zooms that the sort keys leave no way to apply.
    pub fn drop_idle_zooms(&mut self) {
        let mut zooms = std::mem::take(&mut self.zooms);
        zooms.retain(|zoom| !zoom.field.is_of_branch() || self.column_of(&zoom.field).is_some());
        self.zooms = zooms;
    }

    /// Describes each thing that leaves samples out.
    pub fn limits(&self) -> Vec<String> {
        let Selection { times, cpus, filter, lists, .. } = &self.question.selection;
        let mut limits = Vec::from_iter(filter.iter().map(|it| format!("where {}", it.text())));
        limits.extend(lists.iter().map(|(field, _)| format!("the listed `{}`", field.name)));
        limits.extend((!times.is_empty()).then(|| "the given --time".into()));
        limits.extend((!cpus.is_empty()).then(|| "the given --cpu".into()));
        limits.extend(self.zooms.iter().map(|zoom| zoom.label.clone()));
        let least = self.question.query.least_percent;
        limits.extend((least > 0.0).then(|| format!("rows from {least}%")));
        limits.extend(
            self.most_rows.map(|rows| format!("the first {}", counted(rows as u64, "row"))),
        );
        limits
    }
}
