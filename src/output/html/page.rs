//! The page's frame, and its blocks of data.

use std::io::{self, Write};

use serde::Serialize;

use crate::error::Result;
use crate::output::export::OutputError;

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
/// ES modules, each after those it imports. Joined without their imports, they make one script.
const MODULES: &[&str] = &[
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/data.js"),
    include_str!("page/storage.js"),
    include_str!("page/filter.js"),
    include_str!("page/charts.js"),
    include_str!("page/table.js"),
    include_str!("page/projects.js"),
    include_str!("page/overview.js"),
    include_str!("page/steps.js"),
    include_str!("page/find.js"),
    include_str!("page/conversation.js"),
    include_str!("page/excerpt.js"),
    include_str!("page/session.js"),
    include_str!("page/scroll.js"),
    include_str!("page/main.js"),
];

pub struct Page<'a> {
    out: &'a mut dyn Write,
    /// The content security policy admits only the style and the script that carry this.
    nonce: String,
    json: Vec<u8>,
}

impl<'a> Page<'a> {
    pub fn begin(out: &'a mut dyn Write) -> io::Result<Self> {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let style = format!("<style nonce=\"{nonce}\">\n{STYLE}</style>");
        out.write_all(FRAME.replace("NONCE", &nonce).replace("<!-- style -->", &style).as_bytes())?;
        Ok(Self { out, nonce, json: Vec::new() })
    }

    /// A block that the page finds by its name.
    pub fn data(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.block(&format!("id=\"{name}\""), value)
    }

    /// A block with this attribute. The page reads those marked `data-session` at its start.
    pub fn block(&mut self, attribute: &str, value: &impl Serialize) -> io::Result<()> {
        write!(self.out, "<script type=\"application/json\" {attribute}>")?;
        self.value(value)?;
        writeln!(self.out, "</script>")
    }

    /// A block that holds an array, written as its items come.
    pub fn list(
        &mut self,
        name: &str,
        items: impl Iterator<Item = Result<impl Serialize>>,
    ) -> Result<(), OutputError> {
        write!(self.out, "<script type=\"application/json\" id=\"{name}\">[")?;
        for (at, item) in items.enumerate() {
            self.out.write_all(if at == 0 { b"" } else { b",\n" })?;
            self.value(&item?)?;
        }
        Ok(writeln!(self.out, "]</script>")?)
    }

    pub fn end(self) -> io::Result<()> {
        writeln!(self.out, "<script type=\"module\" nonce=\"{}\">", self.nonce)?;
        for &module in MODULES {
            self.out.write_all(module.rsplit_once(".js\";\n").map_or(module, |(_, body)| body).as_bytes())?;
        }
        writeln!(self.out, "</script>")
    }

    /// JSON without a `<`, so that no text can end its block.
    fn value(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.json.clear();
        serde_json::to_writer(&mut self.json, value)?;
        let mut copied = 0;
        for at in memchr::memchr_iter(b'<', &self.json) {
            self.out.write_all(&self.json[copied..at])?;
            self.out.write_all(b"\\u003c")?;
            copied = at + 1;
        }
        self.out.write_all(&self.json[copied..])
    }
}
