//! The five kinds of picture.

use maud::{Markup, html};

use crate::report::words::one_line;
use crate::report::{BitRow, Node, Picture};

fn bits(first_byte: i64, rows: &[BitRow]) -> Markup {
    let len = rows
        .iter()
        .map(|row| row.cells.len() / 8)
        .max()
        .unwrap_or(0);
    let class = |cell: u8| match cell {
        b' ' => "none",
        b'.' => "other",
        b'^' => "window",
        _ if cell.is_ascii_alphanumeric() => "field",
        _ => "beyond",
    };
    html! { table.bits {
        tr { th { "byte" } @for offset in 0..len { th { (first_byte.saturating_add(offset as i64)) } } td {} }
        @for row in rows { tr {
            th { (one_line(&row.label)) }
            @for byte in 0..len { td { @for cell in row.cells.bytes().skip(8 * byte).take(8) { i.(class(cell)) { @if class(cell) == "beyond" { (char::from(cell)) } } } } }
            td.label { (one_line(&row.note)) }
        } }
    } }
}

fn tree(nodes: &[Node]) -> Markup {
    html! { div.tree { @for node in nodes { div {
        @for _ in 0..node.depth { i {} }
        b { (one_line(&node.text)) } " " small { (one_line(&node.note)) }
    } } } }
}

pub fn draw(picture: &Picture) -> Markup {
    match picture {
        Picture::Bits { first_byte, rows } => bits(*first_byte, rows),
        Picture::Tree { nodes } => tree(nodes),
        Picture::Listing { lines } => {
            html! { div.listing { @for line in lines { div.marked[line.label.is_some()] {
                (one_line(&line.text))
                @if let Some(label) = &line.label { span.label { (one_line(label)) } }
            } } } }
        }
        Picture::Table { rows } => {
            html! { table.grid { @for (index, row) in rows.iter().enumerate() { tr {
                @for cell in row { @if index == 0 { th { (one_line(cell)) } } @else { td { (one_line(cell)) } } }
            } } } }
        }
        Picture::Timeline { moments } => {
            html! { table.grid.timeline { @for moment in moments { tr.marked[moment.actor.is_none()] {
                td { (format!("{:.1} s", moment.seconds)) }
                td { (one_line(moment.actor.as_deref().unwrap_or("▶"))) }
                td { (one_line(&moment.text)) }
                td { (one_line(&moment.result)) }
            } } } }
        }
    }
}
