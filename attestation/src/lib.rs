//! Who may join a Recipe cluster, and how they prove it.
//!
//! The owner signs a [`Charter`] that gives each seat a ticket. To be admitted, a replica shows
//! evidence from its [`Platform`] that it is genuine code serving this cluster and this owner, and
//! a signature by its seat's ticket. Both are bound to one [handshake](Admission), so neither can be
//! replayed or passed on.

mod charter;
mod clause;
mod handshake;
mod measurement;
mod platform;
mod policy;
mod signing;
mod software;

pub use charter::{Charter, ClusterId, Durability, Party, Seating, SignedCharter};
pub use clause::{Clause, Client, ListedCertificate, Rotation};
pub use handshake::{
    Admission, AdmissionError, Admitted, Incarnation, Initiator, PolicyEdit, Responder,
};
pub use measurement::Measurement;
pub use platform::{Binding, EvidenceError, Platform, UnknownPlatform, platform};
pub use policy::{Appraisal, Policy};
pub use signing::{BadSignature, PublicKey, SigningKey};
pub use software::Software;
