//! The kinds of hardware.

use std::fmt;
use std::str::FromStr;

use crate::UnknownPlatform;

/// A kind of hardware. As a [`Platform`](crate::Platform) it verifies on any machine, and makes no evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tee {
    /// Intel SGX, with DCAP quotes.
    Sgx,
    /// Intel TDX.
    Tdx,
    /// AMD SEV-SNP.
    Snp,
}

impl Tee {
    /// Every kind.
    pub const ALL: [Tee; 3] = [Tee::Sgx, Tee::Tdx, Tee::Snp];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Tee::Sgx => "sgx",
            Tee::Tdx => "tdx",
            Tee::Snp => "snp",
        }
    }
}

impl fmt::Display for Tee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Tee {
    type Err = UnknownPlatform;

    fn from_str(name: &str) -> Result<Self, UnknownPlatform> {
        let found = Tee::ALL.into_iter().find(|tee| tee.as_str() == name);
        found.ok_or_else(|| UnknownPlatform(name.to_owned()))
    }
}
