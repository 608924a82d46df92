//! Numbering what a sample says apart from where it was taken.

use skidless_engine::{EventId, Field, Key, Resolver, Role, Sample, TextId};

use super::Groups;

/// Distinct combinations of an event and the values of some fields.
pub(crate) struct Contexts {
    /// Each with its place among all fields.
    fields: Vec<(usize, Field)>,
    /// A key for each of all fields, and then the event.
    groups: Groups<Key, ()>,
    /// Of the last sample, whose thread the next one mostly shares.
    last_keys: Vec<Key>,
    last_event: Option<EventId>,
    last_number: u32,
    /// True if the thread decides all fields, which is the usual case and spares reading them.
    is_of_thread: bool,
    last_thread: (usize, Option<(i32, i32)>, Option<TextId>),
}

impl Contexts {
    /// Fields that are not `chosen` are absent in every context.
    pub fn new(all: &[Field], chosen: impl Fn(&Field) -> bool) -> Self {
        let fields = Vec::from_iter(all.iter().cloned().enumerate().filter(|it| chosen(&it.1)));
        let of_thread = [Role::Process, Role::Thread, Role::ThreadName];
        Self {
            is_of_thread: fields.iter().all(|(_, field)| of_thread.contains(&field.role)),
            last_thread: Default::default(),
            fields,
            groups: Groups::default(),
            last_keys: vec![Key::Absent; all.len() + 1],
            last_event: None,
            last_number: 0,
        }
    }

    #[inline]
    pub fn number(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> u32 {
        if self.is_of_thread {
            let thread = (sample.input.number, sample.task(), resolver.thread(sample).comm);
            if self.last_event == Some(sample.event) && self.last_thread == thread {
                return self.last_number;
            }
            self.last_thread = thread;
        }
        self.read(sample, resolver)
    }

    #[inline(never)]
    fn read(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> u32 {
        let mut changed = self.last_event != Some(sample.event);
        for &(place, ref field) in &self.fields {
            let (last, key) = (&mut self.last_keys[place], field.read(sample, resolver));
            if *last != key {
                (*last, changed) = (key, true);
            }
        }
        if changed {
            self.renumber(sample.event);
        }
        self.last_number
    }

    fn renumber(&mut self, event: EventId) {
        self.last_keys.pop();
        self.last_keys.push(Key::Unsigned(event.0.into()));
        (self.last_event, self.last_number) = (Some(event), self.groups.number(&self.last_keys));
    }

    pub fn iter(&self) -> impl Iterator<Item = (EventId, &[Key])> {
        (0..self.groups.len() as u32).map(|number| self.get(number))
    }

    pub fn get(&self, number: u32) -> (EventId, &[Key]) {
        match self.groups.keys(number).split_last() {
            Some((&Key::Unsigned(event), keys)) => (EventId(event as u32), keys),
            _ => unreachable!("each context ends in its event"),
        }
    }
}
