//! The names that a tracepoint's `print fmt` gives to the numbers of its fields.
//!
//! That text is C. Only its tables are read, as in `__print_symbolic(REC->state, { 1, "OPEN" })`.

use foldhash::{HashMap, HashSet};

/// Each name is looked for in the table, so the tables of a damaged file must not be long.
const MOST_NAMES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    /// One name for each value.
    Values,
    /// A name for each bit.
    Flags,
    /// Flags, where none means `R`, and a higher bit that the thread was preempted.
    ThreadState,
}

#[derive(Clone, Debug)]
pub(super) struct Names {
    style: Style,
    table: Vec<(u64, String)>,
}

impl Names {
    /// By field. As in perf, a name stands for a field's value only if it is printed as `FIELD=%s`.
    pub fn in_print_format(format: &str) -> HashMap<&str, Self> {
        let before_strings = format.split("=%s");
        let printed = HashSet::from_iter(
            before_strings.filter_map(|it| it.rsplit(|c| !is_in_name(c)).next()),
        );
        let calls = format.split("__print_").filter_map(Self::in_call);
        calls.filter(|(field, _)| printed.contains(field)).collect()
    }

    /// `call` runs from after `__print_` to the next one.
    fn in_call(call: &str) -> Option<(&str, Self)> {
        let (function, arguments) = call.split_once('(')?;
        let (subject, rest) = arguments.split_once(',')?;
        let subject = subject.trim().strip_prefix("REC->")?;
        let (field, operation) =
            subject.split_at(subject.find(|c| !is_in_name(c)).unwrap_or(subject.len()));
        let style = match (function.trim_end_matches("_u64"), field, operation) {
            ("flags", "prev_state", _) => Style::ThreadState,
            ("flags", _, "") => Style::Flags,
            ("symbolic", _, "") => Style::Values,
            _ => return None,
        };
        let entry = |text: &str| {
            let (number, name) = text.split_once('}')?.0.split_once(',')?;
            Some((literal(number)?, name.trim().strip_prefix('"')?.strip_suffix('"')?.to_owned()))
        };
        let table = Vec::from_iter(rest.split('{').skip(1).take(MOST_NAMES).filter_map(entry));
        (!table.is_empty()).then_some((field, Self { style, table }))
    }

    /// `None` if no part of the number has a name.
    pub fn of(&self, number: u64) -> Option<String> {
        if self.style == Style::Values {
            return self.table.iter().find(|(value, _)| *value == number).map(|it| it.1.clone());
        }
        let (mut names, mut rest) = (Vec::new(), number);
        for (bits, name) in &self.table {
            if *bits != 0 && rest & bits == *bits {
                names.push(&**name);
                rest &= !bits;
            }
        }
        let names = names.join("|");
        match self.style {
            Style::ThreadState => {
                let state = if names.is_empty() { "R" } else { &names };
                Some(format!("{state}{}", if rest == 0 { "" } else { "+" }))
            }
            _ if names.is_empty() => None,
            _ if rest == 0 => Some(names),
            _ => Some(format!("{names}|{rest:#x}")),
        }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// A C integer such as `-1`, `0x40UL` or `(1 << 3)`.
fn literal(text: &str) -> Option<u64> {
    let plain = |text: &str| {
        let text = text.trim_matches([' ', '(', ')']).trim_end_matches(['u', 'U', 'l', 'L']);
        let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |it| (true, it));
        let number = match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        number.ok().map(|number| if is_negative { number.wrapping_neg() } else { number })
    };
    match text.split_once("<<") {
        Some((number, shift)) => plain(number)?.checked_shl(plain(shift)?.try_into().ok()?),
        None => plain(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_the_names_of_the_tables() {
        let format = r#""door=%s how=%s n=%d [%s] prev_state=%s%s",
            __print_symbolic(REC->door, { -1, "GONE" }, { 010, "OPEN" }, { SHUT, "SHUT" }),
            __print_flags(REC->how, "|", { (1UL << 1), "FAST" }, { 0x4, "LOUD" }),
            __print_symbolic(REC->n, { 1, "ONE" }),
            REC->prev_state & 3 ? __print_flags(REC->prev_state & 3, "|", { 1, "S"} , { 2, "D" }) : "R""#;
        let names = Names::in_print_format(format);
        let spelled = |field, numbers: [i64; 3]| {
            numbers.map(|it| names[field].of(it as u64).unwrap_or_default())
        };
        assert_eq!(spelled("door", [-1, 8, 10]), ["GONE", "OPEN", ""]);
        assert_eq!(spelled("how", [6, 11, 1]), ["FAST|LOUD", "FAST|0x9", ""]);
        assert_eq!(spelled("prev_state", [0, 2, 4]), ["R", "D", "R+"]);
        assert!(!names.contains_key("n"));
    }
}
