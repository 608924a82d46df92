//! Usage: concordance ROUNDS. Formats, splits, hashes, sorts and parses text with the standard library.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

fn text(seed: &mut u64) -> String {
    let mut text = String::new();
    for line in 0..20_000 {
        for _ in 0..8 {
            *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            write!(text, "Word{:x} ", (*seed >> 33) % 20_000).unwrap();
        }
        writeln!(text, "{:.2}", f64::from(line) / 7.0).unwrap();
    }
    text
}

fn digest(text: &str) -> usize {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    let mut total = 0.0;
    for (number, line) in text.lines().enumerate() {
        let (words, amount) = line.rsplit_once(' ').unwrap();
        total += amount.parse::<f64>().unwrap();
        for word in words.split_whitespace() {
            places.entry(word.to_lowercase()).or_default().push(number);
        }
    }
    let mut ranked: Vec<_> = places.iter().map(|(word, lines)| (lines.len(), word)).collect();
    ranked.sort();
    let index: BTreeMap<_, _> = ranked.iter().map(|&(count, word)| (word, count)).collect();
    index.values().step_by(3).sum::<usize>() + total as usize
}

fn main() {
    let rounds: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut seed = 1;
    println!("{}", (0..rounds).map(|_| digest(&text(&mut seed))).sum::<usize>());
}
