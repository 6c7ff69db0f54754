//! Lenient parsing of other programs' JSON: a field of the wrong type is dropped, and its line is still read.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::marker::PhantomData;

use jiter::serde::JiterDeserializer;
use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The deepest nesting that serde_json accepts.
const MAX_DEPTH: usize = 127;

/// Like [`serde_json::from_str`], and faster, for every line of a transcript. jiter also validates the fields
/// that `T` ignores, so serde_json decides about a line that it rejects.
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    parse_valid_json(json).or_else(|_| serde_json::from_str(json))
}

/// Like [`parse_json`], but rejects a lone surrogate or deep nesting in any field. `T` may borrow a
/// [`RawJson`](jiter::RawJson).
pub fn parse_valid_json<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    JiterDeserializer::new(json)
        .with_recursion_limit(MAX_DEPTH)
        .deserialize()
        .map_err(serde::de::Error::custom)
}

/// Parses the JSON value at the start of `text`, and ignores what follows it.
pub fn parse_json_prefix<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    T::deserialize(&mut JiterDeserializer::new(text)).ok()
}

/// A JSON field that deserializes from a value of any type.
#[derive(Debug, Default)]
pub enum Lenient<T> {
    /// The field is missing or `null`.
    #[default]
    Absent,
    Valid(T),
    WrongType,
}

pub type LenientStr<'a> = Lenient<Cow<'a, str>>;

impl<T> Lenient<T> {
    /// Returns the value, or `None` if the field is absent or has the wrong type.
    pub fn into_option(self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_valid(&self) -> bool {
        matches!(self, Self::Valid(_))
    }

    pub fn is_wrong_type(&self) -> bool {
        matches!(self, Self::WrongType)
    }
}

impl LenientStr<'_> {
    /// Returns the string, or `None` if the field is absent or has the wrong type.
    pub fn into_string(self) -> Option<String> {
        self.into_option().map(Cow::into_owned)
    }

    /// Returns the string if it is present and not empty.
    pub fn into_non_empty_string(self) -> Option<String> {
        self.into_string().filter(|text| !text.is_empty())
    }
}

impl<T: AsRef<str>> Lenient<T> {
    /// Borrows the string, or returns `None` if the field is absent or has the wrong type.
    pub fn get_str(&self) -> Option<&str> {
        if let Self::Valid(text) = self { Some(text.as_ref()) } else { None }
    }

    /// Borrows the string, or returns `""` if the field is absent or has the wrong type.
    pub fn as_str(&self) -> &str {
        self.get_str().unwrap_or("")
    }
}

impl Lenient<bool> {
    /// Whether the field is present and is the JSON value `true`.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Valid(true))
    }
}

/// Conversions from the JSON types that a Rust type accepts. A method that returns `None`, as each does by
/// default, makes the field [`Lenient::WrongType`].
pub trait FromJson<'de>: Sized {
    fn from_text(_: Cow<'de, str>) -> Option<Self> {
        None
    }

    fn from_number(_: f64) -> Option<Self> {
        None
    }

    fn from_bool(_: bool) -> Option<Self> {
        None
    }

    /// Converts a JSON array. The default consumes `list` and returns `None`.
    fn from_list<A: SeqAccess<'de>>(mut list: A) -> Result<Option<Self>, A::Error> {
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(None)
    }

    /// Converts a JSON object. The default consumes `object` and returns `None`.
    fn from_object<A: MapAccess<'de>>(mut object: A) -> Result<Option<Self>, A::Error> {
        while object.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
        Ok(None)
    }
}

impl<'de: 'a, 'a> FromJson<'de> for Cow<'a, str> {
    fn from_text(text: Cow<'de, str>) -> Option<Self> {
        Some(text)
    }
}

impl FromJson<'_> for String {
    fn from_text(text: Cow<str>) -> Option<Self> {
        Some(text.into_owned())
    }
}

impl FromJson<'_> for f64 {
    fn from_number(number: f64) -> Option<Self> {
        Some(number)
    }
}

impl FromJson<'_> for i64 {
    /// Some gateways and converters write counts as text.
    fn from_text(text: Cow<str>) -> Option<Self> {
        text.parse().ok()
    }

    fn from_number(number: f64) -> Option<Self> {
        Some(number as i64)
    }
}

impl FromJson<'_> for bool {
    fn from_bool(value: bool) -> Option<Self> {
        Some(value)
    }
}

/// A struct that deserializes only from a JSON object.
#[derive(Debug)]
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> FromJson<'de> for Object<T> {
    fn from_object<A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(object)).map(|value| Some(Self(value)))
    }
}

impl<T: Default> Lenient<Object<T>> {
    /// Returns the struct, or its default if the field is absent or not an object.
    pub fn unwrap_or_default(self) -> T {
        self.into_option().map(|object| object.0).unwrap_or_default()
    }
}

/// A list of structs. An item that is not an object is the struct's default.
#[derive(Debug, Default)]
pub struct List<T>(pub Vec<T>);

/// An item of a [`List`].
pub trait FromText<'de>: Sized {
    /// Converts a string that stands for a list of one item. The default rejects it.
    fn from_text(_: Cow<'de, str>) -> Option<Self> {
        None
    }
}

impl<'de, T: FromText<'de> + Deserialize<'de> + Default> FromJson<'de> for List<T> {
    fn from_text(text: Cow<'de, str>) -> Option<Self> {
        Some(Self(vec![T::from_text(text)?]))
    }

    fn from_list<A: SeqAccess<'de>>(mut list: A) -> Result<Option<Self>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Lenient<Object<T>>>()? {
            // Most lists have one item, and an item can be large.
            items.reserve_exact(usize::from(items.is_empty()));
            items.push(item.unwrap_or_default());
        }
        Ok(Some(Self(items)))
    }
}

impl<T> Lenient<List<T>> {
    /// Returns no items if the field is absent or has the wrong type.
    pub fn into_items(self) -> Vec<T> {
        self.into_option().map_or(Vec::new(), |list| list.0)
    }
}

impl<'de, T: FromJson<'de>> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LenientVisitor(PhantomData))
    }
}

struct LenientVisitor<T>(PhantomData<T>);

/// Maps `Some` to a valid field, and `None` to a field of the wrong type.
fn wrap_conversion<T, E>(value: Option<T>) -> Result<Lenient<T>, E> {
    Ok(value.map_or(Lenient::WrongType, Lenient::Valid))
}

impl<'de, T: FromJson<'de>> Visitor<'de> for LenientVisitor<T> {
    type Value = Lenient<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Lenient::Absent)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        wrap_conversion(T::from_bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        wrap_conversion(T::from_number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        wrap_conversion(T::from_number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        wrap_conversion(T::from_number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        wrap_conversion(T::from_text(Cow::Owned(value.to_owned())))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Self::Value, E> {
        wrap_conversion(T::from_text(Cow::Borrowed(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        wrap_conversion(T::from_list(list)?)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
        wrap_conversion(T::from_object(object)?)
    }
}

/// Whether `value` equals its type's default, for `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Estimates the memory use of `value` in bytes.
pub fn estimate_json_memory(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(estimate_json_memory).sum(),
            Value::Object(fields) => fields.values().map(estimate_json_memory).sum(),
            _ => 0,
        }
}

/// Serializes `value` without whitespace. Panics if it has a map whose keys are not strings.
pub fn to_compact_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

/// Serializes `value` as Python's `json.dumps` does, compact and with non-ASCII characters escaped, and
/// appends a newline.
pub fn to_ascii_json_line(value: &impl Serialize) -> String {
    let mut line = String::new();
    for c in to_compact_json(value).chars() {
        if c < '\x7f' {
            line.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(line, "\\u{unit:04x}");
            }
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Record {
        kept: Value,
    }

    #[test]
    fn parse_json_accepts_the_same_lines_as_serde_json() {
        let nest = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let values =
            [r#""\ud83d""#, r#""\ud83d\ude00""#, "1e999", "18446744073709551616", "0.1", "NaN", "\"\t\""];
        for value in values.map(String::from).into_iter().chain([120, 126, 127, 128, 300].map(nest)) {
            for line in [format!(r#"{{"kept":{value}}}"#), format!(r#"{{"kept":1,"ignored":{value}}}"#)] {
                assert_eq!(parse_json::<Record>(&line).ok(), serde_json::from_str(&line).ok(), "{line}");
            }
        }
    }
}
