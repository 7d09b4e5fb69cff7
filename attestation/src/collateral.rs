//! What a vendor publishes so that its hardware's quotes can be checked.

use parity_scale_codec::{DecodeAll, Encode};

use crate::{EvidenceError, Tee, amd, intel};

/// The certificates, revocation lists and firmware verdicts for one machine. Nothing in it is
/// trusted until it has been verified along with a quote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Collateral {
    /// For SGX and TDX.
    Intel(Box<intel::Collateral>),
    /// For SEV-SNP.
    Amd(amd::Collateral),
}

impl Collateral {
    /// Reads a file's contents: JSON for Intel, and PEM for AMD.
    pub fn from_file(tee: Tee, contents: &[u8]) -> Result<Self, EvidenceError> {
        match tee {
            Tee::Sgx | Tee::Tdx => serde_json::from_slice(contents)
                .map(Collateral::Intel)
                .map_err(|error| EvidenceError::malformed("Intel collateral is JSON", error)),
            Tee::Snp => amd::Collateral::from_pem(contents).map(Collateral::Amd),
        }
    }

    /// The contents that [`from_file`](Self::from_file) reads.
    pub fn to_file(&self) -> Vec<u8> {
        match self {
            Collateral::Intel(collateral) => {
                serde_json::to_vec(collateral).expect("it is all strings")
            }
            Collateral::Amd(collateral) => collateral.to_pem().into_bytes(),
        }
    }

    /// Its form inside evidence.
    pub(crate) fn encode(&self) -> Vec<u8> {
        match self {
            Collateral::Intel(collateral) => {
                // The quote holds that chain too, and only the quote's is used.
                let pck_crl_issuer_chain = String::new();
                intel::Collateral { pck_crl_issuer_chain, ..(**collateral).clone() }.encode()
            }
            Collateral::Amd(amd::Collateral { key, issuer, root, revocations }) => {
                (key, issuer, root, revocations).encode()
            }
        }
    }

    pub(crate) fn decode(tee: Tee, mut bytes: &[u8]) -> Result<Self, EvidenceError> {
        let decoded = match tee {
            Tee::Sgx | Tee::Tdx => DecodeAll::decode_all(&mut bytes).map(Collateral::Intel),
            Tee::Snp => {
                DecodeAll::decode_all(&mut bytes).map(|(key, issuer, root, revocations)| {
                    Collateral::Amd(amd::Collateral { key, issuer, root, revocations })
                })
            }
        };
        decoded.map_err(|error| EvidenceError::malformed("its collateral", error))
    }
}
