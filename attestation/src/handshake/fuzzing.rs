//! The checks of the handshake. Each party's randomness is seeded, so every run is the same one.

use std::sync::{Arc, LazyLock};

use recipe_core::Entropy;
use recipe_core::fuzzing::{Target, choice, choose};
use snow::TransportState;

use super::noise::{self, KEY_BYTES, MESSAGE_BYTES, TAG_BYTES};
use super::{Admission, AdmissionError, Admitted};
use crate::fuzzing::{charter, key};
use crate::{Party, SignedCharter, Software};

/// The input stands in for one of the three messages. Only the genuine one gets anyone admitted.
pub const HANDSHAKE: Target = Target { name: "handshake", seeds: messages, check: check_message };

/// Anyone can answer a hello, and so seal any proof. None passes for another incarnation, or has
/// another charter take the owner's place.
pub const PROOF: Target = Target { name: "proof", seeds: proofs, check: check_proof };

const EXCHANGE_BYTES: usize = KEY_BYTES + TAG_BYTES;

static SIDES: LazyLock<[Admission; 2]> = LazyLock::new(|| {
    let charter = SignedCharter::new(charter(), &key(0)).unwrap();
    [1, 2].map(|number| {
        let (me, platform) = (Party::try_from(number).unwrap(), Arc::new(Software));
        Admission::new(charter.clone(), platform, me, key(number), &mut dice(number)).unwrap()
    })
});

static GENUINE: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut messages = Vec::new();
    shake(|message| messages.push(message.clone())).unwrap();
    messages
});

fn dice(seat: u8) -> Entropy {
    Entropy::dangerous_from_seed(100 + u64::from(seat))
}

/// Runs a handshake, whose messages `meddle` may change.
fn shake(mut meddle: impl FnMut(&mut Vec<u8>)) -> Result<Admitted, AdmissionError> {
    let [one, two] = &*SIDES;
    let (initiator, mut hello) = one.hello(two.party(), b"", &mut dice(1))?;
    meddle(&mut hello);
    let (responder, mut answer) = two.answer(one.party(), b"", &hello, vec![2], &mut dice(2))?;
    meddle(&mut answer);
    let (_, mut finish) = one.finish(initiator, &answer, vec![1])?;
    meddle(&mut finish);
    two.accept(responder, &finish)
}

fn messages() -> Vec<Vec<u8>> {
    GENUINE.iter().enumerate().map(|(step, message)| choose(step, message)).collect()
}

fn check_message(input: &[u8]) -> bool {
    let ((step, bytes), mut steps) = (choice(input, GENUINE.len()), 0..);
    let outcome = shake(|message| {
        if steps.next() == Some(step) {
            *message = bytes.to_vec();
        }
    });
    assert_eq!(outcome.is_ok(), bytes == GENUINE[step]);
    outcome.is_ok()
}

/// The initiator's and the responder's ciphers in the genuine handshake.
fn ciphers() -> Result<[TransportState; 2], snow::Error> {
    let [one, two] = &*SIDES;
    let (prologue, mut message) =
        (one.prologue(one.party(), two.party(), b""), [0; EXCHANGE_BYTES]);
    let mut initiator = noise::builder(&prologue, &mut dice(1))?.build_initiator()?;
    let mut responder = noise::builder(&prologue, &mut dice(2))?.build_responder()?;
    let length = initiator.write_message(&[], &mut message)?;
    responder.read_message(&message[..length], &mut [])?;
    responder.write_message(&[], &mut message)?;
    initiator.read_message(&message, &mut [])?;
    Ok([initiator.into_transport_mode()?, responder.into_transport_mode()?])
}

fn proofs() -> Vec<Vec<u8>> {
    let ([mut initiator, _], sealed) = (ciphers().unwrap(), &GENUINE[1][EXCHANGE_BYTES..]);
    let mut proof = vec![0; sealed.len() - TAG_BYTES];
    initiator.read_message(sealed, &mut proof).unwrap();
    vec![proof]
}

fn check_proof(input: &[u8]) -> bool {
    let ([one, two], [_, mut responder]) = (&*SIDES, ciphers().unwrap());
    let mut answer = GENUINE[1][..EXCHANGE_BYTES].to_vec();
    for part in input.chunks(MESSAGE_BYTES - TAG_BYTES) {
        let mut sealed = vec![0; part.len() + TAG_BYTES];
        responder.write_message(part, &mut sealed).unwrap();
        answer.extend(sealed);
    }
    let (initiator, _) = one.hello(two.party(), b"", &mut dice(1)).unwrap();
    let Ok((admitted, _)) = one.finish(initiator, &answer, Vec::new()) else { return false };
    assert_eq!(admitted.incarnation, two.incarnation());
    assert_eq!(&admitted.judged_by, one.signed_charter());
    true
}
