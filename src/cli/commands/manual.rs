use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::cli::args::build_command;
use crate::cli::context::Context;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Completions {
    /// The shell to generate the script for
    shell: clap_complete::Shell,
}

/// Write the manual pages
#[derive(clap::Args)]
pub struct Man {
    /// Write a page for each subcommand into this directory [default: the main page, on stdout]
    dir: Option<PathBuf>,
}

impl Completions {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        // The generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut build_command(), "xa-archive", &mut script);
        Ok(context.out.write_all(&script)?)
    }
}

impl Man {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let Some(dir) = &self.dir else {
            return Ok(clap_mangen::Man::new(build_command()).render(&mut context.out)?);
        };
        std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(build_command(), dir))
            .with_context(|| dir.display().to_string())
    }
}
