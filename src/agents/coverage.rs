//! Accounts for what a parser does not read. Each `match` on a type name ends in [`TypeFamily::skip`], so a
//! type is parsed, ignored by name, or reported.

/// One set of type names in an agent's format, such as its events or its content blocks.
pub struct TypeFamily {
    /// Precedes a name in `unrecognized_records`.
    pub prefix: &'static str,
    /// Each reason to ignore a type, with the names of the types that it applies to.
    pub ignored: &'static [(&'static str, &'static [&'static str])],
}

/// The codes of API errors, of which none is ignored.
pub const ERROR_CODES: TypeFamily = TypeFamily { prefix: "error/", ignored: &[] };

impl TypeFamily {
    /// Adds the type `name` to `unrecognized`, unless it is ignored.
    pub fn skip(&self, name: &str, unrecognized: &mut Vec<String>) {
        if !self.ignored.iter().any(|(_reason, names)| names.contains(&name)) {
            unrecognized.push([self.prefix, if name.is_empty() { "(no type)" } else { name }].concat());
        }
    }
}
