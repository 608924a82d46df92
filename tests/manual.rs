//! Runs the commands that the README and the manual show, and follows their links.
//!
//! A page's `sh` blocks run in order in one folder, which starts with `program.c`, `./program` and a
//! recording of it. A comment `<!-- needs: WORD… -->` before a block names what else it takes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use skidless_testkit::{Finished, Scratch, machine, need, perf_events, pmu, run, tool};

const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let all = docs.chain([Path::new(ROOT).join("README.md")]);
    all.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

struct Block<'a> {
    needs: &'a str,
    commands: &'a str,
}

fn blocks(text: &str) -> Vec<Block<'_>> {
    let block = |(at, fence): (usize, &str)| {
        let comment = text[..at].trim_end().lines().last().unwrap_or_default();
        let needs = comment.strip_prefix("<!-- needs:").map_or("", |it| it.trim_end_matches("-->"));
        Block { needs, commands: text[at + fence.len()..].split("```").next().unwrap() }
    };
    text.match_indices("```sh\n").map(block).collect()
}

fn is_met(need: &str) -> Option<()> {
    match need {
        "pmu" => pmu(),
        "ibs" => machine::ibs(),
        "x86-64" => machine::x86_64(),
        "root" => machine::root(),
        // tests/browser drives the one, and `.ci/run` itself runs the other.
        "terminal" | "checkout" => None,
        program => tool(program).map(drop),
    }
}

/// `None` if there is nothing that can run here.
fn run_page(page: &Path) -> Option<Finished> {
    let text = fs::read_to_string(page).unwrap();
    let mut blocks = blocks(&text);
    blocks.retain(|block| block.needs.split_whitespace().all(|need| is_met(need).is_some()));
    if blocks.is_empty() {
        return None;
    }
    let scratch = Scratch::default();
    let flags = "-O2 -g -fno-omit-frame-pointer -pthread";
    scratch.build("gcc", "program.c", include_str!("programs/program.c"), flags)?;
    for folder in ["examples", "scripts"] {
        symlink(Path::new(ROOT).join(folder), scratch.path(folder)).unwrap();
    }
    let inherited = std::env::var("PATH").unwrap();
    let path = format!("{}:{inherited}", Path::new(SKIDLESS).parent().unwrap().display());
    let mut script = String::from("skidless record -q -g -- ./program\n");
    script.extend(blocks.iter().map(|block| block.commands));
    Some(run(scratch.command("bash").args(["-eux", "-c", &script]).env("PATH", path)))
}

#[test]
fn the_commands_on_each_page_succeed() {
    need!(perf_events());
    need!(tool("gcc"));
    let (pages, ran) = (Mutex::new(pages()), Mutex::new(Vec::new()));
    let next_page = || pages.lock().unwrap().pop();
    let work = || {
        while let Some(page) = next_page() {
            let ended = run_page(&page);
            ran.lock().unwrap().extend(ended.map(|ended| (page, ended)));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    let ran = ran.into_inner().unwrap();
    let failed = ran.iter().filter(|(_, ended)| ended.status != Some(0));
    let said = String::from_iter(failed.map(|(page, it)| format!("\n{page:?}:\n{}", it.stderr)));
    assert!(said.is_empty() && ran.len() >= 10, "{} pages ran{said}", ran.len());
}

#[test]
fn no_command_hides_in_a_block_that_is_not_run() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let is_hidden = |line: &&str| {
            line.trim_start().starts_with("$ skidless") || line.starts_with("    skidless ")
        };
        assert_eq!(text.lines().find(is_hidden), None, "in {page:?}");
    }
}

fn anchor(heading: &str) -> String {
    let kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    let title: String = heading.trim_start_matches('#').trim().chars().filter(kept).collect();
    title.to_lowercase().replace(' ', "-")
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    for page in pages() {
        let name = page.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("({name})")), "{name} is unlisted");
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{name} links to {link}");
            let has_part = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(part.is_empty() || has_part(), "{name} links to {link}");
        }
    }
}
