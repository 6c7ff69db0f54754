//! Dates mentioned in a query, such as "in March" or "on 3 May 2026".

use std::ops::Range;

use chrono::{Datelike, Month};

use crate::util::time;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// A month or a day, with or without a year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Date {
    day: Option<u32>,
    month: Month,
    year: Option<i32>,
}

impl Date {
    /// Returns the first month that `text` mentions, followed by the day in that month if it mentions one.
    pub fn find_in_text(text: &str) -> Vec<Self> {
        let words: Vec<&str> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        for (index, word) in words.iter().enumerate() {
            let Ok(month) = word.parse::<Month>() else { continue };
            let neighbors = &words[index.saturating_sub(1)..words.len().min(index + 3)];
            let numbers = || neighbors.iter().copied().filter_map(parse_ordinal);
            let day = numbers().find(|number| (1..=31).contains(number));
            let year = numbers().find(|number| (1970..2200).contains(number)).map(|year| year as i32);
            // Without a day or a year, `may` and `dec` are more likely to be other words.
            let is_date = word.len() > 3 || day.is_some() || year.is_some() || index > 0 && *word == "May";
            if is_date {
                let mut dates = vec![Self { day: None, month, year }];
                if day.is_some() {
                    dates.push(Self { day, month, year });
                }
                return dates;
            }
        }
        Vec::new()
    }

    /// Whether `word` is this date's month, day or year.
    pub fn matches_word(self, word: &str) -> bool {
        word.parse() == Ok(self.month)
            || parse_ordinal(word)
                .is_some_and(|number| [self.day, self.year.map(i32::cast_unsigned)].contains(&Some(number)))
    }

    /// Returns the date's range in Unix seconds. A date without a year yields one range for each year between
    /// the times `from` and `until`. A day is widened by a day on each side, since users are often off by
    /// one.
    pub fn to_time_ranges(self, from: u32, until: u32) -> Vec<Range<u32>> {
        let get_year = |seconds: u32| time::to_local_time(seconds.into()).map_or(0, |time| time.year());
        let years = self.year.map_or_else(|| get_year(from)..=get_year(until), |year| year..=year);
        let (day, tolerance) = match self.day {
            Some(day) => (format!("-{day}"), SECONDS_PER_DAY),
            None => (String::new(), 0.0),
        };
        let range_in_year = |year| {
            time::parse_time_range(&format!("{year}-{}{day}", self.month.number_from_month()), 0.0).ok()
        };
        years
            .filter_map(range_in_year)
            .map(|(start, end)| (start - tolerance) as u32..(end + tolerance) as u32)
            .collect()
    }
}

/// Parses `word` as a number, ignoring trailing letters: both `3` and `3rd` give 3.
fn parse_ordinal(word: &str) -> Option<u32> {
    word.trim_end_matches(char::is_alphabetic).parse().ok()
}
