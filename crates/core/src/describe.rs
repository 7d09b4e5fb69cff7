//! A protocol's message as one short line. Messages need not be `Debug`, so this goes by their encoding.

use serde::Serialize;
use serde_json::Value;

/// A list of at least so many numbers below 256 is taken for a batch, and only its length is shown.
const LEAST_BYTES: usize = 8;

pub(crate) fn describe(message: &impl Serialize) -> String {
    serde_json::to_value(message).map_or("a message".into(), |value| render(&value))
}

fn render(value: &Value) -> String {
    let is_byte = |item: &Value| item.as_u64().is_some_and(|number| number < 256);
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) if items.len() >= LEAST_BYTES && items.iter().all(is_byte) => {
            format!("<{} bytes>", items.len())
        }
        Value::Array(items) => format!("[{}]", list(items.iter().map(render).collect())),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| format!("{name}: {}", render(field)));
            format!("{{{}}}", list(fields.collect()))
        }
        Value::String(name) => name.escape_debug().to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Entry};

    #[test]
    fn a_batch_shows_only_as_its_length() {
        let entry = Entry { rank: 3, batch: Batch::new(vec![b'x'; 40].into()) };
        assert_eq!(describe(&(1, [entry])), "[1, [{batch: <40 bytes>, rank: 3}]]");
    }
}
