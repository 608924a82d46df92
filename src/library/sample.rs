use std::fmt;

use skidless_analysis::samples::Locator;
use skidless_engine::{self as engine, Resolver};

use super::{Field, Value};

/// One sample. Whatever is asked of it is looked up then, and binaries are read only if needed.
pub struct Sample<'s>(pub(super) &'s mut dyn Source);

/// Hides the engine's lifetimes.
pub(super) trait Source {
    fn get(&mut self, field: &engine::Field) -> Option<Value>;
    fn stack(&mut self) -> Stack;
}

impl Sample<'_> {
    /// `None` if the sample does not have the field. A field of branches is about the newest one.
    pub fn get(&mut self, field: &Field) -> Option<Value> {
        self.0.get(&field.0)
    }

    /// The sampled function and its callers, unwound if the sample holds a stack dump.
    ///
    /// ```
    /// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/recording.rs"));
    /// let mut callers = Vec::new();
    /// skidless::Recording::open("perf.data")?.samples().for_each(|sample| {
    ///     let stack = sample.stack();
    ///     assert!(!stack.is_cut());
    ///     callers.extend(stack.frames().get(1).and_then(|frame| frame.address()));
    /// })?;
    /// assert_eq!(callers, [0x401200; 3]);
    /// # Ok::<(), skidless::Error>(())
    /// ```
    pub fn stack(&mut self) -> Stack {
        self.0.stack()
    }
}

impl fmt::Debug for Sample<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sample").finish_non_exhaustive()
    }
}

/// A sample's call stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    frames: Vec<Frame>,
    is_cut: bool,
}

impl Stack {
    /// Innermost first. A sample that was recorded without its stack has one frame.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Whether it is known not to reach the root of its thread.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}

/// A function in a [`Stack`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    address: Option<u64>,
    function: String,
    binary: Option<String>,
    is_inlined: bool,
}

impl Frame {
    /// The sampled address, or a caller's return address. `None` if none was recorded.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    /// Its demangled name. Code that no symbol covers is named as in `skidless report`.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The program, library or module, as the field `dso` names it. `None` if nothing was mapped.
    pub fn binary(&self) -> Option<&str> {
        self.binary.as_deref()
    }

    /// Whether it was inlined into the next frame. Inlined calls have frames only in recordings
    /// whose stacks are unwound from dumps.
    pub fn is_inlined(&self) -> bool {
        self.is_inlined
    }
}

pub(super) struct Current<'c, 'p> {
    pub sample: &'c engine::Sample<'c>,
    pub resolver: &'c mut Resolver<'p>,
    pub locator: &'c mut Locator,
    /// The fields that some sample did not have.
    pub missed: &'c mut Vec<engine::Field>,
}

impl Source for Current<'_, '_> {
    fn get(&mut self, field: &engine::Field) -> Option<Value> {
        let key = field.read(self.sample, self.resolver);
        let value = Value::of(self.resolver.profile.plain(key));
        if value.is_none() && self.missed.iter().all(|known| known.name != field.name) {
            self.missed.push(field.clone());
        }
        value
    }

    fn stack(&mut self) -> Stack {
        let (is_cut, profile) =
            (self.locator.walk(self.sample, self.resolver), self.resolver.profile);
        let frames = self.locator.calls().map(|(address, binary, call)| Frame {
            address,
            function: call.name(profile, None).into_owned(),
            binary: binary.map(|id| profile.binaries.info(id).name.clone()),
            is_inlined: call.is_inlined,
        });
        Stack { frames: frames.collect(), is_cut }
    }
}
