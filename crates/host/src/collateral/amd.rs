//! AMD's Key Distribution Service.

use recipe_attestation::Collateral;
use recipe_attestation::amd::{self, Order};

use super::source::get;
use super::{CollateralError, Source};

const KDS: &str = "https://kdsintf.amd.com";

/// The service limits requests, so the host's certificates are tried first. They can be stale: from
/// before a firmware update, or from an issuer that has been revoked since.
pub fn fetch<T>(
    quote: &[u8],
    source: &Source,
    examine: impl Fn(Collateral) -> Result<T, CollateralError>,
) -> Result<T, CollateralError> {
    let base = source.base(KDS)?;
    let Order { directory, key_query, key, chain } = Order::of(quote)?;
    let ask = |name: &str| get(format!("{base}/{directory}/{name}")).map(|answer| answer.body);
    let list = ask("crl")?;
    let examine = |key, [issuer, root]: [Vec<u8>; 2]| {
        let revocations = Some(list.clone());
        examine(Collateral::Amd(amd::Collateral { key, issuer, root, revocations }))
    };
    if let Some(Ok(found)) = key.clone().zip(chain).map(|(key, chain)| examine(key, chain)) {
        return Ok(found);
    }
    let key = match (key_query, key) {
        (Some(query), _) => ask(&query)?,
        (None, Some(key)) => key,
        (None, None) => {
            let cause = "a VLEK signed the report, and the host supplies no certificate for it";
            return Err(CollateralError::Other(cause.to_owned()));
        }
    };
    examine(key, amd::Collateral::split_chain(&ask("cert_chain")?)?)
}
