//! The keys that act on the row under the cursor.

use ratatui::crossterm::event::KeyCode;
use skidless_analysis::table::{Order, TreeQuery};
use skidless_engine::{End, Field, Role, Scope, Value};

use super::Browser;
use crate::annotate::{Annotatable, SampledLine, Wanted};
use crate::choice::Zoom;
use crate::console::Flow;
use crate::menu::{self, Item};
use crate::table::Fold;

/// The roles of the keys that can name a row's function or thread, the best first.
const FUNCTION: &[Role] = &[Role::Function, Role::Instruction];
const THREAD: &[Role] = &[Role::Thread, Role::ThreadName, Role::Process];

/// Trees are grown for all rows at once, and finer ones could fill the memory.
const FINEST_TREE_PERCENT: f64 = 0.01;
const COARSEST_TREE_PERCENT: f64 = 0.5;

impl Browser<'_> {
    /// The best sort key that has one of `roles` and `is_wanted`. A key about the sampled code is
    /// better than one about a branch or the caller.
    fn column(&self, roles: &[Role], is_wanted: impl Fn(&Field) -> bool) -> Option<usize> {
        let keys = self.choice.question.query.keys.iter().enumerate();
        let ranked =
            keys.filter(|(_, key)| !key.is_of_data && is_wanted(key)).filter_map(|(at, key)| {
                let role = roles.iter().position(|&role| role == key.role)?;
                Some((key.scope() == Scope::Caller, role, key.end.map(|it| it == End::To), at))
            });
        ranked.min().map(|(.., at)| at)
    }

    /// That key, and its value in the cursor's row.
    fn value(
        &self,
        roles: &[Role],
        is_wanted: impl Fn(&Field) -> bool,
    ) -> Option<(&Field, String)> {
        let column = self.column(roles, is_wanted)?;
        let value = Some(&self.table.row()?.values[column]).filter(|it| **it != Value::Absent)?;
        Some((&self.choice.question.query.keys[column], value.to_string()))
    }

    /// The row's source line. A node of a tree is a function, whatever line its row has.
    fn line(&self) -> Option<(&Field, String)> {
        let line = self.value(&[Role::SourceLine], |key| key.end.is_none());
        line.filter(|_| self.table.node_name().is_none())
    }

    /// The function at the cursor, without its line, which takes a scan.
    fn function(&self) -> Option<Wanted> {
        if let Some(name) = self.table.node_name() {
            return Some(Wanted::named(name));
        }
        let binary_at = |end| self.value(&[Role::Binary], |key| key.end == end).map(|it| it.1);
        // The line and the binary are the sampled function's, and not its caller's.
        let is_caller = |key: &Field| key.scope() == Scope::Caller;
        let named = self.value(FUNCTION, |key| !is_caller(key) || self.line().is_none());
        let Some((key, mut name)) = named else {
            return self.line().map(|_| Wanted { binary: binary_at(None), ..Wanted::default() });
        };
        let offset = name.rfind("+0x").filter(|_| key.role == Role::Instruction);
        name.truncate(offset.unwrap_or(name.len()));
        Some(Wanted {
            binary: binary_at(key.end).filter(|_| !is_caller(key)),
            ..Wanted::named(name)
        })
    }

    /// With `or_expand`, a function that only calls others opens its tree instead.
    pub(super) fn annotate(&mut self, or_expand: bool) -> Flow {
        let Some(mut wanted) = self.function() else {
            return self
                .refuse("there is no function here to annotate; s can add `sym` to the keys");
        };
        if self.annotatable.is_none() {
            let (profile, selection) = (self.profile, self.choice.selection());
            let scanned =
                self.console.work("Reading", || Annotatable::scan(profile, &selection))?;
            self.annotatable = self.console.or_say(scanned);
        }
        if let Some((key, line)) = self.line().filter(|_| self.annotatable.is_some()) {
            let key = key.clone();
            let (profile, selection) = (self.profile, self.choice.selection());
            let scanned = self
                .console
                .work("Reading", || SampledLine::scan(key, line, profile, selection))?;
            let Some(line) = self.console.or_say(scanned) else { return Ok(()) };
            wanted.line = Some(line);
        }
        let Some((annotatable, table)) = self.annotatable.as_ref().zip(self.table.table()) else {
            return Ok(());
        };
        let events = table.section.events.clone();
        let console = &mut self.console;
        let was_shown =
            annotatable.show(&wanted, &events, self.profile, console, &mut self.table)?;
        if !was_shown && or_expand && self.table.is_open() == Some(false) {
            self.table.fold(Fold::Open);
        }
        Ok(())
    }

    /// Opens the callers (`<`) or callees (`>`) of the cursor's function, or else its usual tree.
    pub(super) fn show_tree(&mut self, direction: Option<char>) -> Flow {
        if let Some(why) = self.lack_of_stacks() {
            return self.refuse(why);
        }
        let Some((row, table)) = self.table.row().zip(self.table.table()) else { return Ok(()) };
        let query = &self.choice.question.query;
        let is_on_node = self.table.node_name().is_some();
        let usual = if query.children { Order::Caller } else { Order::Callee };
        let order = match direction {
            Some('<') => Order::Callee,
            Some(_) => Order::Caller,
            None => query.tree.map_or(usual, |tree| tree.order),
        };
        let earlier = query.tree.map_or(COARSEST_TREE_PERCENT, |tree| tree.least_percent);
        let fine_enough = (row.total.percent_of(table.whole) / 10.0).max(FINEST_TREE_PERCENT);
        let tree = TreeQuery { order, least_percent: earlier.min(fine_enough) };
        // Only with children does every function of a stack have a row.
        let children = query.children || direction == Some('>') || is_on_node;
        let asked = query.tree.map(|it| (it.order, it.least_percent, query.children));
        if is_on_node || asked != Some((order, tree.least_percent, children)) {
            let search = self.table.search.clone();
            let recounted = self.recount(|choice| {
                let query = &mut choice.question.query;
                (query.tree, query.children) = (Some(tree), children);
            })?;
            let Some(earlier) = recounted else { return Ok(()) };
            self.table.set_search(if is_on_node { String::new() } else { search });
            if !self.table.follow_cursor_of(&earlier) {
                return self.refuse("that function has no row here");
            }
        }
        self.table.fold(Fold::Open);
        if self.table.is_open().is_none() {
            let others = if order == Order::Callee { "callers" } else { "callees" };
            self.console.say(format!("it has no {others} from {:.2}% up", tree.least_percent));
        }
        Ok(())
    }

    fn new_zoom(&self, key: char) -> Result<Zoom, &'static str> {
        let keys = &self.choice.question.query.keys;
        if key == 'k' {
            let field = self.column(&[Role::Binary], |_| true).map(|column| keys[column].clone());
            let values = Vec::from_iter(self.table.kernel.iter().map(|&name| name.to_owned()));
            let field =
                Some(field.unwrap_or_else(|| Field::known("dso"))).filter(|_| !values.is_empty());
            let field = field.ok_or("the recording has no kernel")?;
            return Ok(Zoom { key, field, values, label: "the kernel".into() });
        }
        let (field, value) = match key {
            'd' => self
                .value(&[Role::Binary], |_| true)
                .ok_or("the row names no binary; s can add `dso` to the keys"),
            _ => self
                .value(THREAD, |_| true)
                .ok_or("the row names no thread; s can add `tid` to the keys"),
        }?;
        let label = format!("{} {value}", field.name);
        Ok(Zoom { key, field: field.clone(), values: vec![value], label })
    }

    pub(super) fn zoom(&mut self, key: char) -> Flow {
        if let Some(index) = self.choice.zooms.iter().position(|zoom| zoom.key == key) {
            return self.change_in_place(|choice| _ = choice.zooms.remove(index));
        }
        match self.new_zoom(key) {
            Ok(zoom) => self.change_in_place(|choice| {
                // The kernel and a binary would leave nothing of each other.
                choice.zooms.retain(|other| other.field.name != zoom.field.name);
                choice.zooms.push(zoom);
            }),
            Err(why) => self.refuse(why),
        }
    }

    fn actions(&self) -> Vec<(char, String)> {
        let mut actions = Vec::from_iter(self.function().map(|_| ('a', "Annotate".into())));
        if self.lack_of_stacks().is_none() {
            let children = if self.choice.question.query.children { "out" } else { "" };
            actions.extend([('<', "Show its callers".into()), ('>', "Show its callees".into())]);
            actions.push(('x', format!("Count with{children} children")));
        }
        for key in ['t', 'd', 'k'] {
            let zoom = self.choice.zooms.iter().find(|zoom| zoom.key == key);
            let out = zoom.map(|zoom| format!("Zoom out of {}", zoom.label));
            let into = self.new_zoom(key).ok().map(|zoom| format!("Zoom into {}", zoom.label));
            actions.extend(out.or(into).map(|label| (key, label)));
        }
        if self.profile.has_branches() {
            let other = if self.choice.question.counts_branches { "samples" } else { "branches" };
            actions.push(('b', format!("Count {other}")));
        }
        let always =
            [('w', "Filter samples"), ('s', "Change the sort keys"), ('f', "Read the findings")];
        actions.into_iter().chain(always.map(|(key, label)| (key, label.into()))).collect()
    }

    pub(super) fn open_menu(&mut self) -> Flow {
        let actions = self.actions().into_iter();
        let mut items = Vec::from_iter(actions.map(|(key, label)| Item { key: Some(key), label }));
        let (first_event, tables) = (items.len(), &self.table.tables);
        let events = tables.iter().filter(|_| tables.len() > 1);
        items.extend(
            events.map(|it| Item { key: None, label: format!("Show {}", it.section.name) }),
        );
        let values = self.table.row().into_iter().flat_map(|row| &row.values).map(Value::to_string);
        let title = self.table.node_name().unwrap_or_else(|| Vec::from_iter(values).join("  "));
        let chosen = menu::choose(&mut self.console, &mut self.table, &title, &items)?;
        match chosen.map(|index| (index, items[index].key)) {
            Some((_, Some(key))) => self.console.press(KeyCode::Char(key)),
            Some((index, None)) => self.table.show_event(index - first_event),
            None => {}
        }
        Ok(())
    }
}
