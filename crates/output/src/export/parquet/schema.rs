//! Which columns a file has, and their types. Stored files outlive releases, so a column's name, type
//! and meaning never change.

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};
use skidless_engine::{FIELDS, Field, Input, Kind, Profile, Role};
use skidless_perfdata::{Attr, Note, SampleType};

/// Any `i64` or `u64` has at most 20 digits, which take 9 bytes.
pub const DECIMAL_BYTES: usize = 9;
const DECIMAL_DIGITS: i32 = 20;
const STACKS: SampleType = SampleType::CALLCHAIN.union(SampleType::STACK_USER);
const REGISTERS: SampleType = SampleType::REGS_INTR.union(SampleType::REGS_USER);

#[derive(Clone, Copy)]
enum Scalar {
    Of(Kind),
    Boolean,
    /// Signed or unsigned.
    Decimal,
}

const TEXT: Scalar = Scalar::Of(Kind::Text);

/// One or more columns that are filled together.
pub enum Part {
    Field(Field),
    Event,
    BuildId,
    Stack,
    /// With the fields of each branch.
    Branches(Vec<Field>),
    /// `arg.NAME`, for every name.
    Arguments,
    /// `trace.NAME`, for every name. A name's type differs between tracepoints, and a column's may not.
    Tracepoint,
}

/// What the recordings can have, going by what their events asked for.
pub fn parts(profile: &Profile, lines: bool) -> Vec<Part> {
    let events = || {
        profile.inputs.iter().flat_map(|input| {
            let list = input.metadata.events.list().iter().enumerate();
            list.map(move |(index, event)| Recorded { input, index, attr: &event.attr })
        })
    };
    let any_has = |wanted| events().any(|event| event.attr.sample_type.intersects(wanted));
    let fields = FIELDS
        .iter()
        .filter(|field| lines || !(field.is_about_source() || field.role == Role::DataName));
    let (of_branch, of_sample): (Vec<_>, Vec<_>) = fields.cloned().partition(Field::is_of_branch);
    let recorded = of_sample
        .into_iter()
        .filter(|field| field.is_basic || events().any(|event| event.can_have(field)));
    let mut parts = Vec::from_iter(recorded.map(|field| match field.role {
        Role::Event => Part::Event,
        _ => Part::Field(field),
    }));
    parts.push(Part::BuildId);
    parts.extend(any_has(STACKS).then_some(Part::Stack));
    parts.extend(profile.has_branches().then_some(Part::Branches(of_branch)));
    parts.extend(any_has(REGISTERS).then_some(Part::Arguments));
    let has_format = |event: Recorded<'_>| event.input.tracepoint(event.attr).is_some();
    parts.extend(events().any(has_format).then_some(Part::Tracepoint));
    parts
}

struct Recorded<'p> {
    input: &'p Input,
    index: usize,
    attr: &'p Attr,
}

impl Recorded<'_> {
    fn can_have(&self, field: &Field) -> bool {
        let unit = self.input.ibs[self.index].map(|decoder| decoder.unit);
        let mut recorded = self.attr.known_fields();
        recorded.set(SampleType::RAW, unit.is_some());
        let is_recorded = (field.needs.is_empty() || recorded.intersects(field.needs))
            && (field.is_in)(self.input);
        let registers = self.attr.sample_regs_user | self.attr.sample_regs_intr;
        match field.role {
            Role::Ibs(decoded) => unit == Some(decoded.unit()),
            // Its parts are exported one by one.
            Role::Trace => false,
            // Without the note it is the period, or would take memory for each sample.
            Role::Accumulated => {
                self.input.notes_on(self.index, Note::ACCUMULATED_IN_STREAM_ID).count() > 0
            }
            Role::Register(register) => is_recorded && register.is_in(registers, self.input.arch),
            _ => is_recorded,
        }
    }
}

pub fn message(parts: &[Part]) -> Result<TypePtr> {
    let columns: Result<_> = parts.iter().flat_map(Part::columns).collect();
    Ok(Type::group_type_builder("sample").with_fields(columns?).build()?.into())
}

impl Part {
    /// In the order in which rows fill them.
    fn columns(&self) -> Vec<Result<TypePtr>> {
        let list_of = |name, scalar| list(name, optional("element", scalar));
        match self {
            Self::Field(field) => vec![of_field(field)],
            Self::Event => vec![optional("event", TEXT)],
            Self::BuildId => vec![optional("build_id", TEXT)],
            Self::Stack => vec![
                list_of("stack", TEXT),
                list_of("stack_dso", TEXT),
                list_of("stack_ip", Scalar::Of(Kind::Address)),
                optional("stack_cut", Scalar::Boolean),
            ],
            Self::Branches(fields) => {
                let branch =
                    group("element", Repetition::REQUIRED, None, fields.iter().map(of_field));
                vec![list("branches", branch)]
            }
            Self::Arguments => vec![map("arg", Scalar::Decimal), map("arg_text", TEXT)],
            Self::Tracepoint => vec![map("trace", Scalar::Decimal), map("trace_text", TEXT)],
        }
    }
}

fn of_field(field: &Field) -> Result<TypePtr> {
    optional(&field.name.replace('.', "_"), Scalar::Of(field.kind))
}

fn optional(name: &str, scalar: Scalar) -> Result<TypePtr> {
    leaf(name, scalar, Repetition::OPTIONAL)
}

fn leaf(name: &str, scalar: Scalar, repetition: Repetition) -> Result<TypePtr> {
    let typed =
        |physical, logical| Type::primitive_type_builder(name, physical).with_logical_type(logical);
    let builder = match scalar {
        Scalar::Of(Kind::Text) => typed(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Scalar::Of(Kind::Signed) => typed(Physical::INT64, None),
        Scalar::Of(Kind::Unsigned | Kind::Address) => {
            typed(Physical::INT64, Some(LogicalType::integer(64, false)))
        }
        Scalar::Boolean => typed(Physical::BOOLEAN, None),
        Scalar::Decimal => {
            typed(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(0, DECIMAL_DIGITS)))
                .with_length(DECIMAL_BYTES as i32)
                .with_precision(DECIMAL_DIGITS)
                .with_scale(0)
        }
    };
    Ok(builder.with_repetition(repetition).build()?.into())
}

fn group(
    name: &str,
    repetition: Repetition,
    logical: Option<LogicalType>,
    members: impl IntoIterator<Item = Result<TypePtr>>,
) -> Result<TypePtr> {
    let builder = Type::group_type_builder(name).with_repetition(repetition);
    let members = members.into_iter().collect::<Result<_>>()?;
    Ok(builder.with_logical_type(logical).with_fields(members).build()?.into())
}

fn list(name: &str, element: Result<TypePtr>) -> Result<TypePtr> {
    let repeated = group("list", Repetition::REPEATED, None, [element]);
    group(name, Repetition::OPTIONAL, Some(LogicalType::List), [repeated])
}

fn map(name: &str, value: Scalar) -> Result<TypePtr> {
    let entry =
        [leaf("key", TEXT, Repetition::REQUIRED), leaf("value", value, Repetition::REQUIRED)];
    let repeated = group("key_value", Repetition::REPEATED, None, entry);
    group(name, Repetition::OPTIONAL, Some(LogicalType::Map), [repeated])
}
