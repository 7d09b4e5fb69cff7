//! The flags that change a policy.

use clap::Args;
use recipe_attestation::Policy;

/// Each adds to what the policy has.
#[derive(Args, Clone, Default, PartialEq)]
pub struct PolicyOptions {
    /// Accept firmware despite this advisory, such as INTEL-SA-00615
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub accept_advisory: Vec<String>,
    /// The lowest accepted version of a part of the firmware, such as evaluation_number=19
    #[arg(long, value_name = "PART=N", value_delimiter = ',', value_parser = parse_minimum)]
    pub minimum_tcb: Vec<(String, u32)>,
    /// Accept a TEE in debug mode, whose host can read its memory
    #[arg(long)]
    pub dangerous_allow_debug: bool,
    /// Trust the root certificate with this SHA-256 in place of the vendor's
    #[arg(long, value_name = "SHA256", value_parser = parse_hex::<32>)]
    pub dangerous_root: Option<[u8; 32]>,
}

impl PolicyOptions {
    pub fn apply(&self, policy: &mut Policy) {
        policy.accepted_advisories.extend(self.accept_advisory.iter().cloned());
        policy.minimum_tcb.extend(self.minimum_tcb.iter().cloned());
        policy.dangerous_allow_debug |= self.dangerous_allow_debug;
        policy.dangerous_root = self.dangerous_root.or(policy.dangerous_root);
    }
}

fn parse_minimum(text: &str) -> Result<(String, u32), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(part, svn)| Some((part.into(), svn.parse().ok()?)));
    parsed.ok_or("give a part's name, `=` and a decimal number")
}

/// Parses exactly `N` bytes.
pub fn parse_hex<const N: usize>(text: &str) -> Result<[u8; N], String> {
    let bytes = hex::decode(text).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| format!("give {} hexadecimal digits", 2 * N))
}
