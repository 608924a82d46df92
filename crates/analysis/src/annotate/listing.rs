//! One function's lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::disassembly::{Flow, Instruction, Instructions, Printer, Syntax};
use skidless_binary::{Binary, ElfAddress, Position, SourceLine};
use skidless_engine::{Key, Profile, Weight, base_name};
use skidless_findings::Finding;

use super::{Function, Hits, Sampled, Sources, causes, limits};
use crate::branches::{Code, Condition, Layout, Place};

/// Source lines shown on each side of a sampled one, where there are no instructions.
const CONTEXT: u32 = 2;

/// What an annotation's lines are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Every instruction of the function.
    Instructions,
    /// Sampled source lines and their neighbours.
    SourceLines,
    /// Only the sampled places.
    Addresses,
}

#[derive(Clone, Debug)]
pub struct Line {
    /// As the linker assigned it; without the binary, the position.
    pub address: Option<u64>,
    pub instruction: Option<String>,
    /// The index of the line that it jumps to.
    pub jump: Option<usize>,
    pub source: Option<SourceLine>,
    /// For inlined code, the function's own line that it was inlined at.
    pub inlined_at: Option<SourceLine>,
    pub hits: Hits,
    /// For each event that skids, the percentage of the function's samples that this instruction
    /// probably caused, if that is large.
    pub caused: Vec<Option<f64>>,
    /// For such an instruction, the commonest values of its last input, with their percentages.
    pub operands: Vec<(u64, f64)>,
    /// How often branch stacks show it to have run.
    pub executions: Option<u64>,
    /// On a block's last instruction, the block's mean.
    pub cycles: Option<f64>,
    pub condition: Option<Condition>,
}

impl Line {
    fn new(events: usize) -> Self {
        Self {
            address: None,
            instruction: None,
            jump: None,
            source: None,
            inlined_at: None,
            hits: vec![Weight::default(); events],
            caused: vec![None; events],
            operands: Vec::new(),
            executions: None,
            cycles: None,
            condition: None,
        }
    }

    fn add(&mut self, hits: &[Weight]) {
        self.hits.iter_mut().zip(hits).for_each(|(sum, &more)| *sum += more);
    }
}

pub struct Annotation<'a> {
    pub function: &'a Function,
    pub name: Option<String>,
    pub detail: Detail,
    pub lines: Vec<Line>,
    /// By path.
    file_labels: HashMap<Arc<str>, String>,
}

impl Annotation<'_> {
    /// As in `main.c:12`, with folders where two of the function's files share a name.
    pub fn spell(&self, line: &SourceLine) -> String {
        let label = self.file_labels.get(&line.file).map_or(base_name(&line.file), String::as_str);
        format!("{label}:{}", line.line)
    }

    /// A line for each source line that has samples, in the order of the source.
    pub fn by_source_line(&self) -> Vec<Line> {
        sum_by_source(&self.lines).into_values().collect()
    }
}

fn sum_by_source(lines: &[Line]) -> BTreeMap<(Arc<str>, u32), Line> {
    let mut sums = BTreeMap::new();
    for line in lines.iter().filter(|line| line.hits.iter().any(|it| it.samples > 0)) {
        let key =
            line.source.as_ref().map(|it| (Arc::clone(&it.file), it.line)).unwrap_or_default();
        let new = || Line { source: line.source.clone(), ..Line::new(line.hits.len()) };
        let sum = sums.entry(key).or_insert_with(new);
        sum.add(&line.hits);
        sum.executions = sum.executions.max(line.executions);
    }
    sums
}

pub struct Annotator<'a> {
    profile: &'a Profile,
    sampled: &'a Sampled,
    layout: Option<&'a Layout>,
    printer: Printer,
    /// `None` if no source text is wanted.
    pub sources: Option<Sources>,
    /// About the functions that have been annotated.
    pub findings: Vec<Finding>,
}

impl<'a> Annotator<'a> {
    pub fn new(
        profile: &'a Profile,
        sampled: &'a Sampled,
        layout: Option<&'a Layout>,
        syntax: Syntax,
    ) -> Self {
        let (printer, sources) = (Printer::new(syntax), Some(Sources::default()));
        Self { profile, sampled, layout, printer, sources, findings: Vec::new() }
    }

    pub fn annotate(&mut self, function: &'a Function) -> Annotation<'a> {
        let binaries = &self.profile.binaries;
        let binary = binaries.load(function.binary);
        let (detail, mut lines) = match binary.and_then(|it| self.disassemble(function, it)) {
            Some(lines) => (Detail::Instructions, lines),
            None => self.without_listing(function, binary),
        };
        if let Some((sources, binary)) = self.sources.as_mut().zip(binary) {
            let files = lines.iter().filter_map(|line| line.source.as_ref());
            self.findings
                .extend(files.filter_map(|it| sources.load(&it.file, binary, binaries.finder())));
            // Context that runs past the end of its file, or whose file is missing.
            lines.retain(|line| {
                detail != Detail::SourceLines
                    || line.hits.iter().any(|it| it.samples > 0)
                    || line.source.as_ref().is_some_and(|it| sources.text(it).is_some())
            });
        }
        let name = function.name(self.profile);
        let sources = lines.iter().flat_map(|line| line.source.iter().chain(&line.inlined_at));
        // Functions of one name are often in files of one name.
        let namesakes = binary.zip(function.symbol).into_iter().flat_map(|(binary, symbol)| {
            binary
                .namesakes(symbol)
                .into_iter()
                .filter_map(|it| binary.line_at(binary.symbol(it).start))
        });
        let namesakes = Vec::from_iter(namesakes);
        let paths = sources.chain(&namesakes).map(|it| &it.file);
        let file_labels = self.profile.label_files(function.binary, paths);
        let annotation = Annotation { function, name, detail, lines, file_labels };
        let limit = limits::of(&annotation, self.profile, self.sources.is_some());
        self.findings.extend(limit.filter(|it| !self.findings.contains(it)));
        annotation
    }

    fn disassemble(&mut self, function: &Function, binary: &Binary) -> Option<Vec<Line>> {
        let (start, code) = match function.key {
            Key::Symbol(_, symbol) => (binary.symbol(symbol).start, binary.bytes_of(symbol)?),
            Key::Unnamed(_, start) => binary.function_code(start)?,
            _ => return None,
        };
        let first = binary.address_of(start).map_or(start.0, |it| it.0);
        let instructions: Vec<_> = Instructions::new(binary.machine()?, code, first)?.collect();
        let index_of = |address| instructions.binary_search_by_key(&address, |it| it.address).ok();
        let position = |address: u64| address.wrapping_sub(first).wrapping_add(start.0);
        let mut lines = Vec::with_capacity(instructions.len());
        for instruction in &instructions {
            let is_jump = matches!(instruction.flow, Flow::Jump | Flow::ConditionalJump);
            let jump = instruction.target.filter(|_| is_jump).and_then(index_of);
            let text = self.spell(instruction, binary, jump.is_some());
            let line = self.line(function, Some(binary), position(instruction.address));
            lines.push(Line { instruction: Some(text), jump, ..line });
        }
        // Code that was patched as it ran can have samples inside the file's instructions.
        for (&at, hits) in &function.hits {
            let after = instructions.partition_point(|it| position(it.address) <= at);
            lines.get_mut(after.saturating_sub(1))?.add(hits);
        }
        let positions = Vec::from_iter(instructions.iter().map(|it| position(it.address)));
        for (column, _) in self.sampled.skids.iter().enumerate().filter(|(_, skids)| **skids) {
            causes::mark((&mut lines, &positions), function, binary, column);
        }
        Some(lines)
    }

    /// A jump within the function keeps its address, which is in the margin too.
    fn spell(&mut self, instruction: &Instruction<'_>, binary: &Binary, is_local: bool) -> String {
        let mut text = String::new();
        let demangle = self.profile.options.demangle;
        self.printer.write(instruction, &mut text, |address| {
            if is_local {
                return Some(format!("{address:x}"));
            }
            let at = binary.position_of(ElfAddress(address)).unwrap_or(Position(address));
            let index = binary.symbol_at(at)?;
            let symbol = binary.symbol(index);
            let raw_name = String::from_utf8_lossy(symbol.raw_name);
            let name = if demangle { binary.name(index) } else { &raw_name };
            Some(match at.0.wrapping_sub(symbol.start.0) {
                0 => name.to_owned(),
                offset => format!("{name}+{offset:#x}"),
            })
        });
        text
    }

    /// Without its samples and its instruction.
    fn line(&self, function: &Function, binary: Option<&Binary>, position: u64) -> Line {
        let (at, place) = (Position(position), Place { binary: Some(function.binary), position });
        // Generated code that was overwritten would get the lines of its successor.
        let current =
            binary.filter(|it| it.address_of(at).is_some() || it.symbol_at(at) == function.symbol);
        let frames = current.map(|it| it.frames_at(at)).unwrap_or_default();
        let mut sources = frames.into_iter().map(|frame| frame.line.filter(|it| it.line > 0));
        let block = self.layout.and_then(|layout| layout.block_at(place));
        Line {
            address: Some(binary.and_then(|it| it.address_of(at)).map_or(position, |it| it.0)),
            source: sources.next().flatten(),
            inlined_at: sources.next_back().flatten(),
            executions: block.map(|block| block.executions),
            cycles: block.filter(|it| it.last == Some(position)).and_then(|it| it.cycles()),
            condition: self.layout.and_then(|layout| layout.condition_at(place)).copied(),
            ..Line::new(function.total.len())
        }
    }

    fn without_listing(
        &mut self,
        function: &Function,
        binary: Option<&Binary>,
    ) -> (Detail, Vec<Line>) {
        let (code, mut lines) = (Code::of(self.profile), Vec::new());
        for (&position, hits) in &function.hits {
            let mut line = self.line(function, binary, position);
            let bytes = code.instruction(Place { binary: Some(function.binary), position });
            line.instruction = bytes.zip(binary).and_then(|(it, binary)| {
                let instruction =
                    Instructions::new(binary.machine()?, it.bytes, line.address?)?.next()?;
                Some(self.spell(&instruction, binary, false))
            });
            line.add(hits);
            lines.push(line);
        }
        if lines.iter().all(|line| line.source.is_none() || line.instruction.is_some()) {
            return (Detail::Addresses, lines);
        }
        let mut sums = sum_by_source(&lines);
        let sampled = lines.iter().filter_map(|line| line.source.as_ref());
        for SourceLine { file, line, .. } in sampled.filter(|_| self.sources.is_some()) {
            for line in line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT) {
                let source = Some(SourceLine { file: Arc::clone(file), line, discriminator: 0 });
                let context = || Line { source, ..Line::new(function.total.len()) };
                sums.entry((Arc::clone(file), line)).or_insert_with(context);
            }
        }
        (Detail::SourceLines, sums.into_values().collect())
    }
}
