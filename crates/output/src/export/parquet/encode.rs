//! From cells to a row group's compressed column chunks, several at a time.

use std::cmp::Reverse;

use bytes::Bytes;
use foldhash::HashMap;
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, ColumnWriterImpl, get_column_writer,
};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;
use skidless_binary::parallel;
use skidless_engine::{Key, Profile, Value};

use super::cells::Cells;
use super::schema::DECIMAL_BYTES;

pub type Chunk = (Bytes, ColumnCloseResult);

pub struct RowGroup<'g> {
    pub profile: &'g Profile,
    pub schema: &'g SchemaDescriptor,
    pub properties: &'g WriterPropertiesPtr,
    /// Stretches of rows, each with all columns.
    pub batches: &'g [Vec<Cells>],
}

impl RowGroup<'_> {
    /// The scan's other workers are waiting for their turns meanwhile, so their CPUs are free.
    pub fn encode(&self) -> Result<Vec<Chunk>> {
        let mut largest_first = Vec::from_iter(0..self.schema.num_columns());
        largest_first.sort_by_cached_key(|&column| {
            Reverse(self.batches.iter().map(|batch| batch[column].values.len()).sum::<usize>())
        });
        let encode = |task: usize| (largest_first[task], self.encode_column(largest_first[task]));
        let mut chunks =
            parallel::map(largest_first.len(), self.profile.options.jobs.get(), encode);
        chunks.sort_unstable_by_key(|(column, _)| *column);
        chunks.into_iter().map(|(_, chunk)| chunk).collect()
    }

    fn encode_column(&self, column: usize) -> Result<Chunk> {
        let mut sink = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut sink));
        let mut writer =
            get_column_writer(self.schema.column(column), self.properties.clone(), pages);
        let mut texts = HashMap::<Key, ByteArray>::default();
        let spell = |key| ByteArray::from(self.profile.show(key).to_string().into_bytes());
        match &mut writer {
            ColumnWriter::ByteArrayColumnWriter(typed) => self
                .fill(typed, column, |key| texts.entry(key).or_insert_with(|| spell(key)).clone()),
            // An unsigned number is stored as its 64 bits.
            ColumnWriter::Int64ColumnWriter(typed) => {
                self.fill(typed, column, |key| self.number(key) as i64)
            }
            ColumnWriter::BoolColumnWriter(typed) => {
                self.fill(typed, column, |key| self.number(key) != 0)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(typed) => self.fill(typed, column, |key| {
                self.number(key).to_be_bytes()[size_of::<i128>() - DECIMAL_BYTES..].to_vec().into()
            }),
            _ => Err(ParquetError::General("the schema has no such type".into())),
        }?;
        let closed = writer.close()?;
        Ok((sink.into_inner()?.into(), closed))
    }

    fn fill<T: DataType>(
        &self,
        writer: &mut ColumnWriterImpl<'_, T>,
        column: usize,
        mut convert: impl FnMut(Key) -> T::T,
    ) -> Result<()> {
        let mut values = Vec::new();
        for cells in self.batches.iter().map(|batch| &batch[column]) {
            values.clear();
            values.extend(cells.values.iter().map(|&key| convert(key)));
            let repetitions = Some(&*cells.repetitions).filter(|levels| !levels.is_empty());
            writer.write_batch(&values, Some(&cells.definitions), repetitions)?;
        }
        Ok(())
    }

    #[inline]
    fn number(&self, key: Key) -> i128 {
        match self.profile.show(key) {
            Value::Unsigned(number) | Value::Address(number) => number.into(),
            Value::Signed(number) => number.into(),
            Value::Absent | Value::Text(_) => unreachable!("a numeric field gave {key:?}"),
        }
    }
}
