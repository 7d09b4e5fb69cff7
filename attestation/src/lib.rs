//! Who may join a Recipe cluster, and how they prove it.
//!
//! The owner signs a [`Charter`] that gives each seat a ticket. To be admitted, a replica shows
//! evidence from its [`Platform`] that it is genuine code serving this cluster and this owner, and
//! a signature by its seat's ticket. Both are bound to one [handshake](Admission), so neither can be
//! replayed or passed on.
//!
//! A [`Tee`] verifies a kind of hardware's quotes against their [`Collateral`] and a [`Policy`], on
//! any machine. A [`Machine`] also makes them.

#![forbid(unsafe_code)]

pub mod amd;
mod certificate;
mod charter;
mod collateral;
mod device;
mod error;
mod findings;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod handshake;
pub mod intel;
mod lookup;
mod machine;
mod measurement;
mod party;
mod platform;
mod policy;
mod server;
mod signing;
mod software;
mod tee;
mod validity;
mod verifier;

pub use charter::{
    Charter, Clause, Client, ClusterId, Durability, ListedCertificate, Rotation, Seating,
    SignedCharter,
};
pub use collateral::Collateral;
pub use error::{EvidenceError, MAX_EVIDENCE_BYTES, UnknownPlatform};
pub use findings::Findings;
pub use handshake::{Admission, AdmissionError, Admitted, Initiator, PolicyEdit, Responder};
pub use lookup::{local_platform, platform};
pub use machine::Machine;
pub use measurement::Measurement;
pub use party::{Incarnation, Party};
pub use platform::{Binding, Platform};
pub use policy::{Appraisal, Policy};
pub use server::server_binding;
pub use signing::{BadSignature, PublicKey, SigningKey};
pub use software::Software;
pub use tee::Tee;
pub use validity::CLOCK_SKEW_SECONDS;
