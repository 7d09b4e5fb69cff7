use recipe_core::Seat;

use super::*;
use crate::{Appraisal, Binding, Clause, ClusterId, Software};

fn key(number: u8) -> SigningKey {
    SigningKey::generate(&mut Entropy::dangerous_from_seed(number.into()))
}

fn party(number: u8) -> Party {
    Party::try_from(number).unwrap()
}

fn charter() -> Charter {
    Charter {
        cluster: ClusterId([1; 16]),
        version: 1,
        durability: Default::default(),
        seats: Seat::all(3).collect(),
        earlier: Vec::new(),
        clauses: Vec::new(),
        owner: key(0).public(),
        protocol: "raft".to_owned(),
        platform: Software::NAME.to_owned(),
        tickets: Seat::all(3).map(|seat| (seat, key(seat.number()).public())).collect(),
    }
}

fn side(number: u8) -> Admission {
    let charter = SignedCharter::new(charter(), &key(0)).unwrap();
    Admission::new(
        charter,
        Arc::new(Software),
        party(number),
        key(number),
        &mut Entropy::from_system(),
    )
    .unwrap()
}

/// Runs a handshake, and returns what the initiator and the responder each learned.
fn shake(initiator: &Admission, responder: &Admission) -> Result<[Admitted; 2], AdmissionError> {
    let entropy = &mut Entropy::from_system();
    let (started, hello) = initiator.hello(responder.me, b"", entropy)?;
    let (answered, answer) =
        responder.answer(initiator.me, b"", &hello, b"pong".to_vec(), entropy)?;
    let (first, finish) = initiator.finish(started, &answer, b"ping".to_vec())?;
    Ok([first, responder.accept(answered, &finish)?])
}

fn assert_refused(impostor: &Admission, expected: &AdmissionError) {
    assert_eq!(shake(impostor, &side(3)).err().as_ref(), Some(expected));
    assert_eq!(shake(&side(3), impostor).err().as_ref(), Some(expected));
}

#[test]
fn seats_and_the_owner_learn_each_others_incarnation_and_payload() {
    for initiator in [side(0), side(1)] {
        let responder = side(2);
        let [first, second] = shake(&initiator, &responder).unwrap();
        assert_eq!((first.incarnation, &first.payload[..]), (responder.incarnation, &b"pong"[..]));
        assert_eq!(
            (second.incarnation, &second.payload[..]),
            (initiator.incarnation, &b"ping"[..])
        );
    }
}

#[test]
fn a_ticket_fills_only_its_own_seat() {
    for claimed in [party(2), Party::Owner] {
        assert_refused(&Admission { me: claimed, ..side(1) }, &AdmissionError::WrongKey(claimed));
    }
}

#[test]
fn another_cluster_or_owner_is_refused() {
    let other_cluster =
        SignedCharter::new(Charter { cluster: ClusterId([2; 16]), ..charter() }, &key(0));
    let other_owner = SignedCharter::new(Charter { owner: key(9).public(), ..charter() }, &key(9));
    for charter in [other_cluster.unwrap(), other_owner.unwrap()] {
        let stranger = Admission { charter, ..side(1) };
        assert_eq!(shake(&stranger, &side(3)).err(), Some(AdmissionError::WrongKey(party(1))));
        assert_eq!(shake(&side(3), &stranger).err(), Some(AdmissionError::WrongKey(party(3))));
    }
}

#[test]
fn evidence_from_another_handshake_is_refused() {
    struct Replayer;
    impl Platform for Replayer {
        fn name(&self) -> &'static str {
            Software::NAME
        }
        fn has_hardware(&self) -> bool {
            false
        }
        fn attest(&self, _: &Binding) -> Result<Vec<u8>, EvidenceError> {
            Software.attest(&[7; 64])
        }
        fn verify(
            &self,
            _: &[u8],
            _: &Binding,
            _: &Policy,
            _: u64,
        ) -> Result<Appraisal, EvidenceError> {
            Ok(Appraisal::default())
        }
    }
    let expected = EvidenceError::WrongBinding.into();
    assert_refused(&Admission { platform: Arc::new(Replayer), ..side(1) }, &expected);
}

#[test]
fn recorded_messages_fit_no_other_handshake() {
    let (one, two, entropy) = (side(1), side(2), &mut Entropy::from_system());
    let (started, hello) = one.hello(two.me, b"", entropy).unwrap();
    let (_, answer) = two.answer(one.me, b"", &hello, vec![], entropy).unwrap();
    let (_, finish) = one.finish(started, &answer, vec![]).unwrap();

    let (again, _) = one.hello(two.me, b"", entropy).unwrap();
    assert_eq!(one.finish(again, &answer, vec![]).err(), Some(AdmissionError::Handshake));
    let (again, _) = two.answer(one.me, b"", &hello, vec![], entropy).unwrap();
    assert_eq!(two.accept(again, &finish).err(), Some(AdmissionError::Handshake));
}

#[test]
fn an_altered_charter_does_not_decode() {
    let bytes = postcard::to_vec(&SignedCharter::new(charter(), &key(0)).unwrap()).unwrap();
    assert_eq!(postcard::from_bytes::<SignedCharter>(&bytes).unwrap().charter(), &charter());
    for place in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[place] ^= 1;
        assert!(postcard::from_bytes::<SignedCharter>(&altered).is_err(), "byte {place}");
    }
}

#[test]
fn the_highest_common_wire_version_is_agreed() {
    let speaking = |number, wire_versions| Admission { wire_versions, ..side(number) };
    let agreed = shake(&speaking(1, 1..=3), &speaking(2, 2..=5)).unwrap();
    assert_eq!(agreed.map(|admitted| admitted.wire_version), [3, 3]);
    let expected = AdmissionError::WireVersion { ours: 1..=1, theirs: 2..=3 };
    assert_eq!(shake(&speaking(1, 1..=1), &speaking(2, 2..=3)).err(), Some(expected));
}

#[test]
fn a_party_is_judged_by_the_later_charter() {
    let later = Charter { version: 2, clauses: vec![Clause::ServiceVersion(2)], ..charter() };
    let charter = SignedCharter::new(later, &key(0)).unwrap();
    let upgraded = Admission { charter, ..side(1) }.with_service_versions(2..=2);
    let admitted = shake(&upgraded, &side(2).with_service_versions(1..=2)).unwrap();
    assert_eq!(admitted.map(|admitted| admitted.judged_by.charter().version), [2, 2]);
    let expected = AdmissionError::ServiceVersion { has: 1..=1, needs: 2 };
    assert_eq!(shake(&upgraded, &side(2)).err(), Some(expected));
}

#[test]
fn a_later_charter_of_another_owner_has_no_say() {
    let forged = Charter { version: 9, owner: key(9).public(), ..charter() };
    let (one, two, entropy) = (side(1), side(2), &mut Entropy::from_system());
    let (started, hello) = one.hello(two.me, b"", entropy).unwrap();
    let (answered, answer) = two.answer(one.me, b"", &hello, vec![], entropy).unwrap();
    let liar = Admission { charter: SignedCharter::new(forged, &key(9)).unwrap(), ..one };
    let (_, finish) = liar.finish(started, &answer, vec![]).unwrap();
    assert_eq!(two.accept(answered, &finish).unwrap().judged_by, two.charter);
}

#[test]
fn a_proof_may_be_longer_than_a_noise_message() {
    let (one, two, entropy) = (side(1), side(2), &mut Entropy::from_system());
    let (started, hello) = one.hello(two.me, b"", entropy).unwrap();
    let (_, answer) = two.answer(one.me, b"", &hello, vec![7; 150_000], entropy).unwrap();
    assert_eq!(one.finish(started, &answer, vec![]).unwrap().0.payload, vec![7; 150_000]);
}
