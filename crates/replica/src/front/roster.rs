//! The clients that the charter lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use recipe_attestation::Charter;
use recipe_core::cipher::Secret;

use crate::Rights;
use crate::certificates::fingerprint;

/// Rights by certificate. `None` where the charter has no list, and so serves all the owner's clients.
pub(super) struct Roster(Option<BTreeMap<[u8; 32], Arc<Rights>>>);

impl Roster {
    pub fn of(charter: &Charter, secret: &Secret) -> Self {
        Roster(charter.clients().map(|clients| {
            let mut listed = BTreeMap::new();
            for client in clients.values() {
                let Some(rights) = Rights::open(&client.sealed_rights, secret) else { continue };
                let rights = Arc::new(rights);
                listed
                    .extend(client.certificates.iter().map(|it| (it.fingerprint, rights.clone())));
            }
            listed
        }))
    }

    /// The rights of whoever holds this certificate, which TLS has checked.
    pub fn rights(&self, certificate: &[u8]) -> Option<Arc<Rights>> {
        match &self.0 {
            Some(listed) => listed.get(&fingerprint(certificate)).cloned(),
            None => Some(Arc::default()),
        }
    }
}
