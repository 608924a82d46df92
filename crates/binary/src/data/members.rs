//! From an offset in a type to the member that lies there.
//!
//! An access must fit the member, since one that does not shows that the type is wrong.

use std::ops::Range;

use super::effect::WORD;
use super::values::gcd;
use crate::dwarf::{Elements, Form, Member, TypeId, Types};

/// Bounds the search through a type, which in a damaged file can contain itself.
const MOST_STEPS: u32 = 512;
/// Accesses of this many bytes or more are of vectors.
const VECTOR: u64 = 16;

/// An access of `width` bytes at `offset` plus some multiple of `stride`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Reach {
    pub offset: i64,
    pub stride: u64,
    pub width: u64,
}

/// What a pointer leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pointee {
    pub type_: TypeId,
    pub elements: Option<Elements>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loaded {
    Number,
    /// `None` if it is not known to what.
    Pointer(Option<Pointee>),
}

#[derive(Clone, Copy)]
enum Step<'u> {
    Member(&'u Member),
    /// Bit fields, and their neighbours, that one access takes in together.
    Packed {
        first: &'u Member,
        others: &'u [Member],
    },
    Element {
        type_: TypeId,
        dimensions: usize,
    },
}

/// The innermost part of an object that an access certainly touches.
#[derive(Clone)]
pub(super) struct Part<'u> {
    /// The object's type; for an array, that of its elements.
    pub type_: TypeId,
    /// How many indices lead to that element.
    pub dimensions: usize,
    steps: Vec<Step<'u>>,
    /// The bytes of the object that the access may touch.
    pub bytes: Range<u64>,
    loaded: Loaded,
}

impl<'u> Part<'u> {
    pub fn pointee(&self) -> Option<Pointee> {
        match self.loaded {
            Loaded::Pointer(pointee) => pointee,
            Loaded::Number => None,
        }
    }

    /// The object's type, and then that of each part on the way.
    pub fn types(&self) -> impl DoubleEndedIterator<Item = TypeId> {
        let type_of = |step: &Step<'_>| match *step {
            Step::Member(member) | Step::Packed { first: member, .. } => member.type_,
            Step::Element { type_, .. } => type_,
        };
        [self.type_].into_iter().chain(self.steps.iter().map(type_of))
    }

    /// The way to it, as in `items[].key`, and its offset with every index taken as zero. The way
    /// ends at a wrapper such as `std::atomic` or `Option<Box<T>>`, whose inside tells nothing new.
    pub fn path(&self, types: Types<'_, '_>) -> (String, u64) {
        let size = |id| types.shape(id).size;
        let innermost = self.types().next_back().map_or(0, size);
        let (mut path, mut offset) = (String::new(), 0u64);
        for (step, around) in self.steps.iter().zip(self.types()) {
            let is_telling = match (step, &types.shape(around).form) {
                (Step::Member(it), Form::Union(_)) => is_scalar(it.type_, types),
                (step, _) => !matches!(step, Step::Member(_)),
            };
            if size(around) == innermost && !path.is_empty() && !is_telling {
                break;
            }
            match *step {
                Step::Element { dimensions, .. } => path += &"[]".repeat(dimensions),
                Step::Member(member) | Step::Packed { first: member, .. } => {
                    offset = offset.saturating_add(member.offset);
                    if let Some(name) = &member.name {
                        path.extend([if path.is_empty() { "" } else { "." }, name]);
                    }
                }
            }
            if let Step::Packed { others, .. } = step {
                path.extend(others.iter().flat_map(|it| &it.name).flat_map(|name| ["|", name]));
            }
        }
        (path, offset)
    }

    /// Whether the constant part of an indexed access shows that it is into this variable of `size`
    /// bytes. For `table[i - 1]` or `table[c - 'a']`, that part leads into some variable before.
    pub fn owns_index(&self, reach: Reach, size: u64, types: Types<'_, '_>) -> bool {
        let (offset, stride) = (reach.offset.cast_unsigned(), reach.stride);
        stride == 0
            || offset < stride
            || offset.saturating_add(stride) < size
                && offset.saturating_sub(self.path(types).1) <= stride.max(VECTOR)
    }
}

pub(super) fn is_scalar(type_: TypeId, types: Types<'_, '_>) -> bool {
    matches!(types.shape(type_).form, Form::Number | Form::Pointer(_))
}

/// The part of a variable, whose bounds are certain.
pub(super) fn in_variable<'u>(
    type_: TypeId,
    reach: Reach,
    types: Types<'u, '_>,
) -> Option<Part<'u>> {
    let offset = u64::try_from(reach.offset).ok()?;
    let mut search =
        Search { types, width: reach.width, steps: Vec::new(), indexed: None, budget: MOST_STEPS };
    let loaded = search.enter(type_, 0, offset, reach.stride)?;
    let (mut type_, mut dimensions, mut steps) = (type_, 0, search.steps);
    let size = types.shape(type_).size;
    let overruns = offset < size && offset.saturating_add(reach.width) > size;
    while let Some(&Step::Element { type_: element, dimensions: more }) = steps.first() {
        (type_, dimensions) = (element, dimensions + more);
        steps.remove(0);
    }
    let is_open = steps.iter().any(|it| matches!(it, Step::Element { .. }));
    let start = if dimensions > 0 { offset.checked_rem(types.shape(type_).size)? } else { offset };
    let bytes = search.indexed.unwrap_or(start..start.saturating_add(reach.width));
    // A vector may take in several elements, but an access never leaves a lone object.
    let fits = !overruns || is_open || reach.width >= VECTOR && reach.stride > 0;
    fits.then_some(Part { type_, dimensions, steps, bytes, loaded })
}

/// The part of what a pointer leads to, which may be one of an array.
pub(super) fn behind_pointer<'u>(
    type_: TypeId,
    reach: Reach,
    types: Types<'u, '_>,
) -> Option<Part<'u>> {
    let Reach { offset, stride, width } = reach;
    let size = Some(types.shape(type_).size).filter(|&it| it > 0)?;
    let within = offset.checked_rem_euclid(size.try_into().ok()?)?;
    let in_element = |width| in_variable(type_, Reach { offset: within, stride: 0, width }, types);
    let in_several = || {
        let part = in_element(size - within.cast_unsigned())?;
        Some(Part { loaded: Loaded::Number, ..part })
    };
    if is_scalar(type_, types) {
        // A pointer to bytes is also how code reaches objects of other types.
        let is_merged =
            if size == 1 { offset == 0 || offset > 0 && width < WORD } else { within == 0 };
        return match width {
            _ if width == size || width < size && stride.is_multiple_of(size) => in_element(width),
            _ if width >= VECTOR || width > size && is_merged => in_several(),
            _ => None,
        };
    }
    // Beyond a lone object there may be a larger one that it is the start of, or anything else.
    let in_array = || match stride > 0 && stride.is_multiple_of(size) {
        true => in_element(width).or_else(|| in_several().filter(|_| width >= VECTOR)),
        false => None,
    };
    // For `items[i - 1]`, compilers fold the one into the offset.
    let after = || Some(Reach { offset: offset.checked_add_unsigned(stride)?, ..reach });
    let one_on = || in_variable(type_, after().filter(|_| stride > 1 && stride < size)?, types);
    // An object that ends in an open array is in no array itself, so the index is into its own.
    let in_tail = || {
        let Form::Record { members, .. } = &types.shape(type_).form else { return None };
        let last =
            members.last().filter(|it| is_flexible(it, types) && stride > 0 && offset > 0)?;
        let is_element = types.shape(last.type_).size == width && width > 1;
        let start = Reach { offset: last.offset.try_into().ok().filter(|_| is_element)?, ..reach };
        in_variable(type_, start, types)
    };
    in_variable(type_, reach, types).or_else(in_array).or_else(one_on).or_else(in_tail)
}

/// Whether a last member goes on beyond its structure, as `items[]` and `items[1]` do.
fn is_flexible(member: &Member, types: Types<'_, '_>) -> bool {
    let shape = types.shape(member.type_);
    matches!(shape.form, Form::Array { element, .. } if shape.size <= types.shape(element).size)
}

struct Search<'u, 'a> {
    types: Types<'u, 'a>,
    width: u64,
    steps: Vec<Step<'u>>,
    /// The bytes of the outermost array among the members whose index is not known.
    indexed: Option<Range<u64>>,
    budget: u32,
}

impl<'u> Search<'u, '_> {
    /// `start` is where the type lies in the object, and `offset` is from there. Some array on the
    /// way has to account for the stride.
    fn enter(&mut self, type_: TypeId, start: u64, offset: u64, stride: u64) -> Option<Loaded> {
        self.budget = self.budget.checked_sub(1)?;
        let (shape, width) = (self.types.shape(type_), self.width);
        let is_inside = offset.saturating_add(width) <= shape.size;
        match &shape.form {
            Form::Number => (stride == 0 && (offset == 0 || is_inside)).then_some(Loaded::Number),
            Form::Pointer(target) => {
                let pointee = target.map(|type_| Pointee { type_, elements: None });
                (stride == 0 && offset == 0 && width >= WORD).then_some(Loaded::Pointer(pointee))
            }
            &Form::Array { element, ref lengths } => {
                let size = self.types.shape(element).size;
                let within = offset.checked_rem(size)?;
                let is_whole = is_scalar(element, self.types) && width == size;
                let is_explained = stride.is_multiple_of(size) || is_whole;
                let is_member = self.steps.iter().any(|it| matches!(it, Step::Member(_)));
                let step = Step::Element { type_: element, dimensions: lengths.len().max(1) };
                let left = if is_explained { 0 } else { gcd(stride, size) };
                let loaded = self.step(step, |it| it.enter(element, start, within, left))?;
                if is_member && stride > 0 {
                    self.indexed = Some(start..start.saturating_add(shape.size.max(size)));
                }
                Some(loaded)
            }
            Form::Record { members, elements } => {
                if let Some(step) = self.packed(members, offset).filter(|_| stride == 0) {
                    return self.step(step, |_| Some(Loaded::Number));
                }
                let (before, after) =
                    members.split_at(members.partition_point(|it| it.offset <= offset));
                if before.last().is_some_and(|it| self.may_be_later(it, after, offset, stride)) {
                    self.indexed = Some(start..start.saturating_add(shape.size));
                    return Some(Loaded::Pointer(None));
                }
                let loaded = before.iter().enumerate().rev().find_map(|(index, member)| {
                    let is_open = index + 1 == members.len() && is_flexible(member, self.types);
                    let holds = is_open || offset - member.offset < member.size(self.types);
                    holds.then(|| self.enter_member(member, start, offset, stride))?
                })?;
                Some(match (loaded, *elements) {
                    (Loaded::Pointer(Some(declared)), elements @ Some(_)) => {
                        Loaded::Pointer(Some(Pointee { elements, ..declared }))
                    }
                    _ => loaded,
                })
            }
            Form::Union(members) => self.enter_union(members, start, offset, stride),
            Form::Opaque => None,
        }
    }

    /// The access does not show which of the bit fields in its bytes it is for.
    fn packed(&self, members: &'u [Member], offset: u64) -> Option<Step<'u>> {
        let end = members.partition_point(|it| it.offset < offset.saturating_add(self.width));
        let is_touched = |it: &&Member| {
            it.offset.saturating_add(it.size(self.types)) > offset
                && is_scalar(it.type_, self.types)
        };
        let touched =
            &members[end - members[..end].iter().rev().take_while(is_touched).count()..end];
        let (first, others) = touched.split_first()?;
        let has_bits = touched.iter().any(|it| it.bit_field_size.is_some());
        (has_bits && !others.is_empty() && self.width <= WORD && first.offset <= offset)
            .then_some(Step::Packed { first, others })
    }

    /// Whether an index that seems to be into `array` may be into one of the members `after` it, as
    /// that of `items[top - 1]` is once the compiler has folded the one into the offset.
    fn may_be_later(&self, array: &Member, after: &[Member], offset: u64, stride: u64) -> bool {
        let is_indexed = |it: &Member| {
            let shape = self.types.shape(it.type_);
            matches!(shape.form, Form::Array { element, .. }
                if stride.is_multiple_of(self.types.shape(element).size)
                    && (stride < shape.size || is_flexible(it, self.types)))
        };
        let (within, size) = (offset - array.offset, array.size(self.types));
        stride > 0
            && (stride..size).contains(&within)
            && (within > stride.max(VECTOR) || size - within <= stride)
            && is_indexed(array)
            && after.iter().any(is_indexed)
    }

    fn step(
        &mut self,
        step: Step<'u>,
        go: impl FnOnce(&mut Self) -> Option<Loaded>,
    ) -> Option<Loaded> {
        let depth = self.steps.len();
        self.steps.push(step);
        let loaded = go(self);
        if loaded.is_none() {
            self.steps.truncate(depth);
        }
        loaded
    }

    fn enter_member(
        &mut self,
        member: &'u Member,
        start: u64,
        offset: u64,
        stride: u64,
    ) -> Option<Loaded> {
        self.step(Step::Member(member), |it| match member.bit_field_size {
            Some(_) => (stride == 0).then_some(Loaded::Number),
            None => {
                let start = start.saturating_add(member.offset);
                it.enter(member.type_, start, offset - member.offset, stride)
            }
        })
    }

    /// The way goes on only if the access fits just one member.
    fn enter_union(
        &mut self,
        members: &'u [Member],
        start: u64,
        offset: u64,
        stride: u64,
    ) -> Option<Loaded> {
        let (depth, mut fitting) = (self.steps.len(), Vec::new());
        for member in members {
            if offset.checked_sub(member.offset).is_some_and(|it| it < member.size(self.types))
                && let Some(loaded) = self.enter_member(member, start, offset, stride)
            {
                let steps = self.steps.split_off(depth);
                let size = match steps.last() {
                    Some(Step::Member(it)) => it.size(self.types),
                    Some(&Step::Element { type_, .. }) => self.types.shape(type_).size,
                    Some(Step::Packed { .. }) => self.width,
                    None => 0,
                };
                fitting.push((loaded, size, steps));
            }
        }
        // The search was cut short, so other members may fit too.
        self.budget.checked_sub(1)?;
        if fitting.iter().any(|it| it.1 >= self.width) {
            fitting.retain(|it| it.1 >= self.width);
        }
        if let [(loaded, _, steps)] = &fitting[..] {
            self.steps.extend(steps);
            return Some(*loaded);
        }
        // A value that goes on to be used as an address was one of the pointers.
        let mut pointers = fitting.iter().map(|it| it.0).filter(|&it| it != Loaded::Number);
        let Some(first) = pointers.next() else { return fitting.first().map(|it| it.0) };
        Some(if pointers.all(|it| it == first) { first } else { Loaded::Pointer(None) })
    }
}
