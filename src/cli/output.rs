//! Printing: lines, tables and JSON. A closed pipe ends the output quietly.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::Result;
use crate::admin::Revised;
use crate::config::bad_config;
use crate::node::Node;

/// One line on stderr.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Says what a command changed, and where: the wrong store is the easiest mistake to make.
pub(super) fn changed(node: &Node, what: impl Display) {
    let id = node.lanes.store_id().unwrap_or_default();
    note(format_args!(
        "{what} in {} (store {id})",
        node.lanes.first.location
    ));
}

/// One indented line for each field that a change touches.
pub(super) fn differences(tag: &Revised) -> impl Iterator<Item = String> {
    let (old, new) = tag.differences();
    let number = |digits: &Option<String>| digits.as_ref()?.parse::<i64>().ok();
    let exhausts = new.contains_key("limit") && number(&tag.new.counter) > number(&tag.new.limit);
    let lines = new
        .into_iter()
        .map(move |(field, new)| match old.get(&field) {
            Some(old) => format!("  {field}: {old} -> {new}"),
            None => format!("  {field}: {new}"),
        });
    lines
        .chain(exhausts.then(|| "  its counter is past that limit, so the tag is exhausted".into()))
}

pub(super) fn lines(lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{line}"));
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(bad_config(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// One table of a TOML list, with a newline after each of its lines.
pub(super) fn toml_table(
    list: &str,
    fields: impl IntoIterator<Item = (&'static str, serde_json::Value)>,
) -> String {
    // JSON is TOML too, for strings, numbers and lists of them, except that TOML wants DEL escaped.
    let lines = fields
        .into_iter()
        .map(|(key, value)| format!("{key} = {value}\n"));
    format!("[[{list}]]\n{}", lines.collect::<String>()).replace('\u{7f}', "\\u007f")
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    lines([serde_json::to_string_pretty(value).expect("output is plain data")])
}

/// Aligned columns. An empty cell shows as a dash, and a control character as its escape.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let rows = rows.into_iter().map(|row| row.map(cell));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].width())
            .max()
            .unwrap_or(0)
    });
    lines(rows.iter().map(|row| {
        let padded = |(cell, width): (&String, usize)| {
            format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
        };
        let line: String = row.iter().zip(widths).map(padded).collect();
        line.trim_end().to_owned()
    }))
}

fn cell(text: String) -> String {
    if text.is_empty() {
        return "-".into();
    }
    let shown = |c: char| {
        if c.is_control() {
            c.escape_default().collect()
        } else {
            String::from(c)
        }
    };
    text.chars().map(shown).collect()
}
