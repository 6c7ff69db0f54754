//! SQLite's math functions, which the bundled build leaves out.

use std::f64::consts::PI;

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

#[rustfmt::skip]
const UNARY: [(&str, Unary); 20] = [
    ("acos", f64::acos), ("acosh", f64::acosh), ("asin", f64::asin), ("asinh", f64::asinh), ("atan", f64::atan),
    ("atanh", f64::atanh), ("cos", f64::cos), ("cosh", f64::cosh), ("sin", f64::sin), ("sinh", f64::sinh),
    ("tan", f64::tan), ("tanh", f64::tanh), ("degrees", f64::to_degrees), ("radians", f64::to_radians),
    ("exp", f64::exp), ("sqrt", f64::sqrt), ("ln", |x| positive_or_nan(x).ln()),
    ("log", |x| positive_or_nan(x).log10()), ("log10", |x| positive_or_nan(x).log10()),
    ("log2", |x| positive_or_nan(x).log2()),
];
/// These return an integer argument unchanged.
const ROUNDING: [(&str, Unary); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];
const BINARY: [(&str, Binary); 5] = [
    ("atan2", f64::atan2),
    ("log", |base, x| positive_or_nan(x).ln() / positive_or_nan(base.ln())),
    ("mod", |a, b| a % b),
    ("pow", f64::powf),
    ("power", f64::powf),
];

pub fn register_math_functions(db: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in UNARY {
        db.create_scalar_function(name, 1, flags, move |context| {
            Ok(function(get_number_argument(context, 0)))
        })?;
    }
    for (name, function) in ROUNDING {
        db.create_scalar_function(name, 1, flags, move |context| match context.get_raw(0) {
            ValueRef::Integer(integer) => Ok(Value::Integer(integer)),
            _ => Ok(Value::Real(function(get_number_argument(context, 0)))),
        })?;
    }
    for (name, function) in BINARY {
        db.create_scalar_function(name, 2, flags, move |context| {
            Ok(function(get_number_argument(context, 0), get_number_argument(context, 1)))
        })?;
    }
    db.create_scalar_function("pi", 0, flags, |_| Ok(PI))
}

/// Returns argument `index` as a number, or NaN if it is not one. SQLite turns a NaN result into null.
fn get_number_argument(context: &Context, index: usize) -> f64 {
    match context.get_raw(index) {
        ValueRef::Integer(integer) => integer as f64,
        ValueRef::Real(real) => real,
        other => other.as_str().ok().and_then(|text| text.trim().parse().ok()).unwrap_or(f64::NAN),
    }
}

fn positive_or_nan(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}
