//! What a cell, a bar or a block is about. The page links each to every other place that has it.

use skidless_engine::{Field, Role, Value};

/// Names are spelled as the fields spell them, so that two views agree on them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    Function(String),
    /// As in `main.c:12`.
    Line(String),
    /// A type, or one of its members.
    Data {
        type_name: String,
        member: Option<String>,
    },
    /// Static data, as in `particles[].mass`. One that reads as a member does, such as `order.next`,
    /// is taken for that member.
    Variable(String),
    /// By its id.
    Thread(String),
    /// The event whose graph and source the links of a section lead to.
    Event(String),
    /// By the label of its tab.
    View(String),
}

impl Reference {
    /// What a field's value refers to, if anything.
    pub fn of(field: &Field, value: &Value<'_>) -> Option<Self> {
        match (field.role, &*field.name) {
            (Role::Function, _) => Self::function(value),
            (Role::Instruction, _) => {
                Self::function(&Value::Text(text(value)?.rsplit_once("+0x")?.0.into()))
            }
            (Role::SourceLine, _) => Self::line(value),
            (Role::Thread, _) => Self::thread(value),
            (Role::DataName, "variable") => Some(Self::Variable(text(value)?.into())),
            (Role::DataName, _) => Self::data(value),
            _ => None,
        }
    }

    pub fn function(sym: &Value<'_>) -> Option<Self> {
        Some(Self::Function(text(sym)?.into()))
    }

    /// `None` for code without a line, which the fields spell as a function and an offset.
    pub fn line(srcline: &Value<'_>) -> Option<Self> {
        let name = text(srcline)?;
        name.rsplit_once(':')?.1.parse::<u32>().ok().map(|_| Self::Line(name.into()))
    }

    pub fn thread(tid: &Value<'_>) -> Option<Self> {
        (*tid != Value::Absent).then(|| Self::Thread(tid.to_string()))
    }

    /// Takes a value of `type`, or of `typeoff` as in `struct particle +0x30 (mass)`.
    pub fn data(typeoff: &Value<'_>) -> Option<Self> {
        let name = text(typeoff)?;
        let (type_name, place) = name.rsplit_once(" +0").unwrap_or((name, ""));
        let member = place.split_once('(').and_then(|it| it.1.strip_suffix(')'));
        Self::member(type_name, member.filter(|&it| it != "no field").unwrap_or_default())
    }

    /// An empty `member` is the whole type. `None` for `(stack slot)` and the like.
    pub fn member(type_name: &str, member: &str) -> Option<Self> {
        let member = Some(member.to_owned()).filter(|it| !it.is_empty());
        let is_type = !type_name.starts_with("(stack ") && type_name != "(unknown)";
        is_type.then(|| Self::Data { type_name: type_name.into(), member })
    }
}

fn text<'v>(value: &'v Value<'_>) -> Option<&'v str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_refers_to_what_its_field_names() {
        let of = |field, text: &str| Reference::of(&Field::known(field), &Value::Text(text.into()));
        let data = |type_name: &str, member: Option<&str>| {
            Some(Reference::Data { type_name: type_name.into(), member: member.map(Into::into) })
        };
        assert_eq!(of("symoff", "work+0x1c"), Some(Reference::Function("work".into())));
        assert_eq!(of("alloc_site", "a/b.c:7"), Some(Reference::Line("a/b.c:7".into())));
        assert_eq!(of("srcline", "ns::work+28"), None);
        assert_eq!(of("typeoff", "struct p +0x30 (v[].x)"), data("struct p", Some("v[].x")));
        assert_eq!(of("typeoff", "(u8, u8) +0 (0)"), data("(u8, u8)", Some("0")));
        assert_eq!(of("typeoff", "union u +0x8 (no field)"), data("union u", None));
        assert_eq!(of("type", "(stack slot)"), None);
        assert_eq!(of("comm", "work"), None);
    }
}
