//! The check of the small files.

use recipe_attestation::{SignedCharter, SigningKey};
use recipe_core::fuzzing::{Target, choice, choose};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use super::CLUSTER;
use crate::Stored;
use crate::owner::{OwnerKeys, OwnerRecord};

/// No altered file is accepted. One that is given the right checksum reads back as it was, if at all.
pub const STORED: Target = Target { name: "stored", seeds, check };

fn genuine() -> [Vec<u8>; 4] {
    let cluster = &*CLUSTER;
    let (charter, ticket) = (cluster.charter.to_bytes(), cluster.tickets[0].to_bytes());
    [charter, ticket, cluster.keys.to_bytes(), cluster.record.to_bytes()]
}

fn seeds() -> Vec<Vec<u8>> {
    let both =
        |file: Vec<u8>| [choose(0, &file), choose(1, &file[..file.len() - SHA256_OUTPUT_LEN])];
    genuine().into_iter().flat_map(both).collect()
}

fn reads_as<T: Stored>(file: &[u8]) -> bool {
    let Ok(written) = T::from_bytes(file).map(|value| value.to_bytes()) else { return false };
    assert_eq!(T::from_bytes(&written).map(|value| value.to_bytes()), Ok(written));
    true
}

fn check(input: &[u8]) -> bool {
    let (case, bytes) = choice(input, 2);
    let summed = [bytes, digest(&SHA256, bytes).as_ref()].concat();
    let file = [bytes, &summed][case];
    let kinds = [
        reads_as::<SignedCharter>(file),
        reads_as::<SigningKey>(file),
        reads_as::<OwnerKeys>(file),
        reads_as::<OwnerRecord>(file),
    ];
    let kinds = kinds.into_iter().filter(|&is_read| is_read).count();
    assert!(kinds <= 1);
    assert!(case == 1 || (kinds == 1) == genuine().iter().any(|genuine| genuine == file));
    kinds == 1
}
