//! `--ignore RULE[=PATTERN]`.

use std::str::FromStr;

use regex_lite::Regex;

use crate::error::{Context, Error, Result};

/// Findings that are counted, and never fail.
#[derive(Clone, Debug)]
pub struct Ignore {
    pub rule: String,
    pattern: Option<Regex>,
}

impl PartialEq for Ignore {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule
            && self.pattern.as_ref().map(Regex::as_str) == other.pattern.as_ref().map(Regex::as_str)
    }
}

impl Eq for Ignore {}

impl FromStr for Ignore {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (rule, pattern) = match text.split_once('=') {
            Some((rule, pattern)) => (rule, Some(whole_words(pattern.trim())?)),
            None => (text, None),
        };
        Ok(Self {
            rule: rule.trim().to_ascii_lowercase(),
            pattern,
        })
    }
}

/// `read` must match `read+0x28` and `eintr at read`, and not `pread`.
fn whole_words(pattern: &str) -> Result<Regex> {
    if pattern.is_empty() {
        return Err(Error::new(
            "the pattern after `=` is empty; leave the `=` out to ignore the whole rule",
        ));
    }
    let mut expression = String::new();
    for character in pattern.chars() {
        match character {
            '*' => expression += ".*",
            '?' => expression += ".",
            _ => expression += &regex_lite::escape(character.encode_utf8(&mut [0; 4])),
        }
    }
    let is_in_word =
        |character: char| character.is_ascii_alphanumeric() || "_?".contains(character);
    let before = if pattern.starts_with(is_in_word) {
        r"(^|\W)"
    } else {
        ""
    };
    let after = if pattern.ends_with(is_in_word) {
        r"(\W|$)"
    } else {
        ""
    };
    Regex::new(&format!("{before}{expression}{after}")).context("the pattern")
}

impl Ignore {
    /// `names` are what a place is known by: its location, its objects, its callers, and the defect or cause.
    pub fn matches(&self, rule: &str, names: &[&str]) -> bool {
        let is_named = |pattern: &Regex| names.iter().any(|name| pattern.is_match(name));
        self.rule == rule && self.pattern.as_ref().is_none_or(is_named)
    }

    /// A misspelt rule would ignore nothing, in silence.
    pub fn check_rule(&self, is_rule: impl Fn(&str) -> bool) -> Result<()> {
        if is_rule(&self.rule) {
            return Ok(());
        }
        let advice = if self.rule.contains(',') {
            "name one rule at a time"
        } else {
            "`understudy list` shows those of the built-in suites"
        };
        Err(Error::new(format!(
            "cannot ignore the unknown rule `{}`; {advice}",
            self.rule
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::Ignore;

    #[test]
    fn a_pattern_matches_whole_words() {
        for (text, name, matches) in [
            ("Leak", "anything", true),
            ("overrun", "anything", false),
            ("leak=read", "read+0x28", true),
            ("leak=read", "eintr at read cgroup.procs", true),
            ("leak=read", "pread", false),
            ("leak=read", "read_all", false),
            ("leak=read*", "read_all", true),
            ("leak=s.f", "s.f", true),
            ("leak=s.f", "sxf", false),
            ("leak=/job?", "/jobs/job1", true),
            ("leak=a[2]", "s.a[2].f", true),
        ] {
            assert_eq!(
                text.parse::<Ignore>().unwrap().matches("leak", &[name]),
                matches,
                "{text} on {name}"
            );
        }
    }
}
