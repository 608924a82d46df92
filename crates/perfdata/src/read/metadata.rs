//! All that a recording says about itself, whether in its header or among its records.

use std::collections::BTreeSet;

use crate::cursor::{ByteOrder, Cursor, text};
use crate::features::{build_id, event_names, number};
use crate::{Attr, Error, Event, Events, Features, Malformed, Note, Record, RecordType};

/// The kind of EVENT_UPDATE that names an event.
pub(crate) const UPDATE_NAME: u64 = 2;

/// Why a recording is not whole. Every record before the damage is still read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The file ends before it has described its events.
    HeaderCut,
    /// The recorder never completed the header, or never closed its pipe.
    Unfinished,
    /// The data ends early, within the record at `offset`.
    Cut { offset: u64 },
    /// What lies at `offset` is not a record.
    Corrupt { offset: u64 },
    /// The records are whole, and the features after them are not.
    FeaturesCut,
}

/// What was stepped over because it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    pub features: BTreeSet<u64>,
    /// Events with an attr beyond the size that we know.
    pub larger_attrs: u64,
    /// Features and records about the recording that did not parse.
    pub malformed: u64,
    pub aux_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    pub events: Events,
    /// The size of each event's attr in the file.
    pub attr_sizes: Vec<usize>,
    pub features: Features,
    pub notes: Vec<Note>,
    pub damage: Vec<Damage>,
    pub skipped: Skipped,
    /// simpleperf's key and value pairs.
    pub(crate) simpleperf: Vec<(String, String)>,
    /// Whether it was written as a stream, with no header but its records.
    pub is_pipe: bool,
    /// The pipe has promised a closing note, which has not come yet.
    pub(super) is_open: bool,
    pub(super) order: ByteOrder,
    pub(super) embedded: Option<super::Embedded>,
    /// The pieces so far of a simpleperf record that was too large for one.
    split_record: Vec<u8>,
}

impl Metadata {
    /// Whether raw payloads, which are never converted, are big-endian.
    pub fn is_big_endian(&self) -> bool {
        self.order == ByteOrder::Big
    }

    /// Whether simpleperf recorded it with `--trace-offcpu`. Its tracepoint is then `sched_switch`.
    pub fn traces_off_cpu(&self) -> bool {
        self.simpleperf.iter().any(|(key, value)| key == "trace_offcpu" && value == "true")
    }

    pub(super) fn add_damage(&mut self, damage: Damage) {
        self.damage.push(damage);
    }

    pub(super) fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Result<(), Error> {
        self.skipped.larger_attrs += u64::from(attr.len() > Attr::KNOWN_SIZE);
        self.attr_sizes.push(attr.len());
        let attr = Attr::decode(attr, self.order).unwrap_or_default();
        let mut ids = Cursor::new(ids, self.order);
        let ids = std::iter::from_fn(|| ids.u64().ok()).collect();
        self.events.push(Event { attr, ids, name: None })
    }

    pub(super) fn add_feature(&mut self, feature: u8, bytes: &[u8]) -> Result<(), Error> {
        let parsed = match feature {
            number::EVENT_DESCRIPTIONS => event_names(bytes, self.order).map(|names| {
                let names = names.into_iter().enumerate().filter(|(_, name)| !name.is_empty());
                names.for_each(|(index, name)| self.events.set_name(index, name));
            }),
            number::SIMPLEPERF_META => {
                let mut texts = bytes.split(|&byte| byte == 0).map(text);
                self.simpleperf.extend(std::iter::from_fn(|| texts.next().zip(texts.next())));
                Ok(())
            }
            0 | number::END.. => {
                self.skipped.features.insert(feature.into());
                Ok(())
            }
            // Recorders leave a feature empty when they have nothing for it.
            _ if bytes.is_empty() => Ok(()),
            _ => self.features.decode(feature, bytes, self.order),
        };
        self.skipped.malformed += u64::from(parsed.is_err());
        match feature {
            number::GROUPS => self.events.apply_groups(&self.features.groups),
            number::COMPRESSION => {
                let method = Cursor::new(bytes.get(4..).unwrap_or_default(), self.order).u32();
                if let Ok(method @ 2..) = method {
                    return Err(Error::UnknownCompression(method));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes what a record says about the recording, if it is of such a type.
    pub(super) fn absorb(&mut self, kind: RecordType, record: &[u8]) -> Result<(), Error> {
        let mut body = Cursor::new(&record[Record::HEADER_SIZE..], self.order);
        let absorbed = match kind {
            RecordType::ATTR => match split_attr(body.rest(), self.order) {
                Some((attr, ids)) => return self.add_event(attr, ids),
                None => Err(Malformed),
            },
            RecordType::FEATURE => match body.u64().map(|feature| (feature, u8::try_from(feature)))
            {
                // The recorder's own first unknown number, with nothing in it, ends the features.
                Ok(_) if body.rest().is_empty() => Ok(()),
                Ok((_, Ok(feature))) => return self.add_feature(feature, body.rest()),
                unknown => unknown.map(|(feature, _)| self.skipped.features.extend([feature])),
            },
            RecordType::BUILD_ID => build_id(&mut Cursor::new(record, self.order), self.order)
                .map(|entry| self.features.build_ids.extend(entry)),
            RecordType::EVENT_UPDATE => self.update_event(&mut body),
            _ => self.absorb_simpleperf(kind, &mut body),
        };
        self.skipped.malformed += u64::from(absorbed.is_err());
        Ok(())
    }

    fn update_event(&mut self, body: &mut Cursor<'_>) -> Result<(), Malformed> {
        let (kind, event_id) = (body.u64()?, body.u64()?);
        let first = text(body.c_string());
        match (kind, self.events.with_id(event_id)) {
            (UPDATE_NAME, Some(index)) => self.events.set_name(index, first),
            (Note::UPDATE_KIND, _) if first == Note::STREAM => {
                // An older skidless may have carried the note over into a file.
                self.is_open = self.is_pipe && text(body.c_string()) == Note::OPEN;
            }
            (Note::UPDATE_KIND, _) => {
                self.notes.push(Note { event_id, key: first, value: text(body.c_string()) });
            }
            _ => {}
        }
        Ok(())
    }

    fn absorb_simpleperf(
        &mut self,
        kind: RecordType,
        body: &mut Cursor<'_>,
    ) -> Result<(), Malformed> {
        match kind {
            // Unlike perf, simpleperf keeps the formats inside the record.
            RecordType::TRACING_DATA | RecordType::SIMPLEPERF_TRACING_DATA
                if body.rest().len() > 8 =>
            {
                let size = body.u32()?;
                self.features.tracing_data = Some(body.take(size.into())?.to_vec());
            }
            RecordType::SIMPLEPERF_EVENT_ID => {
                for _ in 0..body.u64()? {
                    self.events.add_id(body.u64()? as usize, body.u64()?);
                }
            }
            RecordType::SIMPLEPERF_SPLIT => self.split_record.extend(body.rest()),
            RecordType::SIMPLEPERF_SPLIT_END => {
                let joined = std::mem::take(&mut self.split_record);
                let mut joined = Cursor::new(&joined, self.order);
                let (kind, _size) = (RecordType(joined.u32()?), joined.u32()?);
                if kind != RecordType::SIMPLEPERF_SPLIT && kind != RecordType::SIMPLEPERF_SPLIT_END
                {
                    self.absorb_simpleperf(kind, &mut joined)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Splits an ATTR record's body into the attr and the ids.
fn split_attr(body: &[u8], order: ByteOrder) -> Option<(&[u8], &[u8])> {
    let size = Cursor::new(body.get(4..)?, order).u32().ok()?;
    body.split_at_checked(size.max(64) as usize)
}
