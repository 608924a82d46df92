//! From the address of static data to `variable.member[index]`.

use std::fmt::{self, Write};
use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, Operation, UnitOffset, UnitRef};

use super::entry::{Entry, RawEntry, walk};
use super::shapes::{Form, Member, TypeId, Types};
use super::units::{Home, Units};
use super::{DEEPEST, Reader};
use crate::layers::Layers;
use crate::parallel;

/// Shown as `table[3].hits`, or as `table+0x38` where the type is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    /// The way from the variable to its innermost part, as in `[3].hits`. It ends at a union.
    pub member: String,
    /// From the start of that part.
    pub offset: u64,
}

impl fmt::Display for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.name, self.member)?;
        if self.offset == 0 { Ok(()) } else { write!(formatter, "+{:#x}", self.offset) }
    }
}

pub(super) struct Global {
    unit: usize,
    offset: UnitOffset,
    start: u64,
}

pub(super) type Globals = Layers<Global>;

/// The variable that holds an address, and where it starts.
pub(super) fn entry_at<'u, 'a>(units: &'u Units<'a>, address: u64) -> Option<(Entry<'u, 'a>, u64)> {
    let global = units.globals.get_or_init(|| globals(units)).topmost(address)?;
    let unit = units.full(units.get(Home::Main, global.unit)?);
    Some((Entry::at(units, unit, global.offset)?, global.start))
}

/// The variables that one unit defines, by address, and those that it declares, by symbol.
#[derive(Default)]
pub(super) struct UnitStatics {
    defined: HashMap<u64, UnitOffset>,
    declared: HashMap<Box<[u8]>, UnitOffset>,
}

/// The variable with this symbol and address, in the unit that has the code at `code`.
pub(super) fn entry_in_unit<'u, 'a>(
    units: &'u Units<'a>,
    code: u64,
    name: &[u8],
    start: u64,
) -> Option<Entry<'u, 'a>> {
    let unit = units.full(units.covering(code)?);
    let UnitStatics { defined, declared } = unit.statics.get_or_init(|| {
        let mut all = UnitStatics::default();
        let _ = walk(
            unit.raw(),
            None,
            |tag| tag == gimli::DW_TAG_variable,
            |raw| {
                if let Some(start) = static_address(unit.raw(), raw) {
                    all.defined.insert(start, raw.offset());
                } else if raw.has_attr(gimli::DW_AT_declaration) {
                    let name = Entry::of(units, unit, raw).symbol_name();
                    all.declared.extend(name.map(|it| (it.into(), raw.offset())));
                }
            },
        );
        all
    });
    Entry::at(units, unit, *defined.get(&start).or_else(|| declared.get(name))?)
}

pub(super) fn variable_at(units: &Units<'_>, address: u64) -> Option<Variable> {
    let (entry, start) = entry_at(units, address)?;
    let name = entry.full_name()?.into_owned();
    let mut variable = Variable { name, member: String::new(), offset: address - start };
    let types = Types(units);
    let mut type_ = types.type_of(&entry);
    for _ in 0..DEEPEST {
        type_ = type_.and_then(|it| enter(it, &mut variable, types));
    }
    Some(variable)
}

/// DWARF has no index of data by address, so every unit is read, by several threads if there are many.
fn globals(units: &Units<'_>) -> Globals {
    parallel::map(units.len(), units.threads_for_all(), |number| globals_of(units, number))
        .into_iter()
        .flatten()
        .collect()
}

fn globals_of(units: &Units<'_>, number: usize) -> Vec<(Range<u64>, Global)> {
    let mut globals = Vec::new();
    let Some(unit) = units.get(Home::Main, number).map(|unit| units.full(unit)) else {
        return globals;
    };
    let is_variable = |tag| tag == gimli::DW_TAG_variable;
    let _ = walk(unit.raw(), None, is_variable, |raw| {
        let offset = raw.offset();
        let size = || Entry::at(units, unit, offset)?.bare_type()?.size();
        if let Some(start) = static_address(unit.raw(), raw)
            && let Some(end) = size().and_then(|size| start.checked_add(size))
        {
            globals.push((start..end, Global { unit: number, offset, start }));
        }
    });
    globals
}

fn static_address<'a>(unit: UnitRef<'_, Reader<'a>>, variable: &RawEntry<'a>) -> Option<u64> {
    let AttributeValue::Exprloc(location) = variable.attr_value(gimli::DW_AT_location)? else {
        return None;
    };
    let mut operations = location.operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    // LLVM merges small globals, and places each at an offset.
    let offset = match (operations.next().ok()?, operations.next().ok()?) {
        (None, _) => 0,
        (Some(Operation::PlusConstant { value }), None) => value,
        _ => return None,
    };
    address.checked_add(offset).filter(|_| address != 0)
}

fn enter(type_: TypeId, variable: &mut Variable, types: Types<'_, '_>) -> Option<TypeId> {
    match &types.shape(type_).form {
        Form::Array { element, lengths } => {
            let mut strides = vec![types.shape(*element).size];
            for &length in lengths.iter().skip(1).rev() {
                strides.push(strides.last()?.checked_mul(length?)?);
            }
            for stride in strides.into_iter().rev() {
                write!(variable.member, "[{}]", variable.offset.checked_div(stride)?).ok()?;
                variable.offset %= stride;
            }
            Some(*element)
        }
        Form::Record { members, .. } => {
            let holds = |it: &&Member| {
                variable.offset.checked_sub(it.offset).is_some_and(|at| at < it.size(types))
            };
            // A member may lie in the padding of a base class, or where an empty one is.
            let member = members.iter().filter(holds).min_by_key(|it| it.name.is_none())?;
            match (&member.name, &types.shape(member.type_).form) {
                (Some(name), _) => write!(variable.member, ".{name}").ok()?,
                (None, Form::Record { .. }) => {}
                (None, _) => return None,
            }
            variable.offset -= member.offset;
            Some(member.type_)
        }
        _ => None,
    }
}
