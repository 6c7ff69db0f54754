//! The README and `docs/` match the program.

mod cookbook;
mod layers;
mod manual;
