//! The list of commands in `--help`, by the question that each answers.

use std::fmt::Write;

use clap::Command;

/// A command that is in no group is listed under the last.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Why is it slow?", &["explain"]),
    ("Where does the time go?", &["top", "record", "report", "annotate", "stat"]),
    (
        "Which wait, data, branch or value costs it?",
        &["waits", "mem", "c2c", "branches", "values", "allocations", "ibs"],
    ),
    ("Did my change help?", &["diff"]),
    ("Can I trust this machine, or this recording?", &["doctor", "check"]),
    (
        "What is in a recording, and how do I share it?",
        &["script", "evlist", "buildid-list", "export", "archive"],
    ),
    (
        "How do I rewrite one?",
        &["filter", "split", "merge", "compact", "repair", "inject", "import"],
    ),
    ("What else is there?", &[]),
];

/// clap has one heading for all subcommands, so the template spells them out.
pub fn with_groups(command: Command) -> Command {
    let (heading, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let visible = || command.get_subcommands().filter(|it| !it.is_hide_set());
    let width = visible().map(|it| it.get_name().len()).max().unwrap_or(0);
    let is_grouped = |it: &&Command| GROUPS.iter().any(|group| group.1.contains(&it.get_name()));
    let mut list = String::new();
    for (question, names) in GROUPS {
        let _ = writeln!(list, "{heading}{question}{heading:#}");
        let others = visible().filter(|it| names.is_empty() && !is_grouped(it));
        for one in names.iter().filter_map(|name| command.find_subcommand(name)).chain(others) {
            let about = one.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{:width$}{literal:#}  {about}", one.get_name());
        }
        list.push('\n');
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}`skidless help COMMAND` lists a command's flags.\n"
    ))
}
