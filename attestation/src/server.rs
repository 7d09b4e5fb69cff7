//! What a replica's evidence for its clients vouches for.

use ring::digest::{SHA512, digest};

use crate::{Binding, ClusterId, PublicKey};

/// Makes what is hashed longer than anything that a handshake binds.
const PURPOSE: &[u8] = b"recipe: this replica made the key of this server certificate";

/// Says that a replica of `cluster` holds the key of this DER certificate, and nobody else does.
/// Anyone can sign a charter with a cluster's id, so it is the `owner` that tells which this is.
pub fn server_binding(cluster: ClusterId, owner: PublicKey, certificate: &[u8]) -> Binding {
    let bound = [PURPOSE, &cluster.0, &owner.0, certificate].concat();
    digest(&SHA512, &bound).as_ref().try_into().expect("SHA-512 gives 64 bytes")
}
