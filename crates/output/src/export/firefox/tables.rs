//! The tables that a track's samples refer to. Each is an object of columns.

use foldhash::HashMap;
use serde_json::{Value, json};
use skidless_analysis::samples::{Call, Series};
use skidless_engine::{Apart, BinaryId, BinaryKind, Profile};

use crate::export::numbering::Numbering;

/// Names and colours, in the order of [`Category`].
pub const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Generated", "green")];
const LIBRARY_RESOURCE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    User,
    Kernel,
    Generated,
}

/// A binary, by its name and its place among the libraries.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Resource {
    name: usize,
    library: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    resource: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Frame {
    function: usize,
    line: Option<u32>,
    inline_depth: usize,
    category: Category,
}

pub struct Tables<'t> {
    profile: &'t Profile,
    series: &'t Series,
    /// Shared by all tracks.
    libraries: &'t mut Numbering<BinaryId>,
    strings: Numbering<String>,
    resources: Numbering<Resource>,
    functions: Numbering<Function>,
    /// The first file seen for each name and resource. The profiler shows a function for each file.
    files: HashMap<(usize, Option<usize>), Option<usize>>,
    frames: Numbering<Frame>,
    /// Each is a frame, after the stack that called it.
    stacks: Numbering<(Option<usize>, usize)>,
    /// Outermost first.
    frames_by_location: HashMap<u32, Vec<usize>>,
    known_stacks: HashMap<u32, Option<usize>>,
}

impl<'t> Tables<'t> {
    pub fn new(
        profile: &'t Profile,
        series: &'t Series,
        libraries: &'t mut Numbering<BinaryId>,
    ) -> Self {
        Self {
            profile,
            series,
            libraries,
            strings: Numbering::default(),
            resources: Numbering::default(),
            functions: Numbering::default(),
            files: HashMap::default(),
            frames: Numbering::default(),
            stacks: Numbering::default(),
            frames_by_location: HashMap::default(),
            known_stacks: HashMap::default(),
        }
    }

    /// This track's number for one of the series' stacks.
    pub fn stack(&mut self, number: u32) -> Option<usize> {
        if let Some(&known) = self.known_stacks.get(&number) {
            return known;
        }
        let mut stack = None;
        for &location in self.series.stack(number).iter().rev() {
            if !self.frames_by_location.contains_key(&location) {
                self.add_location(location);
            }
            for &frame in &self.frames_by_location[&location] {
                stack = Some(self.stacks.number((stack, frame)));
            }
        }
        self.known_stacks.insert(number, stack);
        stack
    }

    fn add_location(&mut self, number: u32) {
        let location = &self.series.locations[number as usize];
        let binary = location.place.map(|(binary, _)| binary);
        let calls = location.calls.iter().rev().enumerate();
        let frames = calls.map(|(depth, call)| self.frame(binary, call, depth)).collect();
        self.frames_by_location.insert(number, frames);
    }

    fn frame(&mut self, binary: Option<BinaryId>, call: &Call, inline_depth: usize) -> usize {
        let info = binary.map(|id| self.profile.binaries.info(id));
        let resource = binary.zip(info).map(|(id, info)| {
            let (name, library) = (self.strings.number(&info.name), self.libraries.number(id));
            self.resources.number(Resource { name, library })
        });
        let name = self.strings.number(call.name(self.profile, Some(Apart::InBinary)));
        let own_file = call.line.as_ref().map(|line| self.strings.number(&*line.file));
        let file = *self.files.entry((name, resource)).or_insert(own_file);
        let function = self.functions.number(Function { name, file, resource });
        let line = call.line.as_ref().map(|it| it.line).filter(|&it| it > 0 && own_file == file);
        let category = match info {
            None => Category::Other,
            Some(info) if info.is_in_kernel() => Category::Kernel,
            Some(info) if *info.kind() == BinaryKind::File => Category::User,
            Some(_) => Category::Generated,
        };
        self.frames.number(Frame { function, line, inline_depth, category })
    }

    /// Adds the tables to a thread's object.
    pub fn finish(self, mut thread: Value) -> Value {
        let Self { resources, functions, frames, stacks, .. } = &self;
        thread["stackTable"] = json!({
            "length": stacks.items.len(),
            "prefix": stacks.column(|it| it.0),
            "frame": stacks.column(|it| it.1),
        });
        thread["frameTable"] = json!({
            "length": frames.items.len(),
            "func": frames.column(|it| it.function),
            "line": frames.column(|it| it.line),
            "inlineDepth": frames.column(|it| it.inline_depth),
            "category": frames.column(|it| it.category as u8),
            "subcategory": frames.column(|_| 0),
            "address": frames.column(|_| -1),
            "nativeSymbol": frames.column(|_| ()),
            "innerWindowID": frames.column(|_| 0),
            "column": frames.column(|_| ()),
        });
        thread["funcTable"] = json!({
            "length": functions.items.len(),
            "name": functions.column(|it| it.name),
            "fileName": functions.column(|it| it.file),
            "resource": functions.column(|it| it.resource.map_or(-1, usize::cast_signed)),
            "isJS": functions.column(|_| false),
            "relevantForJS": functions.column(|_| false),
            "lineNumber": functions.column(|_| ()),
            "columnNumber": functions.column(|_| ()),
        });
        thread["resourceTable"] = json!({
            "length": resources.items.len(),
            "name": resources.column(|it| it.name),
            "lib": resources.column(|it| it.library),
            "type": resources.column(|_| LIBRARY_RESOURCE),
            "host": resources.column(|_| ()),
        });
        thread["nativeSymbols"] =
            json!({"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []});
        thread["markers"] = json!({
            "length": 0, "name": [], "data": [], "category": [],
            "startTime": [], "endTime": [], "phase": [],
        });
        thread["stringArray"] = self.strings.items.into();
        thread
    }
}
