//! The `xa-archive` command.

fn main() -> std::process::ExitCode {
    xa_archive::cli::main()
}
