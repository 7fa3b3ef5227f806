//! `doctor`.

use serde_json::json;

use super::arguments::Output;
use super::catalogue::emit;
use super::{CLEAN, INCOMPLETE};
use crate::doctor::{Host, Item, Status};
use crate::error::Result;
use crate::files::FORMAT;
use crate::report::printable;

const WIDTH: usize = 100;
/// That of the columns of statuses and names together.
const INDENT: usize = 23;

pub fn run(output: &Output) -> Result<u8> {
    let host = Host::this();
    let items = host.examine();
    let data = json!({"format": FORMAT, "host": host, "items": items});
    emit(output, &data, || {
        heading(&host) + &String::from_iter(items.iter().map(item_text))
    })?;
    if items.iter().any(|item| item.status == Status::Fails) {
        return Ok(INCOMPLETE);
    }
    Ok(CLEAN)
}

fn heading(host: &Host) -> String {
    let user = if host.is_root {
        "root"
    } else {
        "an ordinary user"
    };
    let mut text = format!(
        "understudy {} on {}, as {user}",
        env!("CARGO_PKG_VERSION"),
        host.cpu
    );
    if let Some(engine) = host.container {
        text += &format!(", in a {engine} container");
    }
    text + "\n\n"
}

fn item_text(item: &Item) -> String {
    let status = match item.status {
        Status::Ok => "ok",
        Status::Limited => "limited",
        Status::Missing => "missing",
        Status::Fails => "FAILS",
    };
    let start = format!("{status:9}{:14}", item.name);
    let indent = " ".repeat(INDENT);
    let layout = textwrap::Options::new(WIDTH)
        .initial_indent(&start)
        .subsequent_indent(&indent)
        .break_words(false);
    let mut text = textwrap::fill(&printable(&item.detail), layout) + "\n";
    // It stays on one line, so that its command can be copied.
    if let Some(remedy) = &item.remedy {
        text += &format!("{indent}remedy: {}\n", printable(remedy));
    }
    text
}
