//! Finding out which collateral a report needs.

use super::processor::Generation;
use super::report::{REPORT_BYTES, Report, Signer};
use crate::{EvidenceError, certificate};

// The names of a host's certificates, from the GHCB specification.
const VCEK: u128 = 0x63da758d_e664_4564_adc5_f4b93be8accd;
const VLEK: u128 = 0xa8074bc2_a25a_483e_aae6_39c045a0b8a1;
const ASK: u128 = 0x4ab7b379_bbac_4fe4_a02f_05aef327c782;
const ARK: u128 = 0xc0b406a4_a803_4952_9743_3fb6014cd0ae;
const ENTRY_BYTES: usize = 24;

/// What to ask AMD's service for, to get a report's collateral, and what the host has supplied.
pub struct Order {
    /// The path under which the service has `cert_chain` and `crl`, such as `vcek/v1/Milan`.
    pub directory: String,
    /// The name and query of the key's certificate there. Only a host has a VLEK's.
    pub key_query: Option<String>,
    /// The host's copy of the key's certificate.
    pub key: Option<Vec<u8>>,
    /// The host's copies of the issuer's and the root's.
    pub chain: Option<[Vec<u8>; 2]>,
}

impl Order {
    /// Reads it from a report, and from the table of certificates that may follow it.
    pub fn of(quote: &[u8]) -> Result<Self, EvidenceError> {
        let report = Report::parse(quote)?;
        let supplied = |name| entry(quote.get(REPORT_BYTES..)?, name);
        let generation = match report.processor() {
            Some(processor) => processor.generation(),
            None => {
                supplied(ARK).and_then(|root| Generation::of_root(&certificate::parse(&root).ok()?))
            }
        };
        let generation = generation.ok_or_else(|| {
            let cause = "it does not name Milan, Genoa or Turin; update the firmware";
            EvidenceError::malformed("the report", cause)
        })?;
        let versions = generation.parts().iter();
        let versions: Vec<_> = versions
            .map(|part| format!("{}={:02}", part.parameter, report.reported_version(part)))
            .collect();
        let query = format!("{}?{}", hex::encode(report.chip_id(generation)), versions.join("&"));
        let (kind, key, key_query) = match report.signer()? {
            Signer::Chip => ("vcek", VCEK, Some(query)),
            Signer::Cloud => ("vlek", VLEK, None),
        };
        Ok(Order {
            directory: format!("{kind}/v1/{}", generation.name()),
            key_query,
            key: supplied(key),
            chain: supplied(ASK).zip(supplied(ARK)).map(Into::into),
        })
    }
}

/// Each entry of the table is a name, an offset and a length. A name of zero ends it.
fn entry(table: &[u8], wanted: u128) -> Option<Vec<u8>> {
    let entries = table.as_chunks::<ENTRY_BYTES>().0.iter().filter_map(|it| it.split_first_chunk());
    let entries = entries.map(|(name, place)| (u128::from_be_bytes(*name), place));
    let (_, place) =
        entries.take_while(|(name, _)| *name != 0).find(|(name, _)| *name == wanted)?;
    let [offset, length] = [place.first_chunk()?, place.last_chunk()?];
    let [offset, length] = [offset, length].map(|bytes| u32::from_le_bytes(*bytes) as usize);
    let bytes = table.get(offset..)?.get(..length)?;
    // Some hosts supply PEM.
    Some(pem::parse(bytes).map_or_else(|_| bytes.to_vec(), pem::Pem::into_contents))
}
