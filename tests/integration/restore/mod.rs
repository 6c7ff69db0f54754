//! `restore` and `resume`.

mod compressed_leftovers;
mod divergence;
mod files;
mod recovery;
mod resume;
mod working_directory;
