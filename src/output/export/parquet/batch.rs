//! Buffers rows of one table by column, and writes them as one Parquet file.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use crate::index::export::{CellValue, ColumnType, Table};
use crate::redaction::Redaction;

/// Columns whose values seldom repeat, so that dictionary encoding and statistics do not help.
const FREE_TEXT_COLUMNS: [&str; 6] = ["text", "command", "output", "tool_use_id", "message_id", "reply_id"];
/// The years 1 to 9999, in Unix seconds. Some readers fail on any other time, and only a corrupt record has
/// one.
const VALID_TIME_RANGE: std::ops::Range<f64> = -62_135_596_800.0..253_402_300_800.0;
/// A smaller batch fits in one disk block, and creating a compressor for each column would take most of its time.
const MIN_COMPRESSED_BYTES: usize = 2 << 10;

pub struct Batch {
    table: Table,
    columns: Vec<Column>,
    byte_count: usize,
}

/// One column's values. Only the fields for the column's type are used.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value and 0 if it is null.
    definition_levels: Vec<i16>,
    text: String,
    text_ends: Vec<usize>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
}

impl Batch {
    pub fn new(table: Table) -> Self {
        Self { table, columns: table.columns().iter().map(|_| Column::default()).collect(), byte_count: 0 }
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    /// Appends `datum` to the column at `column_index`. A time outside [`VALID_TIME_RANGE`] becomes null.
    pub fn push(&mut self, column_index: usize, datum: CellValue) {
        let column = &mut self.columns[column_index];
        let is_time = self.table.columns()[column_index].1 == ColumnType::Time;
        self.byte_count += size_of::<i64>() + size_of::<i16>();
        match datum {
            CellValue::Null => return column.definition_levels.push(0),
            CellValue::Real(ts) if is_time && !VALID_TIME_RANGE.contains(&ts) => {
                return column.definition_levels.push(0);
            }
            CellValue::Real(ts) if is_time => column.integers.push((ts * 1e6).round() as i64),
            CellValue::Real(number) => column.reals.push(number),
            CellValue::Integer(number) => column.integers.push(number),
            CellValue::Flag(flag) => column.flags.push(flag),
            CellValue::Text(text) => {
                self.byte_count += text.len();
                column.text.push_str(text);
                column.text_ends.push(column.text.len());
            }
        }
        column.definition_levels.push(1);
    }

    /// Writes the batch to `file` as one row group, with text masked according to `redaction`.
    pub fn write(self, file: impl Write + Send, redaction: Redaction) -> Result<()> {
        let mut properties = WriterProperties::builder();
        if self.byte_count >= MIN_COMPRESSED_BYTES {
            properties = properties.set_compression(Compression::ZSTD(ZstdLevel::default()));
        }
        for name in FREE_TEXT_COLUMNS {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_statistics_enabled(name.into(), EnabledStatistics::None);
        }
        let schema = Arc::new(parse_message_type(&format_schema(self.table))?);
        let mut writer = SerializedFileWriter::new(file, schema, Arc::new(properties.build()))?;
        if self.byte_count > 0 {
            let mut group = writer.next_row_group()?;
            for (column, (_, kind)) in self.columns.into_iter().zip(self.table.columns()) {
                let mut out = group.next_column()?.expect("the schema has every column");
                column.write(*kind, &mut out, redaction)?;
                out.close()?;
            }
            group.close()?;
        }
        writer.close().map(drop)
    }
}

impl Column {
    /// Writes the values, of type `kind`, to `out`. Returns how many were written.
    fn write(
        self,
        kind: ColumnType,
        out: &mut SerializedColumnWriter,
        redaction: Redaction,
    ) -> Result<usize> {
        let levels = Some(&self.definition_levels[..]);
        match kind {
            ColumnType::Integer | ColumnType::Time => {
                out.typed::<Int64Type>().write_batch(&self.integers, levels, None)
            }
            ColumnType::Real => out.typed::<DoubleType>().write_batch(&self.reals, levels, None),
            ColumnType::Flag => out.typed::<BoolType>().write_batch(&self.flags, levels, None),
            ColumnType::Text | ColumnType::Json => {
                // JSON was already masked value by value, which keeps its quotes balanced.
                let redaction = if kind == ColumnType::Json { Redaction::Off } else { redaction };
                out.typed::<ByteArrayType>().write_batch(
                    &split_and_mask(self.text, &self.text_ends, redaction),
                    levels,
                    None,
                )
            }
        }
    }
}

/// Splits `text` at the offsets in `ends` and masks each value. Values without secrets share one buffer.
fn split_and_mask(text: String, ends: &[usize], redaction: Redaction) -> Vec<ByteArray> {
    let buffer = Bytes::from(text);
    let text = str::from_utf8(&buffer).expect("it was a string");
    let mut start = 0;
    let mut last_unmasked = "";
    let value = |end: &usize| {
        let value = &text[std::mem::replace(&mut start, *end)..*end];
        // An ID or a model name repeats in consecutive rows, and is scanned only once.
        if value != last_unmasked
            && let Cow::Owned(masked) = redaction.mask_text(value)
        {
            return masked.into_bytes().into();
        }
        last_unmasked = value;
        buffer.slice_ref(value.as_bytes()).into()
    };
    ends.iter().map(value).collect()
}

/// Returns the Parquet schema of `table` in message syntax.
fn format_schema(table: Table) -> String {
    let field = |(name, kind): &(&str, ColumnType)| match kind {
        ColumnType::Text | ColumnType::Json => format!("optional binary {name} (STRING);"),
        ColumnType::Integer => format!("optional int64 {name};"),
        ColumnType::Real => format!("optional double {name};"),
        ColumnType::Flag => format!("optional boolean {name};"),
        ColumnType::Time => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
    };
    format!("message {table} {{ {} }}", table.columns().iter().map(field).collect::<String>())
}
