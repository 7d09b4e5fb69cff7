//! Where collateral comes from, and asking there.

use std::env;
use std::fmt::Display;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::{CollateralError, MAX_BYTES, read_file};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Names authorities to trust in place of the web's, as a private PCCS needs.
const ROOTS_VARIABLE: &str = "SSL_CERT_FILE";

/// Where to get collateral. Its text form is `vendor`, `offline` or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Intel's PCS or AMD's KDS.
    Vendor,
    /// A service with the same paths, such as a PCCS. Plain HTTP will do, as collateral is signed.
    Url(String),
    /// Nowhere: someone puts the file in place.
    Offline,
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_web =
            |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
        match text {
            "vendor" => Ok(Source::Vendor),
            "offline" => Ok(Source::Offline),
            _ if text.parse().is_ok_and(is_web) => Ok(Source::Url(text.to_owned())),
            _ => Err("give vendor, offline, or an http or https URL without a query".to_owned()),
        }
    }
}

impl Source {
    /// The start of every URL, given the vendor's own.
    pub(super) fn base<'a>(&'a self, vendors: &'a str) -> Result<&'a str, CollateralError> {
        match self {
            Source::Vendor => Ok(vendors),
            Source::Url(url) => Ok(url.trim_end_matches('/')),
            Source::Offline => Err(CollateralError::Other("fetching is turned off".to_owned())),
        }
    }
}

pub(super) struct Answer {
    url: String,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    /// The first of these headers that it has, percent-decoded.
    pub fn header(&self, names: &[&str]) -> Result<String, CollateralError> {
        let value = names.iter().find_map(|name| self.headers.get(*name));
        let value = value.ok_or_else(|| self.bad(format!("it lacks {}", names.join(" or "))))?;
        Ok(percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned())
    }

    pub fn bad(&self, cause: impl Display) -> CollateralError {
        CollateralError::Other(format!("cannot use the answer of {}: {cause}", self.url))
    }
}

pub(super) fn get(url: String) -> Result<Answer, CollateralError> {
    // Deprecated for its lack of post-quantum key exchange, but nothing fetched here is secret.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    if let Some(path) = env::var_os(ROOTS_VARIABLE).filter(|_| url.starts_with("https:")) {
        tls = tls.root_certs(roots(path.as_ref())?);
    }
    let mut config =
        ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(REQUEST_TIMEOUT));
    // The environment's proxy has a loopback of its own.
    if is_loopback(&url) {
        config = config.proxy(None);
    }
    let answer = config.build().new_agent().get(&url).call().and_then(|response| {
        let (head, body) = response.into_parts();
        Ok((head.headers, body.into_with_config().limit(MAX_BYTES).read_to_vec()?))
    });
    match answer {
        Ok((headers, body)) => Ok(Answer { url, headers, body }),
        Err(error) => Err(CollateralError::Other(format!("cannot fetch {url}: {error}"))),
    }
}

fn roots(path: &Path) -> Result<RootCerts, CollateralError> {
    let pem = read_file(path).map_err(|error| {
        CollateralError::Other(format!("cannot read {ROOTS_VARIABLE}, {}: {error}", path.display()))
    })?;
    let certificates = parse_pem(&pem).map_while(Result::ok).filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    Ok(RootCerts::new_with_certs(&certificates.collect::<Vec<_>>()))
}

fn is_loopback(url: &str) -> bool {
    let uri = url.parse::<Uri>().ok();
    let host = uri.as_ref().and_then(Uri::host).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
