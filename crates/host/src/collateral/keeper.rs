//! The thread that keeps a machine's collateral fresh.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use recipe_attestation::amd::NO_CRL_ADVISORY;
use recipe_attestation::{Collateral, Findings, Machine, Platform, Policy};
use tracing::{info, warn};

use super::schedule::Schedule;
use super::{CollateralError, Source, UNBOUND, fetch, read_file, unix_time};
use crate::replace_file;

const TICK: Duration = Duration::from_secs(1);
/// How often to try the collateral with a new quote. Firmware that is updated under a running
/// guest needs other collateral.
const RECHECK_SECONDS: u64 = 600;

/// Keeps a machine's collateral fresh until it is dropped.
#[must_use = "collateral is only renewed while this lives"]
pub struct Keeper {
    policy: Arc<Mutex<Policy>>,
}

impl Keeper {
    /// Verifies collateral under this policy from now on.
    pub fn set_policy(&self, policy: Policy) {
        *self.policy.lock().unwrap_or_else(PoisonError::into_inner) = policy;
    }
}

/// Gives `platform` its collateral: from the file `cache` if that is usable, and otherwise by one
/// attempt on `source`. A thread then renews it, and takes up any usable file that is put there.
///
/// Usable means authentic and in date under `policy`, whatever it says of the TCB. For a platform
/// with no [machine](Platform::machine), nothing is done.
pub fn keep(
    platform: Arc<dyn Platform>,
    cache: &Path,
    source: Source,
    policy: Policy,
) -> Result<Keeper, CollateralError> {
    let keeper = Keeper { policy: Arc::new(Mutex::new(policy.clone())) };
    let Some(machine) = platform.machine() else { return Ok(keeper) };
    let mut upkeep = Upkeep::start(machine, cache, source, policy, unix_time())?;
    let handle = Arc::downgrade(&keeper.policy);
    let run = move || platform.machine().map(|machine| upkeep.run(machine, &handle));
    match thread::Builder::new().name("collateral".to_owned()).spawn(run) {
        Ok(_) => Ok(keeper),
        Err(error) => Err(CollateralError::Other(format!("cannot start a thread: {error}"))),
    }
}

struct Upkeep {
    cache: PathBuf,
    source: Source,
    policy: Policy,
    /// The file as it was last read or written.
    seen: Option<Vec<u8>>,
    schedule: Schedule,
    checked_at: u64,
}

impl Upkeep {
    fn start(
        machine: &Machine,
        cache: &Path,
        source: Source,
        policy: Policy,
        now: u64,
    ) -> Result<Self, CollateralError> {
        machine.check_policy(&policy)?;
        let (quote, schedule) = (quote(machine)?, Schedule::default());
        let mut upkeep =
            Upkeep { cache: cache.into(), source, policy, seen: None, schedule, checked_at: now };
        let loaded = read_file(cache).map_err(|error| CollateralError::Other(error.to_string()));
        if let Err(stale) = loaded.and_then(|file| upkeep.load(machine, &quote, file, now)) {
            let renewed = upkeep.renew(machine, &quote, now).map_err(|error| {
                CollateralError::Other(format!(
                    "no usable collateral in {} ({stale}), and none fetched ({error}); \
                     put the output of `recipe attest collateral` there",
                    cache.display()
                ))
            })?;
            upkeep.store(&renewed);
        }
        Ok(upkeep)
    }

    fn run(&mut self, machine: &Machine, handle: &Weak<Mutex<Policy>>) {
        loop {
            // Unlike a wait for a deadline, a sleep is not upset by a clock that jumps.
            thread::sleep(TICK);
            let Some(policy) = handle.upgrade() else { return };
            self.policy.clone_from(&policy.lock().unwrap_or_else(PoisonError::into_inner));
            drop(policy);
            let renewed = self.tick(machine, unix_time());
            // The directory may be another's once the handle is gone.
            if let Some(renewed) = renewed.filter(|_| handle.strong_count() > 0) {
                self.store(&renewed);
            }
        }
    }

    /// Returns any collateral that it fetched.
    fn tick(&mut self, machine: &Machine, now: u64) -> Option<Collateral> {
        self.look_at_file(machine, now);
        let is_broken = self.recheck(machine, now);
        let is_due = self.schedule.is_due(now) || is_broken && !self.schedule.is_backing_off();
        if !is_due || self.source == Source::Offline {
            return None;
        }
        let renewed = quote(machine).and_then(|quote| self.renew(machine, &quote, now));
        if let Err(error) = &renewed {
            warn!("cannot renew the collateral, so the old stays: {error}");
            self.schedule.failed(now);
        }
        renewed.ok()
    }

    fn look_at_file(&mut self, machine: &Machine, now: u64) {
        let Ok(file) = read_file(&self.cache) else { return };
        if self.seen.as_ref() != Some(&file) {
            self.seen = Some(file.clone());
            let path = self.cache.clone();
            match quote(machine).and_then(|quote| self.load(machine, &quote, file, now)) {
                Ok(()) => info!("took up the collateral in {}", path.display()),
                Err(error) => warn!("ignoring the collateral in {}: {error}", path.display()),
            }
        }
    }

    /// Whether the collateral in use has just been found unusable.
    fn recheck(&mut self, machine: &Machine, now: u64) -> bool {
        if now.abs_diff(self.checked_at) < RECHECK_SECONDS {
            return false;
        }
        self.checked_at = now;
        let Some(collateral) = machine.collateral() else { return true };
        let found =
            quote(machine).and_then(|quote| self.examine(machine, &quote, &collateral, now));
        if let Err(error) = &found {
            warn!("this machine's evidence would be refused: {error}");
            // A file that was ignored may be the right one by now.
            self.seen = None;
        }
        found.is_err()
    }

    fn load(
        &mut self,
        machine: &Machine,
        quote: &[u8],
        file: Vec<u8>,
        now: u64,
    ) -> Result<(), CollateralError> {
        let collateral = Collateral::from_file(machine.tee(), self.seen.insert(file))?;
        let found = self.examine(machine, quote, &collateral, now)?;
        self.schedule.succeeded(now, found.issued_at(), found.expires_at());
        machine.set_collateral(collateral);
        Ok(())
    }

    fn renew(
        &mut self,
        machine: &Machine,
        quote: &[u8],
        now: u64,
    ) -> Result<Collateral, CollateralError> {
        let (collateral, found) = fetch(machine.tee(), quote, &self.source, &self.policy)?;
        self.schedule.succeeded(now, now, found.expires_at());
        machine.set_collateral(collateral.clone());
        info!("fetched collateral for {} days", found.expires_at().saturating_sub(now) / 86_400);
        Ok(collateral)
    }

    fn examine(
        &self,
        machine: &Machine,
        quote: &[u8],
        collateral: &Collateral,
        now: u64,
    ) -> Result<Findings, CollateralError> {
        let found = machine
            .tee()
            .examine(quote, collateral, &self.policy, now)
            .map_err(CollateralError::Refused)?;
        let lacks_list = found.summary().advisories.contains(NO_CRL_ADVISORY);
        if lacks_list && !self.policy.accepted_advisories.contains(NO_CRL_ADVISORY) {
            return Err(CollateralError::Other("it has no revocation list".to_owned()));
        }
        Ok(found)
    }

    /// A cache that cannot be written costs only a fetch at the next start.
    fn store(&mut self, collateral: &Collateral) {
        let file = collateral.to_file();
        match replace_file(&self.cache, &file) {
            Ok(()) => self.seen = Some(file),
            Err(error) => warn!("cannot keep the collateral in {}: {error}", self.cache.display()),
        }
    }
}

fn quote(machine: &Machine) -> Result<Vec<u8>, CollateralError> {
    Ok(machine.quote(&UNBOUND)?)
}
