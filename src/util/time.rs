//! Parses and formats times, which are held as Unix seconds.

use chrono::{
    DateTime, Datelike, Days, FixedOffset, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone,
};

/// Parses an RFC 3339 timestamp into Unix seconds. The UTC offset may lack its colon.
pub fn parse_rfc3339(text: &str) -> Option<f64> {
    // The strict parser is several times faster.
    let time = DateTime::parse_from_rfc3339(text).or_else(|_| text.parse::<DateTime<FixedOffset>>());
    time.ok().map(|time| time.timestamp_millis() as f64 / 1000.0)
}

/// Converts Unix `seconds` to the local time zone. Returns `None` if they are out of range.
pub fn to_local_time(seconds: f64) -> Option<DateTime<Local>> {
    Local.timestamp_opt(seconds.floor() as i64, 0).single()
}

/// Formats Unix `seconds` in local time, as in `2026-06-01 10:00:05`.
pub fn format_local_time(seconds: f64) -> String {
    to_local_time(seconds).map_or_else(|| "?".into(), |time| time.format("%F %T").to_string())
}

/// Formats `seconds` in the largest whole unit, as in `3h`.
pub fn format_duration(seconds: f64) -> String {
    let seconds = seconds.max(0.0) as u64;
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// Parses a time that a user typed into a half-open range of Unix seconds. A date covers its whole day, and a
/// duration such as `7d` is the instant that long before `now`.
pub fn parse_time_range(text: &str, now: f64) -> Result<(f64, f64), &'static str> {
    let text = text.trim();
    let today = to_local_time(now).ok_or("the clock is out of range")?.date_naive();
    let day = match text.to_ascii_lowercase().as_str() {
        "now" => return Ok((now, now)),
        "today" => Some(today),
        "yesterday" => today.checked_sub_days(Days::new(1)),
        _ => parse_date(text, &["%F", "%Y/%m/%d", "%d %B %Y", "%B %d %Y", "%B %d, %Y"]),
    };
    if let Some(day) = day {
        return to_unix_range(day.into(), day.succ_opt().map(Into::into));
    }
    if let Some(month) = parse_date(&format!("{text}-01"), &["%F", "%B %Y-%d"]) {
        return to_unix_range(month.into(), month.checked_add_months(chrono::Months::new(1)).map(Into::into));
    }
    let date_time_text = text.replacen('T', " ", 1);
    for (format, precision_seconds) in [("%H:%M:%S", 1), ("%H:%M", 60)] {
        let date_time = NaiveDateTime::parse_from_str(&date_time_text, &format!("%F {format}"))
            .ok()
            .filter(has_four_digit_year);
        if let Some(time) = date_time
            .or_else(|| NaiveTime::parse_from_str(text, format).ok().map(|time| today.and_time(time)))
        {
            return to_unix_range(time, time.checked_add_signed(TimeDelta::seconds(precision_seconds)));
        }
    }
    let ago = humantime::parse_duration(text.trim_suffix("ago").trim()).ok();
    let epoch = text
        .parse::<f64>()
        .ok()
        .filter(|seconds| seconds.is_finite() && (*seconds >= 1e8 || *seconds == 0.0));
    match epoch.or(parse_rfc3339(text)).or(ago.map(|ago| now - ago.as_secs_f64())) {
        Some(instant) => Ok((instant, instant)),
        None if text.matches(['/', '.']).count() == 2 => {
            Err("day and month could be either way round; write 2026-06-01")
        }
        None => Err("not a time; try 7d, 90m, today, yesterday, 2026-06-01 or \"2026-06-01 14:30\""),
    }
}

/// Parses `text` with the first of `formats` that matches.
fn parse_date(text: &str, formats: &[&str]) -> Option<NaiveDate> {
    formats.iter().find_map(|format| NaiveDate::parse_from_str(text, format).ok().filter(has_four_digit_year))
}

/// Rejects short years. chrono accepts any number of digits, and would read `Dec 2026` as day 20 of year 26.
fn has_four_digit_year(date: &impl Datelike) -> bool {
    date.year() >= 1000
}

/// Converts the local times `start` and `end` to Unix seconds. Fails if `end` is `None` or either is out of
/// range.
fn to_unix_range(start: NaiveDateTime, end: Option<NaiveDateTime>) -> Result<(f64, f64), &'static str> {
    // A time that daylight saving skips is moved an hour later, past the gap. A time that it repeats resolves
    // to its first occurrence.
    let to_seconds = |time: NaiveDateTime| {
        let resolve = |time: NaiveDateTime| {
            let candidates = time.and_local_timezone(Local);
            candidates.earliest().min(candidates.latest())
        };
        resolve(time)
            .or_else(|| resolve(time.checked_add_signed(TimeDelta::hours(1))?))
            .map(|time| time.timestamp() as f64)
    };
    to_seconds(start).zip(end.and_then(to_seconds)).ok_or("that time is out of range")
}

/// Returns the earlier of `a` and `b`, ignoring `None`.
pub fn min_time(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::min)
}

/// Returns the later of `a` and `b`, ignoring `None`.
pub fn max_time(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

/// Converts `ts` to whole milliseconds, or 0 for `None`. This identifies a transcript line that has no ID.
pub fn to_millisecond_key(ts: Option<f64>) -> i64 {
    ts.map_or(0, |ts| (ts * 1000.0).round() as i64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn timestamp_parses_with_any_offset_format() {
        for text in ["1970-01-01T00:00:01.5Z", "1970-01-01T01:00:01.5+01:00", "1970-01-01T01:00:01.5+0100"] {
            assert_eq!(super::parse_rfc3339(text), Some(1.5), "{text}");
        }
    }
}
