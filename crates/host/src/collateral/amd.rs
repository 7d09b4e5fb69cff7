//! AMD's Key Distribution Service.

use recipe_attestation::Collateral;
use recipe_attestation::amd::{self, Order};

use super::source::get;
use super::{CollateralError, Source};

const KDS: &str = "https://kdsintf.amd.com";

/// Asks only for what the host has not supplied, since the service limits requests.
pub fn fetch(quote: &[u8], source: &Source) -> Result<Collateral, CollateralError> {
    let base = source.base(KDS)?;
    let Order { directory, key_query, key, chain } = Order::of(quote)?;
    let ask = |name: &str| get(format!("{base}/{directory}/{name}")).map(|answer| answer.body);
    let key = match (key, key_query) {
        (Some(key), _) => key,
        (None, Some(query)) => ask(&query)?,
        (None, None) => {
            let cause = "a VLEK signed the report, and the host supplies no certificate for it";
            return Err(CollateralError::Other(cause.to_owned()));
        }
    };
    let [issuer, root] = match chain {
        Some(chain) => chain,
        None => amd::Collateral::split_chain(&ask("cert_chain")?)?,
    };
    Ok(Collateral::Amd(amd::Collateral { key, issuer, root, revocations: Some(ask("crl")?) }))
}
