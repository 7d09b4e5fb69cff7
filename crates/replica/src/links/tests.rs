use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use recipe_attestation::{Appraisal, Binding, EvidenceError, Platform, Policy, Software};
use recipe_core::shield::{Channel, Sender};

use super::*;
use crate::owner::Founding;

/// The links of seats 1 and 2 of one cluster, and of seat 1 of another.
fn parties() -> [Links; 3] {
    parties_on(Arc::new(Software))
}

fn parties_on(platform: Arc<dyn Platform>) -> [Links; 3] {
    let entropy = &mut Entropy::from_system();
    let founding = Founding { platform: Software::NAME, seats: 3, ..Founding::default() };
    let [ours, theirs] = [(); 2].map(|()| founding.clone().found(entropy).unwrap());
    [(&ours, 1), (&ours, 2), (&theirs, 1)].map(|(cluster, number)| {
        let (me, ticket) =
            (Party::try_from(number).unwrap(), cluster.tickets[usize::from(number) - 1].clone());
        let admission =
            Admission::new(cluster.charter.clone(), platform.clone(), me, ticket, entropy);
        Links::new(admission.unwrap(), Limits::default(), MIN_FRAME_BYTES, entropy.fork()).unwrap()
    })
}

fn hello(from: &mut Links) -> Bytes {
    from.tick(Duration::ZERO, Duration::ZERO, &mut Counters::default());
    from.poll_frame().unwrap().1
}

#[test]
fn a_flood_of_hellos_costs_little_and_keeps_nobody_out() {
    let [mut one, mut two, mut stranger] = parties();
    let (junk, counters) = (hello(&mut stranger), &mut Counters::default());
    (0..1000).for_each(|_| _ = two.handle_frame(Route::Return(1), &junk, Duration::ZERO, counters));
    assert!((1..10).contains(&counters.refused_handshakes) && two.poll_frame().is_none());
    two.handle_frame(Route::Return(2), &hello(&mut one), Duration::ZERO, counters);
    assert_eq!(two.poll_frame().map(|(route, _)| route), Some(Route::Return(2)));
}

#[test]
fn a_flood_of_frames_on_unknown_links_crowds_out_no_answer() {
    let [mut one, mut two, _] = parties();
    let (now, counters) = (Duration::ZERO, &mut Counters::default());
    let channel = Channel { link: 7, from: 1, to: 2, lane: 0 };
    let junk = Sender::new(channel, &mut Entropy::from_system()).0.shield(b"");
    for route in (1..=64).map(Route::Return) {
        (0..400).for_each(|_| _ = two.handle_frame(route, &junk, now, counters));
    }
    two.handle_frame(Route::Return(65), &hello(&mut one), now, counters);
    two.handle_frame(Route::Return(66), &junk, now, counters);
    let routes: Vec<_> = std::iter::from_fn(|| Some(two.poll_frame()?.0)).collect();
    assert!(routes.ends_with(&[64, 65, 66].map(Route::Return)));
    assert!(routes.len() <= greeting::CROWDED_FRAMES + 66);
}

#[test]
fn frames_that_the_host_never_takes_do_not_pile_up() {
    let [mut one, mut two, _] = parties();
    let (hello, counters) = (hello(&mut one), &mut Counters::default());
    for now in (0..3 * MAX_QUEUED_FRAMES as u64).map(Duration::from_secs) {
        two.handle_frame(Route::Return(1), &hello, now, counters);
    }
    assert_eq!(std::iter::from_fn(|| two.poll_frame()).count(), MAX_QUEUED_FRAMES + 1);
}

#[test]
fn a_hello_that_is_sent_again_and_again_draws_few_answers() {
    let [mut one, mut two, _] = parties();
    let (hello, counters) = (hello(&mut one), &mut Counters::default());
    (0..1000)
        .for_each(|_| _ = two.handle_frame(Route::Return(1), &hello, Duration::ZERO, counters));
    assert_eq!(std::iter::from_fn(|| two.poll_frame()).count(), 2);
}

#[test]
fn a_handshake_that_came_by_another_seats_way_does_not_keep_to_it() {
    let [mut one, mut two, _] = parties();
    let (now, counters) = (Duration::ZERO, &mut Counters::default());
    let [first, second, third] = [1, 2, 3].map(|number| Seat::try_from(number).unwrap());
    let last_frame = |links: &mut Links| std::iter::from_fn(|| links.poll_frame()).last().unwrap();
    two.handle_frame(Route::Seat(third), &hello(&mut one), now, counters);
    one.handle_frame(Route::Seat(second), &last_frame(&mut two).1, now, counters);
    two.handle_frame(Route::Seat(third), &last_frame(&mut one).1, now, counters);

    one.seat(second).unwrap().send(&Control::WantSecrets);
    two.handle_frame(Route::Return(7), &last_frame(&mut one).1, now, counters);
    two.seat(first).unwrap().send(&Control::WantSecrets);
    assert_eq!(last_frame(&mut two).0, Route::Return(7));
}

/// Counts the evidence that it makes, as if that were dear.
#[derive(Default)]
struct Counting(AtomicU32);

impl Platform for Counting {
    fn name(&self) -> &'static str {
        Software::NAME
    }

    fn has_hardware(&self) -> bool {
        true
    }

    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        self.0.fetch_add(1, Relaxed);
        Software.attest(binding)
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError> {
        Software.verify(evidence, binding, policy, unix_time)
    }
}

#[test]
fn replayed_hellos_get_no_evidence_and_use_up_no_ration() {
    let platform = Arc::new(Counting::default());
    let [mut one, mut two, _] = parties_on(platform.clone());
    let (counters, mut recorded) = (&mut Counters::default(), Vec::new());
    for round in 0..20 {
        let now = Duration::from_secs(round);
        for (route, frame) in (1..).map(Route::Return).zip(recorded.iter().map(Bytes::clone)) {
            two.handle_frame(route, &frame, now, counters);
        }
        two.tick(now, now, counters);
        while two.poll_frame().is_some() {}
        one.links.clear();
        one.tick(now, now, counters);
        while let Some((route, frame)) = one.poll_frame() {
            if route == Route::Seat(Seat::try_from(2).unwrap()) {
                two.handle_frame(Route::Return(0), &frame, now, counters);
                recorded.push(frame);
            }
            while let Some((_, answer)) = two.poll_frame() {
                one.handle_frame(route, &answer, now, counters);
            }
        }
        assert_eq!(one.links.len(), 1);
        assert_eq!(u64::from(platform.0.load(Relaxed)), 2 * (round + 1));
    }
}
