//! The clients that the charter lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use recipe_attestation::Charter;
use recipe_core::cipher::Secret;

use crate::Rights;
use crate::certificates::fingerprint;

/// Rights by certificate. Nobody else is served, even where the charter has no list at all.
pub(super) struct Roster(BTreeMap<[u8; 32], Arc<Rights>>);

impl Roster {
    pub fn of(charter: &Charter, secret: &Secret) -> Self {
        if charter.clients().is_none() {
            tracing::warn!(
                "the charter has no list of clients, so none is served; list each with `recipe client add`"
            );
        }
        let mut listed = BTreeMap::new();
        for client in charter.clients().into_iter().flat_map(BTreeMap::values) {
            let Some(rights) = Rights::open(&client.sealed_rights, secret) else { continue };
            let rights = Arc::new(rights);
            listed.extend(client.certificates.iter().map(|it| (it.fingerprint, rights.clone())));
        }
        Roster(listed)
    }

    /// The rights of whoever holds this certificate, which TLS has checked.
    pub fn rights(&self, certificate: &[u8]) -> Option<Arc<Rights>> {
        self.0.get(&fingerprint(certificate)).cloned()
    }
}
