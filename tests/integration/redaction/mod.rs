//! Masking and listing of secrets.

mod accuracy;
mod every_output;
mod guessing;
mod listing;
mod masking;
mod outputs;
mod propagation;
