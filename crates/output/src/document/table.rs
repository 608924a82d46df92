//! Tables of typed cells.

use std::borrow::Cow;

use skidless_analysis::ibs::Estimate;
use skidless_engine::{Field, Role, Value, Weight};

use super::Reference;
use super::tree::Tree;

/// What a document is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
    Browser,
    Page,
}

impl Format {
    /// True for CSV and JSON, whose columns have stable names. People see titles instead.
    pub fn is_data(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }
}

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Value(Value<'a>),
    Percent(f64),
    Decimal(f64),
    Flag(bool),
    /// What the view has formatted and no line may break, as in `+1.5%` or a command to paste.
    Figure(String),
    /// A mean and its standard error, for people.
    Estimate(Box<Estimate>),
    /// Nested rows, for JSON.
    Rows(Box<Table<'a>>),
}

impl Cell<'_> {
    pub const ABSENT: Self = Self::Value(Value::Absent);

    /// As people see it, but neither escaped nor shortened.
    pub fn text(&self) -> String {
        super::layout::figure(self, &mut String::new()).to_owned()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Value(Value::Absent))
    }
}

macro_rules! cells_from {
    ($($type:ty => |$it:ident| $cell:expr,)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from($it: $type) -> Self {
                $cell
            }
        }
    )*};
}

cells_from! {
    Value<'a> => |value| Self::Value(value),
    u64 => |count| Self::Value(Value::Unsigned(count)),
    usize => |count| Self::from(count as u64),
    f64 => |number| Self::Decimal(number),
    bool => |flag| Self::Flag(flag),
    Cow<'a, str> => |text| Self::Value(Value::Text(text)),
    &'a str => |text| Cow::from(text).into(),
    String => |text| Cow::from(text).into(),
    Estimate => |estimate| Self::Estimate(estimate.into()),
    Table<'a> => |table| Self::Rows(table.into()),
    &'a Value<'a> => |value| match value {
        Value::Text(text) => Self::from(&**text),
        number => Self::Value(number.clone()),
    },
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(cell: Option<T>) -> Self {
        cell.map_or(Self::ABSENT, Into::into)
    }
}

#[derive(Clone, Debug)]
pub struct Column<'a> {
    /// The name in CSV and JSON, or else the title.
    pub heading: String,
    /// That of the field, if the column holds a field's values.
    pub role: Option<Role>,
    /// People are not shown a column without values.
    pub has_values: bool,
    pub cells: Vec<Cell<'a>>,
    /// What each cell refers to. Empty unless it is for the page and its cells refer to anything.
    pub references: Vec<Option<Reference>>,
}

#[derive(Clone, Debug, Default)]
pub struct Table<'a> {
    /// The member's name if JSON is an object, or else the title. It may be empty.
    pub heading: String,
    pub columns: Vec<Column<'a>>,
    /// The call tree below each row. Empty if no row has one.
    pub trees: Vec<Tree<'a>>,
    /// True if lighter rows were left out.
    pub is_cut: bool,
    /// True if it holds further rows of the table before it.
    pub continues: bool,
}

impl<'a> Table<'a> {
    pub fn of<I>(format: Format, rows: I) -> Builder<'a, I::IntoIter>
    where
        I: IntoIterator<IntoIter: Clone>,
    {
        Builder { format, rows: rows.into_iter(), table: Self::default(), has_last: false }
    }

    /// A table whose columns have the same headings in every format.
    pub fn of_rows<const N: usize>(headings: [&str; N], rows: &[[Cell<'a>; N]]) -> Self {
        let mut table = Self::of(Format::Csv, rows);
        for (index, heading) in headings.into_iter().enumerate() {
            table.data(heading, |row| row[index].clone());
        }
        table.finish()
    }

    /// One row, with a column for each label.
    pub fn of_facts(facts: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Self {
        let mut table = Self::of(Format::Text, [()]);
        for (label, text) in facts {
            table.shown(label.as_ref(), |()| text.clone());
        }
        table.finish()
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

/// Fills a table one column at a time. A column that the format does not show costs nothing.
pub struct Builder<'a, I> {
    format: Format,
    rows: I,
    table: Table<'a>,
    /// False if the format left out the column that was last asked for.
    has_last: bool,
}

impl<'a, R, I: Iterator<Item = R> + Clone> Builder<'a, I> {
    fn choose<'t>(&self, name: &'t str, title: &'t str) -> &'t str {
        if self.format.is_data() { name } else { title }
    }

    fn add<C: Into<Cell<'a>>>(&mut self, heading: &str, role: Option<Role>, cell: impl Fn(R) -> C) {
        self.has_last = !heading.is_empty();
        if self.has_last {
            let cells = Vec::from_iter(self.rows.clone().map(|row| cell(row).into()));
            let has_values = !cells.iter().all(Cell::is_absent);
            let (heading, references) = (heading.into(), Vec::new());
            self.table.columns.push(Column { heading, role, has_values, cells, references });
        }
    }

    /// The column that was last asked for, if it needs references.
    fn linked(&mut self) -> Option<&mut Column<'a>> {
        self.table.columns.last_mut().filter(|_| self.has_last && self.format == Format::Page)
    }

    fn refer_as(&mut self, reference: impl Fn(&Value<'_>) -> Option<Reference>) {
        if let Some(Column { cells, references, .. }) = self.linked() {
            let of =
                |cell: &Cell<'_>| if let Cell::Value(it) = cell { reference(it) } else { None };
            *references = cells.iter().map(of).collect();
        }
    }

    /// Says what each cell of the last column refers to, where its name does not tell.
    pub fn referring(&mut self, reference: impl Fn(R) -> Option<Reference>) -> &mut Self {
        let rows = self.rows.clone();
        if let Some(column) = self.linked() {
            column.references = rows.map(reference).collect();
        }
        self
    }

    pub fn heading(&mut self, name: &str, title: &str) -> &mut Self {
        self.table.heading = self.choose(name, title).into();
        self
    }

    /// A column with a `name` in CSV and JSON, and a `title` for people. With the name of a field,
    /// or `function`, its cells refer to what that field's values do.
    pub fn column<C>(&mut self, name: &str, title: &str, cell: impl Fn(R) -> C) -> &mut Self
    where
        C: Into<Cell<'a>>,
    {
        self.add(self.choose(name, title), None, cell);
        if self.linked().is_some()
            && !name.is_empty()
            && let Ok(field) = Field::named(if name == "function" { "sym" } else { name })
        {
            self.refer_as(|value| Reference::of(&field, value));
        }
        self
    }

    /// A column that only CSV and JSON have.
    pub fn data<C: Into<Cell<'a>>>(&mut self, name: &str, cell: impl Fn(R) -> C) -> &mut Self {
        self.column(name, "", cell)
    }

    /// A column that only people see.
    pub fn shown<C: Into<Cell<'a>>>(&mut self, title: &str, cell: impl Fn(R) -> C) -> &mut Self {
        self.column("", title, cell)
    }

    /// A column for each field. `cell` is given the field's index.
    pub fn fields<C>(&mut self, fields: &[Field], cell: impl Fn(R, usize) -> C) -> &mut Self
    where
        C: Into<Cell<'a>>,
    {
        for (index, field) in fields.iter().enumerate() {
            let heading = self.choose(&field.name, field.title());
            self.add(heading, Some(field.role), |row| cell(row, index));
            self.refer_as(|value| Reference::of(field, value));
        }
        self
    }

    /// The columns `samples`, `period` and `percent` of CSV and JSON. `weights` gives the row's
    /// weight, and the total that its percentage is of.
    pub fn weights(&mut self, weights: impl Fn(R) -> (Weight, Weight)) -> &mut Self {
        let percent = |(weight, whole): (Weight, Weight)| Cell::Percent(weight.percent_of(whole));
        self.data("samples", |row| weights(row).0.samples)
            .data("period", |row| weights(row).0.period)
            .data("percent", |row| percent(weights(row)))
    }

    pub fn finish(&mut self) -> Table<'a> {
        std::mem::take(&mut self.table)
    }
}
