//! A recording's events, and which of them a record belongs to.

use foldhash::HashMap;

use crate::cursor::{ByteOrder, word_at};
use crate::{
    Attr, BranchFilter, Error, Group, Layout, Part, ReadFormat, Record, Sample, SampleType, Trailer,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub attr: Attr,
    /// One for each CPU and thread that it was opened on.
    pub ids: Vec<u64>,
    pub name: Option<String>,
}

/// Events by their index in the file.
#[derive(Clone, Debug, Default)]
pub struct Events {
    list: Vec<Event>,
    layouts: Vec<Layout>,
    by_id: HashMap<u64, usize>,
    /// Each place where some event keeps its id: from the start of a sample, and from the end of
    /// another record. perf's own files have one of each.
    sample_id_offsets: Vec<usize>,
    trailer_id_offsets: Vec<usize>,
    /// Events that make samples and put no id in them.
    anonymous: Vec<usize>,
}

/// Above this, trying each anonymous event's layout on each sample would take too long.
const MOST_ANONYMOUS: usize = 16;

fn sample_id_offset(layout: &Layout) -> Option<usize> {
    layout.leading_offset(Part::Identifier).or(layout.leading_offset(Part::Id))
}

impl Events {
    pub fn new(events: impl IntoIterator<Item = Event>) -> Result<Self, Error> {
        let mut table = Self::default();
        events.into_iter().try_for_each(|event| table.push(event))?;
        Ok(table)
    }

    pub(crate) fn push(&mut self, event: Event) -> Result<(), Error> {
        let index = self.list.len();
        let layout = Layout::new(&event.attr);
        let note = |offsets: &mut Vec<usize>, offset: Option<usize>| {
            offsets.extend(offset.filter(|offset| !offsets.contains(offset)));
        };
        note(&mut self.sample_id_offsets, sample_id_offset(&layout));
        note(&mut self.trailer_id_offsets, Trailer::id_from_end(&event.attr));
        if (sample_id_offset(&layout).is_none() || event.ids.is_empty()) && !event.attr.is_dummy() {
            self.anonymous.push(index);
        }
        self.by_id.extend(event.ids.iter().map(|&id| (id, index)));
        self.layouts.push(layout);
        self.list.push(event);
        self.check_layout_bits(index)
    }

    fn check_layout_bits(&self, index: usize) -> Result<(), Error> {
        let attr = &self.list[index].attr;
        let reads = attr.sample_type.contains(SampleType::READ);
        let unknown = [
            ("sample_type", attr.sample_type.bits() & !SampleType::all().bits()),
            ("read_format", (attr.read_format.bits() & !ReadFormat::all().bits()) * reads as u64),
        ];
        match unknown.into_iter().find(|&(_, bits)| bits != 0) {
            Some((what, bits)) => {
                Err(Error::UnknownLayout { event: self.label(index), what, bits })
            }
            None => Ok(()),
        }
    }

    fn label(&self, index: usize) -> String {
        let Event { attr, name, .. } = &self.list[index];
        match name {
            Some(name) => format!("`{name}`"),
            None => format!("{index} (type {}, config {:#x})", attr.kind.0, attr.config),
        }
    }

    pub(crate) fn set_name(&mut self, index: usize, name: String) {
        if let Some(event) = self.list.get_mut(index) {
            event.name = Some(name);
        }
    }

    /// The id must stay where it is, in samples and in trailers.
    pub(crate) fn set_attr(&mut self, index: usize, attr: Attr) {
        (self.list[index].attr, self.layouts[index]) = (attr, Layout::new(&attr));
    }

    /// Gives `id` to an event that the header listed without it.
    pub(crate) fn add_id(&mut self, index: usize, id: u64) {
        if index < self.list.len() && self.by_id.insert(id, index) != Some(index) {
            self.list[index].ids.push(id);
            if sample_id_offset(&self.layouts[index]).is_some() {
                self.anonymous.retain(|&other| other != index);
            }
        }
    }

    pub(crate) fn apply_groups(&mut self, groups: &[Group]) {
        let mut done = 0;
        for group in groups {
            let start = (group.leader as usize).max(done);
            let end = start.saturating_add(group.members as usize);
            let Some(members) = self.layouts.get_mut(start..end) else { return };
            let counts =
                |of: &Layout| of.attr().branch_sample_type.contains(BranchFilter::COUNTERS);
            if members.iter().any(counts) {
                members
                    .iter_mut()
                    .for_each(|layout| *layout = Layout::in_group(layout.attr(), true));
            }
            done = end;
        }
    }

    #[inline]
    pub fn list(&self) -> &[Event] {
        &self.list
    }

    #[inline]
    pub fn layout(&self, index: usize) -> &Layout {
        &self.layouts[index]
    }

    #[inline]
    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The event that made a sample; `None` if the file describes no such event.
    #[inline]
    pub fn of_sample(&self, record: Record<'_>) -> Result<Option<usize>, Error> {
        if self.list.len() == 1 {
            return Ok(Some(0));
        }
        if let ([offset], []) = (&self.sample_id_offsets[..], &self.anonymous[..]) {
            return Ok(word_at(record.bytes(), *offset).and_then(|id| self.with_id_or_first(id)));
        }
        self.of_irregular_sample(record)
    }

    /// Whether samples with the same id, or all samples if there is one event, are of one event.
    #[inline]
    pub fn is_told_by_id(&self) -> bool {
        self.list.len() == 1 || (self.sample_id_offsets.len() == 1 && self.anonymous.is_empty())
    }

    /// Id 0 marks a record that the recorder made up, in the first event's layout.
    #[inline]
    fn with_id_or_first(&self, id: u64) -> Option<usize> {
        self.with_id(id).or((id == 0 && !self.list.is_empty()).then_some(0))
    }

    /// Where events keep their ids in different places, or have none, a sample still belongs to
    /// the only event whose layout it fits.
    fn of_irregular_sample(&self, record: Record<'_>) -> Result<Option<usize>, Error> {
        let identified = self.sample_id_offsets.iter().filter_map(|&offset| {
            let index = self.with_id(word_at(record.bytes(), offset)?)?;
            (sample_id_offset(&self.layouts[index]) == Some(offset)).then_some(index)
        });
        let fits = |&index: &usize| {
            Sample::parse(record, &self.layouts[index]).is_ok_and(|sample| sample.is_exact())
        };
        let mut candidates: Vec<usize> = identified.filter(fits).collect();
        if candidates.is_empty() {
            let too_many = self.anonymous.len() > MOST_ANONYMOUS;
            candidates.extend(self.anonymous.iter().filter(|index| too_many || fits(index)));
        }
        match candidates[..] {
            [first, second, ..] => Err(Error::Indistinguishable {
                first: self.label(first),
                second: self.label(second),
            }),
            _ => Ok(candidates.pop()),
        }
    }

    /// The event in whose layout a side-band record's trailer is. Without a known id that is the
    /// first event; `None` only if there are no events.
    pub fn of_side_band(&self, record: Record<'_>) -> Option<usize> {
        self.by_trailer(record.bytes(), ByteOrder::Little)
    }

    pub(crate) fn by_trailer(&self, record: &[u8], order: ByteOrder) -> Option<usize> {
        let identified = self.trailer_id_offsets.iter().find_map(|&from_end| {
            let index = self.id_at(record, record.len().checked_sub(from_end)?, order)?;
            (Trailer::id_from_end(&self.list[index].attr) == Some(from_end)).then_some(index)
        });
        identified.or((!self.list.is_empty()).then_some(0))
    }

    pub(crate) fn of_big_endian_sample(&self, record: &[u8]) -> Option<usize> {
        let mut offsets = self.sample_id_offsets.iter();
        let identified = offsets.find_map(|&offset| self.id_at(record, offset, ByteOrder::Big));
        match self.anonymous[..] {
            _ if self.list.len() == 1 => Some(0),
            [only] => identified.or(Some(only)),
            _ => identified,
        }
    }

    fn id_at(&self, record: &[u8], offset: usize, order: ByteOrder) -> Option<usize> {
        let word = word_at(record, offset)?;
        self.with_id(if order == ByteOrder::Big { word.swap_bytes() } else { word })
    }
}
