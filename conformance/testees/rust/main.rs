//! The testee protocol in Rust. It parses requests and prints answers; every value comes from
//! the generated crate, through the table in `providers.rs`.

mod providers;

use std::collections::HashMap;
use std::io::{self, BufRead, Write};

// An entry may have several roles. They are those of ../c/testee.h.
const VALUE: u32 = 1;
const FIELD: u32 = 2;
const RULE: u32 = 4;
const VERDICT: u32 = 8;
const CLAUSE: u32 = 16;
const FORMULA: u32 = 32;

pub struct Entry {
    pub roles: u32,
    pub name: &'static str,
    /// Keys of the request. Their values lead the inputs; the arguments follow.
    pub needs: &'static [&'static str],
    pub argument_count: usize,
}

/// None for another class's block, and then None again for a refusal.
pub type Encoded = Option<Option<Vec<u32>>>;

/// One block class.
pub struct Provider {
    pub family: &'static str,
    pub word_count: usize,
    /// More words may follow, which it does not read.
    pub has_tail: bool,
    pub entries: &'static [Entry],
    pub takes: fn(&[u32]) -> bool,
    pub compute: fn(usize, &[u32], &[i128]) -> i128,
    /// Takes the fields, indexed like `entries`, then `canonical` and `strict`.
    pub encode: fn(&[i128], bool, bool) -> Encoded,
}

struct Request<'a>(HashMap<&'a str, &'a str>);

impl Request<'_> {
    fn number(&self, key: &str) -> Option<i128> {
        self.0.get(key)?.parse().ok()
    }

    fn list<T: std::str::FromStr>(&self, key: &str) -> Vec<T> {
        let text = self.0.get(key).unwrap_or(&"");
        text.split(',').filter_map(|item| item.parse().ok()).collect()
    }

    /// The name and value of each entry of a role whose inputs are all given.
    fn results(&self, provider: &Provider, role: u32, words: &[u32]) -> Vec<(&'static str, i128)> {
        let arguments: Vec<i128> = self.list("arguments");
        let result = |(index, entry): (usize, &Entry)| {
            if entry.roles & role == 0 || entry.argument_count != arguments.len() {
                return None;
            }
            let needed = entry.needs.iter().map(|key| self.number(key));
            let inputs = [needed.collect::<Option<Vec<_>>>()?, arguments.clone()].concat();
            Some((entry.name, (provider.compute)(index, words, &inputs)))
        };
        provider.entries.iter().enumerate().filter_map(result).collect()
    }

    fn encode(&self, provider: &Provider) -> Option<String> {
        let is_field = |name| provider.entries.iter().any(|e| e.roles & FIELD != 0 && e.name == name);
        if !self.0.keys().filter_map(|key| key.strip_prefix("fields.")).all(is_field) {
            return None;
        }
        let field = |entry: &Entry| self.number(&format!("fields.{}", entry.name)).unwrap_or(0);
        let fields: Vec<i128> = provider.entries.iter().map(field).collect();
        let flag = |key| self.number(key) == Some(1);
        Some(match (provider.encode)(&fields, flag("canonical"), flag("strict"))? {
            Some(words) => format!("refused=0 words={}", joined(words.iter(), ",")),
            None => "refused=1".to_string(),
        })
    }

    fn answer(&self, kind: &str, provider: &Provider) -> Option<String> {
        if kind == "encode" {
            return self.encode(provider);
        }
        let mut words: Vec<u32> = self.list("words");
        if provider.has_tail {
            words.truncate(provider.word_count);
        }
        if kind == "formula" && words.is_empty() {
            words.resize(provider.word_count, 0);
        } else if words.len() != provider.word_count || !(provider.takes)(&words) {
            return None;
        }
        let of = |role| self.results(provider, role, &words).into_iter();
        match kind {
            "decode" => Some(joined(of(VALUE).map(|(n, value)| format!("fields.{n}={value}")), " ")),
            "verdict" => {
                let accepted = of(VERDICT | CLAUSE).all(|(_, holds)| holds != 0);
                Some(format!("accepted={}", u32::from(accepted)))
            }
            "rules" => {
                let broken = of(RULE).filter(|(_, holds)| *holds == 0).map(|(name, _)| name);
                Some(format!("broken={}", joined(broken, ",")))
            }
            "formula" => {
                let (_, value) = of(FORMULA).find(|(name, _)| self.0.get("name") == Some(name))?;
                Some(format!("value={value}"))
            }
            _ => None,
        }
    }
}

fn joined<T: ToString>(items: impl Iterator<Item = T>, separator: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn main() -> io::Result<()> {
    let mut output = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let mut tokens = line.split(' ');
        let [id, kind, family] = [(); 3].map(|()| tokens.next().unwrap_or(""));
        let request = Request(tokens.filter_map(|token| token.split_once('=')).collect());
        let mut providers = providers::ALL.iter().filter(|provider| provider.family == family);
        match providers.find_map(|provider| request.answer(kind, provider)) {
            Some(answer) => writeln!(output, "{id} ok by=generated {answer}")?,
            None if kind == "hello" => {
                let version = request.number("version").unwrap_or(1).min(2);
                writeln!(output, "{id} ok version={version}")?
            }
            None => writeln!(output, "{id} decline not implemented in Rust")?,
        }
        output.flush()?;
    }
    Ok(())
}
