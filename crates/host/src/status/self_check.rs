//! Tries this machine's evidence against the policy, to know before a restart whether it would get
//! back in. Making evidence is slow, so that has a thread of its own.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use recipe_attestation::{Machine, Platform, Policy};
use serde::{Deserialize, Serialize};

use crate::clock::unix_time;
use crate::collateral::UNBOUND;

const GLANCE: Duration = Duration::from_secs(1);
const INTERVAL_SECONDS: u64 = 60;
const REFUSED_INTERVAL_SECONDS: u64 = 2;

/// How a machine's evidence fared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Admissibility {
    /// Why it was refused, if it was.
    pub refusal: Option<String>,
    /// The build, if it was accepted and the platform measures it.
    pub measurement: Option<String>,
    /// When its collateral expires, in Unix time.
    pub expires_at: Option<u64>,
}

pub(crate) struct SelfCheck {
    policies: mpsc::Sender<Policy>,
    latest: Arc<Mutex<Option<Admissibility>>>,
}

impl SelfCheck {
    /// The thread ends when this is dropped.
    pub fn start(platform: Arc<dyn Platform>, mut policy: Policy) -> io::Result<Self> {
        let (policies, changes) = mpsc::channel();
        let latest = Arc::<Mutex<_>>::default();
        let outcome = latest.clone();
        std::thread::Builder::new().name("self-check".into()).spawn(move || {
            loop {
                let collateral = || platform.machine().and_then(Machine::collateral);
                let (checked_at, checked_with) = (unix_time(), collateral());
                let found = check(&*platform, &policy, checked_at);
                let interval = if found.refusal.is_some() {
                    REFUSED_INTERVAL_SECONDS
                } else {
                    INTERVAL_SECONDS
                };
                *outcome.lock().expect("no holder panics") = Some(found);
                // By the date, so that a clock which jumps is noticed.
                while unix_time().abs_diff(checked_at) < interval && collateral() == checked_with {
                    match changes.recv_timeout(GLANCE) {
                        Ok(changed) if changed != policy => {
                            policy = changed;
                            break;
                        }
                        Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
            }
        })?;
        Ok(SelfCheck { policies, latest })
    }

    pub fn follow(&self, policy: &Policy) {
        let _ = self.policies.send(policy.clone());
    }

    pub fn latest(&self) -> Option<Admissibility> {
        self.latest.lock().expect("no holder panics").clone()
    }
}

fn check(platform: &dyn Platform, policy: &Policy, today: u64) -> Admissibility {
    let verify = |evidence: Vec<u8>| platform.verify(&evidence, &UNBOUND, policy, today);
    match platform.attest(&UNBOUND).and_then(verify) {
        Ok(appraisal) => Admissibility {
            refusal: None,
            measurement: appraisal.measurement.map(|measurement| measurement.to_string()),
            expires_at: appraisal.expires_at,
        },
        Err(error) => Admissibility { refusal: Some(error.to_string()), ..Default::default() },
    }
}
