//! Parquet: a row for each sample, in order of time.
//!
//! Workers turn windows of the recording into cells. Whole windows make a row group, so its bounds
//! do not depend on the number of workers, and only one is in memory.

mod cells;
mod encode;
mod names;
mod rows;
mod schema;

use std::io::{self, Write};

use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};
use serde_json::{Value, json};
use skidless_engine::{Error, Profile};
use skidless_findings::Finding;

use super::{Request, findings_of};
use cells::Cells;
use encode::RowGroup;
use rows::Rows;

/// It rises only if a column's name, type or meaning has to change.
const SCHEMA_VERSION: &str = "1";
/// Each takes up to 20 bytes until it is encoded.
const CELLS_IN_ROW_GROUP: usize = 2 << 20;

pub fn write(request: Request<'_>, out: &mut (dyn Write + Send)) -> Result<Vec<Finding>, Error> {
    let Request { profile, selection, lines } = request;
    let failed = |error| Error::Output(cause(error));
    let parts = schema::parts(profile, lines);
    names::learn(profile, selection, &parts)?;
    let schema = SchemaDescriptor::new(schema::message(&parts).map_err(failed)?);
    let writer =
        SerializedFileWriter::new(out, schema.root_schema_ptr(), properties(&schema).into());
    let mut file = File { profile, writer: writer.map_err(failed)?, batches: Vec::new(), cells: 0 };
    let tally = profile.scan_in_order(
        selection,
        || Rows::new(profile, &parts, &schema),
        |rows| file.add(rows.take()).map_err(cause),
    )?;
    let findings = findings_of(profile, &tally);
    file.finish(&findings).map_err(failed)?;
    Ok(findings)
}

/// Keeps the kind of a failed write, by which a closed pipe is known.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |it| *it),
        other => other.into(),
    }
}

fn properties(schema: &SchemaDescriptor) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_column_dictionary_enabled(ColumnPath::from("time"), false)
        .set_column_encoding(ColumnPath::from("time"), Encoding::DELTA_BINARY_PACKED);
    // Engines skip nothing by the least and greatest element of a list.
    for leaf in schema.columns().iter().filter(|leaf| leaf.max_rep_level() > 0) {
        builder =
            builder.set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
    }
    builder.build()
}

struct File<'f, W: Write> {
    profile: &'f Profile,
    writer: SerializedFileWriter<W>,
    /// The next row group, and its size.
    batches: Vec<Vec<Cells>>,
    cells: usize,
}

impl<W: Write + Send> File<'_, W> {
    fn add(&mut self, batch: Vec<Cells>) -> Result<(), ParquetError> {
        let cells: usize = batch.iter().map(|column| column.definitions.len()).sum();
        self.batches.extend((cells > 0).then_some(batch));
        self.cells += cells;
        if self.cells >= CELLS_IN_ROW_GROUP { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), ParquetError> {
        let (schema, properties) = (self.writer.schema_descr(), self.writer.properties());
        let chunks = RowGroup { profile: self.profile, schema, properties, batches: &self.batches }
            .encode()?;
        self.batches.clear();
        self.cells = 0;
        let mut group = self.writer.next_row_group()?;
        chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
        group.close().map(drop)
    }

    fn finish(mut self, findings: &[Finding]) -> Result<(), ParquetError> {
        if self.cells > 0 {
            self.flush()?;
        }
        let finding = |it: &Finding| json!({"kind": it.kind.to_string(), "count": it.count, "message": it.to_string()});
        for (key, value) in [
            ("skidless.schema", SCHEMA_VERSION.into()),
            ("skidless.version", env!("CARGO_PKG_VERSION").into()),
            ("skidless.findings", Value::from_iter(findings.iter().map(finding)).to_string()),
        ] {
            self.writer.append_key_value_metadata(KeyValue::new(key.into(), value));
        }
        self.writer.close().map(drop)
    }
}
