//! Writes rows as a table that fits the terminal, as JSON Lines, or as CSV.

use std::io::{self, Write};

use comfy_table::{Attribute, Cell, CellAlignment, ContentArrangement, presets};
use serde_json::Value;

use super::terminal::{HAS_COLOR, get_terminal_width, sanitize_block, sanitize_line, to_json_line};
use crate::agents::registry::Agent;
use crate::index::query::SessionRow;
use crate::storage::host_dir::format_qualified_id;

/// Column widths are computed for this many rows at a time, so that memory does not grow with the result.
const PAGE_ROWS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// Streams rows in one [`Format`]. Call [`finish`](Self::finish) after the last one.
pub struct RowWriter<W: Write> {
    out: W,
    format: Format,
    column_names: Vec<String>,
    page: Vec<Vec<Cell>>,
    has_header: bool,
}

impl<W: Write> RowWriter<W> {
    pub fn new(out: W, format: Format) -> Self {
        Self { out, format, column_names: Vec::new(), page: Vec::new(), has_header: false }
    }

    /// Creates a writer whose columns are a session's fields, for use with [`Self::session`].
    pub fn for_sessions(out: W, format: Format) -> Self {
        let column_names = to_json_fields(&SessionRow::default()).into_iter().map(|(name, _)| name).collect();
        Self { column_names, ..Self::new(out, format) }
    }

    /// Sets the column `names`, unless they are already set.
    pub fn set_columns(&mut self, names: &[impl AsRef<str>]) -> &mut Self {
        if self.column_names.is_empty() {
            self.column_names = names.iter().map(|name| name.as_ref().into()).collect();
        }
        self
    }

    /// Writes one row of `values`. The table format buffers rows until they fill a page.
    pub fn write_row(&mut self, values: Vec<Value>) -> io::Result<()> {
        match self.format {
            Format::Table => {
                self.page.push(values.iter().map(to_table_cell).collect());
                if self.page.len() < PAGE_ROWS { Ok(()) } else { self.write_page() }
            }
            Format::Json => {
                let mut object = serde_json::Map::new();
                for (name, value) in self.column_names.iter().zip(values) {
                    // A join can give two columns one name.
                    let mut names =
                        [name.clone()].into_iter().chain((1..).map(|copy| format!("{name}:{copy}")));
                    object.insert(names.find(|name| !object.contains_key(name)).unwrap_or_default(), value);
                }
                writeln!(self.out, "{}", to_json_line(&object))
            }
            Format::Csv => {
                self.write_csv_header()?;
                write_csv_record(&mut self.out, values.iter().map(to_csv_field))
            }
        }
    }

    /// Writes every field of session `row`. [`SessionTable`](super::session_table::SessionTable) is the form
    /// for people.
    pub fn session(&mut self, row: &SessionRow) -> io::Result<()> {
        match self.format {
            Format::Json => writeln!(self.out, "{}", to_json_line(row)),
            _ => self.write_row(to_json_fields(row).into_values().collect()),
        }
    }

    /// Writes the buffered rows, or the CSV header if there were no rows.
    pub fn finish(mut self) -> io::Result<()> {
        match self.format {
            Format::Table => self.write_page(),
            Format::Csv => self.write_csv_header(),
            Format::Json => Ok(()),
        }
    }

    /// Writes the buffered rows as a table, preceded by the header on the first page.
    fn write_page(&mut self) -> io::Result<()> {
        if self.page.is_empty() {
            return Ok(());
        }
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).force_no_tty();
        if *HAS_COLOR {
            table.enforce_styling().style_text_only();
        }
        // Below 12 characters per column, wrapped cells are harder to read than lines that overflow.
        if let Some(width) =
            get_terminal_width().filter(|width| usize::from(*width) >= 12 * self.column_names.len())
        {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        if !std::mem::replace(&mut self.has_header, true) {
            table.set_header(
                self.column_names
                    .iter()
                    .map(|name| Cell::new(sanitize_line(name)).add_attribute(Attribute::Bold)),
            );
        }
        table.add_rows(self.page.drain(..));
        let last = table.column_count().saturating_sub(1);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, if index == last { 0 } else { 2 }));
        }
        writeln!(self.out, "{}", table.trim_fmt())
    }

    /// Writes the CSV header, unless it was already written.
    fn write_csv_header(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_header, true) || self.column_names.is_empty() {
            return Ok(());
        }
        write_csv_record(
            &mut self.out,
            self.column_names.iter().map(|name| to_csv_field(&name.as_str().into())),
        )
    }
}

/// Abbreviates `id` to a prefix that still selects it, preceded by `host` unless that is the local one.
pub fn format_short_id(host: &str, id: &str) -> String {
    let char_count = match uuid::Uuid::try_parse(id).map(|uuid| uuid.get_version_num()) {
        // The first 13 characters of a version 7 UUID are a timestamp, which runs started together share.
        Ok(7) => 18,
        Ok(_) => 12,
        Err(_) => 40,
    };
    format_qualified_id(host, crate::util::text::take_chars(id, char_count))
}

/// Serializes `row` to a JSON object.
fn to_json_fields(row: &SessionRow) -> serde_json::Map<String, Value> {
    let Ok(Value::Object(fields)) = serde_json::to_value(row) else { unreachable!("a row is an object") };
    fields
}

/// Converts `value` to a sanitized table cell. Values other than strings are right-aligned.
fn to_table_cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::new(""),
        Value::String(text) => Cell::new(sanitize_line(text)),
        number => Cell::new(number).set_alignment(CellAlignment::Right),
    }
}

/// Converts `value` to the text of a CSV field that a spreadsheet will not evaluate.
fn to_csv_field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run these as formulas.
        Value::String(text) => match sanitize_block(text) {
            text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
            text => text,
        },
        other => to_json_line(other),
    }
}

fn write_csv_record(out: &mut impl Write, fields: impl Iterator<Item = String>) -> io::Result<()> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    line.write_record(fields)?;
    out.write_all(&line.into_inner().map_err(|error| error.into_error())?)
}

/// Returns the name of `agent`, or `None` for the default agent, Claude Code, which output leaves implicit.
pub(super) fn get_non_default_agent_name(agent: Agent) -> Option<&'static str> {
    (agent != Agent::default()).then(|| agent.as_str())
}
