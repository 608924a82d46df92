//! The terms between an event's slashes.

use skidless_perfdata::{Attr, BranchFilter};

use super::Draft;
use crate::syntax::{Term, parse_number, parse_terms};
use crate::{CallGraph, Pmu, Rate, Refusal, parse_branch_filter, parse_cpu_list};

/// What an event's terms say in place of the command line's flags.
#[derive(Clone, Debug, Default)]
pub(super) struct OwnSettings {
    pub name: Option<String>,
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    pub stack_size: Option<u32>,
    pub max_stack: Option<u16>,
    pub branches: Option<BranchFilter>,
    pub time: Option<bool>,
    pub inherit: Option<bool>,
}

const COMMON_TERMS: &str = "name period freq call-graph stack-size max-stack branch_type time \
    inherit no-inherit config config1 config2 config3";

impl Draft<'_> {
    /// Applies the terms of the alias called `name`. False if the PMU has none.
    pub(super) fn apply_alias(&mut self, name: &str) -> Result<bool, Refusal> {
        let Some(pmu) = self.pmu else { return Ok(false) };
        let Some(alias) = pmu.events().find(|alias| alias.eq_ignore_ascii_case(name)) else {
            return Ok(false);
        };
        for term in parse_terms(&pmu.aliases[alias]).unwrap_or_default() {
            if term.value.as_deref() != Some("?") {
                self.apply_setting(&term)?;
            } else if !self.spec.terms.iter().any(|given| given.name == term.name) {
                let cause = format!("{alias} needs a value for `{}`", term.name);
                return Err(Refusal::mistake(cause, "add it as a term"));
            }
        }
        let property = |suffix: &str| pmu.aliases.get(&format!("{alias}.{suffix}"));
        if let Some(scale) = property("scale").and_then(|scale| scale.parse().ok()) {
            self.event.unit = Some((scale, property("unit").cloned().unwrap_or_default()));
        }
        Ok(true)
    }

    /// Applies aliases first, so that the other terms override them in any order.
    pub(super) fn apply_terms(&mut self) -> Result<(), Refusal> {
        let mut settings = Vec::new();
        // sysfs has aliases for the generic events too. The generic form is the one that ratios and
        // readers know, but only the alias has bits that other terms can change.
        let is_field = |term: &Term| self.pmu.is_some_and(|it| it.formats.contains_key(&term.name));
        let prefers_generic = !self.spec.terms.iter().any(is_field);
        for term in &self.spec.terms {
            let is_event = term.value.is_none()
                && (prefers_generic && self.apply_event(term)
                    || self.apply_alias(&term.name)?
                    || self.apply_event(term));
            if !is_event {
                settings.push(term);
            }
        }
        settings.into_iter().try_for_each(|term| self.apply_setting(term))
    }

    /// `cpu/r1c4/` and `cpu_core/cycles/`.
    fn apply_event(&mut self, term: &Term) -> bool {
        let Some(pmu) = self.pmu else { return false };
        if let Some(config) = raw_config(&term.name) {
            self.event.attr.config = config;
        } else if let Some((kind, config)) = crate::generic::find(&term.name)
            && pmu.is_core
            && kind != skidless_perfdata::EventType::SOFTWARE
        {
            (self.event.attr.kind, self.event.attr.config) = (kind, config);
        } else {
            return false;
        }
        true
    }

    fn apply_setting(&mut self, term: &Term) -> Result<(), Refusal> {
        let text = term.value.as_deref().unwrap_or("1");
        let bad_value = |wanted: &str| {
            Refusal::mistake(
                format!("`{text}` does not suit `{}`", term.name),
                format!("give {wanted}"),
            )
        };
        let number = || parse_number(text).ok_or_else(|| bad_value("a number"));
        let positive = || number().ok().filter(|&n| n > 0).ok_or_else(|| bad_value("at least 1"));
        let own = &mut self.own;
        match term.name.as_str() {
            "name" => own.name = Some(text.to_owned()),
            "period" => own.rate = Some(Rate::Period(positive()?)),
            "freq" => own.rate = Some(Rate::Frequency(positive()?)),
            "call-graph" => own.call_graph = Some(CallGraph::parse(text)?),
            "stack-size" => {
                if let CallGraph::Dwarf(bytes) = CallGraph::parse(&format!("dwarf,{text}"))? {
                    own.stack_size = Some(bytes);
                }
            }
            "max-stack" => own.max_stack = Some(text.parse().map_err(|_| bad_value("a depth"))?),
            "branch_type" if text == "no" => own.branches = Some(BranchFilter::empty()),
            "branch_type" => own.branches = Some(parse_branch_filter(text)?),
            "time" => own.time = Some(number()? != 0),
            "inherit" => own.inherit = Some(number()? != 0),
            "no-inherit" => own.inherit = Some(number()? == 0),
            name => match (config_word(&mut self.event.attr, name), self.pmu) {
                (Some(word), _) => *word = number()?,
                (None, Some(pmu)) if pmu.formats.contains_key(name) => {
                    set_field(&mut self.event.attr, pmu, name, number()?)?;
                }
                (None, pmu) => return Err(unknown_term(name, pmu)),
            },
        }
        Ok(())
    }
}

fn unknown_term(name: &str, pmu: Option<&Pmu>) -> Refusal {
    let own = pmu.into_iter().flat_map(|pmu| pmu.formats.keys().map(String::as_str));
    let known = Vec::from_iter(own.chain([COMMON_TERMS])).join(" ");
    let newer = super::ibs::what_term_needs(name).filter(|_| pmu.is_some_and(Pmu::is_ibs));
    match newer {
        Some(needs) => {
            Refusal::new(format!("IBS has no `{name}` here"), format!("it needs {needs}"))
        }
        None => Refusal::mistake(
            format!("the term `{name}` is not supported"),
            format!("choose from {known}"),
        ),
    }
}

/// The config of `rNNN`.
pub(super) fn raw_config(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("r0x").or_else(|| name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok()
}

fn config_word<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.config1),
        "config2" => Some(&mut attr.config2),
        "config3" => Some(&mut attr.config3),
        "config4" => Some(&mut attr.config4),
        _ => None,
    }
}

/// The word and the bits that a PMU's format gives to `term`.
fn field<'a>(attr: &'a mut Attr, pmu: &Pmu, term: &str) -> Option<(&'a mut u64, Vec<u32>)> {
    let (word, bits) = pmu.formats.get(term)?.split_once(':')?;
    let bits = parse_cpu_list(bits).filter(|bits| bits.iter().all(|&bit| bit < 64))?;
    Some((config_word(attr, word)?, bits))
}

pub(super) fn get_field(mut attr: Attr, pmu: &Pmu, term: &str) -> u64 {
    let Some((word, bits)) = field(&mut attr, pmu, term) else { return 0 };
    bits.into_iter().enumerate().map(|(index, bit)| (*word >> bit & 1) << index).sum()
}

/// Spreads `value` over the bits of `term`, which need not be adjacent.
pub(super) fn set_field(attr: &mut Attr, pmu: &Pmu, term: &str, value: u64) -> Result<(), Refusal> {
    let (word, bits) = field(attr, pmu, term).ok_or_else(|| {
        Refusal::new(format!("cannot read the format of `{term}`"), "use config= instead")
    })?;
    let largest = u64::MAX >> (64 - bits.len());
    if value > largest {
        let cause = format!("{value:#x} is too large for `{term}`");
        return Err(Refusal::mistake(cause, format!("the largest value is {largest:#x}")));
    }
    for (index, bit) in bits.into_iter().enumerate() {
        *word = *word & !(1 << bit) | (value >> index & 1) << bit;
    }
    Ok(())
}
