//! Pictures, as the data that the page's scripts draw.

use serde_json::{Value as Json, json};

use super::references::References;
use crate::document::{Bars, LineAccess, Member, Picture, Share, StackedBar, TypeLayout};

pub(super) fn of(picture: Picture, references: &mut References) -> Json {
    match picture {
        Picture::Bars(Bars { title, note, legend, whole, rows }) => {
            let row = |StackedBar { label, parts, figure }| {
                let label = label.iter().map(|(text, it)| json!([text, references.add(it)]));
                json!({ "label": Json::from_iter(label), "parts": parts, "figure": figure })
            };
            let rows = Json::from_iter(rows.into_iter().map(row));
            json!({ "type": "bars", "title": title, "note": note, "legend": legend, "whole": whole, "rows": rows })
        }
        Picture::Share(Share { percent, bounds, of, colour }) => {
            json!({ "type": "share", "percent": percent, "bounds": bounds, "of": of, "colour": colour })
        }
        Picture::CacheLine { size, accesses } => {
            let mark = |it: LineAccess| {
                json!({
                    "thread": it.thread,
                    "offset": it.offset,
                    "data": it.variable,
                    "sharing": it.sharing,
                    "counts": it.counts,
                    "threadReference": references.add(&it.thread_reference),
                    "dataReference": references.add(&it.data_reference),
                })
            };
            json!({ "type": "line", "size": size, "marks": Json::from_iter(accesses.into_iter().map(mark)) })
        }
        Picture::Layout(TypeLayout { size, line_size, members, lines }) => {
            let member = |it: Member| {
                json!({
                    "declaration": it.declaration,
                    "offset": it.offset,
                    "size": it.size,
                    "percent": it.percent,
                    "reference": references.add(&it.reference),
                })
            };
            let members = Json::from_iter(members.into_iter().map(member));
            json!({ "type": "layout", "size": size, "lineSize": line_size, "members": members, "lines": lines })
        }
    }
}
