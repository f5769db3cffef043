//! The `key=value` settings of a scheduler.

use super::StreamInfo;
use crate::{Error, Priority, Result};
use alloc::{format, string::String, vec::Vec};
use core::{str::FromStr, time::Duration};

/// Each is compared with all before it.
const MAX_KEYS: usize = 1024;

/// Settings such as `window=2,weight.1=3`. A policy takes those that it knows, and any that is left
/// is an error.
pub struct Keys<'a> {
    left: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

/// A setting that may differ from stream to stream.
#[derive(Clone, Debug)]
pub struct PerStream<T>(Vec<(Streams, T)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Streams {
    Numbered(u32),
    With(Priority),
    All,
}

impl<T> PerStream<T> {
    /// The value for the stream's number, or else for its priority, or else for all.
    pub fn of(&self, stream: &StreamInfo) -> Option<&T> {
        [Streams::Numbered(stream.number), Streams::With(stream.priority), Streams::All]
            .iter()
            .find_map(|streams| self.0.iter().find(|(given, _)| given == streams))
            .map(|(_, value)| value)
    }

    /// Every value that was given.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}

pub(super) fn refusal(problem: String) -> Error {
    Error::Setting(problem.into())
}

impl<'a> Keys<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        let mut left = Vec::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let Some((key, value)) = pair.split_once('=') else {
                return Err(refusal(format!("{pair:?} is not of the form key=value")));
            };
            if left.len() == MAX_KEYS {
                return Err(refusal("there are more than 1024 keys".into()));
            }
            if left.iter().any(|&(earlier, _)| earlier == key) {
                return Err(refusal(format!("the key {key:?} is given twice")));
            }
            left.push((key, value));
        }
        Ok(Self { left, known: Vec::new() })
    }

    /// Takes a key, if it was given. If `parse` refuses the value, the error says what is `expected`.
    pub fn take<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let given = self.left.extract_if(.., |(key, _)| *key == name).next();
        given.map(|pair| parsed(pair, expected, &parse)).transpose()
    }

    /// Takes `name` and each `name.STREAM`, where that is a stream's number or a priority.
    pub fn per_stream<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<PerStream<T>> {
        self.known.push(name);
        let mut values = Vec::new();
        for pair in self.left.extract_if(.., |(key, _)| key.split('.').next() == Some(name)) {
            let streams = match pair.0.split_once('.') {
                None => Some(Streams::All),
                Some((_, which)) => {
                    which.parse().ok().map(Streams::Numbered).or(priority(which).map(Streams::With))
                }
            };
            let streams = streams.ok_or_else(|| {
                let key = pair.0;
                refusal(format!(
                    "the key {key:?} must end in a stream's number, high, normal or low"
                ))
            })?;
            values.push((streams, parsed(pair, expected, &parse)?));
        }
        Ok(PerStream(values))
    }

    /// Takes a whole number above 0.
    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        self.take(name, COUNT, positive)
    }

    /// Takes a time such as `250us` or `1.5s`.
    pub fn duration(&mut self, name: &'static str) -> Result<Option<Duration>> {
        self.take(name, DURATION, duration)
    }

    /// Takes 0 or 1, which is 0 unless it is given.
    pub fn flag(&mut self, name: &'static str) -> Result<bool> {
        let parse = |value: &str| ["0", "1"].contains(&value).then(|| value == "1");
        Ok(self.take(name, "0 or 1", parse)?.unwrap_or(false))
    }

    /// Takes all that are left, as text.
    pub(super) fn rest(&mut self) -> String {
        let pairs = self.left.drain(..).map(|(key, value)| format!("{key}={value}"));
        pairs.collect::<Vec<_>>().join(",")
    }

    /// Refuses any that is left.
    pub(super) fn finish(mut self) -> Result<()> {
        let Some((key, _)) = self.left.first() else { return Ok(()) };
        self.known.sort_unstable();
        Err(refusal(match &*self.known {
            [] => format!("it has no keys of its own, and {key:?} was given"),
            known => format!("there is no key {key:?}: the keys are {}", known.join(", ")),
        }))
    }
}

fn parsed<T>(
    (key, value): (&str, &str),
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T> {
    parse(value).ok_or_else(|| refusal(format!("{key} is {value:?}, but must be {expected}")))
}

pub(super) const COUNT: &str = "a whole number above 0";
pub(super) const DURATION: &str = "a time above 0 in ns, us, ms or s, of at most a year";

pub(super) fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> Option<T> {
    text.parse().ok().filter(|number| *number > T::default())
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    /// So that adding one to the clock cannot overflow.
    const LONGEST: f64 = 366.0 * 24.0 * 3600.0 * 1e9;
    let units = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
    let (number, scale) =
        units.into_iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let nanoseconds = number.parse::<f64>().ok()? * scale;
    (1.0..=LONGEST).contains(&nanoseconds).then(|| Duration::from_nanos((nanoseconds + 0.5) as u64))
}

pub(super) fn priority(text: &str) -> Option<Priority> {
    match text {
        "high" => Some(Priority::High),
        "normal" => Some(Priority::Normal),
        "low" => Some(Priority::Low),
        _ => None,
    }
}
