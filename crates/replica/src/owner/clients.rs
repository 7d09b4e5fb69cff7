//! The charter's list of clients, and their certificates.

use std::collections::BTreeMap;
use std::time::Duration;

use rcgen::ExtendedKeyUsagePurpose::ClientAuth;
use recipe_attestation::{Charter, Clause, Client, ListedCertificate, SignedCharter};
use recipe_core::Entropy;

use super::{FoundingError, NewCluster, OwnerKeys, Steward};
use crate::Rights;
use crate::certificates::{Validity, fingerprint};

/// The client that a cluster is founded with.
pub const DEFAULT_CLIENT: &str = "default";
/// How long a client's certificate lasts, unless the owner says otherwise.
pub const DEFAULT_CLIENT_DAYS: u32 = 730;
/// A renewal leaves this many certificates valid, so that the client has time to change over.
const KEPT_CERTIFICATES: usize = 2;

/// What a client needs for mutual TLS, in PEM.
#[derive(Clone)]
pub struct ClientFiles {
    /// The authorities under which attested replicas hold their certificates.
    pub ca_pem: String,
    /// The client's certificate.
    pub cert_pem: String,
    /// The client's key.
    pub key_pem: String,
}

impl OwnerKeys {
    pub(super) fn new_client(&self, rights: &Rights, entropy: &mut Entropy) -> Client {
        let sealed_rights = rights.seal(&self.secrets.pages, entropy);
        Client { certificates: Vec::new(), sealed_rights }
    }

    /// Gives `client` a further certificate, and lists it in `charter` under `name`.
    pub(super) fn certify(
        &self,
        charter: &mut Charter,
        (name, mut client): (&str, Client),
        validity: Validity,
        entropy: &mut Entropy,
    ) -> Result<ClientFiles, rcgen::Error> {
        let (certificate, key) =
            self.client_authority.issue(name, Vec::new(), ClientAuth, validity, entropy)?;
        client.certificates.push(ListedCertificate {
            fingerprint: fingerprint(certificate.der()),
            expires_at: validity.until.as_secs(),
        });
        client.certificates.drain(..client.certificates.len().saturating_sub(KEPT_CERTIFICATES));
        let mut clients = charter.clients().cloned().unwrap_or_default();
        clients.insert(name.to_owned(), client);
        charter.set(Clause::Clients(clients));
        let ca_pem = self.authority_bundle(charter)?;
        Ok(ClientFiles { ca_pem, cert_pem: certificate.pem(), key_pem: key.serialize_pem() })
    }

    /// Makes the default client the only one of `charter`.
    pub(super) fn first_client(
        &self,
        charter: &mut Charter,
        today: Duration,
        entropy: &mut Entropy,
    ) -> Result<ClientFiles, rcgen::Error> {
        charter.set(Clause::Clients(BTreeMap::new()));
        let client = (DEFAULT_CLIENT, self.new_client(&Rights::default(), entropy));
        self.certify(charter, client, Validity::of(DEFAULT_CLIENT_DAYS, today), entropy)
    }
}

impl NewCluster {
    /// Lists the clients of `old` with their rights, in a cluster that was founded as its
    /// [heir](super::Founding::heir_to). Returns the new files of each but the default one, whose are
    /// in [`client`](Self::client).
    ///
    /// A new certificate ends when the last old one would have, and a client whose time is over gets none.
    pub fn inherit_clients(
        &mut self,
        old: &Charter,
        today: Duration,
        entropy: &mut Entropy,
    ) -> Result<BTreeMap<String, Option<ClientFiles>>, FoundingError> {
        let (mut charter, mut files) = (self.charter.charter().clone(), BTreeMap::new());
        for (name, former) in old.clients().into_iter().flatten() {
            // An heir has the secret that the rights are sealed under.
            let mut clients = charter.clients().cloned().unwrap_or_default();
            let certificates = clients.remove(name).map(|it| it.certificates).unwrap_or_default();
            let client = Client { certificates, sealed_rights: former.sealed_rights.clone() };
            clients.insert(name.clone(), client.clone());
            charter.set(Clause::Clients(clients));
            if name == DEFAULT_CLIENT {
                continue;
            }
            let until = former.certificates.last().map(|it| Duration::from_secs(it.expires_at));
            let certified = until.filter(|&until| until > today).map(|until| {
                let validity = Validity { until, ..Validity::of(0, today) };
                self.keys.certify(&mut charter, (name, client), validity, entropy)
            });
            files.insert(name.clone(), certified.transpose()?);
        }
        self.charter = SignedCharter::new(charter, &self.keys.signing)?;
        Ok(files)
    }
}

impl Steward {
    /// What a client of the charter may do.
    pub fn rights_of(&self, client: &Client) -> Option<Rights> {
        Rights::open(&client.sealed_rights, &self.keys.secrets.pages)
    }
}
