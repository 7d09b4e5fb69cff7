//! Editing TOML so that what people wrote around the values stays.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use toml_edit::{Array, Item, RawString, TableLike, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// `new`, with the line endings and any byte order mark of `old`.
pub fn saved_like(old: &str, new: &str) -> String {
    let mark = if old.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = new.trim_start_matches(BYTE_ORDER_MARK).lines().flat_map(|line| [line, ending]);
    [mark].into_iter().chain(lines).collect()
}

pub fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

/// Makes a list hold these strings, a line each. One that goes takes its comments with it.
pub fn set_list<T: FromStr + Display + Ord>(
    table: &mut dyn TableLike,
    key: &str,
    items: &BTreeSet<T>,
) {
    let empty = Array::new();
    let old = table.get(key).and_then(Item::as_array).unwrap_or(&empty);
    let read = |value: &Value| value.as_str()?.parse::<T>().ok();
    let listed: BTreeSet<T> = old.iter().filter_map(read).collect();
    if listed == *items {
        table.entry(key).or_insert(Item::Value(Array::new().into()));
        return;
    }

    let text =
        |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let (mut lines, mut gap, mut was_kept) = (String::new(), String::new(), true);
    for value in old.iter().map(Some).chain([None]) {
        // A gap's first line belongs to the value before it, and the others to the one after.
        gap += &text(value.map_or(Some(old.trailing()), |value| value.decor().prefix()));
        let item = value.and_then(read);
        let is_kept = item.as_ref().is_none_or(|item| items.contains(item));
        for (number, line) in gap.lines().enumerate().filter(|(_, line)| line.contains('#')) {
            match number {
                0 if was_kept => lines += line,
                1.. if is_kept => lines += &format!("\n{line}"),
                _ => {}
            }
        }
        lines.extend(item.filter(|_| is_kept).as_ref().map(line_of));
        (gap, was_kept) = (text(value.and_then(|value| value.decor().suffix())), is_kept);
    }
    lines.extend(items.difference(&listed).map(line_of));
    set(table, key, format!("[{lines}\n]").parse::<Value>().expect("it is strings and comments"));
}

fn line_of(item: &impl Display) -> String {
    format!("\n  {},", Value::from(item.to_string()))
}
