//! The text of a new `cluster.toml`.

use std::fmt::Write;

use toml::Value;

use super::{Config, SeatConfig, policy};

impl Config {
    /// It is written by hand for the sake of its comments.
    pub fn to_toml(&self) -> String {
        let mut text = format!(
            "# A Recipe cluster. This file holds no secret. Hosts and ports are yours to edit.\n\
             # The owner has signed these values and the set of seats, which `recipe member` changes.\n\
             cluster = {}\nprotocol = {}\nplatform = {}\ndurability = {}\ntrusted_clock = {}\n\
             charter_version = {}\n",
            Value::from(self.cluster.as_str()),
            Value::from(self.protocol.as_str()),
            Value::from(self.platform.as_str()),
            Value::from(self.durability.name()),
            self.trusted_clock,
            self.charter_version,
        );
        text.extend(self.owner.map(|key| format!("owner = \"{key}\"\n")));
        text += &self.transport.lines();
        if let Some(policy) = &self.policy {
            let mut table = toml_edit::Table::new();
            policy::show(policy, &mut table);
            let _ = write!(text, "\n# Signed too: `recipe policy` changes it.\n[policy]\n{table}");
        }
        for SeatConfig { id, host, ports } in &self.seats {
            let _ = write!(
                text,
                "\n[[seat]]\nid = {id}\nhost = \"{host}\"\n\
                 client_port = {}\npeer_port = {}\nmetrics_port = {}\n",
                ports.client, ports.peer, ports.metrics,
            );
            text += &self.transport.seat_line(*id);
        }
        text
    }
}
