//! Exports the tables as JSON Lines.

use std::io::Write;

use serde_json::{Map, Value};

use super::{Export, OutputError};
use crate::index::export::{CellValue, ColumnType};
use crate::output::terminal::to_json_line;

impl Export<'_> {
    /// Writes one JSON object per row of each table, with the table's name in the field `table`.
    pub fn write_jsonl(&self, out: &mut dyn Write) -> Result<(), OutputError> {
        self.archive.with_snapshot(|| {
            self.archive.verify_sessions(self.query)?;
            for table in self.tables {
                self.archive.for_each_table_row(*table, self.query, |row| {
                    let mut object = Map::with_capacity(row.cells.len() + 2);
                    object.insert("table".into(), table.to_string().into());
                    object.insert("host".into(), self.get_exported_host_name(row.host).into());
                    for ((name, kind), datum) in table.columns().iter().zip(row.cells) {
                        object.insert((*name).into(), self.to_masked_json(datum, *kind));
                    }
                    writeln!(out, "{}", to_json_line(&object))?;
                    Ok::<_, OutputError>(())
                })?;
            }
            Ok(())
        })
    }

    /// Converts `datum`, from a column of type `kind`, to JSON with its secrets masked.
    pub(super) fn to_masked_json(&self, datum: CellValue, kind: ColumnType) -> Value {
        match datum {
            CellValue::Null => Value::Null,
            CellValue::Text(json) if kind == ColumnType::Json => {
                self.archive.redaction().mask_json(&serde_json::from_str::<Value>(json).unwrap_or_default())
            }
            CellValue::Text(text) => self.archive.redaction().mask_text(text).into(),
            CellValue::Integer(number) => number.into(),
            CellValue::Real(number) => number.into(),
            CellValue::Flag(flag) => flag.into(),
        }
    }
}
