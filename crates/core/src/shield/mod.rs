//! Sealed one-way channels: nothing on them can be forged, replayed, reordered or told two ways.
//!
//! A [`Sender`] makes its own key, so its counter can never restart under a key that was used
//! before. Bring the matching [`ChannelKey`] to the other party over a path that you trust (Recipe
//! uses its attested handshake), and make one [`Receiver`] from it.
//!
//! ```
//! use recipe_core::Entropy;
//! use recipe_core::shield::{Channel, Delivery, Receiver, Rejection, Sender};
//!
//! let channel = Channel { link: 7, from: 1, to: 2, lane: 0 };
//! let (mut alice, key) = Sender::new(channel, &mut Entropy::from_system());
//! let mut bob = Receiver::new(key, Delivery::InOrder { window_bytes: 1 << 20 });
//!
//! let frame = alice.shield(b"pay Carol 5");
//! assert_eq!(&*bob.verify(&frame)?.expect("it is the next frame"), b"pay Carol 5");
//! assert_eq!(bob.verify(&frame), Err(Rejection::Replayed));
//!
//! let mut frame = alice.shield(b"pay Carol 6");
//! *frame.last_mut().unwrap() ^= 1;
//! assert_eq!(bob.verify(&frame), Err(Rejection::Forged));
//! # Ok::<(), Rejection>(())
//! ```
//!
//! A frame is a [`Header`] in clear, the payload under AES-128-GCM, and a tag over both. The
//! counter is the nonce. Each view has keys of its own, which change every 2^20 frames.

mod group;
mod header;
mod keys;
mod receiver;
mod sender;
#[cfg(test)]
mod tests;

pub use group::Group;
pub use header::{Channel, FIRST_BYTE, Header};
pub use keys::ChannelKey;
pub use receiver::{Delivery, Receiver, Rejection, Verified};
pub use sender::Sender;

/// How much longer a frame is than its payload.
pub const OVERHEAD_BYTES: usize = Header::BYTES + crate::cipher::TAG_BYTES;
