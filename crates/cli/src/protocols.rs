//! The protocols that this binary was built with.

use anyhow::{Context, Result};
use recipe_core::ProtocolKind;

#[derive(Clone, Copy)]
pub struct Protocols<'a>(pub &'a [ProtocolKind]);

impl Protocols<'_> {
    pub fn default_kind(self) -> Result<ProtocolKind> {
        let first = self.0.first().copied();
        first.context("this binary has no protocol; give its `CommandLine` one")
    }

    pub fn find(self, name: &str) -> Result<ProtocolKind> {
        let found = self.0.iter().copied().find(|kind| kind.name() == name);
        found.with_context(|| {
            let names: Vec<_> = self.0.iter().map(|kind| kind.name()).collect();
            let names = names.join(" or ");
            format!("this binary has no protocol {name:?}; use {names}")
        })
    }
}
