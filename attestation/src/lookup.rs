//! Finding a platform by its name.

use std::path::Path;
use std::sync::Arc;

use crate::{EvidenceError, Machine, Platform, Software, Tee, UnknownPlatform};

/// The platform of this name, on any machine. One with hardware verifies evidence but makes none.
pub fn platform(name: &str) -> Result<Arc<dyn Platform>, UnknownPlatform> {
    match name {
        Software::NAME => Ok(Arc::new(Software)),
        _ => Ok(Arc::new(name.parse::<Tee>()?)),
    }
}

/// The platform of this name as this machine has it, so that it also makes evidence. `directory`
/// is as for [`Machine::open`].
pub fn local_platform(
    name: &str,
    directory: Option<&Path>,
) -> Result<Arc<dyn Platform>, EvidenceError> {
    match name {
        Software::NAME => Ok(Arc::new(Software)),
        _ => Ok(Arc::new(Machine::open(name.parse()?, directory)?)),
    }
}
