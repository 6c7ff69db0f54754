use std::env::VarError;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{Args as _, FromArgMatches};
use indicatif::DecimalBytes;

use crate::archive::Archive;
use crate::cli::context::{Context, ExitRequest, UsageError, print_ingest_warnings, warn};
use crate::config::{ArchiveConfig, expand_path};
use crate::index::query::Query;
use crate::output::export::Export;
use crate::redaction::catalog::SecretCatalog;
use crate::redaction::reader::RedactingReader;
use crate::storage::sync_directory::SyncDirectory;
use crate::sync::tables::TableSync;
use crate::sync::{SyncError, SyncOptions, SyncReport, TableChanges, Transfer};
use crate::util::text::{format_count, truncate_to_line};

/// How many failures or hosts are named before the rest are only counted.
const MAX_LISTED_COUNT: usize = 10;

/// Ingest, push this machine's new data to a directory or bucket, and pull every other machine's
#[derive(clap::Args)]
pub struct Args {
    /// A directory, or an s3://, gs:// or az:// URL [default: the last one used] [env: XA_SYNC_URL]
    // `to_options` reads the variable, since only an argument may start a missing store anew.
    url: Option<String>,
    /// This machine's name in the store [default: the last one used, else the hostname]
    #[arg(long, value_name = "NAME", env = "XA_SYNC_HOST", hide_env_values = true)]
    host: Option<String>,
    /// The age identity file that reads the store [default: the last one used, else a new key for an empty
    /// store]
    #[arg(long, value_name = "FILE", env = "XA_SYNC_IDENTITY", hide_env_values = true)]
    identity: Option<PathBuf>,
    /// Encrypt to this age public key; without a secret key, nothing is pulled
    #[arg(
        long,
        value_name = "KEY",
        env = "XA_SYNC_RECIPIENT",
        hide_env_values = true,
        value_delimiter = ','
    )]
    recipient: Vec<String>,
    /// Pull nothing
    #[arg(long, env = "XA_SYNC_PUSH_ONLY", hide_env_values = true, value_parser = BoolishValueParser::new())]
    push_only: bool,
    /// Use an unencrypted store, in which anyone with access can read every secret
    #[arg(long, env = "XA_SYNC_NO_ENCRYPT", hide_env_values = true, value_parser = BoolishValueParser::new())]
    no_encrypt: bool,
    /// Also write masked, unencrypted Parquet tables to the store, in this and later syncs; =false stops that
    #[arg(
        long,
        value_name = "BOOL",
        env = "XA_SYNC_TABLES",
        hide_env_values = true,
        hide_possible_values = true
    )]
    #[arg(value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tables: Option<bool>,
    /// Take over the host name from the machine that has it, which is refused from then on
    #[arg(long)]
    reclaim: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let options = self.to_options()?;
        let mut archive = context.open_archive()?;
        let ingested = archive.ingest()?;
        print_ingest_warnings(&ingested);
        let report = sync_and_warn(&mut archive, &options, self.tables)?;
        if self.json {
            context.print_json(&report)?;
        } else {
            print_report(&report, context)?;
        }
        let has_failed_file = !ingested.mirror.failed.is_empty() || !report.ingest.mirror.failed.is_empty();
        ExitRequest::failure_if(has_failed_file || !report.failures.is_empty())
    }

    fn to_options(&self) -> Result<SyncOptions> {
        let usage_error = |message: &str| Err(UsageError(message.into()).into());
        if self.no_encrypt && (self.identity.is_some() || !self.recipient.is_empty()) {
            return usage_error("--no-encrypt cannot be used with --identity or --recipient");
        }
        let url = match (&self.url, std::env::var("XA_SYNC_URL")) {
            (Some(url), _) => Some(url.clone()),
            (None, Err(VarError::NotUnicode(_))) => return usage_error("XA_SYNC_URL is not valid UTF-8"),
            (None, variable) => variable.ok(),
        };
        // Each of these can be printed in an error, or become a name in the store.
        let identity = self.identity.as_ref().map(|path| path.display().to_string());
        if [&identity, &url, &self.host].into_iter().flatten().any(|text| text.contains("AGE-SECRET-KEY-")) {
            return usage_error(
                "a secret key cannot be an argument; pass the path of its file with --identity",
            );
        }
        Ok(SyncOptions {
            url,
            recreates_store: self.url.is_some(),
            host: self.host.clone(),
            identity: self.identity.clone().map(expand_path).transpose()?,
            recipients: self.recipient.clone(),
            push_only: self.push_only,
            no_encrypt: self.no_encrypt,
            reclaim: self.reclaim,
            keeps_endpoint: false,
        })
    }
}

/// Ingests and pushes, with the remembered options and those in the environment. Returns the store's URL.
pub fn push_with_defaults(context: &Context) -> Result<String> {
    let matches =
        Args::augment_args(clap::Command::new("sync")).try_get_matches_from(["sync", "--push-only"])?;
    let arguments = Args::from_arg_matches(&matches)?;
    let options = arguments.to_options()?;
    let mut archive = context.open_archive()?;
    archive.ingest()?;
    Ok(sync_and_warn(&mut archive, &options, arguments.tables)?.url)
}

/// Syncs the objects of `archive`, then its tables. `writes_tables` replaces the remembered choice.
fn sync_objects_and_tables(
    archive: &mut Archive,
    options: &SyncOptions,
    writes_tables: Option<bool>,
    notify: &dyn Fn(&str),
) -> Result<SyncReport> {
    let mut report = archive.sync(options, notify)?;
    if let Some(table_sync) = TableSync::open(archive, writes_tables)? {
        let mut catalog = SecretCatalog::default();
        let archive = &RedactingReader::open(archive, Some(&mut catalog))?;
        let export = Export { archive, query: &Query::default(), tables: &[], local_name: None };
        let failures = &mut report.failures;
        let run = || table_sync.run(&|selection, visit| export.encode_by_owner(selection, visit), failures);
        report.tables = Some(archive.with_snapshot(run)?);
    }
    Ok(report)
}

/// Syncs `archive`, and prints the warnings. A missing store starts the warning of `status`, and a completed sync
/// ends it.
fn sync_and_warn(
    archive: &mut Archive,
    options: &SyncOptions,
    writes_tables: Option<bool>,
) -> Result<SyncReport> {
    let directory = SyncDirectory::new(archive.state.path());
    let result = sync_objects_and_tables(archive, options, writes_tables, &warn);
    if let Err(error) = &result
        && let Some(SyncError::MissingStore(_)) = error.downcast_ref()
    {
        directory.set_failure(Some(&error.to_string()))?;
    }
    let report = result?;
    directory.set_failure(None)?;
    directory.take_message()?.inspect(|message| warn(message));
    print_ingest_warnings(&report.ingest);
    report.failures.iter().take(MAX_LISTED_COUNT).for_each(|failure| warn(failure));
    if report.failures.len() > MAX_LISTED_COUNT {
        warn(&format!("and {} more; --json lists them all", report.failures.len() - MAX_LISTED_COUNT));
    }
    Ok(report)
}

/// After `setup --sync`, pushes with the remembered options and records the result for `status`.
pub fn push_in_background(config: &ArchiveConfig) -> crate::error::Result<()> {
    let directory = SyncDirectory::new(&config.state_dir);
    if !directory.is_automatic() {
        return Ok(());
    }
    // The environment is the session's, whose project may use another S3 server.
    let options = SyncOptions { push_only: true, keeps_endpoint: true, ..SyncOptions::default() };
    let cause = match sync_objects_and_tables(&mut Archive::open(config.clone())?, &options, None, &|_| {}) {
        Ok(report) => {
            if report.replaced_count > 0 {
                directory
                    .save_message(&format!("in the push after a session: {}", describe_removal(&report)))?;
            }
            report.failures.into_iter().next()
        }
        Err(error) => Some(error.to_string()),
    };
    directory.set_failure(cause.map(|cause| truncate_to_line(&cause, 500)).as_deref())
}

fn print_report(report: &SyncReport, context: &mut Context) -> Result<()> {
    let format_transfer = |transfer: &Transfer| match transfer.object_count {
        0 => "nothing new".into(),
        count => format!("{} ({})", format_count(count, "object"), DecimalBytes(transfer.bytes)),
    };
    let SyncReport { url, host, .. } = report;
    context.print_line(&format!("Pushed {} to {url} as host {host}.", format_transfer(&report.pushed)))?;
    if !report.is_push_only {
        let hosts = Vec::from_iter(report.pulled_hosts.iter().cloned());
        let origin = if hosts.is_empty() { String::new() } else { format!(" from {}", format_hosts(&hosts)) };
        context.print_line(&format!("Pulled {}{origin}.", format_transfer(&report.pulled)))?;
    }
    if let Some(TableChanges { written_count, deleted_count }) = report.tables {
        let files = format_count(written_count, "unencrypted table file");
        context.print_line(&format!("Wrote {files}, and deleted {deleted_count}."))?;
    }
    if report.replaced_count > 0 {
        context.print_line(&describe_removal(report))?;
    }
    Ok(())
}

fn describe_removal(report: &SyncReport) -> String {
    let objects = format_count(report.replaced_count, "object");
    let summary = format!("Replaced {objects} that had forgotten data or a removed secret.");
    if report.hosts_with_copies.is_empty() {
        return summary;
    }
    format!("{summary}\nThese hosts may still have a copy: {}.", format_hosts(&report.hosts_with_copies))
}

/// After `forget` or `secrets --remove`, says that a store is changed only by the next sync.
pub fn print_store_reminder(context: &mut Context) -> Result<()> {
    if SyncDirectory::new(&context.config.state_dir).has_stores() {
        context.print_line("Still in any store that has it, until `xa-archive sync` runs.")?;
    }
    Ok(())
}

fn format_hosts(hosts: &[String]) -> String {
    match hosts.split_at_checked(MAX_LISTED_COUNT) {
        Some((listed, rest)) if !rest.is_empty() => format!("{} and {} more", listed.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}
