//! A plan as `--dry-run` prints it.

use skidless_pmu::Plan;

pub fn describe(plan: &Plan) -> String {
    let mut lines = Vec::from_iter(plan.choice.iter().map(|choice| format!("Sampling {choice}")));
    for event in &plan.events {
        lines.push(event.name.clone());
        let mut fields = skidless_pmu::describe(&event.attr);
        fields.insert(1, ("size", event.attr.smallest_size().to_string()));
        if event.is_member {
            fields.push(("group", "that of the event above".to_owned()));
        }
        if event.unwound.is_some() {
            fields.push(("stacks", "unwound while recording".to_owned()));
        }
        if let Some(cpus) = &event.cpus {
            fields.push(("cpus", Vec::from_iter(cpus.iter().map(u32::to_string)).join(",")));
        }
        if !event.pseudo_events.is_empty() {
            fields.push(("pseudo events", event.pseudo_events.join(",")));
        }
        lines.extend(fields.iter().map(|(name, value)| format!("  {name:<32} {value}")));
    }
    lines.extend(plan.large_pebs.iter().map(|state| format!("Large PEBS: {state}")));
    lines.join("\n") + "\n"
}
