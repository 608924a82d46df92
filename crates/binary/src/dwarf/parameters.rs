//! Where a function's parameters are before its first instruction runs.

use gimli::{AttributeValue, Expression, Operation};

use super::entry::Entry;
use super::units::Units;
use super::{Reader, ValueType};
use crate::Machine;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Empty if the source gives it none.
    pub name: String,
    /// As perf names it: `di`, `r8`, `xmm0`, `x0`; or `v0`. `None` if the parameter is on the
    /// stack, was optimised away, or cannot be placed with certainty.
    pub register: Option<String>,
    pub value_type: ValueType,
}

pub(super) fn at_entry(
    units: &Units<'_>,
    address: u64,
    machine: Option<Machine>,
) -> Option<Vec<Parameter>> {
    let unit = units.full(units.covering(address)?);
    let function = unit.functions().covering(address).filter(|it| it.entry_address == address)?;
    let function = Entry::at(units, unit, function.offset)?;
    let mut convention = machine.and_then(|it| Convention::of(it, &function, function.language()?));
    // A compiled instance may reorder its parameters and leave some out; its origin has them all.
    let compiled = formal_parameters(&function);
    let mut parameters = Vec::new();
    for declared in formal_parameters(&function.origin()) {
        let instance = compiled.iter().find(|it| it.origin().is_same(&declared));
        let name = declared.name().unwrap_or_default().into_owned();
        if instance.is_none() && matches!(&*name, "__in_chrg" | "__vtt_parm") {
            // GCC declares these for every variant of a constructor, though few take them.
            continue;
        }
        let type_ = declared.bare_type();
        let value_type = type_.as_ref().map_or(ValueType::Other, Entry::value_type);
        let by_convention = convention.as_mut().and_then(|it| it.assign(type_.as_ref()));
        let (listed, throughout) =
            instance.map_or((None, None), |it| described_register(it, address));
        let name_of = |number| register_name(units.files.main.machine, number);
        // One location for the whole function may hold only once the prologue has run.
        let unmoved =
            || throughout.filter(|&it| is_argument_register(units.files.main.machine, it));
        let register = listed.or(by_convention).or_else(unmoved).and_then(name_of);
        parameters.push(Parameter { name, register, value_type });
    }
    Some(parameters)
}

fn formal_parameters<'u, 'a>(function: &Entry<'u, 'a>) -> Vec<Entry<'u, 'a>> {
    let unpacked = function.children().into_iter().flat_map(|child| match child.tag() {
        gimli::DW_TAG_GNU_formal_parameter_pack => child.children(),
        _ => vec![child],
    });
    unpacked.filter(|entry| entry.tag() == gimli::DW_TAG_formal_parameter).collect()
}

/// The register that a location list gives for `address`, and the one that a single location gives.
fn described_register(parameter: &Entry<'_, '_>, address: u64) -> (Option<u16>, Option<u16>) {
    let unit = parameter.unit.raw();
    let register = |expression: Expression<Reader<'_>>| {
        let mut operations = expression.operations(unit.encoding());
        match (operations.next(), operations.next()) {
            (Ok(Some(Operation::Register { register })), Ok(None)) => Some(register.0),
            _ => None,
        }
    };
    let listed = |list| {
        let locations = unit.attr_locations(list).ok()??.map_while(Result::ok);
        // An empty range at the entry describes the moment before the first instruction.
        let mut at_entry = locations.filter(|it| {
            it.range.begin == address || (it.range.begin..it.range.end).contains(&address)
        });
        register(at_entry.next()?.data)
    };
    match parameter.raw.attr_value(gimli::DW_AT_location) {
        Some(AttributeValue::Exprloc(expression)) => (None, register(expression)),
        list => (list.and_then(listed), None),
    }
}

/// DWARF's numbers of the registers for integer arguments and for floating-point ones, in order.
fn argument_registers(machine: Machine) -> (&'static [u16], &'static [u16]) {
    match machine {
        Machine::X86_64 => (&[5, 4, 1, 2, 8, 9], &[17, 18, 19, 20, 21, 22, 23, 24]),
        Machine::Arm64 => (&[0, 1, 2, 3, 4, 5, 6, 7], &[64, 65, 66, 67, 68, 69, 70, 71]),
        _ => (&[], &[]),
    }
}

fn is_argument_register(machine: Machine, number: u16) -> bool {
    let (integers, floats) = argument_registers(machine);
    integers.contains(&number) || floats.contains(&number)
}

fn register_name(machine: Machine, number: u16) -> Option<String> {
    let among = |names: [&str; 8]| names[usize::from(number)].to_owned();
    Some(match (machine, number) {
        (Machine::X86_64, 0..8) => among(["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"]),
        (Machine::X86_64, 8..=15) => format!("r{number}"),
        (Machine::X86_64, 17..33) => format!("xmm{}", number - 17),
        (Machine::X86, 0..8) => among(["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]),
        (Machine::Arm64, 0..30) => format!("x{number}"),
        (Machine::Arm64, 64..96) => format!("v{}", number - 64),
        _ => return None,
    })
}

/// The registers that System V on x86-64, or AAPCS64, has left to give out.
struct Convention {
    machine: Machine,
    /// Whether structures are passed as in C.
    is_c_family: bool,
    integers: &'static [u16],
    floats: &'static [u16],
}

impl Convention {
    fn of(machine: Machine, function: &Entry<'_, '_>, language: gimli::DwLang) -> Option<Self> {
        let is_c_family = language
            .static_string()?
            .strip_prefix("DW_LANG_C")
            .is_some_and(|rest| !rest.starts_with(char::is_alphabetic) && rest != "_sharp");
        let is_normal = |it| matches!(it, AttributeValue::CallingConvention(gimli::DW_CC_normal));
        let mut stated =
            function.lineage().filter_map(|it| it.raw.attr_value(gimli::DW_AT_calling_convention));
        if !(is_c_family || language == gimli::DW_LANG_Rust) || !stated.all(is_normal) {
            return None;
        }
        let (integers, floats) = argument_registers(machine);
        let mut convention = Self { machine, is_c_family, integers, floats };
        // On x86-64, the address for a result in memory goes first. Arm has a register for that.
        let result = function.bare_type().filter(|it| it.value_type() == ValueType::Other);
        if let Some(result) = result.filter(|_| machine == Machine::X86_64) {
            let is_aggregate = result.is_record() || result.tag() == gimli::DW_TAG_union_type;
            if is_aggregate && result.size()? > 16 {
                convention.integers = &integers[1..];
            } else if is_aggregate
                && !(is_c_family && is_plain(&result, true, &mut { MOST_MEMBERS }))
            {
                return None;
            }
        }
        Some(convention)
    }

    /// The register of the next parameter. After one whose place is uncertain, there are none.
    fn assign(&mut self, type_: Option<&Entry<'_, '_>>) -> Option<u16> {
        match type_.map_or(ValueType::Other, Entry::value_type) {
            ValueType::Float { .. } => self.floats.split_off_first().copied(),
            ValueType::Other => {
                let left = type_.and_then(|it| self.integers.get(self.words_of_record(it)?..));
                (self.integers, self.floats) =
                    left.map_or((&[][..], &[][..]), |it| (it, self.floats));
                None
            }
            _ => self.integers.split_off_first().copied(),
        }
    }

    /// How many integer registers a structure takes, if that is certain.
    fn words_of_record(&self, type_: &Entry<'_, '_>) -> Option<usize> {
        let size = type_.size().filter(|_| self.is_c_family && type_.is_record())?;
        let in_memory = size > 16 && self.machine == Machine::X86_64;
        is_plain(type_, in_memory, &mut { MOST_MEMBERS }).then_some(match size {
            _ if in_memory => 0,
            0..=16 => size.div_ceil(8) as usize,
            // Arm passes the address of a copy.
            _ => 1,
        })
    }
}

/// Bounds the search through a type, which in a damaged file can contain itself.
const MOST_MEMBERS: u32 = 256;

/// Whether a type is made of numbers only. C++ passes a class with constructors in another way.
fn is_plain(type_: &Entry<'_, '_>, allow_floats: bool, budget: &mut u32) -> bool {
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    let mut holds_plain = |entry: &Entry<'_, '_>| {
        entry.bare_type().is_some_and(|it| is_plain(&it, allow_floats, budget))
    };
    match type_.value_type() {
        ValueType::Float { .. } => allow_floats,
        ValueType::Other if type_.tag() == gimli::DW_TAG_array_type => {
            !type_.raw.has_attr(gimli::DW_AT_GNU_vector) && holds_plain(type_)
        }
        ValueType::Other if type_.is_record() => {
            let members = type_.children();
            !members.is_empty()
                && members.iter().all(|it| it.tag() == gimli::DW_TAG_member && holds_plain(it))
        }
        ValueType::Other => false,
        _ => true,
    }
}
