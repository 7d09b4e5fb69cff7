//! The check of the messages between replicas, as they are before they are sealed.

use recipe_core::fuzzing::{Target, choice, choose};
use recipe_core::shield::FIRST_BYTE;
use serde::{Deserialize, Serialize};

use crate::fuzzing::CLUSTER;
use crate::links::Greeting;
use crate::wire::{self, Bulk, Control};

/// A message encodes to one that reads the same, and no longer one. A view can be opened, and no
/// greeting passes for a sealed frame.
pub const MESSAGES: Target = Target { name: "messages", seeds, check };

/// After the number of a variant, ones fill in nearly any field.
fn seeds() -> Vec<Vec<u8>> {
    let variants = (0..3).flat_map(|kind| (0..16).map(move |variant| (kind, variant)));
    let ones = variants.map(|(kind, variant)| choose(kind, &choose(variant, &[1; 200])));
    let shortened = ones.filter_map(|seed| {
        (2..seed.len()).map(|end| seed[..end].to_vec()).find(|seed| decode(seed).is_some())
    });
    let charter = Control::Charter { charter: CLUSTER.charter.clone().into(), is_announced: true };
    shortened.chain([choose(0, &wire::encode(&charter))]).collect()
}

/// The input with its message encoded anew.
fn decode(input: &[u8]) -> Option<Vec<u8>> {
    fn again<'a, T: Serialize + Deserialize<'a>>(bytes: &'a [u8]) -> Option<Vec<u8>> {
        wire::decode::<T>(bytes).map(|message| wire::encode(&message))
    }
    let (kind, bytes) = choice(input, 3);
    let encoded = match kind {
        0 => again::<Control>(bytes),
        1 => again::<Bulk>(bytes),
        _ => again::<Greeting>(bytes).inspect(|_| assert_ne!(bytes[0], FIRST_BYTE)),
    };
    Some(choose(kind, &encoded?))
}

fn check(input: &[u8]) -> bool {
    let Some(encoded) = decode(input) else { return false };
    assert!(encoded.len() <= input.len());
    assert_eq!(decode(&encoded).as_ref(), Some(&encoded));
    let view = match (encoded[0], wire::decode(&encoded[1..])) {
        (0, Some(Control::Begin(view))) => Some(view),
        (0, Some(Control::Report(_, report))) => report.view,
        _ => None,
    };
    assert!(view.is_none_or(|view| view.opening() > view.start.index));
    true
}
