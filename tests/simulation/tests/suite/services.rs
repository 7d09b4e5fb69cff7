//! A user's service is held to its sequential behaviour and to its duties.

use std::sync::atomic::{AtomicI64, Ordering};

use recipe_core::store::{Contents, StoreError, Writer};
use recipe_core::{Access, Command, Entropy, ProtocolKind, Reply, Service};
use recipe_sim::{Campaign, CampaignError, Guarantee, ServiceKind, Specification, Violation};

const SOUND: u8 = 0;
const COUNTS_IN_ITS_FIELD: u8 = 1;
const COUNTS_BY_TWO: u8 = 2;
const FORGETS_TO_ANSWER: u8 = 3;
const STORES_RANDOMNESS: u8 = 4;

/// `NEXT` counts up, and `PEEK` reads the count.
#[derive(Default)]
struct Counter<const FLAW: u8>(AtomicI64);

fn stored(store: &Contents) -> Result<i64, StoreError> {
    let bytes = store.get_vec(b"count")?;
    Ok(bytes.map_or(0, |bytes| i64::from_le_bytes(bytes.try_into().unwrap())))
}

impl<const FLAW: u8> Service for Counter<FLAW> {
    fn access(&self, command: Command) -> Access {
        if command.is("NEXT") { Access::Write } else { Access::Read }
    }

    fn read(&self, _: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        if FLAW != FORGETS_TO_ANSWER {
            reply.integer(stored(store)?);
        }
        Ok(())
    }

    fn write(&self, _: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        let count = match FLAW {
            COUNTS_IN_ITS_FIELD => self.0.fetch_add(1, Ordering::Relaxed) + 1,
            COUNTS_BY_TWO => stored(store)? + 2,
            _ => stored(store)? + 1,
        };
        if FLAW == STORES_RANDOMNESS {
            store.set(b"salt", &Entropy::from_system().bytes::<8>())?;
        }
        store.set(b"count", &count.to_le_bytes()).map(|()| reply.integer(count))
    }
}

#[derive(Default)]
struct Count<const FLAW: u8>(i64);

impl<const FLAW: u8> Specification for Count<FLAW> {
    fn service() -> impl Service {
        Counter::<FLAW>::default()
    }

    fn draw(random: &mut Entropy) -> Vec<String> {
        vec![["NEXT", "PEEK"][random.within(0..2) as usize].to_owned()]
    }

    fn expect(&mut self, command: Command, reply: Reply) {
        self.0 += i64::from(command.is("NEXT"));
        reply.integer(self.0);
    }
}

fn violation<const FLAW: u8>() -> Option<Violation> {
    let usual = Campaign::new(ProtocolKind::of::<recipe_raft::Raft>(), 1..30);
    match (Campaign { service: Some(ServiceKind::of::<Count<FLAW>>()), ..usual }).run(|_| {}) {
        Ok(_) => None,
        Err(CampaignError::Violated { violation, .. }) => Some(violation),
        Err(other) => panic!("{other}"),
    }
}

#[track_caller]
fn assert_violates<const FLAW: u8>(guarantee: Guarantee, words: &str) {
    let violation = violation::<FLAW>().expect("it passed");
    assert!(violation.guarantee == guarantee && violation.summary.contains(words), "{violation}");
}

#[test]
fn a_sound_service_passes() {
    assert_eq!(violation::<SOUND>(), None);
}

#[test]
fn state_outside_the_store_is_named() {
    assert_violates::<COUNTS_IN_ITS_FIELD>(Guarantee::Sequential, "all its state in the store");
}

#[test]
fn randomness_that_no_reply_shows_is_named() {
    assert_violates::<STORES_RANDOMNESS>(Guarantee::Sequential, "deterministic");
}

#[test]
fn a_wrong_reply_is_shown_beside_the_models() {
    assert_violates::<COUNTS_BY_TWO>(
        Guarantee::Sequential,
        "it answers :2 to CALL NEXT, and its model :1",
    );
}

#[test]
fn a_missing_reply_is_named() {
    assert_violates::<FORGETS_TO_ANSWER>(Guarantee::Duty, "did not answer a command: CALL PEEK");
}
