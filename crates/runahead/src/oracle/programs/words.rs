fn main() {
    let text = std::io::read_to_string(std::io::stdin()).unwrap();
    loop {
        let mut counts = std::collections::HashMap::new();
        for word in text.split(|letter: char| !letter.is_alphabetic()) {
            *counts.entry(word.to_uppercase()).or_insert(0.0) += 0.37;
        }
        let mut lines: Vec<_> = counts.iter().map(|(word, count)| format!("{count:8.3} {word:?}")).collect();
        lines.sort();
        std::hint::black_box(lines.join("\n"));
    }
}
