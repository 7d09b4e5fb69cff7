//! The identity of a build.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// All that a platform measures of the code in a TEE. Its text form is hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Measurement(pub Vec<u8>);

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl FromStr for Measurement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = hex::decode(text.trim());
        bytes.map(Measurement).map_err(|error| format!("a measurement is hexadecimal: {error}"))
    }
}
