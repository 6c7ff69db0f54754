use crate::index::filter::Filter;
use crate::output::hits::HitWriter;
use crate::search::passage::TextKind;
use crate::search::query::SearchQuery;
use crate::util::command::Argument::OptionValue;
use crate::util::command::format_command;
use crate::views::Reader;
use crate::views::search::SearchOptions;
use anyhow::Result;

use crate::cli::context::{
    Context, UsageError, create_enum_parser, parse_filter, warn, warn_if_empty_or_truncated,
};
use crate::cli::tui::typed::{ParsedInput, is_filter_condition};

const DEFAULT_LIMIT: usize = 20;

/// Search the text of all conversations
#[derive(clap::Args)]
#[command(after_help = "\
Matching is fuzzy: words may be inflected, misspelt, missing or spread over several messages.
Quotes make a phrase and a trailing * makes a prefix. Phrases, prefixes and symbols must
match exactly. A pasted error may have other paths and numbers. A filter condition among
the words is applied.

Examples:
  xa-archive search why did the release build time out
  xa-archive search std::fs --no-verify
  xa-archive search flaky login test project=shop
  xa-archive search '\"connection refused\"' --kind tool_output --where 'created>7d'
  xa-archive search --regex 'E0[0-9]{3}'")]
pub struct Args {
    /// The text to search for: a question, words, an error message, paths or flags
    #[arg(required = true)]
    text: Vec<String>,
    /// Match only passages that contain every word exactly
    #[arg(long)]
    exact: bool,
    /// Treat the text as a case-insensitive regular expression
    #[arg(long)]
    regex: bool,
    /// Search only the sessions that match this filter
    #[arg(long = "where", value_name = "FILTER")]
    filter: Vec<String>,
    /// Search only these kinds of text
    #[arg(long, value_delimiter = ',', value_parser = create_enum_parser::<TextKind>())]
    kind: Vec<TextKind>,
    /// The maximum number of hits; 0 for all exact matches [default: 20, at most three per conversation]
    #[arg(long, short)]
    limit: Option<usize>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let text = self.text.join(" ");
        let mut query = parse_search_query(&text, self.regex, self.exact)?;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let mut options =
            SearchOptions { filter: parse_filter(&self.filter)?, kinds: self.kind.clone(), limit };
        let archive = context.open_refreshed_archive()?;
        if !self.regex
            && !self.exact
            && let Some((recorded, conversation)) = archive.translate_commit_query(&text)?
        {
            query = parse_search_query(&recorded, false, false)?;
            options.filter = Filter::All(vec![options.filter, conversation]);
            warn(&format!("showing the conversation that made commit {text}; --exact finds every mention"));
        }
        if !self.regex
            && !self.exact
            && !query.is_pasted
            && let Some((words, filter)) = extract_filter(&archive, &text)?
        {
            query = words;
            options.filter = Filter::All(vec![options.filter, filter]);
        }
        let mut writer = HitWriter::new(&mut context.out, self.json);
        let mut hit_count = 0;
        let mut write = |hit| {
            hit_count += 1;
            anyhow::Ok(writer.hit(hit)?)
        };
        let unknown_words = if self.limit.is_some() {
            archive.for_each_hit(&query, &options, write)?
        } else {
            let results = archive.search_top_hits(&query, &options)?;
            results.hits.into_iter().try_for_each(&mut write)?;
            results.unknown_words
        };
        writer.finish()?;
        unknown_words.iter().for_each(|word| warn(&word.to_string()));
        if self.json {
            return Ok(());
        }
        let flags: Vec<&str> =
            self.text.iter().map(String::as_str).filter(|word| word.starts_with('-')).collect();
        if !flags.is_empty() {
            warn(&format!("searched for {} as text; `search --help` has the options", flags.join(" ")));
        }
        warn_if_empty_or_truncated(hit_count, limit, "nothing found");
        Ok(())
    }
}

/// Splits `text` into a query and the filter conditions among its words, and notes that on stderr. Returns
/// `None` if all of `text` is to be searched for.
fn extract_filter(reader: &Reader, text: &str) -> Result<Option<(SearchQuery, Filter)>> {
    // `git add .` and `State<Config>` are text.
    let is_condition = |token: &str| {
        token != "." && !(token.contains('<') && token.contains('>')) && is_filter_condition(token)
    };
    let input = ParsedInput::split_conditions(text, crate::platform::fs::now(), is_condition);
    if input.filter_ranges.is_empty() {
        return Ok(None);
    }
    let conditions = Vec::from_iter(input.filter_ranges.iter().map(|range| &text[range.clone()])).join(" ");
    let option = format_command(&[OptionValue("--where", &conditions)]);
    if let Some(error) = &input.filter_error {
        warn(&format!("searched for {conditions} as text, since it is not a valid filter: {error}"));
        return Ok(None);
    }
    let has_hit = |query: Result<SearchQuery, String>| -> Result<bool> {
        let Ok(query) = query else { return Ok(false) };
        Ok(!reader.search(&query, &SearchOptions { limit: 1, ..SearchOptions::default() })?.is_empty())
    };
    let selects_nothing =
        reader.index.list_conversation_keys(&input.filter)?.is_some_and(|keys| keys.is_empty());
    // A line of a log, such as `upstream duration=99`, may be archived with another value.
    let field_names =
        conditions.split_whitespace().filter_map(|token| Some(&token[..=token.find(['=', '<', '>'])?]));
    let without_values = format!("{} {}", input.words, Vec::from_iter(field_names).join(" "));
    match SearchQuery::words(&input.words) {
        Ok(words)
            if !has_hit(SearchQuery::exact(&format!("\"{}\"", text.replace('"', " "))))?
                && !(selects_nothing && has_hit(SearchQuery::exact(&without_values))?) =>
        {
            let result = if selects_nothing { ", which no session matches" } else { "" };
            warn(&format!("applied {option}{result}; --exact searches for it as text"));
            Ok(Some((words, input.filter)))
        }
        _ => {
            warn(&format!("searched for {conditions} as text; to filter by it, use {option}"));
            Ok(None)
        }
    }
}

pub fn parse_search_query(text: &str, is_regex: bool, is_exact: bool) -> Result<SearchQuery, UsageError> {
    let result = if is_regex {
        SearchQuery::regex(text)
    } else if is_exact {
        SearchQuery::exact(text)
    } else {
        SearchQuery::words(text)
    };
    result.map_err(UsageError)
}
