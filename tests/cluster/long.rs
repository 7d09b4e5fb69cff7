//! Tests that take minutes.

use crate::cold_start::kill_everything_under_load;
use crate::power_loss::cut_power_under_load;
use crate::protocols;

#[test]
#[ignore = "takes minutes"]
fn fifty_rounds_of_killing_everything_lose_no_write() {
    for protocol in protocols::all() {
        kill_everything_under_load(protocol, 50);
    }
}

#[test]
#[ignore = "takes minutes"]
fn fifty_power_cuts_lose_no_write() {
    for protocol in protocols::all() {
        assert_eq!(cut_power_under_load(protocol, 50, None), Ok(()), "{}", protocol.name());
    }
}
