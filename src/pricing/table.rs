//! Parses a CSV table of prices.

use std::collections::BTreeMap;

const COLUMNS: [&str; 13] = [
    "model",
    "input",
    "output",
    "cache_read",
    "cache_write",
    "cache_write_1h",
    "above",
    "fast",
    "us",
    "flex",
    "ultrafast",
    "regional",
    "gov",
];
const MAX_VALUE: f64 = 1e9;

/// A model's prices, in US dollars per million tokens. The `Debug` output is part of a stored fingerprint.
#[derive(Debug)]
pub struct Tier {
    /// The tier applies to requests with more prompt tokens than this.
    pub above: f64,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub cache_write_1h: f64,
    /// The price multiplier for fast mode, or the priority tier.
    pub fast: f64,
    /// The price multiplier for US-only inference.
    pub us: f64,
    pub flex: f64,
    pub ultrafast: f64,
    /// The price multipliers for Amazon Bedrock's regional and GovCloud endpoints.
    pub regional: f64,
    pub gov: f64,
}

/// Lowercases `model` and replaces dots with hyphens, so that `Sonnet-4.5` equals `sonnet-4-5`.
pub fn normalize_model_name(model: &str) -> String {
    model.to_lowercase().replace('.', "-")
}

/// Parses the CSV `text` into each model's tiers, lowest threshold first.
pub fn parse_price_table(text: &str) -> Result<BTreeMap<String, Vec<Tier>>, String> {
    let mut rows = read_records(text).into_iter();
    let mut models = BTreeMap::<_, Vec<Tier>>::new();
    let Some((line_number, header)) = rows.next() else { return Ok(models) };
    let header: Vec<String> = header.iter().map(|name| name.to_lowercase()).collect();
    if let Some(name) = header.iter().find(|name| !COLUMNS.contains(&name.as_str())) {
        let name = crate::util::text::truncate_to_line(name, 40);
        return Err(format!(
            "line {line_number}: `{name}` is no column; the first line names, with commas between, some of {}",
            COLUMNS.join(",")
        ));
    }
    for (line_number, cells) in rows {
        let (model, tier) =
            parse_row(&header, &cells).map_err(|cause| format!("line {line_number}: {cause}"))?;
        let tiers = models.entry(model).or_default();
        if tiers.iter().any(|other| other.above == tier.above) {
            return Err(format!("line {line_number}: this model already has a price"));
        }
        tiers.push(tier);
        tiers.sort_by(|a, b| a.above.total_cmp(&b.above));
    }
    match models.iter().find(|(_, tiers)| tiers[0].above > 0.0) {
        Some((model, _)) => Err(format!("`{model}` needs a line with no `above`, for short requests")),
        None => Ok(models),
    }
}

/// Returns the line number and cells of each line of `text` that is neither blank nor a comment.
fn read_records(text: &str) -> Vec<(u64, Vec<String>)> {
    // The reader counts lines by their LF.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.has_headers(false).flexible(true).comment(Some(b'#')).from_reader(text.as_bytes());
    let mut records = Vec::new();
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record).expect("text in memory can be read") {
        // The CSV reader treats a quote that follows a space as literal text.
        let mut cells: Vec<String> = record.iter().map(|cell| cell.trim().trim_matches('"').into()).collect();
        // A spreadsheet pads its rows with commas.
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.first().is_some_and(|first| !first.starts_with('#')) {
            records.push((reader.position().line() - 1, cells));
        }
    }
    records
}

/// Parses one row's `cells`, whose columns `header` names, into a normalized model name and its tier.
fn parse_row(header: &[String], cells: &[String]) -> Result<(String, Tier), String> {
    if cells.len() > header.len() {
        return Err(format!("there are {} values for {} columns", cells.len(), header.len()));
    }
    let find_cell =
        |name: &str| header.iter().zip(cells).find(|(column, cell)| **column == name && !cell.is_empty());
    let parse_number = |name: &str, default: Option<f64>| match find_cell(name) {
        None => default.ok_or_else(|| format!("`{name}` is missing")),
        Some((_, cell)) => (cell.parse().ok().filter(|number| (0.0..=MAX_VALUE).contains(number)))
            .ok_or_else(|| format!("`{name}` must be a number such as 3 or 0.25, not `{cell}`")),
    };
    let (_, model) = find_cell("model").ok_or("`model` is missing")?;
    let input = parse_number("input", None)?;
    let cache_write = parse_number("cache_write", Some(input))?;
    let fast = parse_number("fast", Some(1.0))?;
    let regional = parse_number("regional", Some(1.0))?;
    let tier = Tier {
        above: parse_number("above", Some(0.0))?,
        input,
        output: parse_number("output", None)?,
        cache_read: parse_number("cache_read", Some(input))?,
        cache_write,
        cache_write_1h: parse_number("cache_write_1h", Some(cache_write))?,
        fast,
        us: parse_number("us", Some(1.0))?,
        flex: parse_number("flex", Some(1.0))?,
        ultrafast: parse_number("ultrafast", Some(fast))?,
        regional,
        gov: parse_number("gov", Some(regional))?,
    };
    Ok((normalize_model_name(model), tier))
}
