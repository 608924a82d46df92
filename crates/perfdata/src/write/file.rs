//! The container around the records: a file with a header, or a pipe.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::metadata::{encode_header_records, encode_pipe_start, encode_stream_state};
use super::{attr_size, push_words};
use crate::read::MAGIC;
use crate::{Event, Features, Note};

const HEADER_SIZE: u64 = 104;
const DATA_OFFSET_OFFSET: u64 = 40;
const DATA_SIZE_OFFSET: u64 = 48;

/// Writes without buffering. Until [`Self::finish`], a file's header gives a data size of 0,
/// which tells readers to read to the end.
#[derive(Debug)]
pub struct Writer {
    file: File,
    /// `None` in a pipe.
    data_offset: Option<u64>,
    data_size: u64,
    /// Bytes at the start of the data that a finished file does without.
    provisional: u64,
}

impl Writer {
    /// Starts an empty, seekable file.
    pub fn file(mut file: File, events: &[Event]) -> io::Result<Self> {
        let size = attr_size(events);
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for event in events {
            attrs.extend(event.attr.encode(size));
            push_words(&mut attrs, [HEADER_SIZE + ids.len() as u64, 8 * event.ids.len() as u64]);
            push_words(&mut ids, event.ids.iter().copied());
        }
        let attrs_offset = HEADER_SIZE + ids.len() as u64;
        let data_offset = attrs_offset + attrs.len() as u64;
        let mut start = Vec::new();
        push_words(&mut start, [MAGIC, HEADER_SIZE, size as u64 + 16]);
        push_words(&mut start, [attrs_offset, attrs.len() as u64, data_offset]);
        start.resize(HEADER_SIZE as usize, 0);
        file.write_all(&[start, ids, attrs].concat())?;
        Ok(Self { file, data_offset: Some(data_offset), data_size: 0, provisional: 0 })
    }

    /// Like [`Self::file`], but the data begins with the features and the events' names, so that they
    /// are there if the file is never finished. Finishing moves the start of the data past them.
    pub fn durable_file(file: File, events: &[Event], features: &Features) -> io::Result<Self> {
        let (mut writer, mut records) = (Self::file(file, events)?, Vec::new());
        encode_header_records(events, features, &mut records);
        writer.write(&records)?;
        Ok(Self { provisional: writer.data_size, ..writer })
    }

    /// Starts a stream, which has its features in front.
    pub fn pipe(mut file: File, events: &[Event], features: &Features) -> io::Result<Self> {
        file.write_all(&encode_pipe_start(events, features)?)?;
        Ok(Self { file, data_offset: None, data_size: 0, provisional: 0 })
    }

    /// Appends records.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        self.file.write_all(records)?;
        self.data_size += records.len() as u64;
        Ok(())
    }

    /// Bytes of records so far.
    pub fn data_size(&self) -> u64 {
        self.data_size
    }

    /// Appends the features and completes the header. A pipe gets only a closing note.
    pub fn finish(mut self, events: &[Event], features: &Features) -> io::Result<File> {
        let Some(data_offset) = self.data_offset else {
            let mut end = Vec::new();
            encode_stream_state(events, Note::CLOSED, &mut end);
            return self.write(&end).map(|()| self.file);
        };
        if self.data_size == self.provisional {
            // perf takes an empty data section for an unfinished one.
            let mut round = Vec::new();
            super::encode_record(
                crate::RecordType::FINISHED_ROUND,
                <_>::default(),
                &mut round,
                |_| {},
            );
            self.write(&round)?;
        }
        let sections = features.encode(events);
        let mut offset = data_offset + self.data_size + 16 * sections.len() as u64;
        let (mut table, mut present) = (Vec::new(), [0u64; 4]);
        for (&feature, section) in &sections {
            present[usize::from(feature / 64)] |= 1 << (feature % 64);
            push_words(&mut table, [offset, section.len() as u64]);
            offset += section.len() as u64;
        }
        table.extend(sections.into_values().flatten());
        let mut header_end = Vec::new();
        push_words(&mut header_end, [self.data_size, 0, 0].into_iter().chain(present));
        // The size goes first, so that features cut short by a full disk are never read as records.
        self.file.write_all_at(&header_end, DATA_SIZE_OFFSET)?;
        self.file.write_all(&table)?;
        let mut data = Vec::new();
        push_words(&mut data, [data_offset + self.provisional, self.data_size - self.provisional]);
        self.file.write_all_at(&data, DATA_OFFSET_OFFSET)?;
        Ok(self.file)
    }
}
