//! Asking every seat how it is.

use futures_util::future::join_all;
use recipe_host::status::{self, NodeStatus};

use crate::config::{Config, SeatConfig};

/// Each seat's status or the reason that it has none, in the order of the seats.
pub async fn survey(config: &Config) -> Vec<Result<NodeStatus, String>> {
    join_all(config.seats.iter().map(|seat| ask(config, seat))).await
}

async fn ask(config: &Config, seat: &SeatConfig) -> Result<NodeStatus, String> {
    let address = seat.address(seat.ports.metrics);
    match status::fetch(&address).await {
        Err(error) => Err(format!("{address}: {error}")),
        Ok(node) if node.cluster != config.cluster => {
            Err(format!("{address} belongs to another cluster"))
        }
        Ok(node) if node.replica.seat != seat.id => {
            Err(format!("{address} belongs to seat {}", node.replica.seat))
        }
        Ok(node) => Ok(node),
    }
}
