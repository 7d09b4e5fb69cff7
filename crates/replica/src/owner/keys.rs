//! The owner's secrets, and those that follow from them at each rotation.
//!
//! Revoking a build replaces what that build knew. The replacements are derived from the owner's
//! signing key, which no replica sees, so every copy of the owner's directory has them already.

use recipe_attestation::{Charter, ClusterId, SigningKey};
use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use serde::{Deserialize, Serialize};

use crate::certificates::{Authority, CertificateKeys};
use crate::journal::Vault;
use crate::secrets::{Entrusted, Secrets};

/// How many rotations a copy of the owner's directory may have missed, and still open a backup.
const UNSEEN_ROTATIONS: u64 = 1000;

/// The owner's secrets. Whoever has them can read the cluster's disks, so no host may.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnerKeys {
    pub(super) signing: SigningKey,
    /// Those from before the first rotation.
    pub(super) secrets: Secrets,
    pub(super) client_authority: Authority,
    /// Every storage secret from the time of an earlier signing key, to open old backups.
    retired_storage: Vec<Secret>,
}

impl OwnerKeys {
    pub(super) fn generate(
        cluster: ClusterId,
        kind: CertificateKeys,
        entropy: &mut Entropy,
    ) -> Result<OwnerKeys, rcgen::Error> {
        let mut authority = |role| {
            Authority::new(format!("Recipe {cluster} {role}"), kind, &Secret::generate(entropy))
        };
        let (server_authority, client_authority) = (authority("replicas")?, authority("clients")?);
        let secrets = Secrets {
            storage: Secret::generate(entropy),
            former_storage: Vec::new(),
            pages: Secret::generate(entropy),
            server_authority,
            client_root: client_authority.root()?.der().to_vec(),
        };
        let signing = SigningKey::generate(entropy);
        Ok(OwnerKeys { signing, secrets, client_authority, retired_storage: Vec::new() })
    }

    /// All new keys for the cluster of `charter`, which still open its disks and backups.
    pub(super) fn successor(
        &self,
        charter: &Charter,
        entropy: &mut Entropy,
    ) -> Result<OwnerKeys, rcgen::Error> {
        let mut keys = OwnerKeys::generate(charter.cluster, self.client_authority.kind, entropy)?;
        let rotation = charter.rotation();
        keys.secrets.pages = self.secrets.pages.clone();
        keys.secrets.former_storage =
            self.storage(rotation.oldest_on_disk..=rotation.number).collect();
        keys.retired_storage =
            self.retired_storage.iter().cloned().chain(self.storage(0..=rotation.number)).collect();
        Ok(keys)
    }

    /// Whether these are the keys that `charter` is signed with.
    pub(super) fn signs(&self, charter: &Charter) -> bool {
        self.signing.public() == charter.owner
    }

    fn derive(&self, purpose: &[u8; 7], rotation: u64) -> Secret {
        self.signing.derive_secret(&[&purpose[..], &rotation.to_le_bytes()].concat())
    }

    fn storage_at(&self, rotation: u64) -> Secret {
        if rotation == 0 { self.secrets.storage.clone() } else { self.derive(b"storage", rotation) }
    }

    fn storage(&self, rotations: impl Iterator<Item = u64>) -> impl Iterator<Item = Secret> {
        rotations.map(|rotation| self.storage_at(rotation))
    }

    fn server_authority_at(&self, rotation: u64) -> Result<Authority, rcgen::Error> {
        match &self.secrets.server_authority {
            first if rotation == 0 => Ok(first.clone()),
            first => first.successor(rotation, &self.derive(b"servers", rotation)),
        }
    }

    /// What replicas get under `charter`. Once the cluster `has_served` under these keys, they get
    /// no storage secret from before them.
    pub(super) fn entrusted(
        &self,
        charter: &Charter,
        has_served: bool,
    ) -> Result<Entrusted, rcgen::Error> {
        let (rotation, oldest) = (charter.rotation().number, charter.rotation().oldest_on_disk);
        let inherited = self.secrets.former_storage.iter().filter(|_| !has_served && oldest == 0);
        let secrets = Secrets {
            storage: self.storage_at(rotation),
            former_storage: inherited.cloned().chain(self.storage(oldest..rotation)).collect(),
            server_authority: self.server_authority_at(rotation)?,
            ..self.secrets.clone()
        };
        Ok(Entrusted { rotation, secrets })
    }

    /// Seals a backup of the cluster of `charter`.
    pub(super) fn backup_vault(&self, charter: &Charter) -> Vault {
        let secret = self.storage_at(charter.rotation().number);
        Vault { cluster: charter.cluster, secret, former: Vec::new() }
    }

    /// Opens the backups from the time of `charter` on.
    pub(super) fn restore_vault(&self, charter: &Charter) -> Vault {
        let rotation = charter.rotation().number;
        let later = self.storage(rotation + 1..=rotation + UNSEEN_ROTATIONS).collect();
        Vault { former: later, ..self.backup_vault(charter) }
    }

    /// What opens earlier ones.
    pub(super) fn retired_secrets(&self, charter: &Charter) -> impl Iterator<Item = Secret> {
        self.storage(0..charter.rotation().number).chain(self.retired_storage.iter().cloned())
    }

    /// What clients should trust, in PEM: the replicas' authority under `charter`, and the one that
    /// takes over at the next rotation, whose key no replica has yet.
    pub(super) fn authority_bundle(&self, charter: &Charter) -> Result<String, rcgen::Error> {
        let present = charter.rotation().number;
        (present..=present + 1).map(|it| Ok(self.server_authority_at(it)?.root()?.pem())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire;

    /// Disks, backups and clients' files of every release rest on these values.
    #[test]
    fn derived_secrets_never_change() {
        let mut keys = OwnerKeys::generate(
            ClusterId([0; 16]),
            CertificateKeys::P256,
            &mut Entropy::from_system(),
        )
        .unwrap();
        keys.signing = wire::decode(&[7; 32]).unwrap();
        let holds =
            |value: Vec<u8>, start: u64| value.windows(8).any(|it| it == start.to_be_bytes());
        // The first bytes of HKDF's output, worked out apart from this code.
        assert!(holds(wire::encode(&keys.storage_at(3)), 0xe65cdf7b09b158a5));
        assert!(holds(wire::encode(&keys.server_authority_at(3).unwrap()), 0x267d9781d474388a));
    }
}
