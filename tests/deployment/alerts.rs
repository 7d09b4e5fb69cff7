//! A rule about a metric that does not exist would never fire, and its own test would not notice.

const RULES: &str = include_str!("../../deploy/prometheus/alerts.yml");

/// Asserts that a node's `/metrics` has each series that the rules select.
pub fn assert_served(page: &str) {
    assert!(RULES.contains("recipe_"));
    assert_eq!(missing(RULES, page), [""; 0], "{page}");
}

/// A selector has at most one label, whose values are separated by `|`.
fn missing(rules: &str, page: &str) -> Vec<String> {
    let mut missing = Vec::new();
    for (start, _) in rules.match_indices("recipe_") {
        let end = rules[start..].find(|it: char| it != '_' && !it.is_alphanumeric()).unwrap();
        let (name, rest) = rules[start..].split_at(end);
        let labels = match rest.strip_prefix('{') {
            None => vec![String::new()],
            Some(rest) => {
                let (label, values) = rest.split_once("\"}").unwrap().0.split_once('"').unwrap();
                let label = label.trim_end_matches('~');
                values.split('|').map(|value| format!("{label}\"{value}\"")).collect()
            }
        };
        for label in labels {
            let series = format!("{name}{{");
            if !page.lines().any(|line| line.starts_with(&series) && line.contains(&label)) {
                missing.push(format!("{series}{label}}}"));
            }
        }
    }
    missing
}

#[test]
fn a_wrong_name_or_label_is_noticed() {
    let page = "recipe_keys{seat=\"1\"} 0\nrecipe_state{seat=\"1\",state=\"active\"} 1\n";
    let rules = r#"recipe_keys + recipe_key + recipe_state{state=~"active|asleep"} "#;
    assert_eq!(missing(rules, page), ["recipe_key{}", r#"recipe_state{state="asleep"}"#]);
}
