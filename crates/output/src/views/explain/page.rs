//! The causes as the page shows them: each with a bar, and with links to its evidence.

use skidless_analysis::explain::{Cause, Evidence};
use skidless_engine::Value;

use super::Words;
use crate::document::{
    Bars, Block, Document, Format, Picture, Reference, Share, StackedBar, Table,
};
use crate::views::{self, cause_words, data_types};

/// The page's own views, which are not in [`views::ALL`].
const SOURCE: &str = "Source";
const FLAME_GRAPH: &str = "Flame graph";

impl<'a> Words<'_, 'a> {
    pub(super) fn for_page(&self, document: &mut Document<'a>) {
        document.heading(self.summary().0, []);
        let kinds = Vec::from_iter(self.kinds().map(|(time, name)| (self.percent(time), name)));
        let legend = kinds.iter().map(|&(percent, name)| match percent {
            ..0.5 => format!("under 1% {name}"),
            _ => format!("{percent:.0}% {name}"),
        });
        let parts = kinds.iter().map(|it| it.0).collect();
        document.push(Picture::Bars(Bars {
            note: format!("By kind, as shares of the {}", self.basis().1),
            legend: legend.collect(),
            whole: Some(100.0),
            rows: vec![StackedBar { label: Vec::new(), parts, figure: String::new() }],
            ..Bars::default()
        }));
        self.explanation.causes.iter().for_each(|cause| self.section(cause, document));
        document.blocks.extend(self.lacks().map(|note| Block::Text(vec![note])));
    }

    fn section(&self, cause: &Cause<'a>, document: &mut Document<'a>) {
        let known = |word, value: &Value<'_>| match value {
            Value::Absent => String::new(),
            name => format!(" {word} {name}"),
        };
        let kind = cause.evidence.kind();
        let (function, line) = (known("in", &cause.function), known("at", &cause.line));
        document.heading(format!("{}{function}{line}", kind.name()), []);
        document.about(references(cause));
        document.push(Picture::Share(Share {
            percent: self.percent(cause.time),
            bounds: cause.bounds.map(|it| self.percent(it).min(100.0)),
            of: format!("the {}", self.basis().1),
            colour: self.explanation.kinds.iter().position(|it| it.0 == kind).unwrap_or(0),
        }));
        let view = self.view_of(cause);
        let facts = Table::of(Format::Page, [cause])
            .shown("Why", cause_words::evidence)
            .shown("Try", cause_words::advice)
            .shown("Evidence", |_| view)
            .referring(|_| Some(Reference::View(view.into())))
            .shown("Command", |it| format!("`{}`", self.command(it)))
            .finish();
        document.push(Block::Facts(facts));
    }

    /// The tab that shows what the cause's command prints.
    fn view_of(&self, cause: &Cause<'_>) -> &'static str {
        let pointer = cause_words::pointer(cause, self.profile);
        let view = match pointer.command {
            "annotate" if pointer.arguments.iter().any(|it| it.starts_with("--data-type")) => {
                Some(&data_types::VIEW)
            }
            command => views::ALL.iter().find(|view| view.command == command),
        };
        let otherwise = if pointer.command == "annotate" { SOURCE } else { FLAME_GRAPH };
        view.filter(|view| (view.suits)(self.profile)).map_or(otherwise, |view| view.name)
    }
}

/// Of each kind, the one that its evidence is about comes first.
fn references(cause: &Cause<'_>) -> Vec<Option<Reference>> {
    let is_at_instruction = matches!(
        cause.evidence,
        Evidence::Compute { .. } | Evidence::Memory { .. } | Evidence::Divisor { .. }
    );
    let mut all = vec![
        Reference::function(&cause.sampled).filter(|_| cause.is_in_callee && is_at_instruction),
        Reference::line(&cause.line),
        Reference::function(&cause.function),
        Reference::function(&cause.sampled),
        Reference::line(cause_words::allocation_site(&cause.evidence)),
    ];
    let variables = |names: &[String]| {
        Vec::from_iter(names.iter().map(|name| Some(Reference::Variable(name.clone()))))
    };
    match &cause.evidence {
        Evidence::Memory { data, type_name, .. } => {
            all.extend(variables(data));
            all.push(type_name.as_ref().and_then(|name| Reference::member(name, "")));
        }
        Evidence::Sharing { data, .. } => all.extend(variables(data)),
        Evidence::Lock { holder: Some([function, _]), .. }
        | Evidence::Argument { caller: function, .. }
        | Evidence::Divisor { next_function: function, .. } => {
            all.push(Reference::function(function))
        }
        Evidence::Allocation { next_line, .. } => all.push(Reference::line(next_line)),
        _ => {}
    }
    all
}
