//! Holding `cluster.toml` against what the owner has signed.

use std::fmt::Display;
use std::ops::Range;

use anyhow::Result;
use recipe_replica::SignedCharter;
use toml::Spanned;

use super::ConfigFile;

impl ConfigFile {
    /// Refuses a file that differs from what the owner signed. The file and a charter travel
    /// separately, so they have to agree on seats and policy only if they are of the same version.
    pub fn check_against(&self, signed: &SignedCharter) -> Result<()> {
        self.check_terms(signed)?;
        let (written, charter, seats) = (&self.file.written, signed.charter(), self.seat_ids());
        if self.charter_version != charter.version {
            Ok(())
        } else if seats != charter.seats {
            let problem =
                format_args!("it lists seats {seats}, but the owner signed for {}", charter.seats);
            self.unsigned(None, problem, ", and use `recipe member`")
        } else if self.owner.is_some_and(|key| key != charter.owner) {
            self.unsigned(span(&written.owner), "owner is not the key that signed the charter", "")
        } else if self.policy.clone().unwrap_or_default() != *charter.policy() {
            let problem = "[policy] is not what the owner signed";
            self.unsigned(span(&written.policy), problem, ", and use `recipe policy`")
        } else {
            Ok(())
        }
    }

    /// Checks what no later charter alters.
    pub fn check_terms(&self, signed: &SignedCharter) -> Result<()> {
        let (written, charter) = (&self.file.written, signed.charter());
        if self.file.cluster != charter.cluster {
            let problem = format_args!(
                "the keys beside this file are of cluster {}, not {}; use files from one directory",
                charter.cluster, self.cluster
            );
            return Err(self.file.source.error(Some(written.cluster.span()), problem));
        }
        for (key, found, signed) in [
            ("protocol", &written.protocol, &charter.protocol),
            ("platform", &written.platform, &charter.platform),
        ] {
            let (span, found) = (found.span(), found.get_ref());
            if found != signed {
                let problem = format_args!("{key} is {found:?}, but the owner signed {signed:?}");
                return self.unsigned(Some(span), problem, "");
            }
        }
        let (key, value, span) = if charter.durability != self.durability.into() {
            ("durability", format!("{:?}", self.durability.name()), span(&written.durability))
        } else if charter.trusts_clock() != self.trusted_clock {
            ("trusted_clock", self.trusted_clock.to_string(), span(&written.trusted_clock))
        } else {
            return Ok(());
        };
        self.unsigned(span, format_args!("{key} is {value}, which the owner did not sign"), "")
    }

    fn unsigned(
        &self,
        span: Option<Range<usize>>,
        problem: impl Display,
        then: &str,
    ) -> Result<()> {
        let problem =
            format_args!("{problem}; that edit needs the owner's signature, so undo it{then}");
        Err(self.file.source.error(span, problem))
    }
}

fn span<T>(value: &Option<Spanned<T>>) -> Option<Range<usize>> {
    value.as_ref().map(Spanned::span)
}
