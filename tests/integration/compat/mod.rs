//! Compatibility with Python xa and with earlier archive formats.

mod conformance;
mod formats;
mod python_xa;
