//! Usage: searcher ROUNDS. Parses a log of JSON lines, and searches its messages with regular expressions.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Value, json};

const PATTERNS: [&str; 4] = [
    r"(?i)user(\d+) (opened|closed) (\S+)",
    r"\b\w+/(\w+)\.log\b",
    r"after (\d{2,4}) ms$",
    r"[a-f0-9]{4}\s+\w+",
];

fn log(seed: &mut u64) -> Vec<String> {
    let mut next = |below: u64| {
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (*seed >> 33) % below
    };
    let line = |number| {
        let verb = ["opened", "closed", "lost"][next(3) as usize];
        let message = format!("User{} {verb} var/f{:x}.log after {} ms", next(500), next(9000), next(3000));
        json!({"line": number, "message": message, "tags": ["disk", verb]}).to_string()
    };
    (0..5000).map(line).collect()
}

fn search(lines: &[String]) -> usize {
    let patterns = PATTERNS.map(|pattern| Regex::new(pattern).unwrap());
    let entries = Vec::from_iter(lines.iter().map(|line| line.parse::<Value>().unwrap()));
    let mut counts = HashMap::<&str, usize>::new();
    for message in entries.iter().filter_map(|entry| entry["message"].as_str()) {
        for found in patterns.iter().flat_map(|pattern| pattern.captures_iter(message)) {
            found.iter().flatten().for_each(|part| *counts.entry(part.as_str()).or_default() += 1);
        }
    }
    counts.len()
}

fn main() {
    let rounds: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut seed = 1;
    println!("{}", (0..rounds).map(|_| search(&log(&mut seed))).sum::<usize>());
}
